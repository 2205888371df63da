"""What `DBTModel` needs from a backend: the steps around its loss, and sums over any replicas."""

from collections.abc import Callable
from typing import TypeAlias

import keras
from keras import ops

from dbt_tf.modeling.batch import Batch, RowCount
from dbt_tf.utils.keras_internals import NestedTensors, Tensor

Logs: TypeAlias = dict[str, Tensor]  # the metrics' results, by name


class Steps(keras.Model):
    """The base of `DBTModel`, for one device. Each backend's subclass adds `train_step` and `test_step`."""

    _sorts_rows = True  # whether a step can separate noise from labelled rows by their labels

    # `DBTModel` defines these.
    noise_label: int | None
    _batch: Callable[[NestedTensors], Batch]
    _joint_loss: Callable[[Batch, bool], Tensor]

    @property
    def _replicas(self) -> int:
        return 1

    def _sum_over_replicas(self, amount: RowCount) -> Tensor:
        return ops.cast(amount, "float32")

    def _share_of_total(self, amount: RowCount) -> Tensor:
        """Return this replica's `amount` divided by its sum over all replicas, or 0 if that sum is 0."""
        return ops.divide_no_nan(ops.cast(amount, "float32"), self._sum_over_replicas(amount))


def require_one_device(distributed: bool = False) -> None:
    """Raise an error if Keras distributes the model, or if the backend itself is `distributed`."""
    if distributed or keras.distribution.distribution() is not None:
        raise RuntimeError(
            f"On {keras.config.backend()}, DBTModel trains on one device. For several, use "
            "KERAS_BACKEND=tensorflow and a MirroredStrategy."
        )
