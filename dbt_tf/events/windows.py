"""Cuts a recording into windows like a run's training sounds, and says which of their answers count.

The head's curve says where events start and end, and only the windows there are labelled. Without a curve,
all but the quiet ones are. A window that holds part of a sound gets another label, and the gate is asked
thousands of times. So a window counts only if a neighbour agrees, and no rival that overlaps it is stronger.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, cast

import numpy as np

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, SAMPLES_AT_ONCE, Clips, Sounds
from dbt_tf.deploy.card import Card, card_of
from dbt_tf.deploy.prediction import Answer, Answerer, Row, answers_of, refused
from dbt_tf.events.curves import high_stretches, longest_within
from dbt_tf.events.pieces import Piece, UpToDamage
from dbt_tf.events.quiet import is_quiet, quiet_level
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import progress_bar

if TYPE_CHECKING:
    from dbt_tf.runs.trained import Trained

_HOPS = 4  # in the length of a window
_LEAST_LENGTH = RATE // 10

Window = tuple[int, np.ndarray]  # the number of its first sample, and its samples


@dataclass(frozen=True)
class Windows:
    """How a run hears recordings. Lengths are in samples.

    Args:
        longest_clip: A longer sound is a recording.
        quiet_db: A steady window below this level is quiet. Full scale is 0.
    """

    length: int
    longest_clip: int
    quiet_db: float

    @classmethod
    def of(cls, recipe: SpeakerRecipe, lengths: np.ndarray | None, sample: Sequence[np.ndarray]) -> Windows:
        """Return the windows for a run, from the `lengths` of its training sounds and a `sample` of them."""
        most = recipe.longest_seconds * RATE
        known = np.array([len(sound) for sound in sample]) if lengths is None else lengths
        quiet_db = quiet_level(sample)
        if not len(known):  # it has only the length of its crops, which have 100 frames in a second
            return cls(min(recipe.frames * RATE // 100, most), most, quiet_db)
        return cls(int(np.clip(np.median(known), _LEAST_LENGTH, most)), 2 * int(known.max()) + RATE, quiet_db)

    def pieces(self, sounds: Sounds, index: int, model: Answerer, threshold: float | None) -> Iterator[Piece]:
        """Yield a piece for each window of a sound. One that does not count has no answer.

        Args:
            threshold: The model's `place_threshold`, if it has a curve.
        """
        batches = self._batches(sounds, index)
        if threshold is None:
            return _confirmed(self._unless_quiet(batches, model))
        return _confirmed(piece for batch in batches for piece in self._by_curve(batch, model, threshold))

    def _by_curve(self, batch: list[Window], model: Answerer, threshold: float) -> Iterator[Piece]:
        """Take the curve from windows that lie end to end. Those between them pass only where it is high."""
        answers = _answers([*batch[:-1:_HOPS], batch[-1]], model)
        length = len(batch[0][1])
        curves = {start: x.places for start, x in answers.items() if x.places is not None}
        stretches = high_stretches(curves, length, threshold, least_gap=length // _HOPS)
        subjects = {start: x for start, _ in batch if (x := longest_within(stretches, start, start + length))}
        answers |= _answers([x for x in batch if x[0] in subjects and x[0] not in answers], model)
        for window in batch:
            row, places = answers.get(window[0], Answer(answers[batch[0][0]].row))
            if subject := subjects.get(window[0]):
                yield _piece(window, Answer(row, places), (subject[0] / RATE, subject[1] / RATE))
            else:
                yield _piece(window, Answer(refused(row), places))

    def _unless_quiet(self, batches: Iterable[list[Window]], model: Answerer) -> Iterator[Piece]:
        blank: Row = {}
        for batch in batches:
            blank = blank or refused(_answers(batch[:1], model)[batch[0][0]].row)
            answers = _answers([x for x in batch if not is_quiet(x[1] / FULL_SCALE, self.quiet_db)], model)
            yield from (_piece(window, answers.get(window[0], Answer(blank))) for window in batch)

    def _batches(self, sounds: Sounds, index: int) -> Iterator[list[Window]]:
        """Yield some windows at a time. The last one ends with the sound."""
        hop, total = self.length // _HOPS, int(sounds.lengths[index])
        first, count = 0, _HOPS * max(0, SAMPLES_AT_ONCE // self.length - 1) + 1
        with progress_bar(sounds.name(index), total // RATE, unit="s") as bar:
            while True:
                wanted = (count - 1) * hop + self.length
                start = max(0, min(first, total - self.length))
                try:
                    samples = sounds.read(index, start, wanted)
                    if len(samples) < min(wanted, total - start - RATE // 4):  # a header may count padding
                        raise InputError(f"{sounds.name(index)}: ends before its header says")
                except InputError:
                    if count == 1:
                        raise
                    count //= 2  # to come as close to the damage as can be
                    continue
                last = max(0, len(samples) - self.length)
                offsets = [*range(0, last, hop), last]
                yield [(start + offset, samples[offset : offset + self.length]) for offset in offsets]
                if len(samples) < wanted or start + wanted >= total:
                    return
                first += count * hop
                bar.update(first // RATE - bar.n)


def _answers(windows: Sequence[Window], model: Answerer) -> dict[int, Answer]:
    """Return the answer to each of some windows, by its first sample."""
    answers: list[Answer] = []
    step = max(1, SAMPLES_AT_ONCE // len(windows[0][1])) if windows else 1
    for first in range(0, len(windows), step):
        answers += answers_of(Clips([samples for _, samples in windows[first : first + step]]), model)
    return {start: answer for (start, _), answer in zip(windows, answers, strict=True)}


def _piece(window: Window, answer: Answer, subject: tuple[float, float] | None = None) -> Piece:
    start, samples = window
    return Piece(start / RATE, (start + len(samples)) / RATE, answer.row, subject, answer.places)


def _confirmed(windows: Iterable[Piece]) -> Iterator[Piece]:
    """Yield the windows, without their answers if no neighbour agrees or an overlapping rival is stronger."""
    reach, readable = _HOPS - 1, UpToDamage(windows)
    padding = [Piece(-math.inf, -math.inf, {})] * reach
    near = deque(padding, 2 * reach + 1)
    for latest in chain(readable, padding):
        near.append(latest)
        if len(near) == near.maxlen:
            before, window, after = near[reach - 1], near[reach], near[reach + 1]
            is_seconded = any(x.is_accepted and x.answer == window.answer for x in (before, after))
            is_beaten = any(
                x.is_accepted and x.answer != window.answer and x.strength > window.strength for x in near
            )
            yield window if is_seconded and not is_beaten else window._replace(row=refused(window.row))
    readable.check()


def card_with_windows(trained: Trained) -> Card:
    """Return the card of a model of sounds, which says how it hears a recording."""
    from dbt_tf.gating.feeds import raw_rows  # an export is read without TensorFlow

    sample = list(raw_rows(trained.validation_sample or {}))
    windows = Windows.of(cast(SpeakerRecipe, trained.recipe), trained.trained_on.get("lengths"), sample)
    if (
        trained.head and trained.head.knows_gaps
    ):  # its user has recordings, of which even a short one has gaps
        windows = replace(windows, longest_clip=int(trained.trained_on["lengths"].max()))
    return replace(card_of(trained), windows=asdict(windows))
