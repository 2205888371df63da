"""A network in a `.keras` file, as a feature extractor."""

from pathlib import Path
from typing import Any

import keras
from keras import tree

from dbt_tf.backbones.blocks import with_classes
from dbt_tf.backbones.pixel_range import scales_itself
from dbt_tf.backbones.sources.source import Shape, Source, limit_batch_norm_momentum, refuse_weights
from dbt_tf.modeling.graph import Graph, flatten
from dbt_tf.recipes.recipe import Recipe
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

    def classifier(self, recipe: Recipe, shape: Shape, classes: int) -> keras.Model:
        refuse_weights(recipe)
        policy = keras.config.dtype_policy().name
        if policy != "float32":
            raise InputError(
                f"precision={policy}: does not apply to {recipe.backbone}, whose layers keep their own"
            )
        return with_classes(from_file(recipe.backbone, shape), classes)

    def settings(self, name: str, chosen: dict[str, Any], side: int | None) -> dict[str, Any]:
        if side is None:
            return chosen
        model = load(name)
        own_scaling = scales_itself(model)
        if not own_scaling and "centre" not in chosen:
            say(
                f"warning: {name} does not scale its input, so it gets pixels from -1 to 1. If it was "
                "trained on 0 to 1, add --set centre=unit; if on 0 to 255, centre=none"
            )
        decided: dict[str, Any] = {"centre": "none" if own_scaling else "grey"}
        input_height = model.inputs[0].shape[1]
        if input_height:
            decided["image_size"] = input_height
        return decided | chosen

    def notes(self, recipe: Recipe) -> list[str]:
        operations = [call.operation for call in flatten(load(recipe.backbone)).calls]
        frozen = [layer for layer in operations if getattr(layer, "weights", ()) and not layer.trainable]
        if frozen and not recipe.frozen:
            return [f"{recipe.backbone} has {len(frozen):,} frozen layer(s). They train too."]
        return []

    def fingerprint(self, recipe: Recipe) -> str:
        if not Path(recipe.backbone).is_file():
            raise InputError(f"{recipe.backbone}: no such file")
        return file_digest(Path(recipe.backbone))


def load(path: str) -> keras.Model:
    """Load a `.keras` model with one input and one output, or a `DBTModel`'s backbone. No code in it runs."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        model = load_model(path)
    except Exception as error:  # a damaged archive can raise anything
        cause = one_line(error)
        raise InputError(f"{path}: cannot be loaded with Keras's own layers alone: {cause}") from error
    if hasattr(model, "inference_model"):
        model = model.inference_model()
    functional = functional_of(model)
    if functional is None:
        raise InputError(f"{path}: is not a functional model, or a Sequential one with an input shape")
    if len(functional.inputs) != 1 or len(functional.outputs) != 1 or len(functional.inputs[0].shape) != 4:
        raise InputError(
            f"{path}: expected one input of (batch, height, width, channels) and one output, but it maps "
            f"{[x.shape for x in functional.inputs]} to {[x.shape for x in functional.outputs]}"
        )
    return functional


def from_file(path: str, shape: Shape) -> keras.Model:
    """Return the file's network for inputs of `shape`, all trainable and without any final dense layer.

    That layer was trained for other classes. A network for grey images gets the mean of the three channels.
    """
    model = load(path)
    model.trainable = False  # TensorFlow skips a setting that changes nothing, and so the layers below
    model.trainable = True
    own_shape = model.inputs[0].shape[1:]
    to_grey = own_shape[2] == 1 and shape[2] == 3
    given_shape = (*shape[:2], 1) if to_grey else shape
    if any(own not in (None, given) for own, given in zip(own_shape, given_shape, strict=True)):
        raise InputError(f"--backbone {path}: takes inputs of shape {own_shape}, but this run's are {shape}")

    graph = flatten(model)
    top = graph.last_dense()
    features = tree.flatten(graph.outputs)[0] if top is None else top.inputs[0]
    without_top = Graph(graph.inputs, graph.calls_behind([features]), features)
    inputs = keras.Input(shape, name="pixels")
    outputs = without_top.run([keras.ops.mean(inputs, axis=3, keepdims=True) if to_grey else inputs])
    try:
        base = keras.Model(inputs, outputs, name="base")
    except ValueError as error:  # nested models may share the names of their layers
        raise InputError(f"--backbone {path}: {one_line(error)}") from error
    limit_batch_norm_momentum(base)
    return base
