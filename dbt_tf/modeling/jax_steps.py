"""The steps on JAX: pure functions of the model's state, whose every shape is known before the data."""

from typing import Any

import jax
import keras
import numpy as np
from keras import tree

from dbt_tf.modeling.batch import is_mixed
from dbt_tf.modeling.steps import Steps, require_one_device
from dbt_tf.utils.keras_internals import batches_in


class JaxSteps(Steps):
    _sorts_rows = False
    train_function: Any
    test_function: Any

    def train_step(self, state: Any, data: Any) -> Any:
        weights, others, slots, metrics = state

        def scaled_loss(weights: list[Any]) -> Any:
            loss, *rest = self._stateless_loss((weights, others, metrics), data, training=True)
            with keras.StatelessScope(list(zip(self.optimizer.variables, slots, strict=True))):
                return self.optimizer.scale_loss(loss), rest

        gradients, (logs, others, metrics) = jax.grad(scaled_loss, has_aux=True)(weights)
        weights, slots = self.optimizer.stateless_apply(slots, gradients, weights)
        return logs, (weights, others, slots, metrics)

    def test_step(self, state: Any, data: Any) -> Any:
        _, logs, others, metrics = self._stateless_loss(state, data, training=False)
        return logs, (state[0], others, metrics)

    def _stateless_loss(self, state: Any, data: Any, training: bool) -> tuple[Any, ...]:
        """With the logs, and the new values of the non-trainable variables and of the metrics."""
        variables = self.trainable_variables, self.non_trainable_variables, self.metrics_variables
        mapping = list(zip(tree.flatten(variables), tree.flatten(state), strict=True))
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            loss = self._joint_loss(self._batch(data), training)
            logs = self.get_metrics_result()
        return loss, logs, *(list(map(scope.get_current_value, group)) for group in variables[1:])

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:
            super().make_train_function(force)
            self.train_function = self._checking(self.train_function)

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            super().make_test_function(force)
            self.test_function = self._checking(self.test_function)

    def _checking(self, function: Any) -> Any:
        """A compiled step cannot raise, so the labels are read before it."""
        require_one_device()
        return lambda state, iterator: function(state, (self._checked(x, state) for x in iterator))

    def _checked(self, item: Any, state: Any) -> Any:
        for x, labels, _ in map(keras.utils.unpack_x_y_sample_weight, batches_in(item)):
            marks = labels is not None and self.noise_label is not None and not is_mixed(x)
            if marks and np.any(np.asarray(tree.flatten(labels)[0]) == self.noise_label):
                self._take_back(state)
                raise ValueError(
                    f"On JAX, the label {self.noise_label} cannot mark noise. Use mix_noise, or batches of "
                    "({'labelled': x, 'noise': noise}, y). If it is a real target, pass noise_label=None."
                )
        return item

    def _take_back(self, state: Any) -> None:
        """During an epoch Keras empties the variables, and an error would leave them so."""
        slots = [self.optimizer.variables] if len(state) > 3 else []
        variables = self.trainable_variables, self.non_trainable_variables, *slots, self.metrics_variables
        for variable, value in zip(tree.flatten(variables), tree.flatten(state), strict=True):
            variable.assign(value)
