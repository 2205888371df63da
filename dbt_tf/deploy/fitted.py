"""Gives a gate to a Keras model that the user has trained."""

from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np
from keras import activations, layers

from dbt_tf.data.examples import Labelled
from dbt_tf.data.inputs import open_labelled
from dbt_tf.evaluation.classification import accuracies, confusion
from dbt_tf.gating.calibration import calibrated
from dbt_tf.gating.feeds import feed_of
from dbt_tf.gating.linear_heads import trained_head
from dbt_tf.gating.network import Activations, Network
from dbt_tf.gating.runners import joined
from dbt_tf.modeling.copies import Snapshot, copy_weights
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.gate_scores import GATE_SCORES, SOFTMAX
from dbt_tf.recipes.methods import BASELINE, DBT
from dbt_tf.recipes.own import KerasRecipe
from dbt_tf.runs.folder import Description, results_of
from dbt_tf.runs.measurements import ReportData
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError, one_line, shortened
from dbt_tf.utils.keras_internals import functional_of, layers_within
from dbt_tf.utils.keywords import LabelledArrays
from dbt_tf.utils.progress import warn

_ROWS_COMPARED = 16
_SQUASHING = (activations.softmax, activations.sigmoid, activations.log_softmax)


def with_gate(
    model: keras.Model,
    train: LabelledArrays,
    validation: LabelledArrays,
    class_names: Sequence[str] | None,
    gate_score: str | None,
) -> Trained:
    """Return a copy of the model with all that a finished run has. See `dbt_tf.gate`."""
    recipe, backbone, detector = _copy(model, gate_score)
    if recipe.embeds and class_names is not None:
        raise InputError("class_names: this model has a `classifier`, and so answers with its embeddings")
    if class_names is None:
        class_names = getattr(train, "class_names", None)  # as Keras's datasets of folders have
    names = [] if recipe.embeds else _class_names(model, backbone, class_names)
    intake = feed_of(recipe).intake
    trained_on, train_labels = open_labelled(train, intake, names, "train")
    held_out, held_out_labels = open_labelled(validation, intake, names, "validation")
    is_new = ~np.isin(held_out.decoded_hashes, trained_on.decoded_hashes)
    if not is_new.any():
        raise InputError("validation: all its inputs are in `train`. Give inputs that the model never saw")
    if not is_new.all():
        warn(f"validation: left out {np.sum(~is_new):,} of {len(is_new):,} inputs, which are in `train` too")
    validation_set = Labelled(held_out.select(np.flatnonzero(is_new)).rows, held_out_labels[is_new])

    some = validation_set.rows.values[:_ROWS_COMPARED]
    if not _answers_alike(model, backbone, some):  # a config may lack an argument that has a default
        recipe, backbone, detector = _copy(model, gate_score, by_config=False)

    labels = validation_set.labels
    counts = {"examples": len(train_labels), "classes": len(names), "validation_examples": len(labels)}
    gated = Trained(Description(model.name, recipe, counts, names), backbone, detector)
    if detector is not None:
        two_rows = np.repeat(validation_set.rows.values[:1], 2, axis=0)  # see `utils.lone_rows`
        gated = replace(gated, head=trained_head(backbone, detector, recipe.split, two_rows))
    network = Network.of(gated, recipe.gate_names)
    seen = Activations(joined(list(network.activations_of(validation_set.rows))))
    _check_outputs(seen.arrays["outputs"], model.name)

    logits = np.asarray(network.logits(seen.arrays["outputs"]))
    scores = {} if recipe.embeds else accuracies("validation", logits, labels, len(names))
    confusions = {} if recipe.embeds else {"validation": confusion(logits, labels, len(names))}
    return replace(
        calibrated(gated, Labelled(trained_on.rows, train_labels), {"real": seen}, validation_set),
        trained_on={"training": trained_on.decoded_hashes},
        results=results_of(scores, warnings=[], steps=0, seconds=0.0, scored_on=validation_set.fingerprint()),
        report_data=ReportData(counts, confusions=confusions),
    )


def _copy(
    model: keras.Model, gate_score: str | None, by_config: bool = True
) -> tuple[KerasRecipe, keras.Model, keras.Model | None]:
    """Return the model's recipe, and float32 copies of its backbone and detector."""
    is_dbt = isinstance(model, DBTModel)
    trunk = model.backbone if is_dbt else model
    original = _graph_of(trunk)
    embeds = is_dbt and model.classifier is not None
    detects = is_dbt and model.detector is not None
    backbone = _cloned(original, as_logits=not embeds, by_config=by_config)
    has_features = embeds or flatten(backbone).last_dense() is not None
    if gate_score is not None and gate_score not in GATE_SCORES:
        raise InputError(f"gate_score={gate_score}: expected one of {', '.join(GATE_SCORES)}")
    recipe = KerasRecipe(
        method=DBT if detects else BASELINE,
        backbone=trunk.name,
        gate_score=gate_score or ("mahalanobis" if has_features else SOFTMAX),
        input_shape=tuple(length or 0 for length in original.inputs[0].shape[1:]),
        input_dtype=backbone.inputs[0].dtype,
        embeds=embeds,
    )
    if not detects:
        return recipe, backbone, None
    return (
        replace(recipe, split=model.split),
        backbone,
        _cloned(model.detector_model(), as_logits=False, by_config=by_config),
    )


