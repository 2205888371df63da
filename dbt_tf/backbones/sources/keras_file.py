"""A network in a `.keras` file, as a feature extractor."""

from pathlib import Path
from typing import Any

import keras
from keras import layers, tree

from dbt_tf.backbones.blocks import with_classes
from dbt_tf.backbones.sources.source import Shape, Source, refuse_weights, with_quick_statistics
from dbt_tf.modeling.graph import Graph, flatten
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.fingerprints import file_digest
from dbt_tf.utils.keras_files import load_model
from dbt_tf.utils.keras_internals import functional_of
from dbt_tf.utils.progress import say


class KerasFile(Source):
    expected = "a .keras file"
    exports = False

    def spelled(self, name: str) -> str | None:
        return name if name.lower().endswith(".keras") else None

    def classifier(self, recipe: Any, shape: Shape, classes: int) -> keras.Model:
        refuse_weights(recipe)
        if (policy := keras.config.dtype_policy().name) != "float32":
            raise InputError(
                f"precision={policy}: does not apply to {recipe.backbone}, whose layers keep their own"
            )
        return with_classes(from_file(recipe.backbone, shape), classes)

    def settings(self, name: str, chosen: dict[str, Any], side: int | None) -> dict[str, Any]:
        if side is None:
            return chosen
        model = load(name)
        own_scaling, side = scales_its_input(model), model.inputs[0].shape[1]
        if not own_scaling and "centre" not in chosen:
            say(
                f"warning: {name} does not scale its input, so it gets pixels from -1 to 1. If it was "
                "trained on 0 to 1, add --set centre=unit; if on 0 to 255, centre=none"
            )
        return {"centre": "none" if own_scaling else "grey"} | ({"image_size": side} if side else {}) | chosen

    def notes(self, recipe: Any) -> list[str]:
        calls = flatten(load(recipe.backbone)).calls
        frozen = sum(bool(getattr(x.operation, "weights", ())) and not x.operation.trainable for x in calls)
        if frozen and not recipe.frozen:
            return [f"{recipe.backbone} has {frozen:,} frozen layer(s). They train too."]
        return []

    def fingerprint(self, name: str) -> str:
        if not Path(name).is_file():
            raise InputError(f"{name}: no such file")
        return file_digest(Path(name))


def load(path: str) -> keras.Model:
    """Any `.keras` model with one input and one output, or a `DBTModel`'s backbone. Runs no code in it."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        model = load_model(path)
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


def from_file(path: str, shape: Shape) -> keras.Model:
    """The file's network for inputs of `shape`, without a final dense layer, which is for other classes."""
    model = load(path)
    model.trainable = False  # TensorFlow skips a setting that changes nothing, and so the layers below
    model.trainable = True
    own, inputs = model.inputs[0].shape[1:], keras.Input(shape, name="pixels")
    grey = own[2] == 1 and shape[2] == 3
    if any(a not in (None, b) for a, b in zip(own, (*shape[:2], 1 if grey else shape[2]), strict=True)):
        raise InputError(f"--backbone {path}: takes inputs of shape {own}, but this run's are {shape}")
    graph = flatten(model)
    features = tree.flatten(graph.outputs)[0]
    if (top := graph.last_dense()) is not None:
        features = top.inputs[0]
    kept = Graph(graph.inputs, graph.calls_behind([features]), features)
    outputs = kept.run([keras.ops.mean(inputs, axis=3, keepdims=True) if grey else inputs])
    try:
        return with_quick_statistics(keras.Model(inputs, outputs, name="base"))
    except ValueError as error:  # nested models may share the names of their layers
        raise InputError(f"--backbone {path}: {one_line(error):.300}") from error
