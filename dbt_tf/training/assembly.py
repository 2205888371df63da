"""Builds the model, the batches and the training step that a recipe describes, for any method."""

from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import keras
import tensorflow as tf

from dbt_tf.data.pipeline.shards import WHOLE, Shard
from dbt_tf.gating.linear_heads import linear_head
from dbt_tf.modeling.batch import noise_rows
from dbt_tf.modeling.copies import copy_weights
from dbt_tf.modeling.mixing import attach_noise
from dbt_tf.modeling.model import DBTModel
from dbt_tf.modeling.steps import Logs
from dbt_tf.modeling.tf_steps import logs_of
from dbt_tf.recipes.methods import METHODS
from dbt_tf.training.gradients import Gradient, add_gradients, place_on_device
from dbt_tf.training.optimizer import build_optimizer
from dbt_tf.training.tasks.task import Task, dtype_policy
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.keras_internals import NestedTensors, batch_norms

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def build_model(task: Task) -> DBTModel:
    """Return the compiled model. With one seed, every method starts from the same weights."""
    recipe = task.recipe
    with dtype_policy(recipe.precision):
        model = _assemble(task)
    for layer in batch_norms(model) if recipe.sync_batch_norm else ():
        layer.synchronized = True
    optimizer = build_optimizer(recipe)
    accuracy = keras.metrics.SparseCategoricalAccuracy(name="accuracy")
    model.compile(
        optimizer=optimizer,
        loss=task.classification_loss(),
        metrics=[accuracy],
        jit_compile=False,
        auto_scale_loss=False,
    )
    optimizer.build(model.trainable_weights)
    if recipe.head_learning_rate and model.detector is not None:
        factor = recipe.head_learning_rate / recipe.learning_rate
        optimizer.multiply_rate(model.detector.trainable_weights, factor)
    return model


def plain_model(task: Task, model: DBTModel) -> DBTModel:
    """Return the trained model in its final form: in float32, with ordinary batch norm."""
    if task.recipe.precision == "float32" and not task.recipe.sync_batch_norm:
        return model
    plain = _assemble(task)
    for part in ("backbone", "classifier", "detector"):
        copy_weights(getattr(model, part), getattr(plain, part))
    return plain


def _assemble(task: Task) -> DBTModel:
    recipe, method = task.recipe, METHODS[task.recipe.method]
    network = task.seeded_network(task.classes)
    if method.background_class:
        narrow, network = network, task.seeded_network(task.classes + 1)
        for source, target in zip(narrow, network, strict=True):
            copy_weights(source, target)
    weight = recipe.classification_weight
    if recipe.class_loss_over == "all" and recipe.uses_noise and not method.background_class:
        weight *= recipe.batch_size / (recipe.batch_size + noise_rows(recipe.batch_size, recipe.noise_ratio))
    return task.model_type()(
        network.backbone,
        recipe.split,
        classifier=network.classifier,
        detection_loss=task.detection_loss() if recipe.detects else None,
        classification_weight=weight,
        head=linear_head(network.backbone, recipe.split) if recipe.detects and recipe.fits_probe else None,
        head_width=recipe.head_width,
        background_class=method.background_class,
        exposure_weight=recipe.exposure_weight if method.exposes else 0.0,
        noise_path=recipe.noise_path if recipe.uses_noise else "joint",
    )


def shipped_backbone(task: Task, model: DBTModel) -> keras.Model:
    """Return the trained backbone on one device, without a background class's output."""
    backbone = task.network(task.classes).backbone
    copy_weights(model.inference_model(), backbone)
    return backbone


def check_divisible(task: Task, replicas: int) -> None:
    recipe, pieces = task.recipe, replicas * task.recipe.accumulate
    among = (
        f"{replicas} devices"
        if recipe.accumulate == 1
        else f"{replicas} device(s) x accumulate={recipe.accumulate}"
    )
    if recipe.batch_size % pieces:
        raise InputError(f"batch_size={recipe.batch_size}: does not divide among {among}")
    if recipe.accumulate > 1 and recipe.batch_size == pieces:
        raise InputError(
            f"batch_size={recipe.batch_size}: among {among}, leaves batch norm one row at a time"
        )
    if recipe.uses_noise and (rows := noise_rows(recipe.batch_size, recipe.noise_ratio)) % pieces:
        raise InputError(
            f"noise_ratio={recipe.noise_ratio}: gives {rows} noise rows, which do not divide among {among}"
        )


def replica_batches(task: Task, steps: range, replicas: int, shard: Shard = WHOLE) -> tf.data.Dataset:
    """Return a host's rows of each step, in equal pieces of static shape: one for each replica and pass."""
    recipe = task.recipe
    pieces = replicas * recipe.accumulate // shard.hosts
    batches = task.labelled_batches(steps, shard)
    if recipe.uses_noise:
        rows = noise_rows(recipe.batch_size, recipe.noise_ratio)
        batches = attach_noise(batches, task.noise_batches(steps, rows, shard))
    return task.in_pieces(batches, steps, pieces).prefetch(2 * pieces)


def step_function(
    model: DBTModel, strategy: tf.distribute.Strategy, passes: int
) -> Callable[[Iterator[NestedTensors]], Logs]:
    """Return a function that takes one step on an iterator's next `passes` batches, and gives the logs."""

    def on_all_replicas(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        return tf.function(lambda *args: strategy.run(function, args), autograph=False)

    if passes == 1:
        train_step = on_all_replicas(model.train_step)
        return lambda batches: train_step(next(batches))

    @on_all_replicas
    def gradients(batch: NestedTensors) -> list[Gradient]:
        return model._gradients(batch, share=1 / passes)  # noqa: SLF001  (ours, but not for users)

    @on_all_replicas
    def add(total: list[Gradient], more: list[Gradient]) -> list[Gradient]:
        return list(map(add_gradients, total, more))

    @on_all_replicas
    def apply(total: list[Gradient]) -> Logs:
        model.optimizer.apply(list(map(place_on_device, total)), model.trainable_weights)
        return logs_of(model)

    def step(batches: Iterator[NestedTensors]) -> Logs:
        # A call for each pass: within one graph, they could run side by side and save no memory.
        total = gradients(next(batches))
        for _ in range(passes - 1):
            total = add(total, gradients(next(batches)))
        return apply(total)

    return step
