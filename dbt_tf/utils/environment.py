"""Starts TensorFlow quietly, and checks for optional packages."""

import os
import platform
from importlib.util import find_spec

from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import stderr_held_back


def start_tensorflow() -> None:
    """Imports TensorFlow and finds the devices. Its log shows if that fails, or at log level 0."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # we name a bad image ourselves
    if platform.machine() == "x86_64":
        # TensorFlow leaves oneDNN off on processors before Cascade Lake, where it doubles our speed.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        return
    with stderr_held_back():  # some native lines come before that level is read
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        tf.config.list_physical_devices()


def require_extra(extra: str, *packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise InputError(f"{missing[0]} is not installed. In dbt-tf's clone, run: pip install '.[{extra}]'")
