import signal
import threading

import pytest

from dbt_tf.cli.startup import user_errors
from dbt_tf.utils.interruption import on_signals, uninterrupted


def test_a_signal_that_falls_in_a_destructor_is_not_lost():
    class Signalled:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def work():
        Signalled()
        assert threading.Event().wait(10), "a waiting thread must be woken"

    with pytest.raises(SystemExit, match="143"), user_errors():
        work()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_held_back_until_the_block_ends_and_then_delivered(number):
    events = []
    with on_signals(events.append), uninterrupted():
        signal.raise_signal(number)
        events.append("end of the block")
    assert events == ["end of the block", number]


def test_a_signal_is_delivered_even_if_the_block_fails():
    def fail():
        signal.raise_signal(signal.SIGTERM)
        raise RuntimeError

    received = []
    with on_signals(received.append), pytest.raises(RuntimeError), uninterrupted():
        fail()
    assert received == [signal.SIGTERM]
