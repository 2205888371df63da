"""Networks that are not ours, as feature extractors: those of `keras.applications`, and `.keras` files."""

from __future__ import annotations

import inspect
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import keras
from keras import layers, tree

from dbt_tf import backbones
from dbt_tf.errors import InputError, one_line
from dbt_tf.graph import Call, Graph, batch_norms, flatten, functional_of

_AFTER_LOGITS = (layers.Activation, layers.Softmax)


def is_file(name: str) -> bool:
    return name.lower().endswith(".keras")


def spelled(name: str) -> str:
    """The name in its own letter case. That alone tells Keras's `ResNet50` from our `resnet50`."""
    applications = [x for x in dir(keras.applications) if x[0].isupper()]
    if is_file(name) or name in applications:
        return name
    for known in (*backbones.names(), *applications):
        if known.lower() == name.lower().removeprefix("keras.applications."):
            return known
    raise InputError(
        f"--backbone {name}: expected a .keras file, a name from keras.applications such as MobileNetV2 or "
        f"EfficientNetB0, or one of: {', '.join(backbones.names())}"
    )


def application(name: str, shape: tuple[int, int, int], weights: str) -> keras.Model:
    """From pixels of 0 to 255, through the network's own preprocessing, to its last feature map."""
    make = getattr(keras.applications, name)
    chosen = {"default": "imagenet", "imagenet": "imagenet", "none": None}.get(weights.lower(), weights)
    if chosen not in ("imagenet", None) and not Path(weights).is_file():
        raise InputError(f"weights={weights}: no such file. Expected default, none, or a file of weights")
    try:
        # Standard output is for results. Keras warns of any size that the weights were not trained at.
        with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
            network = make(include_top=False, weights=chosen, input_shape=shape)
    except Exception as error:  # Keras raises a bare Exception for a failed download
        cause = one_line(error)
        if "URL fetch failure" not in cause:
            raise InputError(f"--backbone {name}, with weights={weights}: {cause:.300}") from error
        raise InputError(
            f"--backbone {name}: cannot get its ImageNet weights ({cause:.300}). Download that file "
            "elsewhere and add --set weights=FILE, or train from scratch with --set weights=none"
        ) from error
    pixels = keras.Input(shape, name="pixels")
    module: Any = inspect.getmodule(make)
    return _quick_statistics(keras.Model(pixels, network(module.preprocess_input(pixels)), name=name))


def load(path: str) -> keras.Model:
    """Any `.keras` model with one input and one output, or a `DBTModel`'s backbone. Runs no code in it."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
    except Exception as error:  # a damaged archive can raise anything
        cause = one_line(error)
        raise InputError(f"{path}: cannot be loaded with Keras's own layers alone: {cause:.300}") from error
    model = model.inference_model() if hasattr(model, "inference_model") else model
    if (functional := functional_of(model)) is None:
        raise InputError(f"{path}: is not a functional model, or a Sequential one with an input shape")
    if len(functional.inputs) != 1 or len(functional.outputs) != 1 or len(functional.inputs[0].shape) != 4:
        raise InputError(
            f"{path}: expected one input of (batch, height, width, channels) and one output, but it maps "
            f"{[x.shape for x in functional.inputs]} to {[x.shape for x in functional.outputs]}"
        )
    return functional


def scales_its_input(model: keras.Model) -> bool:
    """True if a `Rescaling` or `Normalization` layer comes before any other with weights."""
    for call in flatten(model).calls:
        if isinstance(call.operation, layers.Rescaling | layers.Normalization):
            return True
        if getattr(call.operation, "weights", None):
            break
    return False


def from_file(path: str, shape: tuple[int | None, ...]) -> keras.Model:
    """The file's network for inputs of `shape`, without a final dense layer, which is for other classes."""
    model = load(path)
    own, inputs = model.inputs[0].shape[1:], keras.Input(shape, name="pixels")
    grey = own[2] == 1 and shape[2] == 3
    if any(a not in (None, b) for a, b in zip(own, (*shape[:2], 1 if grey else shape[2]), strict=True)):
        raise InputError(f"--backbone {path}: takes inputs of shape {own}, but this run's are {shape}")
    graph = flatten(model)
    features = tree.flatten(graph.outputs)[0]
    if (top := _top(graph)) is not None:
        features = top.inputs[0]
    kept = Graph(graph.inputs, graph.calls_behind([features]), features)
    outputs = kept.run([keras.ops.mean(inputs, axis=3, keepdims=True) if grey else inputs])
    try:
        return _quick_statistics(keras.Model(inputs, outputs, name="base"))
    except ValueError as error:  # nested models may share the names of their layers
        raise InputError(f"--backbone {path}: {one_line(error):.300}") from error


def with_classes(base: keras.Model, classes: int) -> keras.Model:
    """Pools `base`'s output if it is a map or a sequence, and adds a dense layer of logits."""
    inputs = keras.Input(base.inputs[0].shape[1:])
    x = base(inputs)
    if len(x.shape) > 2:
        x = (layers.GlobalAveragePooling2D if len(x.shape) == 4 else layers.GlobalAveragePooling1D)()(x)
    return keras.Model(inputs, layers.Dense(classes, dtype="float32", name="class_logits")(x), name="network")


def _top(graph: Graph) -> Call | None:
    last = next((call for call in graph.calls[::-1] if not isinstance(call.operation, _AFTER_LOGITS)), None)
    return last if last is not None and isinstance(last.operation, layers.Dense) else None


def _quick_statistics(model: keras.Model) -> keras.Model:
    """At a momentum of 0.99 or more, batch statistics lag so far that a short run scores at chance."""
    for layer in batch_norms(model):
        layer.momentum = min(layer.momentum, 0.9)
    return model
