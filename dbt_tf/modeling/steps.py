"""What `DBTModel` needs from a backend: the steps around its loss, and sums over any replicas."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from dbt_tf.modeling.batch import Batch


class Steps(keras.Model):
    """For one device. A backend's subclass adds `train_step` and `test_step`, in that backend's form."""

    _sorts_rows = True  # whether a step can part noise from labelled rows by their labels

    # `DBTModel` has these.
    noise_label: int | None
    _batch: Callable[[Any], Batch]
    _joint_loss: Callable[[Batch, bool], Any]

    @property
    def _replicas(self) -> int:
        return 1

    def _sum_over_replicas(self, amount: Any) -> Any:
        return ops.cast(amount, "float32")

    def _share_of_total(self, amount: Any) -> Any:
        """This replica's `amount` divided by the sum over all replicas; 0 if that is 0."""
        return ops.divide_no_nan(ops.cast(amount, "float32"), self._sum_over_replicas(amount))


def require_one_device(distributed: bool = False) -> None:
    if distributed or keras.distribution.distribution() is not None:
        raise RuntimeError(
            f"On {keras.config.backend()}, DBTModel trains on one device. For several, use "
            "KERAS_BACKEND=tensorflow and a MirroredStrategy."
        )
