"""A classifier of a user's own images or sounds, on a backbone from any source, with noise of its own."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.backbones.sources import find_source
from dbt_tf.backbones.sources.source import Shape
from dbt_tf.data.formats.audio import long_sounds
from dbt_tf.data.noise.derived import HOW, derive_noise
from dbt_tf.data.noise.sets import Noise, screen_noise
from dbt_tf.data.noise.silence import sound_noise
from dbt_tf.data.pipeline.shards import WHOLE, Shard
from dbt_tf.data.splits import OwnData
from dbt_tf.recipes.own import OwnImageRecipe
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.training.tasks.images import ImageTask
from dbt_tf.training.tasks.sounds import SoundTask
from dbt_tf.training.tasks.task import Network, Task

_NARROW = (
    "A detector that has seen no other noise is a poor gate against real outside data: give --noise for that."
)


class _AnyBackbone(Task):
    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        source, name = find_source(self.recipe.backbone)
        return super().fingerprints | ({"backbone": found} if (found := source.fingerprint(name)) else {})

    def probes(self) -> dict[str, Any]:
        """A frozen backbone has already seen all the validation rows, so all of them set its gate."""
        found = super().probes()
        return (
            found | {"real": self.data.validation_rows or self.data.train.rows}
            if self.recipe.frozen
            else found
        )

    def notes(self) -> list[str]:
        return super().notes() + find_source(self.recipe.backbone)[0].notes(self.recipe)

    def labelled_batches(self, steps: range, shard: Shard = WHOLE) -> tf.data.Dataset:
        """With `balance`, rows have weights, so that each class counts alike in L_MC."""
        batches, sizes = super().labelled_batches(steps, shard), np.bincount(self.data.train.labels)
        if not self.recipe.balance:
            return batches
        weights = (sizes.mean() / sizes).astype(np.float32)
        return batches.map(lambda inputs, labels: (inputs, labels, tf.gather(weights, labels)))

    def _classifier(self, shape: Shape, classes: int) -> keras.Model:
        return find_source(self.recipe.backbone)[0].classifier(self.recipe, shape, classes)


class OwnImages(_AnyBackbone, ImageTask):
    @staticmethod
    def read_noise(settings: OwnImageRecipe, data: OwnData, folders: Sequence[Path]) -> Noise:
        if folders:
            return screen_noise(folders, settings.cached_size, data.all_marks)
        noise = derive_noise(
            data.train.rows, data.validation_rows, settings.derived_noise, settings.cached_size
        )
        return replace(
            noise, notes=[f"The noise is the training images, {HOW[settings.derived_noise]}. {_NARROW}"]
        )

    def network(self, classes: int) -> Network:
        return Network(self._with_scaling(self._classifier(self._shape, classes)))


class OwnSounds(_AnyBackbone, SoundTask):
    @staticmethod
    def read_noise(settings: SpeakerRecipe, data: OwnData, folders: Sequence[Path]) -> Noise:
        notes = (
            []
            if folders
            else [f"The noise is the pauses in the training audio, joined end to end. {_NARROW}"]
        )
        noise = sound_noise(folders, data.train.rows, settings.gaussian_variance, data.all_marks)
        return replace(noise, notes=[*notes, *noise.notes])

    def network(self, classes: int) -> Network:
        return Network(self._classifier(self._shape, classes))

    def notes(self) -> list[str]:
        whole = self.data.splits if self.recipe.fits_probe else self.scored
        long = (long_sounds(split.rows, self.recipe.longest_seconds) for split in whole.values())
        return super().notes() + [
            f"In {name}, {note}" for name, notes in zip(whole, long, strict=True) for note in notes
        ]
