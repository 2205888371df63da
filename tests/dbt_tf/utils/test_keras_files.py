"""`.ci/colab` opens the released files on a Keras that really lacks these options."""

import keras
import numpy as np

from dbt_tf.utils import keras_files


def test_only_an_option_of_keras_that_is_off_is_dropped():
    def layer(module, **options):
        return {"module": module, "config": options}

    kept = [layer("keras.layers", renorm=True), layer("keras_of_mine", renorm=False)]
    config = layer("keras", layers=[layer("keras.layers", renorm=False, axis=None), *kept])
    wanted = layer("keras", layers=[layer("keras.layers", axis=None), *kept])
    assert keras_files.without_later_options(config) == wanted


def test_a_rewritten_model_has_its_weights_and_the_file_stays(tmp_path, monkeypatch):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3), keras.layers.BatchNormalization()])
    model.save(path := tmp_path / "model.keras")
    before, x = path.read_bytes(), np.ones((1, 2))
    monkeypatch.setattr(keras_files, "_HAS_THEM", False)
    np.testing.assert_array_equal(keras_files.load_model(path)(x), model(x))
    assert path.read_bytes() == before
