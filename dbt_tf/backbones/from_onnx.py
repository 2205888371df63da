"""Rebuilds a convolutional network from an ONNX file in stock Keras layers.

ONNX has the channels first, and the layers here have them last. Only flattening shows the difference.
"""

import inspect
import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers, ops
from numpy.typing import NDArray
from onnx import TensorProto

from dbt_tf.backbones.onnx_file import OnnxGraph, OnnxNode, read_graph
from dbt_tf.utils.errors import InputError, one_line

# Exporters shape weights with these, and work out the shape that flattens a batch. They make no layer.
_ON_CONSTANTS = {"Concat", "Constant", "Gather", "Shape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
# The attributes that are known with one value only, and those that do not change the result.
_FIXED = {
    "alpha": 1,
    "auto_pad": b"NOTSET",
    "axis": 1,
    "beta": 1,
    "dilations": [1, 1],
    "training_mode": 0,
    "transA": 0,
}
_IGNORED = {"allowzero", "is_test", "kernel_shape", "momentum", "saturate", "seed", "spatial"}


def from_onnx(path: Path, frozen: bool = False) -> keras.Model:
    """Return the network in an ONNX file as a flat functional model, with channels last and a free batch.

    It takes the pixel values that the file takes. A layer is named by its operator and a count, as in `conv3`
    and `prelu3`.

    Args:
        frozen: Build it for inference only, with fewer passes over the activations: a batch norm is folded
            into the convolution before it, and a PReLU is a `Maximum`. Cut this form by name, as in
            `split="prelu16"`, since a count of layers would end before the activation.
    """
    graph = read_graph(path)
    if unknown := sorted({node.operator for node in graph.nodes} - {*_LAYERS, *_ON_CONSTANTS}):
        raise InputError(
            f"{path}: has the operator(s) {', '.join(unknown)}, which cannot be imported. "
            f"Known: {', '.join(_LAYERS)}"
        )
    table = _LAYERS | {"PRelu": _frozen_prelu} if frozen else _LAYERS
    pixels = keras.Input(graph.shape, name="pixels")
    values: dict[str, Any] = {**graph.constants, graph.input: pixels}
    counts: Counter[str] = Counter()
    for node in graph.nodes:
        if node.output in values:  # a batch norm that was folded
            continue
        try:
            if missing := [name for name in node.inputs if name not in values]:
                raise ValueError(f"nothing before it makes its input {missing[0]!r}")
            inputs = [values[name] for name in node.inputs]
            if node.operator == "Shape" or not any(isinstance(x, KerasTensor) for x in inputs):
                values[node.output] = node.evaluate(list(map(_as_array, inputs)), graph.opset)
                continue
            if node.operator not in table:
                raise ValueError("it is known for weights and shapes only")
            output = node.output
            if frozen and (norm := _norm_after(node, graph)):
                inputs[1:], output = _folded(norm, graph, *inputs[1:]), norm.output
            counts[node.operator] += 1
            name, make = f"{node.operator.lower()}{counts[node.operator]}", table[node.operator]
            values[output] = make(name, *inputs, **_options(node, make))
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError) as error:
            raise InputError(
                f"{path}: its {node.operator} {node.output!r} cannot be imported: {one_line(error)}"
            ) from error
    if not isinstance(values.get(graph.output), KerasTensor):
        raise InputError(f"{path}: is damaged (its output does not follow from its input)")
    model = keras.Model(pixels, values[graph.output], name="imported")
    model.trainable = not frozen
    return model


def _as_array(x: KerasTensor | NDArray) -> NDArray:
    """Return a constant as it is, and for a tensor, zeros in the shape that ONNX gives a batch of one."""
    if isinstance(x, KerasTensor):
        return np.broadcast_to(np.float32(0), (1, x.shape[-1], *x.shape[1:-1]))
    return x


def _options(node: OnnxNode, make: Callable[..., KerasTensor]) -> dict[str, Any]:
    """Return the attributes that `make` takes. Refuse any other that would change the result."""
    taken = inspect.getfullargspec(make).kwonlyargs
    for key, value in node.attributes.items():
        if key not in taken and key not in _IGNORED and (key, value) not in _FIXED.items():
            raise ValueError(f"the attribute {key}={value!r} is not known")
    return {key: value for key, value in node.attributes.items() if key in taken}


