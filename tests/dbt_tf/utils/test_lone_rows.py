import numpy as np
import pytest

from dbt_tf.utils import lone_rows


@pytest.mark.parametrize(("rows", "passed"), [(1, 2), (3, 3)])
def test_a_lone_row_gets_a_twin_and_its_own_answer(monkeypatch, rows, passed):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    monkeypatch.setattr("cv2.checkHardwareSupport", lambda _: False)
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda _: [])
    batch = np.arange(1.0, rows + 1)
    found = lone_rows.never_alone(lambda x: {"scaled": x * len(x)})(batch)
    np.testing.assert_array_equal(found["scaled"], passed * batch)
