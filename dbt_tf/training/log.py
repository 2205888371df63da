"""Sends values to TensorBoard, and to the curves that checkpoints carry for the report."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tensorflow as tf

from dbt_tf.runs.checkpoints import Progress
from dbt_tf.utils.errors import InputError


class Log:
    """Records values in `progress.curves`, and in TensorBoard's files if there is a `folder`."""

    def __init__(self, folder: Path | None, progress: Progress) -> None:
        self.progress = progress
        self._folder = folder
        with self._write_errors():
            if folder is None:
                self._writer = tf.summary.create_noop_writer()
            else:
                self._writer = tf.summary.create_file_writer(str(folder))

    def add(self, values: dict[str, float]) -> None:
        """Record the named values at the current step."""
        with self._write_errors(), self._writer.as_default(step=self.progress.step):
            for name, value in values.items():
                self.progress.curves.setdefault(name, []).append([self.progress.step, value])
                tf.summary.scalar(name, value)
            self._writer.flush()

    @contextmanager
    def _write_errors(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise InputError(f"{self._folder}: cannot be written. Is the disk full?") from error
