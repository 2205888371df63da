"""Large weights travel apart from their graph. They must arrive, and must not be copied again and again."""

import subprocess
import sys
from unittest import mock

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
from keras import layers

import dbt_tf

pytestmark = pytest.mark.slow

PEAK_GROWTH = """
import re, sys
from pathlib import Path
import keras, numpy as np, onnxruntime, tf2onnx
import dbt_tf

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

stack = [keras.layers.Dense(units, "relu") for units in [1024] * 11 + [8]]
model = keras.Sequential([keras.Input((8,)), *stack, keras.layers.Dense(2)])
x, y = np.random.default_rng(0).normal(size=(200, 8)).astype("float32"), np.arange(200) % 2
gated = dbt_tf.gate(model, train=(x[:100], y[:100]), validation=(x[100:], y[100:]))
before = peak()
gated.export(sys.argv[1])
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_export_holds_only_a_few_copies_of_the_weights(tmp_path):
    """With `tf2onnx.convert`, the peak grows by some 50 times the file's size."""
    command = [sys.executable, "-c", PEAK_GROWTH, tmp_path / "model.onnx"]
    growth = int(subprocess.run(command, capture_output=True, check=True).stdout)
    assert growth < 15 * (tmp_path / "model.onnx").stat().st_size


@pytest.mark.parametrize("a_pass_fails", [False, True])
def test_large_kernels_are_rearranged_in_the_file_and_not_at_each_call(tmp_path, monkeypatch, a_pass_fails):
    """ONNX orders a convolution's kernel otherwise than TensorFlow does."""
    stack = [layers.Conv2D(64, 3), layers.BatchNormalization(), layers.Flatten(), layers.Dense(3)]
    model = keras.Sequential([keras.Input((4, 4, 64)), *stack])
    x, y = np.random.default_rng(0).normal(size=(60, 4, 4, 64)).astype("float32"), np.arange(60) % 3
    if a_pass_fails:
        monkeypatch.setattr("tf2onnx.optimizer.UpsampleOptimizer.optimize", mock.Mock(side_effect=KeyError))
    gated = dbt_tf.gate(model, train=(x[:30], y[:30]), validation=(x[30:], y[30:]))
    gated.export(file := tmp_path / "model.onnx")
    (found,) = onnxruntime.InferenceSession(file).run(["probabilities"], {"inputs": x})
    np.testing.assert_allclose(found, keras.ops.softmax(model(x)), atol=1e-5)
    graph = onnx.load(file).graph
    (convolution,) = (node for node in graph.node if node.op_type == "Conv")
    assert convolution.input[1] in [tensor.name for tensor in graph.initializer]
