"""Each backend needs a process of its own."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import pytest
import ten_steps

import dbt_tf

pytestmark = pytest.mark.slow

START = """
from pathlib import Path
import dbt_tf, keras, numpy as np, pytest, ten_steps
model, loss, (x, noise) = ten_steps.cases()["plain"]
model.compile("sgd", loss)
marked = np.arange(len(x)) % 4 - 1
dbt_tf.backbones.build("resnext_small", (8, 8, 3), 2)  # which asks whether there is a GPU
"""
ON_JAX = """
np.savez("found.npz", **ten_steps.results(Path(), ten_steps.with_mix_noise))
for call in (model.fit, model.evaluate):
    with pytest.raises(ValueError, match="On JAX, the label -1 cannot mark noise. Use mix_noise"):
        call(x, marked, verbose=0)
    assert np.isfinite(model.get_weights()[0]).all()
with pytest.raises(ValueError, match="KERAS_BACKEND=tensorflow, but Keras was imported on jax"):
    dbt_tf.load("run")
keras.distribution.set_distribution(keras.distribution.DataParallel())
with pytest.raises(RuntimeError, match="trains on one device"):
    model.make_train_function(force=True)
"""
ON_TORCH_ALONE = """
np.savez("found.npz", **ten_steps.results(Path(), ten_steps.with_numpy))
mixed = {"labelled": x[marked >= 0], "noise": x[marked < 0]}, marked[marked >= 0]
assert model.test_on_batch(x, marked) == pytest.approx(model.test_on_batch(*mixed))
assert np.isfinite([model.train_on_batch(x, y) for y in (marked, np.full(len(x), -1), marked)]).all()
with pytest.raises(ImportError, match="needs TensorFlow. Without it, there are only study and DBTModel"):
    dbt_tf.mix_noise
"""


def in_new_process(folder, code, **environment):
    # The new process must import the same checkout as this one, whichever is installed.
    folders = [Path(ten_steps.__file__).parent, Path(dbt_tf.__file__).parents[1]]
    support = {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=os.environ | support | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()


@pytest.fixture(scope="module")
def on_tensorflow(tmp_path_factory):
    return ten_steps.results(tmp_path_factory.mktemp("tensorflow"), ten_steps.with_mix_noise)


@pytest.mark.parametrize(
    ("backend", "code"),
    [
        ("jax", START + ON_JAX),
        ("torch", f"import sys; sys.modules['tensorflow'] = None{START}{ON_TORCH_ALONE}"),
    ],
    ids=["jax", "torch without tensorflow"],
)
def test_ten_steps_agree_with_tensorflows_and_the_saved_model_opens_there(backend, code, request, tmp_path):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    in_new_process(tmp_path, code, KERAS_BACKEND=backend)
    expected, found = request.getfixturevalue("on_tensorflow"), np.load(tmp_path / "found.npz")
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-4, rtol=0, err_msg=name)
    weights = keras.saving.load_model(tmp_path / "face.keras").get_weights()
    np.testing.assert_array_equal(weights[0], found["face: weight 0"])


def test_xla_compiles_a_mixed_step_once_and_never_for_a_vector_of_labels(tmp_path):
    code = """
def compilations():
    return len(list(Path().glob("*before_optimizations.txt")))

model.compile("sgd", loss, jit_compile=True)
labels = np.random.default_rng(0).integers(-1, 4, len(x))
model.fit(x, labels, batch_size=8, validation_data=(x, labels), verbose=0)
assert compilations() == 0
mixed = ten_steps.with_mix_noise(x, np.abs(labels), np.ones(len(x)), noise)
model.fit(mixed, validation_data=(x, np.abs(labels)), verbose=0)
assert (compilations(), model.jit_compile) == (1, True)
"""
    in_new_process(tmp_path, START + code, XLA_FLAGS=f"--xla_dump_to={tmp_path}")
