"""Cuts a recording into windows like a run's training sounds, from which `curves` takes the events.

A model whose head gives no curve has to label all the windows that are not quiet.

A sound is a recording if it outlasts two of the longest training sounds and a second more. For a run that
learned from the gaps between stretches, it need only outlast one. A window is as long as the median one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from dbt_tf.data.examples import Rows
from dbt_tf.data.formats.audio import RATE, SAMPLES_AT_ONCE, Clips, Sounds
from dbt_tf.data.scenes import scene_length
from dbt_tf.deploy.card import Card, card_of
from dbt_tf.deploy.prediction import Answerer, Row, refused, rows_of
from dbt_tf.events.curves import Listener
from dbt_tf.events.overlaps import HOPS, confirmed
from dbt_tf.events.pieces import Piece, Window
from dbt_tf.events.quiet import quiet_level, rows_unless_quiet
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import progress_bar

if TYPE_CHECKING:
    from dbt_tf.runs.trained import Trained

_LEAST_LENGTH = RATE // 40


@dataclass(frozen=True)
class Windows:
    """How a run hears recordings. Lengths are in samples.

    Args:
        longest_clip: A longer sound is a recording.
        quiet_db: A steady window below this level is quiet. Full scale is 0.
        trims_echoes: As for a `Listener`. In field recordings, the echoes would join the calls.
        scene: If the head learnt in scenes, the length of those. It then finds the very ends of a stretch.
        made_scenes: Whether those were made of clips. Of a clip it finds only the loud part.
    """

    length: int
    longest_clip: int
    quiet_db: float
    trims_echoes: bool = False
    scene: int | None = None
    made_scenes: bool = False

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
        """Yield the pieces of a sound. `threshold` is the model's `place_threshold`, if it has a curve."""
        hop = self.length // HOPS
        if threshold is None:
            return confirmed(self._unless_quiet(_batches(sounds, index, self.length, hop), model))
        heard, margin = self.scene or self.length, 0 if self.scene and not self.made_scenes else hop
        listener = Listener(
            _ForEvents(model), threshold, self.length, margin, self.quiet_db, self.trims_echoes
        )
        return listener.pieces(_batches(sounds, index, heard, heard))

    def _unless_quiet(self, batches: Iterable[list[Window]], model: Answerer) -> Iterator[Piece]:
        blank: Row = {}
        for batch in batches:
            blank = blank or refused(next(rows_of(Clips([batch[0][1]]), model)))
            rows = rows_unless_quiet([window for _, window in batch], model, self.quiet_db, blank)
            for (start, window), row in zip(batch, rows, strict=True):
                yield Piece(start / RATE, (start + len(window)) / RATE, row)


class _ForEvents(NamedTuple):
    """A model whose gate uses its threshold for events, if it has one."""

    model: Answerer

    def outputs(self, rows: Rows) -> Iterator[dict[str, np.ndarray]]:
        for found in self.model.outputs(rows):
            yield found | {"accepted": found["accepted_as_event"]} if "accepted_as_event" in found else found

    def curves(self, rows: Rows) -> Iterable[np.ndarray]:
        return self.model.curves(rows)


def _batches(sounds: Sounds, index: int, length: int, hop: int) -> Iterator[list[Window]]:
    """Yield some windows at a time. The last one ends with the sound."""
    total = int(sounds.lengths[index])
    first, count = 0, max(1, SAMPLES_AT_ONCE // length)
    with progress_bar(sounds.name(index), total // RATE, unit="s") as bar:
        while True:
            wanted = (count - 1) * hop + length
            start = max(0, min(first, total - length))
            try:
                samples = sounds.read(index, start, wanted)
                if len(samples) < min(wanted, total - start - RATE // 4):  # a header may count padding
                    raise InputError(f"{sounds.name(index)}: ends before its header says")
            except InputError:
                if count == 1:
                    raise
                count //= 2  # to come as close to the damage as can be
                continue
            last = max(0, len(samples) - length)
            offsets = [*range(0, last, hop), last]
            yield [(start + offset, samples[offset : offset + length]) for offset in offsets]
            if len(samples) < wanted or start + wanted >= total:
                return
            first += count * hop
            bar.update(first // RATE - bar.n)


def card_with_windows(trained: Trained) -> Card:
    """Return the card of a model of sounds, which says how it hears a recording."""
    from dbt_tf.gating.feeds import raw_rows  # an export is read without TensorFlow

    sample = list(raw_rows(trained.validation_sample or {}))
    recipe, lengths = cast(SpeakerRecipe, trained.recipe), trained.trained_on.get("lengths")
    windows = Windows.of(recipe, lengths, sample)
    if (head := trained.head) and (head.knows_gaps or head.made_scenes):
        assert lengths is not None
        scene = scene_length(lengths, recipe.longest_seconds)
        windows = replace(windows, trims_echoes=True, scene=scene, made_scenes=head.made_scenes)
        if head.knows_gaps:  # then even a short file may be a recording with gaps
            windows = replace(windows, longest_clip=int(lengths.max()))
    return replace(card_of(trained), windows=asdict(windows))
