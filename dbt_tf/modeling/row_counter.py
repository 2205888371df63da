"""Counts the rows that `fit` sees, to warn of data on which DBT quietly does nothing."""

import warnings

import keras
from keras import ops

from dbt_tf.modeling.batch import Batch
from dbt_tf.utils.keras_internals import Tensor


class RowCounter(keras.Metric):
    """A metric that counts rows, ignores resets and logs nothing.

    `rows[0]` has the numbers of labelled and noise rows in training, and `rows[1]` those in validation.
    """

    def __init__(self) -> None:
        super().__init__(name="census", dtype="float32")
        self.rows = self.add_variable((2, 2), "zeros", name="rows")

    def update_state(self, batch: Batch, training: bool) -> None:
        counts = ops.stack([ops.cast(x, "float32") for x in (batch.labelled_rows, batch.noise_rows)])
        one_hot_phase = ops.array([1, 0] if training else [0, 1], "float32")
        self.rows.assign_add(ops.outer(one_hot_phase, counts))

    def reset_state(self) -> None:
        pass

    def result(self) -> dict[str, Tensor]:
        return {}


class FirstEpochCheck(keras.callbacks.Callback):
    """Warns after the first epoch if training saw no noise, or validation saw nothing else."""

    def __init__(self, counter: RowCounter, needs_noise: bool) -> None:
        super().__init__()
        self._counter = counter
        self._needs_noise = needs_noise
        self._done = False

    def on_train_begin(self, logs: dict[str, float] | None = None) -> None:
        self._counter.rows.assign(ops.zeros((2, 2)))

    def on_epoch_end(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        if self._done:
            return
        self._done = True
        (_, training_noise), (validation_labelled, validation_noise) = self._counter.rows.numpy()
        if self._needs_noise and not training_noise:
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
