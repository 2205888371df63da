"""Classification of sounds: trained on crops of spectrograms, scored on whole sounds."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf import backbones
from dbt_tf.data.datasets.speech.speakers import open_corpus
from dbt_tf.data.examples import LabelledData
from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Sounds
from dbt_tf.data.noise.likeness import Traits, made_like
from dbt_tf.data.noise.sets import Noise
from dbt_tf.data.noise.silence import sound_noise
from dbt_tf.data.pipeline.pictures import picture_of_sound, picture_of_spectrogram
from dbt_tf.data.pipeline.spectrograms import front_end, training_batches
from dbt_tf.data.pipeline.streams import Stream
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.training.tasks.task import Network, Task
from dbt_tf.utils.errors import InputError


class SoundTask(Task):
    recipe: SpeakerRecipe
    unit = "crops"

    @staticmethod
    def read_data(settings: SpeakerRecipe, path: Path) -> LabelledData:
        corpus = open_corpus(path, settings.validation_share)
        for sounds in (split.rows for name, split in corpus.splits.items() if name != "train"):
            if sounds.lengths.max() > settings.longest_seconds * RATE:
                raise InputError(
                    f"{sounds.name(sounds.lengths.argmax())}: is longer than {settings.longest_seconds} s, "
                    "the limit for an utterance that is scored whole. Cut it up"
                )
        return corpus

    @staticmethod
    def read_noise(settings: SpeakerRecipe, data: Any, folders: Sequence[Path]) -> Noise:
        return sound_noise(folders, data.train.rows, settings.gaussian_variance)

    def network(self, classes: int) -> Network:
        return Network(
            backbones.build(self.recipe.backbone, self._shape, classes, dropout=self.recipe.dropout)
        )

    def batches(self, pool: Sounds, labels: np.ndarray | None, stream: Stream) -> tf.data.Dataset:
        return training_batches(pool, labels, stream, self.recipe.frames, front_end(self.recipe))

    def probes(self) -> dict[str, Sounds]:
        """Adds `narrowed_real` if the noise is narrower or shorter, which could not be mended."""
        found = super().probes()
        if self.noise is not None and self._traits.exceed(noise := Traits.of(self.noise.train)):
            found["narrowed_real"] = made_like(found["real"], noise)
        return found

    def trained_on(self) -> dict[str, Any]:
        return super().trained_on() | self._traits._asdict()

    @functools.cached_property
    def _traits(self) -> Traits:
        return Traits.of(self.data.train.rows)

    def picture(self, row: np.ndarray) -> np.ndarray:
        return picture_of_sound(row * FULL_SCALE) if row.ndim == 1 else picture_of_spectrogram(row)

    @property
    def _shape(self) -> tuple[int | None, ...]:
        return front_end(self.recipe).shape()