def _norm_after(node: OnnxNode, graph: OnnxGraph) -> OnnxNode | None:
    """Return the batch norm that alone reads a convolution, if there is one with stored weights."""
    readers = [other for other in graph.nodes if node.output in other.inputs]
    if node.operator != "Conv" or [reader.operator for reader in readers] != ["BatchNormalization"]:
        return None
    return readers[0] if all(name in graph.constants for name in readers[0].inputs[1:]) else None


def _folded(norm: OnnxNode, graph: OnnxGraph, kernel: NDArray, bias: NDArray | float = 0.0) -> list[NDArray]:
    """Return the kernel and the bias of a convolution that includes the batch norm after it."""
    gamma, beta, mean, variance = (graph.constants[name].astype(np.float64) for name in norm.inputs[1:])
    factor = gamma / np.sqrt(variance + _options(norm, _batch_norm).get("epsilon", 1e-5))
    return [kernel * factor[:, None, None, None], (bias - mean) * factor + beta]


def _apply(layer: keras.Layer, x: KerasTensor, *weights: NDArray | None) -> KerasTensor:
    y = layer(x)
    layer.set_weights([weight for weight in weights if weight is not None])
    return y


def _conv(
    name: str,
    x: KerasTensor,
    kernel: NDArray,
    bias: NDArray | None = None,
    *,
    group: int = 1,
    pads: Sequence[int] = (0, 0, 0, 0),
    strides: Sequence[int] = (1, 1),
) -> KerasTensor:
    filters, group_inputs, *size = kernel.shape
    top, left, bottom, right = pads
    if strides[0] != strides[1] or max(pads) >= max(size):
        raise ValueError(f"the attributes strides={strides} and pads={pads} are not known together")
    same = strides[0] == 1 and (top, left) == (bottom, right) and size == [2 * top + 1, 2 * left + 1]
    if any(pads) and not same:
        x = layers.ZeroPadding2D(((top, bottom), (left, right)), name=f"{name}_pad")(x)
    options = {"strides": strides[0], "padding": "same" if same else "valid", "use_bias": bias is not None}
    if group == 1:
        return _apply(
            layers.Conv2D(filters, size, name=name, **options), x, kernel.transpose(2, 3, 1, 0), bias
        )

    # A CPU runs Keras's grouped convolution very slowly. So each input channel is convolved alone, once for
    # each output of its group, and a group's results are summed.
    group_outputs = filters // group
    kernel = kernel.reshape(group, group_outputs, group_inputs, *size).transpose(3, 4, 0, 2, 1)
    if bias is not None:
        bias = np.repeat(bias.reshape(group, 1, group_outputs) / group_inputs, group_inputs, axis=1).ravel()
    depthwise = layers.DepthwiseConv2D(size, depth_multiplier=group_outputs, name=name, **options)
    y = _apply(depthwise, x, kernel.reshape(*size, -1, group_outputs), bias)
    if group_inputs == 1:
        return y
    by_group = layers.Reshape((-1, group_inputs, group_outputs), name=f"{name}_groups")(y)
    return layers.Reshape((*y.shape[1:3], filters), name=f"{name}_sum")(ops.sum(by_group, axis=2))


def _batch_norm(name: str, x: KerasTensor, *weights: NDArray, epsilon: float = 1e-5) -> KerasTensor:
    return _apply(layers.BatchNormalization(momentum=0.9, epsilon=epsilon, name=name), x, *weights)


def _prelu(name: str, x: KerasTensor, slope: NDArray) -> KerasTensor:
    layer = layers.PReLU(shared_axes=list(range(1, x.ndim - 1)), name=name)
    return _apply(layer, x, _slopes(x, slope).reshape(*[1] * (x.ndim - 2), -1))


def _frozen_prelu(name: str, x: KerasTensor, slope: NDArray) -> KerasTensor:
    """Compute PReLU as max(x, slope * x), in two passes for Keras's five. That holds for slopes up to 1."""
    if slope.max() > 1:
        return _prelu(name, x, slope)
    return layers.Maximum(name=name)(
        [x, layers.Rescaling(_slopes(x, slope).tolist(), name=f"{name}_slope")(x)]
    )


