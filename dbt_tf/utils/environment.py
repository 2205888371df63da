"""Starts TensorFlow quietly, mutes other libraries, and checks for optional packages."""

import ctypes
import functools
import os
import platform
import random
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dbt_tf.utils.errors import InputError, shortened
from dbt_tf.utils.progress import stderr_held_back

# The error's class does not tell: a copy to a full GPU is "internal", and a full disk is "exhausted" too.
_NO_MEMORY = re.compile(
    "OOM when allocating.*|failed to allocate memory|[Oo]ut of memory.*|Dst tensor is not initialized"
)


def start_tensorflow(true_float32: bool = True) -> None:
    """Import TensorFlow and find the devices. Its log shows only if that fails, or at log level 0.

    Args:
        true_float32: Turns TF32 off for the process. Pass False if no network of ours will run.
    """
    require_tensorflow()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # we name a bad image ourselves
    turn_telemetry_off()
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or it takes all of every GPU's memory
    if platform.machine() == "x86_64":
        # TensorFlow leaves oneDNN off on processors before Cascade Lake, where it doubles our speed.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    load_nvrtc()
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "0":
        _import_quietly()
    if true_float32:
        _turn_tf32_off()


@functools.cache  # a program may turn it on again
def _turn_tf32_off() -> None:
    """From the A100 on, TensorFlow rounds float32 to 10 bits in convolutions and matrix products.

    To turn that off only while scoring would not do: TensorFlow keeps the cuDNN plan that it chose for a
    shape in training, under a key that leaves this setting out.
    """
    import tensorflow as tf

    tf.config.experimental.enable_tensor_float_32_execution(False)


@functools.cache  # a later call must not hide a program's standard error, nor undo its choice of log level
def _import_quietly() -> None:
    with stderr_held_back():  # some native lines come before that level is read
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        tf.config.list_physical_devices()


def turn_telemetry_off() -> None:
    """ONNX Runtime reports its use to its makers, unless this is set before it is imported."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def require_tensorflow() -> None:
    """Raise an error unless Keras can run on TensorFlow. It keeps the backend that it was imported with."""
    if find_spec("tensorflow") is None:
        raise InputError("TensorFlow is not installed, and only the library works without it")
    if "keras" in sys.modules and (backend := sys.modules["keras"].config.backend()) != "tensorflow":
        raise InputError(f"a run needs KERAS_BACKEND=tensorflow, but Keras was imported on {backend}")


@functools.cache
def load_nvrtc() -> None:
    """Load NVRTC in advance, because cuDNN 9.10's wheel looks for it where no wheel puts it."""
    for folder in getattr(find_spec("nvidia"), "submodule_search_locations", None) or ():
        for library in Path(folder).glob("cuda_nvrtc/lib/libnvrtc.so.12"):
            ctypes.CDLL(str(library))


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Give a program its random numbers back. Keras is seeded through Python's and NumPy's global state."""
    import numpy as np

    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def has_gpu() -> bool:
    """Return whether Keras's backend sees a GPU."""
    import keras

    if keras.config.backend() == "torch":
        import torch

        return torch.cuda.is_available()
    # Asked for GPUs alone, JAX would raise if there are none.
    return any(name.startswith("gpu") for name in keras.distribution.list_devices())


def out_of_memory(error: Exception) -> str | None:
    """Return one line, if this is one of the errors by which TensorFlow reports too little memory."""
    found = _NO_MEMORY.search(str(error))
    return f"out of memory ({shortened(found[0], 200)})" if found else None


def require_extra(extra: str, *packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise InputError(f"{missing[0]} is not installed. In dbt-tf's clone, run: pip install '.[{extra}]'")


@contextmanager
def muted(library: str, category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore the warnings of a library, including those that it attributes to its caller here.

    `warnings.catch_warnings` restores the filters that it found, which may hold those of another thread that
    has since left its own block. This adds one filter, and removes only that.
    """
    filters: Any = warnings.filters
    ours = ("ignore", None, category, re.compile(rf"({library}|dbt_tf)(\.|$)"), 0)
    filters.insert(0, ours)
    try:
        yield
    finally:
        if ours in filters:  # the program may have reset them
            filters.remove(ours)