def _graph_of(model: keras.Model) -> keras.Model:
    """Return a functional model that has one input, and one vector of outputs for each row."""
    if not isinstance(model, keras.Model):
        raise InputError(f"expected a fitted keras.Model or DBTModel. Received: {shortened(repr(model))}")
    graph = functional_of(model)
    if graph is None:
        raise InputError(
            f"{model.name}: has no graph of layers, as it is subclassed or was never built. Give its layers "
            "as one: `x = keras.Input(shape)`, then `keras.Model(x, model.call(x))`"
        )
    inputs, outputs = [x.shape for x in graph.inputs], [x.shape for x in graph.outputs]
    if len(inputs) != 1 or len(outputs) != 1 or len(outputs[0]) != 2:
        raise InputError(
            f"{model.name}: maps {inputs} to {outputs}. A gate needs one input, and one "
            "output of (batch, classes)"
        )
    if graph.inputs[0].dtype == "string":
        raise InputError(f"{model.name}: takes strings. Give the model that follows its TextVectorization")
    return graph


def _cloned(model: keras.Model, as_logits: bool, by_config: bool) -> keras.Model:
    """Return a copy for any batch size, in float32 as exports are. With `as_logits`, it ends in logits.

    Args:
        by_config: Whether to trust the configs of the user's own layers. Only such a copy can be saved.
    """
    last = flatten(model).calls[-1].operation
    takes_last_off = as_logits and _squashes(last)
    if (
        takes_last_off
        and getattr(last, "activation", None) is activations.sigmoid
        and model.outputs[0].shape[-1] > 1
    ):
        raise InputError("this model ends in several sigmoids, but a gate needs one class for each input")

    def clone(layer: keras.Operation) -> keras.Operation:
        if not isinstance(layer, keras.Layer):  # a function of `keras.ops`
            return layer
        changes: dict[str, str | None] = {"dtype": "float32"} if "float16" in layer.compute_dtype else {}
        if layer is last and takes_last_off:
            if not layer.weights:
                return layers.Activation("linear", name=layer.name, dtype="float32")
            changes["activation"] = None
        elif not by_config and layer.weights and not type(layer).__module__.startswith("keras."):
            return Snapshot(layer)
        try:
            return (
                type(layer).from_config(layer.get_config() | changes) if layer.weights or changes else layer
            )
        except (TypeError, NotImplementedError):  # only saving needs a whole config
            if "activation" in changes:
                raise
            return Snapshot(layer)

    shape, dtype = model.inputs[0].shape[1:], model.inputs[0].dtype
    inputs = keras.Input(shape, dtype="float32" if "float16" in dtype else dtype)
    try:
        copy = keras.models.clone_model(model, inputs, clone_function=clone, recursive=True)
        copy_weights(model, copy)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(f"this model cannot be copied by its layers' configs ({one_line(error)})") from error
    return copy


def _answers_alike(model: keras.Model, copy: keras.Model, rows: np.ndarray) -> bool:
    """Return whether the copy gives the outputs, or their logits, as closely as half precision allows."""
    original = model.backbone if isinstance(model, DBTModel) else model
    wanted, found = (keras.ops.cast(x(rows, training=False), "float32") for x in (original, copy))
    tolerance = 1e-3 if all(x.compute_dtype == "float32" for x in layers_within(original)) else 0.1
    return any(
        np.allclose(end(found), wanted, tolerance, tolerance) for end in (activations.linear, *_SQUASHING)
    )


def _squashes(operation: object) -> bool:
    return isinstance(operation, layers.Softmax) or getattr(operation, "activation", None) in _SQUASHING


def _check_outputs(outputs: np.ndarray, name: str) -> None:
    if not np.isfinite(outputs).all():
        raise InputError(f"{name}: gives values that are not finite. Has its training diverged?")
    sums = outputs.sum(axis=1)
    if outputs.min() >= 0 and (sums.max() <= 1 if outputs.shape[1] == 1 else np.allclose(sums, 1, atol=1e-3)):
        raise InputError(
            f"{name}: gives probabilities, but its last layer is no softmax or sigmoid that could be taken "
            "off. Give a model that ends in its logits"
        )


def _class_names(model: keras.Model, backbone: keras.Model, given: Sequence[str] | None) -> list[str]:
    count = max(2, backbone.outputs[0].shape[-1])  # one logit stands for two classes
    if isinstance(model, DBTModel) and model.background_class:
        count -= 1
    names = [str(name) for name in (range(count) if given is None else given)]
    if len(set(names)) != len(names) or len(names) != count:
        raise InputError(
            f"class_names: expected {count} different names. Received: {shortened(repr(names), 200)}"
        )
    return names
