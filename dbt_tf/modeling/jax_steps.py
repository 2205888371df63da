"""The steps on JAX: pure functions of the model's state, whose every shape is known before the data."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import jax
import keras
import numpy as np
from keras import tree

from dbt_tf.modeling.batch import is_mixed
from dbt_tf.modeling.steps import Logs, Steps, require_one_device
from dbt_tf.utils.keras_internals import NestedTensors, batches_in

# The values of the trainable, non-trainable, optimiser's and metrics' variables. Testing omits the third.
State: TypeAlias = tuple[list[jax.Array], ...]
StepFunction: TypeAlias = Callable[[State, Iterator[NestedTensors]], tuple[Logs, State]]


class JaxSteps(Steps):
    _sorts_rows = False
    train_function: StepFunction | None
    test_function: StepFunction | None

    def train_step(self, state: State, data: NestedTensors) -> tuple[Logs, State]:
        trainable, non_trainable, optimizer_state, metrics = state

        def scaled_loss(trainable: list[jax.Array]) -> tuple[jax.Array, tuple[Logs, State]]:
            loss, logs, updated = self._stateless_loss(
                (trainable, non_trainable, metrics), data, training=True
            )
            with keras.StatelessScope(list(zip(self.optimizer.variables, optimizer_state, strict=True))):
                return self.optimizer.scale_loss(loss), (logs, updated)

        gradients, (logs, updated) = jax.grad(scaled_loss, has_aux=True)(trainable)
        non_trainable, metrics = updated
        trainable, optimizer_state = self.optimizer.stateless_apply(optimizer_state, gradients, trainable)
        return logs, (trainable, non_trainable, optimizer_state, metrics)

    def test_step(self, state: State, data: NestedTensors) -> tuple[Logs, State]:
        _, logs, (non_trainable, metrics) = self._stateless_loss(state, data, training=False)
        return logs, (state[0], non_trainable, metrics)

    def _stateless_loss(
        self, state: State, data: NestedTensors, training: bool
    ) -> tuple[jax.Array, Logs, State]:
        """Return the loss, the logs, and the new values of the non-trainable and the metrics' variables."""
        variables = self.trainable_variables, self.non_trainable_variables, self.metrics_variables
        mapping = list(zip(tree.flatten(variables), tree.flatten(state), strict=True))
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            loss = self._joint_loss(self._batch(data), training)
            logs = self.get_metrics_result()
        updated = tuple([scope.get_current_value(variable) for variable in group] for group in variables[1:])
        return loss, logs, updated

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:
            super().make_train_function(force)
            self.train_function = self._with_label_check(self.train_function)

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            super().make_test_function(force)
            self.test_function = self._with_label_check(self.test_function)

    def _with_label_check(self, function: StepFunction | None) -> StepFunction:
        """Wrap `function` so that the labels are checked before each step. A compiled step cannot raise."""
        assert function is not None
        require_one_device()
        return lambda state, items: function(state, (self._refuse_noise_labels(x, state) for x in items))

    def _refuse_noise_labels(self, item: NestedTensors, state: State) -> NestedTensors:
        """Return an item of the epoch's iterator, or raise a `ValueError` if a label in it marks noise."""
        for x, labels, _ in map(keras.utils.unpack_x_y_sample_weight, batches_in(item)):
            if labels is None or self.noise_label is None or is_mixed(x):
                continue
            if np.any(np.asarray(tree.flatten(labels)[0]) == self.noise_label):
                self._restore_variables(state)
                raise ValueError(
                    f"On JAX, the label {self.noise_label} cannot mark noise. Use mix_noise, or batches of "
                    "({'labelled': x, 'noise': noise}, y). If it is a real target, pass noise_label=None."
                )
        return item

    def _restore_variables(self, state: State) -> None:
        """Write `state` into the variables, which Keras empties during an epoch and would leave empty."""
        variables = [self.trainable_variables, self.non_trainable_variables]
        if len(state) > 3:
            variables.append(self.optimizer.variables)
        variables.append(self.metrics_variables)
        for variable, value in zip(tree.flatten(variables), tree.flatten(state), strict=True):
            variable.assign(value)
