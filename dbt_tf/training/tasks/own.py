"""A classifier of a user's own images or sounds, on a backbone from any source, with noise of its own."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.backbones.blocks import Shape
from dbt_tf.data import splits
from dbt_tf.data.examples import TEST, UNUSED, Examples, Labelled, Rows, select
from dbt_tf.data.formats.audio import SoundFiles, long_sounds
from dbt_tf.data.layouts.entries import some
from dbt_tf.data.noise.derived import HOW, derive_noise, find_gaps, noise_from
from dbt_tf.data.noise.generated import generated_like
from dbt_tf.data.noise.sets import Noise, open_noise, screen_noise
from dbt_tf.data.noise.silence import sound_noise
from dbt_tf.data.pipeline.shards import WHOLE, Shard
from dbt_tf.data.scenes import LEAST_SCENE, loosely_cut
from dbt_tf.data.splits import found_groupings, with_found_groups
from dbt_tf.evaluation.classification import accuracies
from dbt_tf.evaluation.statistics import Score, mean_of
from dbt_tf.recipes.own import OwnImageRecipe, OwnRecipe, OwnSoundRecipe
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.training.sources import find_source
from dbt_tf.training.tasks.images import ImageTask
from dbt_tf.training.tasks.sounds import SoundTask
from dbt_tf.training.tasks.task import Architecture, Task
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say

_NARROW = (
    "A detector that has seen no other noise is a poor gate against real outside data: give --noise for that."
)


class _AnyBackbone(Task):
    recipe: OwnRecipe
    groupings: Sequence[np.ndarray] = ()

    def __init__(self, recipe: OwnRecipe, data: Examples, noise: Noise | None) -> None:
        super().__init__(recipe, data, noise)
        if not recipe.folds:
            return
        groupings = found_groupings(data, recipe.folds)
        if len(groupings) > 1:  # the choice has to wait for the features
            self.groupings = groupings
        else:
            self._fold(with_found_groups(data, groupings[0]) if groupings else data)

    def choose_groups(self, accuracy: Callable[[np.ndarray], float]) -> None:
        """Take the groups that are hardest to do without, as the others would flatter the model."""
        if self.groupings:
            data, count = self.data, self.recipe.folds
            hardest, *others = sorted(
                self.groupings, key=lambda groups: accuracy(splits.folds(replace(data, groups=groups), count))
            )
            self._fold(with_found_groups(data, hardest, others))
            say(self.data.notes[-1])

    def _fold(self, data: Examples) -> None:
        self.data, self.folds, self.groupings = data, splits.folds(data, self.recipe.folds), ()
        in_a_fold = self.folds >= 0
        if not in_a_fold.any():
            why = "no class has two different files" if data.groups is None else "no class has two groups"
            raise InputError(f"{data.source}: {why}, so none is left to validate on")
        validation = Labelled(select(data.train.rows, in_a_fold), data.train.labels[in_a_fold])
        self.scored = {"validation": validation, **self.scored}

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        source, _ = find_source(self.recipe.backbone)
        found = source.fingerprint(self.recipe)
        return super().fingerprints | ({"backbone": found} if found else {})

    def counts(self) -> dict[str, int]:
        data, counts = self.data, super().counts()
        counts |= {"test_examples": data.count(TEST), "unreadable_files": data.unreadable}
        if copies := data.count(UNUSED) - data.unreadable:
            counts["copies_left_out"] = copies
        return counts | {"validation_examples": counts["examples"]} if self.groupings else counts

    def gate_inputs(self) -> dict[str, Rows]:
        """A frozen backbone has already seen all the validation rows, so all of them set its gate."""
        found = super().gate_inputs()
        if self.recipe.frozen:
            found["real"] = self.as_met((self.data.validation or self.data.train).rows)
        return found

    def scores(self, outputs: dict[str, np.ndarray]) -> dict[str, Score]:
        """A group's files are right or wrong together, so its folds' spread may widen the intervals."""
        scores = super().scores(outputs)
        if self.folds is None or self.data.groups is None:
            return scores
        folds, logits, labels = (
            self.folds[self.folds >= 0],
            outputs["validation"],
            self.scored["validation"].labels,
        )
        masks = (folds == fold for fold in np.unique(folds))
        each = [accuracies("validation", logits[rows], labels[rows], self.classes) for rows in masks]
        return scores | {name: _widened(scores[name], [x[name].value for x in each]) for name in each[0]}

    def notes(self) -> list[str]:
        notes = super().notes() + find_source(self.recipe.backbone)[0].notes(self.recipe)
        if self.groupings:
            kinds = "; ".join(some(np.unique(groups).tolist()) for groups in self.groupings)
            notes.append(
                f"The names hold several kinds of group ({kinds}). The one that scores lowest counts."
            )
        return (
            notes
            if self.folds is None
            else [*notes, _note_on_folds(self.folds, self.data.groups is not None)]
        )

    def labelled_batches(self, steps: range, shard: Shard = WHOLE) -> tf.data.Dataset:
        """Return the batches. With `balance`, rows have weights, so that each class counts alike."""
        batches, sizes = super().labelled_batches(steps, shard), np.bincount(self.data.train.labels)
        if not self.recipe.balance:
            return batches
        weights = (sizes.mean() / sizes).astype(np.float32)
        return batches.map(lambda inputs, labels: (inputs, labels, tf.gather(weights, labels)))

    def _classifier(self, shape: Shape, classes: int) -> keras.Model:
        return find_source(self.recipe.backbone)[0].classifier(self.recipe, shape, classes)


class OwnImages(_AnyBackbone, ImageTask):
    recipe: OwnImageRecipe

    @staticmethod
    def read_noise(recipe: OwnImageRecipe, data: Examples, folders: Sequence[Path]) -> Noise:  # type: ignore[override]
        if folders := folders or data.background_folders:
            noise = open_noise(*folders, files=data.noise_files)
            return screen_noise(noise, recipe.cached_size, folders[0], _hashes_to_refuse(data), recipe.white)
        validation = data.validation.rows if data.validation else None
        noise = derive_noise(data.train.rows, validation, recipe.derived_noise, recipe.cached_size)
        return replace(
            noise, notes=[f"The noise is the training images, {HOW[recipe.derived_noise]}. {_NARROW}"]
        )

    def network(self, classes: int) -> Architecture:
        return Architecture(self._with_scaling(self._classifier(self._shape, classes)))


class OwnSounds(_AnyBackbone, SoundTask):
    recipe: OwnSoundRecipe

    @staticmethod
    def read_noise(recipe: SpeakerRecipe, data: Examples, folders: Sequence[Path]) -> Noise:
        folders = folders or data.background_folders
        # A head on places that had not learnt the gaps would take a whole recording for one event.
        gaps = find_gaps(data) if recipe.has_places or not folders else None
        if gaps and not folders:
            return noise_from(gaps, data.train.rows)
        if not folders and recipe.has_places:
            generated = generated_like(data.train.rows, recipe.longest_seconds)
            note = "The noise is generated: hisses, hums and whistles. To use your own, give --noise."
            return Noise(generated, generated.select(np.zeros(0, int)), notes=[note], is_generated=True)
        noise = sound_noise(
            folders,
            data.train.rows,
            recipe.gaussian_variance,
            files=data.noise_files,
            match_lengths=True,
            labelled=_hashes_to_refuse(data),
        )
        if folders:
            return noise_from(gaps, data.train.rows, noise) if gaps else noise
        note = f"The noise is the pauses in the training audio, joined end to end. {_NARROW}"
        return replace(noise, notes=[note, *noise.notes])

    def network(self, classes: int) -> Architecture:
        return Architecture(self._classifier(self._shape, classes))

    @property
    def makes_scenes(self) -> bool:
        """A long clip is a scene already."""
        clips, has_noise = self.data.train.rows, self.noise is not None and len(self.noise.train) > 1
        is_short = bool(np.median(clips.lengths) < LEAST_SCENE)
        return self.recipe.has_places and has_noise and is_short and not self.knows_gaps

    def as_met(self, rows: Rows) -> Rows:
        """A gate that knew only exactly cut stretches would refuse the events that `predict` cuts."""
        return loosely_cut(rows) if isinstance(rows, SoundFiles) and rows.spans is not None else rows

    def notes(self) -> list[str]:
        whole = self.data.parts if self.recipe.fits_probe else self.scored
        long = (long_sounds(split.rows, self.recipe.longest_seconds) for split in whole.values())
        return super().notes() + [
            f"In {name}, {note}" for name, notes in zip(whole, long, strict=True) for note in notes
        ]


def _widened(score: Score, of_folds: list[float]) -> Score:
    """Return the share with an interval that is at least as wide as Student's for its folds."""
    assert score.interval is not None
    (low, high), margin = score.interval, mean_of(np.array(of_folds)).margin or 0.0
    return Score(
        score.value, (min(low, max(score.value - margin, 0.0)), max(high, min(score.value + margin, 1.0)))
    )


def _note_on_folds(folds: np.ndarray, by_group: bool) -> str:
    count = len(set(folds) - {-1})
    note = f"The model trains on all files. Its scores come from cross-validation in {count} folds"
    if by_group:
        note += " of whole groups."
    else:
        note += ". If several files share a speaker, scene or recording, the score is too high: add --group."
    if unscored := np.count_nonzero(folds < 0):
        note += f" {unscored:,} file(s) are not scored, as their class has nothing else to learn from."
    return note


def _hashes_to_refuse(data: Examples) -> np.ndarray | None:
    """Return the labelled inputs' hashes, which noise must not share, or None if a run has begun."""
    if data.decoded_hashes is None or data.noise_files:
        return None
    return data.decoded_hashes[data.splits != UNUSED]
