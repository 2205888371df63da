"""Says which answers count, among windows that overlap.

A part of a sound often gets another label, and the gate is asked thousands of times.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from dbt_tf.deploy.prediction import refused
from dbt_tf.events.pieces import Piece, UpToDamage

HOPS = 4  # in the length of a window


def confirmed(windows: Iterable[Piece]) -> Iterator[Piece]:
    """Yield the windows, without their answers if no neighbour agrees or an overlapping rival is stronger."""
    reach, readable = HOPS - 1, UpToDamage(windows)
    padding = [Piece(-math.inf, -math.inf, {})] * reach
    near = deque(padding, 2 * reach + 1)
    for latest in chain(readable, padding):
        near.append(latest)
        if len(near) == near.maxlen:
            before, window, after = near[reach - 1], near[reach], near[reach + 1]
            is_seconded = any(x.is_accepted and x.answer == window.answer for x in (before, after))
            is_beaten = any(x.answer != window.answer and x.strength > window.strength for x in near)
            yield window if is_seconded and not is_beaten else window._replace(row=refused(window.row))
    readable.check()
