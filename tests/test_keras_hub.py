"""KerasHub does not import on every Keras. `.ci/colab` has a pair that works."""

import subprocess
import sys
from importlib.util import find_spec

import huggingface_hub
import pytest

PRESET = "timm/resnet18.a1_in1k"
SCRIPT = f"""
import dbt_tf, keras, keras_hub, numpy as np
network = keras_hub.models.ImageClassifier.from_preset("hf://{PRESET}", num_classes=3, preprocessor=None)
model = dbt_tf.DBTModel(network, split=3, classification_weight=0)
model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
kernels = [x for x in network.weights if x.ndim == 4]
before, x = [x.numpy() for x in kernels], np.random.default_rng(0).random((4, 32, 32, 3), "float32")
model.train_on_batch(x, np.array([0, 2, -1, -1]))
assert sum((old != new.numpy()).any() for old, new in zip(before, kernels)) == 3, "the PEF alone must learn"
model.save("model.keras")
np.testing.assert_allclose(keras.saving.load_model("model.keras")(x), network(x), atol=1e-5)
"""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("keras_hub"), reason="keras-hub is not installed")
def test_a_preset_loads_after_importing_dbt_tf_and_trains_in_a_dbt_model(tmp_path):
    try:
        huggingface_hub.hf_hub_download(PRESET, "config.json")
    except Exception as error:
        pytest.skip(f"the hub is out of reach: {error}")
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
