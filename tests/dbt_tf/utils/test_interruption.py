import signal
import threading

import pytest

from dbt_tf.cli.startup import user_errors


def test_a_signal_that_falls_in_a_destructor_is_not_lost():
    class Signalled:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def work():
        Signalled()
        assert threading.Event().wait(10), "a waiting thread must be woken"

    with pytest.raises(SystemExit, match="143"), user_errors():
        work()
