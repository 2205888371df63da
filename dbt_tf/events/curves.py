"""Events from the curve of DBT's head: it gives their start and end, and the classifier labels each.

Times are numbers of samples, and the shares below are of a window's length.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dbt_tf.data.formats.audio import RATE, Clips
from dbt_tf.deploy.prediction import Answerer, Row, answers_of, refused, rows_of
from dbt_tf.events.pieces import Piece, UpToDamage, Window

_MARGIN = 1 / 4  # a clip has so much on either side of its event, and a shorter dip does not end one
_PART = 3 / 2  # a long event is labelled in parts of about this length
_LEAST_EVENT = RATE // 10
_NO_ECHO = 3.0  # a score that counts beside any peak


class Listener:
    """Finds the events of one recording, and holds only the samples that it still needs.

    Args:
        threshold: The score from which a place is part of an event.
        trims_echoes: Whether a place must also reach half of the highest score within half a window.
    """

    def __init__(self, model: Answerer, threshold: float, trims_echoes: bool) -> None:
        self._model, self._threshold, self._trims_echoes = model, threshold, trims_echoes
        self._samples, self._origin = np.zeros(0, np.float32), 0
        self._high = np.zeros(0)  # the starts of the places that count, and are in no piece yet
        self._window, self._place = 0, 0.0  # their lengths
        self._blank: Row = {}

    def pieces(self, batches: Iterable[list[Window]]) -> Iterator[Piece]:
        """Yield a piece for each event, and after those of a batch, one without an answer that has its curve.

        Args:
            batches: Of windows that lie end to end. Only the last may overlap the one before.
        """
        readable = UpToDamage(batches)
        for batch in readable:
            curve = self._hear(batch)
            yield from self._events(may_go_on=True)
            unfinished = self._high[0] if len(self._high) else self._end
            yield Piece(unfinished / RATE, self._end / RATE, self._blank, curve / [RATE, 1])
            first = max(self._origin, int(unfinished - self._margin))
            self._samples, self._origin = self._samples[first - self._origin :], first
        if len(self._high):
            yield from self._events(may_go_on=False)
            yield Piece(self._end / RATE, self._end / RATE, self._blank)
        readable.check()

    @property
    def _end(self) -> int:
        return self._origin + len(self._samples)

    @property
    def _margin(self) -> float:
        return _MARGIN * self._window

    def _hear(self, batch: list[Window]) -> np.ndarray:
        """Take in some windows, and return the start and the score of each new place."""
        points, answers = [], answers_of(Clips([samples for _, samples in batch]), self._model)
        for (start, samples), (row, scores) in zip(batch, answers, strict=True):
            assert scores is not None
            self._blank, self._window, self._place = refused(row), len(samples), len(samples) / len(scores)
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
        return curve

    def _events(self, may_go_on: bool) -> Iterator[Piece]:
        high, margin, self._high = self._high, self._margin, np.zeros(0)
        for run in filter(len, np.split(high, np.flatnonzero(np.diff(high) - self._place >= margin) + 1)):
            start, end = run[0], min(run[-1] + self._place, self._end)
            edges = np.linspace(start, end, max(1, round((end - start) / (_PART * self._window))) + 1)
            if may_go_on and end + margin >= self._end:  # its last part has to wait
                edges = edges[:-1]
                self._high = np.append(edges[-1], run[run > edges[-1]])
            elif end - start < min(_LEAST_EVENT, margin):
                continue
            for first, last in pairwise(edges):
                clip = self._samples[
                    max(0, int(first - margin) - self._origin) : int(last + margin) - self._origin
                ]
                yield Piece(first / RATE, last / RATE, next(rows_of(Clips([clip]), self._model)))