def _slopes(x: KerasTensor, slope: NDArray) -> NDArray:
    """Return a slope for each channel. MXNet's converter stores them without the axes of height and width."""
    return np.broadcast_to(slope if slope.ndim == 1 else _by_channel(x, slope), x.shape[-1])


def _by_channel(x: KerasTensor, constant: NDArray) -> NDArray:
    """Return a constant that ONNX broadcasts over `x`, as one number, or as one for each channel."""
    if constant.size == 1:
        return constant.reshape(())
    wanted = (1, x.shape[-1], *[1] * (x.ndim - 2))
    if constant.shape not in (wanted, wanted[1:]):
        raise ValueError(f"its constant of shape {constant.shape} is not one number for each channel")
    return constant.ravel()


def _dense(
    name: str, x: KerasTensor, kernel: NDArray, bias: NDArray | None = None, *, transB: int = 0
) -> KerasTensor:
    if x.ndim != 2:
        raise ValueError("its input is not flat")
    kernel = kernel.T if transB else kernel
    layer = layers.Dense(kernel.shape[1], use_bias=bias is not None, name=name)
    return _apply(layer, x, kernel, None if bias is None else bias.ravel())


def _flatten(name: str, x: KerasTensor) -> KerasTensor:
    if x.ndim == 4:
        x = layers.Permute((3, 1, 2), name=f"{name}_channels_first")(x)
    return layers.Flatten(name=name)(x)


def _reshape(name: str, x: KerasTensor, shape: NDArray) -> KerasTensor:
    if len(shape) != 2 or shape[1] not in (-1, math.prod(x.shape[1:])):
        raise ValueError(f"the shape {shape.tolist()} does not flatten each row")
    return _flatten(name, x)


def _add(name: str, x: KerasTensor | NDArray, y: KerasTensor | NDArray) -> KerasTensor:
    if not isinstance(x, KerasTensor) or not isinstance(y, KerasTensor):
        return _rescale(name, x, offset=y) if isinstance(x, KerasTensor) else _rescale(name, y, offset=x)
    if x.shape != y.shape:
        raise ValueError(f"it adds tensors of shapes {x.shape} and {y.shape}")
    return layers.Add(name=name)([x, y])


def _rescale(
    name: str, x: KerasTensor, scale: NDArray | float = 1.0, offset: NDArray | float = 0.0
) -> KerasTensor:
    if not isinstance(x, KerasTensor) or isinstance(scale, KerasTensor) or isinstance(offset, KerasTensor):
        raise ValueError("it is known only for a tensor and then a constant")
    scale, offset = (
        _by_channel(x, np.asarray(constant, np.float64)).tolist() for constant in (scale, offset)
    )
    return layers.Rescaling(scale, offset, name=name)(x)


def _cast(name: str, x: KerasTensor, *, to: int) -> KerasTensor:
    if to not in (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE):
        raise ValueError(f"the attribute to={TensorProto.DataType.Name(to)} is not known")
    return x


def _dropout(name: str, x: KerasTensor, *later_inputs: NDArray, ratio: float = 0.5) -> KerasTensor:
    """From opset 12 on, the ratio is an input and no longer an attribute."""
    dropout = layers.Dropout(later_inputs[0].item() if later_inputs else ratio, name=name)
    if x.ndim < 4:
        return dropout(x)
    flat = layers.Reshape((-1,), name=f"{name}_flat")(x)  # for the GPU's layout pass, as in `embedders`
    return layers.Reshape(x.shape[1:], name=f"{name}_maps")(dropout(flat))


# Each function takes the layer's name, then the operator's inputs, and its attributes as keywords.
_LAYERS: dict[str, Callable[..., KerasTensor]] = {
    "Add": _add,
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Conv": _conv,
    "Div": lambda name, x, divisor: _rescale(name, x, scale=1 / divisor),
    "Dropout": _dropout,
    "Flatten": _flatten,
    "Gemm": _dense,
    "Identity": lambda name, x: x,
    "MatMul": _dense,
    "Mul": lambda name, x, factor: _rescale(name, x, scale=factor),
    "PRelu": _prelu,
    "Relu": lambda name, x: layers.ReLU(name=name)(x),
    "Reshape": _reshape,
    "Sub": lambda name, x, amount: _rescale(name, x, offset=-amount),
    "Sum": _add,
}
