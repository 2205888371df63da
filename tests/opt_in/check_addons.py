"""Installs tensorflow-addons 0.23 on TensorFlow 2.15, apart, and compares its updates with ours at each step.

    pytest -s -n0 tests/opt_in/check_addons.py

It needs Python 3.11, the last that those support, and downloads about 600 MB.
"""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from dbt_tf.recipes.recipe import Recipe
from dbt_tf.training.optimizer import build_optimizer

RATE, DECAY, DROPS, STEPS = 0.1, 5e-3, (20, 40), 60
START = np.linspace(-3, 3, 50).tolist()
THEIRS = f"""
import json, tensorflow as tf, tensorflow_addons as tfa

def falling(first):
    # tfa passes the step to a schedule, and a boundary is the last step before a drop.
    values = [first, first / 10, first / 100]
    return tf.keras.optimizers.schedules.PiecewiseConstantDecay([step - 1 for step in {DROPS}], values)

paths = dict(versions=[tf.__version__, tfa.__version__])
for form, decay in dict(constant={DECAY}, decoupled=falling({DECAY})).items():
    for name, optimizer in dict(
        momentum=tfa.optimizers.SGDW(decay, falling({RATE}), 0.9),
        nesterov=tfa.optimizers.SGDW(decay, falling({RATE}), 0.9, nesterov=True),
        adam=tfa.optimizers.AdamW(decay, falling({RATE}), epsilon=1e-8),
    ).items():
        weight, paths[name + form] = tf.Variable({START}), []
        for _ in range({STEPS}):
            optimizer.apply_gradients([(tf.cos(weight), weight)])
            paths[name + form].append(weight.numpy().tolist())
print(json.dumps(paths))
"""


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    subprocess.run([sys.executable, "-m", "venv", home := tmp_path_factory.mktemp("addons")], check=True)
    subprocess.run(
        [home / "bin/pip", "install", "-q", "tensorflow==2.15.*", "tensorflow-addons==0.23.0"], check=True
    )
    paths = json.loads(
        subprocess.run([home / "bin/python", "-c", THEIRS], capture_output=True, check=True).stdout
    )
    print("TensorFlow {} with tensorflow-addons {}".format(*paths["versions"]))
    return paths


@pytest.mark.parametrize("name", ["momentum", "nesterov", "adam"])
@pytest.mark.parametrize(("form", "decay"), [("constant", DECAY), ("decoupled", DECAY / RATE)])
def test_every_step_is_the_same(theirs, name, form, decay):
    recipe = Recipe(optimizer=name, learning_rate=RATE, decay_at=DROPS, decay_form=form, weight_decay=decay)
    optimizer, weight, path = build_optimizer(recipe), keras.Variable(START), []
    for _ in range(STEPS):
        optimizer.apply([tf.cos(weight)], [weight])
        path.append(weight.numpy())
    print(f"{name}, {form}: differs by at most {np.abs(np.subtract(path, theirs[name + form])).max():.1e}")
    # tfa's Adam works out 1 - 0.999 in float32, which changes each step by 6 parts in a million.
    np.testing.assert_allclose(path, theirs[name + form], atol=3e-5 if name == "adam" else 1e-5)
