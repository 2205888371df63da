"""Builds the model and the batches that a recipe describes, for any method."""

from __future__ import annotations

import keras
import tensorflow as tf

from dbt_tf.data.mixing import attach_noise, noise_rows
from dbt_tf.errors import InputError
from dbt_tf.model import DBTModel
from dbt_tf.tasks.task import Network, Task
from dbt_tf.training.optimizer import build_optimizer


def choose_strategy() -> tf.distribute.Strategy:
    """Mirrors over all visible GPUs. `CUDA_VISIBLE_DEVICES` chooses them."""
    if tf.config.list_logical_devices("GPU"):
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()


def build_model(task: Task) -> DBTModel:
    """The compiled model. With one seed, every method starts from the same backbone and class weights."""
    recipe = task.recipe
    network = _seeded_network(task, task.classes)
    if recipe.background_class:
        narrow, network = network, _seeded_network(task, task.classes + 1)
        for source, target in zip(narrow, network, strict=True):
            _copy_common_weights(source, target)
    weight = recipe.classification_weight
    if recipe.class_loss_over == "all" and recipe.uses_noise and not recipe.background_class:
        weight *= recipe.batch_size / (recipe.batch_size + noise_rows(recipe.batch_size, recipe.noise_ratio))
    model = DBTModel(
        network.backbone,
        recipe.split,
        classifier=network.classifier,
        detection_loss=task.detection_loss() if recipe.detects else None,
        classification_weight=weight,
        head_width=recipe.head_width,
        background_class=recipe.background_class,
        exposure_weight=recipe.exposure_weight if recipe.exposes else 0.0,
        noise_path=recipe.noise_path if recipe.uses_noise else "joint",
    )
    optimizer = build_optimizer(recipe)
    accuracy = keras.metrics.SparseCategoricalAccuracy(name="accuracy")
    model.compile(optimizer=optimizer, loss=task.classification_loss(), metrics=[accuracy], jit_compile=False)
    optimizer.build(model.trainable_weights)
    return model


def shipped_backbone(task: Task, model: DBTModel) -> keras.Model:
    """The trained backbone on one device, without a background class's output."""
    backbone = task.network(task.classes).backbone
    _copy_common_weights(model.inference_model(), backbone)
    return backbone


def check_divisible(task: Task, replicas: int) -> None:
    recipe = task.recipe
    if recipe.batch_size % replicas:
        raise InputError(f"batch_size={recipe.batch_size}: does not divide among {replicas} devices")
    if recipe.uses_noise and (rows := noise_rows(recipe.batch_size, recipe.noise_ratio)) % replicas:
        raise InputError(
            f"noise_ratio={recipe.noise_ratio}: gives {rows} noise rows, "
            f"which do not divide among {replicas} devices"
        )


def replica_batches(task: Task, steps: range, replicas: int) -> tf.data.Dataset:
    """Each step's batch in `replicas` equal pieces, one after the other, with static shapes."""
    recipe = task.recipe
    batches = task.labelled_batches(steps).rebatch(recipe.batch_size // replicas, drop_remainder=True)
    if recipe.uses_noise:
        rows = noise_rows(recipe.batch_size, recipe.noise_ratio)
        noise = task.noise_batches(steps, rows).rebatch(rows // replicas, drop_remainder=True)
        batches = attach_noise(batches, noise)
    return batches.prefetch(2 * replicas)


def _seeded_network(task: Task, classes: int) -> Network:
    keras.utils.set_random_seed(task.recipe.seed)
    return task.network(classes)


def _copy_common_weights(source: keras.Layer | None, target: keras.Layer | None) -> None:
    """Copies between two builds of one network that may differ in their number of classes."""
    if source is None or target is None:
        return
    weights = target.get_weights()
    for old, new in zip(source.get_weights(), weights, strict=True):
        common = tuple(slice(min(lengths)) for lengths in zip(old.shape, new.shape, strict=True))
        new[common] = old[common]
    target.set_weights(weights)
