"""Counts the rows that `fit` sees, to warn of data on which DBT quietly does nothing."""

import warnings
from typing import Any

import keras
from keras import ops

from dbt_tf.modeling.batch import Batch


class RowCounter(keras.Metric):
    """Labelled and noise rows, in training and in validation. It outlasts resets and logs nothing."""

    def __init__(self) -> None:
        super().__init__(name="census", dtype="float32")
        self.rows = self.add_variable((2, 2), "zeros", name="rows")

    def update_state(self, batch: Batch, training: bool) -> None:
        counts = ops.stack([ops.cast(x, "float32") for x in (batch.labelled_rows, batch.noise_rows)])
        self.rows.assign_add(ops.outer(ops.array([training, not training], "float32"), counts))

    def reset_state(self) -> None:
        pass

    def result(self) -> dict[str, Any]:
        return {}


class FirstEpochCheck(keras.callbacks.Callback):
    def __init__(self, counter: RowCounter, needs_noise: bool) -> None:
        super().__init__()
        self._counter, self._needs_noise = counter, needs_noise
        self._done = False

    def on_train_begin(self, logs: Any = None) -> None:
        self._counter.rows.assign(ops.zeros((2, 2)))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._done:
            return
        self._done = True
        (_, noise), (validation_labelled, validation_noise) = self._counter.rows.numpy()
        if self._needs_noise and not noise:
            warnings.warn(
                "This epoch held no noise, so DBT did nothing. Train on mix_noise(...), or give noise rows "
                "the label -1. Note that to_categorical turns -1 into the last class.",
                stacklevel=1,
            )
        if validation_noise and not validation_labelled:
            warnings.warn(
                "The validation data is all noise, so its class loss and metrics are 0. validation_split "
                "takes the last rows: shuffle them first.",
                stacklevel=1,
            )
