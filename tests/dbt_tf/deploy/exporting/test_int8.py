"""Int8 files of a model from `dbt_tf.gate`. Those of runs are in `cli/test_export.py`."""

import keras
import numpy as np
import onnx
import pytest
from keras import layers

import dbt_tf
from dbt_tf.deploy.exporting.formats import FORMATS
from dbt_tf.utils.errors import InputError

X = np.random.default_rng(0).random((200, 8, 8, 16), np.float32)
Y = np.arange(len(X)) % 2


@pytest.fixture(scope="module")
def gated():
    keras.utils.set_random_seed(0)
    stack = [layers.Conv2D(128, 3, activation="relu"), layers.DepthwiseConv2D(3), layers.Flatten()]
    model = keras.Sequential([keras.Input(X.shape[1:]), *stack, layers.Dense(32), layers.Dense(2)])
    kernel, bias = model.layers[0].get_weights()
    kernel[..., 0] = 0  # a pruned channel
    model.layers[0].set_weights([kernel, bias])
    return dbt_tf.gate(model, train=(X[:100], Y[:100]), validation=(X[100:], Y[100:]))


@pytest.mark.parametrize("kind", ["onnx", "tflite"])
def test_an_answer_is_the_same_beside_a_far_larger_input(gated, tmp_path, kind):
    runtime = FORMATS[kind].open(gated.export(tmp_path / f"m.{kind}", int8=True).path, "inputs")
    alone, together = runtime(X[:1]), runtime(np.stack([X[0], 100 * X[1]]))
    for name in ("probabilities", "in_domain_score"):
        np.testing.assert_allclose(together[name][0], alone[name][0], rtol=1e-4)


def test_the_onnx_file_is_a_quarter_of_the_size_and_answers_nearly_alike(gated, tmp_path):
    exported = gated.export(tmp_path / "m.onnx", int8=True)
    before, after = exported.int8.before, exported.int8.after
    assert after.size < 0.3 * before.size
    np.testing.assert_allclose(after.answers["probabilities"], before.answers["probabilities"], atol=0.002)

    onnx.checker.check_model(model := onnx.load(exported.path))
    # Before 1.24, onnxruntime has no ConvInteger for signed weights.
    assert "ConvInteger" not in {node.op_type for node in model.graph.node}
    # The newest that onnxruntime 1.20 reads.
    assert model.ir_version <= 10
    assert max(x.version for x in model.opset_import) <= 21


def test_a_model_too_large_for_onnx_is_refused_before_it_is_converted(gated, tmp_path, monkeypatch):
    size = gated.export(tmp_path / "m.onnx").path.stat().st_size
    monkeypatch.setattr("dbt_tf.deploy.exporting.to_onnx._MOST_BYTES", 0.95 * size)
    monkeypatch.delattr("tf2onnx.tfonnx.process_tf_graph")
    with pytest.raises(InputError, match=r"at most 2 GiB\. A SavedModel"):
        gated.export(tmp_path / "large.onnx", int8=True)
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
