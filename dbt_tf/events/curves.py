"""Events from the curve of DBT's head: it gives their start and end, and the classifier labels each.

A short stretch of high scores is labelled as one clip. A long one may hold several events, so windows slide
over it. Times are numbers of samples.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dbt_tf.data.formats.audio import RATE, SAMPLES_AT_ONCE, Clips
from dbt_tf.deploy.prediction import Answerer, Row, refused, rows_of
from dbt_tf.events.overlaps import HOPS, confirmed
from dbt_tf.events.pieces import Piece, UpToDamage, Window
from dbt_tf.events.quiet import rows_unless_quiet

_LONGEST_CLIP = 2  # in windows
_LEAST_EVENT = RATE // 10
_NO_ECHO = 3.0  # a score that counts beside any peak


class Listener:
    """Finds the events of one recording, and holds only the samples that it still needs.

    Args:
        threshold: The score from which a place is part of an event.
        window: The length of a usual training sound.
        margin: What a clip gets on either side of its stretch.
        quiet_db: The level under which a steady window is quiet. A head that knows rain may mark hiss.
        trims_echoes: Whether a place must also reach half of the highest score within half a window.
    """

    def __init__(
        self, model: Answerer, threshold: float, window: int, margin: int, quiet_db: float, trims_echoes: bool
    ) -> None:
        self._model, self._threshold, self._window, self._margin = model, threshold, window, margin
        self._quiet_db, self._trims_echoes = quiet_db, trims_echoes
        self._samples, self._origin = np.zeros(0, np.float32), 0
        self._high = np.zeros(0)  # the starts of the places that count, and are in no piece yet
        self._place = 0.0  # the length of one
        self._curve = np.zeros((0, 2))  # the start and the score of each place since the last piece
        self._is_sliding = False  # whether the stretch at hand has turned out to be long
        self._blank: Row = {}

    def pieces(self, batches: Iterable[list[Window]]) -> Iterator[Piece]:
        """Yield the pieces of excerpts that lie end to end. Only the last may overlap the one before."""
        readable = UpToDamage(batches)
        for are_windows, pieces in groupby(self._pieces(readable), lambda _: self._is_sliding):
            counted = confirmed if are_windows else iter
            yield from counted(pieces)
        readable.check()

    def _pieces(self, batches: Iterable[list[Window]]) -> Iterator[Piece]:
        for batch in batches:
            self._hear(batch)
            yield from self._events(may_go_on=True)
            if not len(self._high):  # this ends the events so far
                yield self._piece(self._end, self._end, self._blank)
            first = max(self._origin, int(self._high.min(initial=self._end)) - self._hop)
            self._samples, self._origin = self._samples[first - self._origin :], first
        if len(self._high):
            yield from self._events(may_go_on=False)
            yield self._piece(self._end, self._end, self._blank)

    @property
    def _end(self) -> int:
        return self._origin + len(self._samples)

    @property
    def _hop(self) -> int:
        return self._window // HOPS

    def _hear(self, batch: list[Window]) -> None:
        points, excerpts = [], [samples for _, samples in batch]
        if not self._blank:  # any row shows which columns the model gives
            self._blank = refused(next(rows_of(Clips(excerpts[:1]), self._model)))
        for (start, samples), scores in zip(batch, self._model.curves(Clips(excerpts)), strict=True):
            self._place = len(samples) / len(scores)
            times = start + self._place * np.arange(len(scores))
            points.append(np.column_stack([times, scores])[times >= self._end])
            self._samples = np.concatenate([self._samples, samples[self._end - start :]])
        times, scores = (curve := np.concatenate(points)).T
        is_high = scores >= self._threshold
        if self._trims_echoes and is_high.any():
            reach = round(self._window / self._place / 2)
            peaks = sliding_window_view(np.pad(scores, reach, "edge"), 2 * reach + 1).max(axis=1)
            is_high &= (scores >= np.minimum(peaks / 2, _NO_ECHO)) | (peaks < 0)
        self._high = np.concatenate([self._high, times[is_high]])
        self._curve = np.concatenate([self._curve, curve])

    def _events(self, may_go_on: bool) -> Iterator[Piece]:
        """Label each stretch. A dip that is shorter than a hop does not end one."""
        high, hop, self._high = self._high, self._hop, np.zeros(0)
        for run in filter(len, np.split(high, np.flatnonzero(np.diff(high) - self._place >= hop) + 1)):
            start, end = round(run[0]), min(round(run[-1] + self._place), self._end)
            is_over = not may_go_on or end + hop < self._end
            self._is_sliding |= end - start > _LONGEST_CLIP * self._window
            if self._is_sliding:
                starts = range(start, end - self._window, hop)
                yield from self._slide([*starts, end - self._window] if is_over else starts)
                start += len(starts) * hop
            elif is_over and end - start >= min(_LEAST_EVENT, hop):
                (row,) = rows_of(Clips([self._cut(start - self._margin, end + self._margin)]), self._model)
                yield self._piece(start, end, row)
            if is_over:
                self._is_sliding = False
                yield self._piece(end, end, self._blank)
            else:
                self._high = np.append(start, run[run > start])

    def _slide(self, starts: Sequence[int]) -> Iterator[Piece]:
        step = max(1, SAMPLES_AT_ONCE // self._window)
        for some in (starts[first : first + step] for first in range(0, len(starts), step)):
            windows = [self._cut(start, start + self._window) for start in some]
            rows = rows_unless_quiet(windows, self._model, self._quiet_db, self._blank)
            yield from (self._piece(x, x + self._window, row) for x, row in zip(some, rows, strict=True))

    def _cut(self, start: int, end: int) -> np.ndarray:
        return self._samples[max(0, start - self._origin) : end - self._origin]

    def _piece(self, start: int, end: int, row: Row) -> Piece:
        curve, self._curve = self._curve, np.zeros((0, 2))
        return Piece(start / RATE, end / RATE, row, curve / [RATE, 1])
