"""The devices that a run is mirrored over, on this host or on several, and how hosts keep in step."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from dbt_tf.data.pipeline.shards import WHOLE, Shard
from dbt_tf.utils.environment import out_of_memory
from dbt_tf.utils.errors import InputError, shortened
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say

_LOST_HOST = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.FailedPreconditionError,
    tf.errors.UnavailableError,
)


@dataclass(frozen=True)
class Devices:
    """The strategy that mirrors a run, and this host's number among the hosts."""

    strategy: tf.distribute.Strategy
    shard: Shard = WHOLE

    @classmethod
    def local(cls) -> Devices:
        """Return all visible GPUs, which `CUDA_VISIBLE_DEVICES` chooses, or else the CPU."""
        return cls(mirrored("GPU", gpus()) if gpus() else tf.distribute.get_strategy())

    @classmethod
    def two_cpus(cls) -> Devices:
        """Return two logical CPUs, which stand in for two GPUs. TensorFlow must not have run anything yet."""
        tf.config.set_visible_devices([], "GPU")
        cpu, *_ = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        return cls(mirrored("CPU", 2))

    @classmethod
    def joined(cls, shard: Shard) -> Devices:
        """Join the other hosts, and return the devices of all. TensorFlow must not have run anything yet."""
        say(f"host {shard.number} of {shard.hosts}: waiting for the others")
        ways = tf.distribute.experimental.CommunicationImplementation  # unasked, gradients go over gRPC
        options = tf.distribute.experimental.CommunicationOptions(
            implementation=ways.NCCL if gpus() else ways.AUTO
        )
        try:
            return cls(tf.distribute.MultiWorkerMirroredStrategy(communication_options=options), shard)
        except (tf.errors.OpError, ValueError) as error:
            raise InputError(f"TF_CONFIG: cannot join the other hosts ({_first_line(error)})") from error

    def __str__(self) -> str:
        cpus = self.replicas // self.shard.hosts
        own = f"{gpus()} GPU(s)" if gpus() else f"{cpus} logical CPUs" if cpus > 1 else "the CPU"
        return own if self.shard.hosts == 1 else f"{own} of each of {self.shard.hosts} hosts"

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    @property
    def is_chief(self) -> bool:
        return self.shard.number == 0

    def from_each_host(self, value: int) -> list[int]:
        """Return every host's `value`, in the hosts' order. All hosts must call this; it waits for them."""
        if self.shard.hosts == 1:
            return [value]
        # Each host fills its own entry of a vector, and the vectors of all replicas are summed.
        own = np.eye(self.shard.hosts, dtype=np.int64)[self.shard.number] * value
        values = self.strategy.experimental_distribute_values_from_function(lambda _: tf.constant(own))
        total = self.strategy.reduce("SUM", values, axis=None).numpy()
        replicas_per_host = self.replicas // self.shard.hosts
        return (total // replicas_per_host).tolist()

    def require_same(self, what: str, value: object, advice: str) -> None:
        """Raise an error unless `value` has the same `repr` on every host. All hosts must call this."""
        hashes = self.from_each_host(int(digest(repr(value))[:12], 16))
        for host, host_hash in enumerate(hashes):
            if host_hash != hashes[0]:
                raise InputError(f"hosts 0 and {host} differ in their {what}. {advice}")

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Turn failures that are not bugs, too little memory or a lost host, into a one-line `InputError`."""
        try:
            yield
        except tf.errors.OpError as error:
            if line := out_of_memory(error):
                raise InputError(
                    f"{line}. Try a new run with a higher accumulate (--set accumulate=4 holds a quarter of "
                    "the batch at a time), or with precision=mixed_float16"
                ) from error
            if self.shard.hosts == 1 or not isinstance(error, _LOST_HOST):
                raise
            raise InputError(
                "another host has stopped or cannot be reached. The same command on all of them goes on from "
                "the last save"
            ) from error


def gpus() -> int:
    """Return the number of visible GPUs."""
    return len(tf.config.get_visible_devices("GPU"))


@functools.cache
def mirrored(kind: str, count: int, /) -> tf.distribute.Strategy:
    """Return the strategy that mirrors over the first `count` devices of a `kind`, such as "GPU".

    It is cached: a second strategy would reuse the first's keys for its sums, and fail on another model.
    """
    return tf.distribute.MirroredStrategy([f"{kind}:{number}" for number in range(count)])


def _first_line(error: Exception) -> str:
    return shortened(str(getattr(error, "message", error)).partition("\n")[0].strip(), 200)
