"""A call leaves the program around it as it was, even if calls from several threads overlap."""

import os
import threading
import warnings

import numpy as np
import pytest

from dbt_tf.utils.environment import muted, start_tensorflow
from dbt_tf.utils.progress import stderr_held_back


def overlap(block):
    """Let a second thread enter the block after this one, and leave it after this one."""
    entered, may_leave = threading.Event(), threading.Event()

    def second():
        with block():
            entered.set()
            may_leave.wait()

    with block():
        (thread := threading.Thread(target=second)).start()
        entered.wait(0.2)  # a block may make it wait for its turn
    may_leave.set()
    thread.join()


def test_overlapping_threads_leave_the_warning_filters_as_they_were():
    before = list(warnings.filters)
    overlap(lambda: muted("numpy"))
    assert warnings.filters == before


@pytest.mark.filterwarnings("error")
def test_only_the_librarys_warnings_are_muted_and_only_meanwhile():
    def warn_as(module):
        warnings.warn_explicit("careful", UserWarning, "file.py", 1, module)

    with muted("numpy"):
        warn_as("numpy.lib")
        warn_as("dbt_tf.data")
        with pytest.raises(UserWarning):
            warn_as("numpy_user")
    with pytest.raises(UserWarning):
        np.loadtxt([])


def test_overlapping_threads_give_standard_error_back(capfd):
    overlap(stderr_held_back)
    os.write(2, b"heard")
    assert capfd.readouterr().err == "heard"


def test_a_later_call_keeps_the_programs_log_level(caplog):
    import tensorflow as tf

    caplog.set_level("INFO", "tensorflow")
    start_tensorflow()
    assert tf.get_logger().level == 20
