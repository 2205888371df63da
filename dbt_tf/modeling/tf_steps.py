"""The steps on TensorFlow: exact when replicas hold unequal numbers of rows, and compiled where that pays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from dbt_tf.modeling.batch import RowCount, is_mixed
from dbt_tf.modeling.steps import Logs, Steps
from dbt_tf.utils.environment import load_nvrtc
from dbt_tf.utils.keras_internals import BuildsOnOneReplica, NestedTensors


class TensorFlowSteps(Steps, BuildsOnOneReplica):
    jit_compile: bool

    def __init__(self, **kwargs: Any) -> None:
        load_nvrtc()
        super().__init__(**kwargs)

    def train_step(self, data: NestedTensors) -> Logs:
        def step(data: NestedTensors) -> Logs:
            self.optimizer.apply(self._gradients(data), self.trainable_weights)
            return logs_of(self)

        return self._compiled_if_static(step, data)

    def test_step(self, data: NestedTensors) -> Logs:
        def step(data: NestedTensors) -> Logs:
            self._joint_loss(self._batch(data), False)
            return logs_of(self)

        return self._compiled_if_static(step, data)

    def _gradients(
        self, data: NestedTensors, share: float = 1.0
    ) -> list[tf.Tensor | tf.IndexedSlices | None]:
        """Return this replica's gradients for `data`, which holds the fraction `share` of a step's rows."""
        batch = self._batch(data)
        with tf.GradientTape() as tape:
            loss = self.optimizer.scale_loss(share * self._joint_loss(batch, True))
        return tape.gradient(loss, self.trainable_weights)

    @property
    def _replicas(self) -> int:
        return tf.distribute.get_strategy().num_replicas_in_sync

    def _sum_over_replicas(self, amount: RowCount) -> tf.Tensor:
        amount = super()._sum_over_replicas(amount)
        if self._replicas == 1:
            return amount
        # A bare `all_reduce` here can collide with the optimiser's collective.
        return tf.distribute.get_replica_context().merge_call(
            lambda strategy, amounts: strategy.reduce("SUM", amounts, axis=None), args=(amount,)
        )

    def _compiled_if_static(self, step: Callable[[NestedTensors], Logs], data: NestedTensors) -> Logs:
        """Run `step`, under XLA if that was asked for and the shapes do not depend on the labels.

        Where labels decide how many rows reach the DDF, XLA would compile anew for every batch.
        """
        static = self.noise_label is None or is_mixed(keras.utils.unpack_x_y_sample_weight(data)[0])
        if static and self.jit_compile and not tf.executing_eagerly():
            step = tf.function(step, jit_compile=True, autograph=False)
        return step(data)

    def make_train_function(self, force: bool = False) -> Callable[..., Logs] | None:
        with self._xla_left_to_the_step():
            return super().make_train_function(force)

    def make_test_function(self, force: bool = False) -> Callable[..., Logs] | None:
        with self._xla_left_to_the_step():
            return super().make_test_function(force)

    @contextmanager
    def _xla_left_to_the_step(self) -> Iterator[None]:
        """Hide `jit_compile` from Keras, so that `_compiled_if_static` decides what is compiled."""
        wanted = self.jit_compile
        self.jit_compile = False
        try:
            yield
        finally:
            self.jit_compile = wanted


def logs_of(model: keras.Model) -> Logs:
    """Return the model's metrics. They are read outside the replicas, where their variables give totals."""
    if tf.distribute.get_strategy().num_replicas_in_sync == 1:
        return model.get_metrics_result()
    return tf.distribute.get_replica_context().merge_call(lambda _: model.get_metrics_result())
