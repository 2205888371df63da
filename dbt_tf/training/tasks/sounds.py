"""Classification of sounds: trained on crops of spectrograms, scored on whole sounds."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from dbt_tf import backbones
from dbt_tf.data.examples import Examples, Rows
from dbt_tf.data.formats.audio import FULL_SCALE, Sounds
from dbt_tf.data.noise.likeness import Traits, made_like
from dbt_tf.data.noise.sets import Noise
from dbt_tf.data.noise.silence import sound_noise
from dbt_tf.data.pipeline.front_ends import front_end
from dbt_tf.data.pipeline.pictures import picture_of_sound, picture_of_spectrogram
from dbt_tf.data.pipeline.spectrograms import training_batches
from dbt_tf.data.pipeline.streams import Stream
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.training.tasks.task import Architecture, Task


class SoundTask(Task[Sounds]):
    recipe: SpeakerRecipe
    unit = "crops"

    @staticmethod
    def read_noise(recipe: SpeakerRecipe, data: Examples, folders: Sequence[Path]) -> Noise[Sounds]:
        return sound_noise(folders, data.train.rows, recipe.gaussian_variance, files=data.noise_files)

    def network(self, classes: int) -> Architecture:
        return Architecture(
            backbones.build(self.recipe.backbone, self._shape, classes, dropout=self.recipe.dropout)
        )

    def batches(self, pool: Sounds, labels: np.ndarray | None, stream: Stream) -> tf.data.Dataset:
        return training_batches(pool, labels, stream, self.recipe.frames, front_end(self.recipe))

    def shortcut_tests(self, real: Rows) -> dict[str, Rows]:
        """Return `narrowed_real`, if the noise has less bandwidth or is shorter."""
        if (
            self.noise is None
            or self.noise.made
            or not self._traits.exceed(noise := Traits.of(self.noise.train))
        ):
            return {}
        assert isinstance(real, Sounds)
        return {"narrowed_real": made_like(real, noise)}

    def trained_on(self) -> dict[str, np.ndarray]:
        return super().trained_on() | self._traits._asdict()

    @functools.cached_property
    def _traits(self) -> Traits:
        return Traits.of(self.data.train.rows)

    def picture(self, row: np.ndarray) -> np.ndarray:
        return picture_of_sound(row * FULL_SCALE) if row.ndim == 1 else picture_of_spectrogram(row)

    @property
    def _shape(self) -> tuple[int | None, ...]:
        return front_end(self.recipe).shape()
