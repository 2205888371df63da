"""Classification of sounds: trained on crops of spectrograms, scored on whole sounds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf import backbones
from dbt_tf.data.datasets.labelled import LabelledData
from dbt_tf.data.datasets.speech.speakers import open_corpus
from dbt_tf.data.formats.audio import MAX_SCORED_SECONDS, RATE, Sounds
from dbt_tf.data.formats.images import resize
from dbt_tf.data.noise.sets import Noise
from dbt_tf.data.noise.silence import sound_noise
from dbt_tf.data.pipeline.spectrograms import Spectrogram, training_batches
from dbt_tf.data.pipeline.streams import Stream
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.tasks.task import Network, Task
from dbt_tf.utils.errors import InputError


class SoundTask(Task):
    recipe: SpeakerRecipe
    unit = "crops"

    @staticmethod
    def read_data(settings: SpeakerRecipe, path: Path) -> LabelledData:
        corpus = open_corpus(path, settings.validation_share)
        for sounds in (split.rows for name, split in corpus.splits.items() if name != "train"):
            if sounds.lengths.max() > MAX_SCORED_SECONDS * RATE:
                raise InputError(
                    f"{sounds.name(sounds.lengths.argmax())}: is longer than {MAX_SCORED_SECONDS} s, the "
                    "limit for an utterance that is scored whole. Cut it up"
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
        return training_batches(pool, labels, stream, self.recipe.frames, Spectrogram.of(self.recipe))

    def picture(self, row: np.ndarray) -> np.ndarray:
        """Dark for loud, with the first bin at the bottom."""
        grey = np.interp(row[::-1], [-1.5, 3], [255, 0]).astype(np.uint8)
        return resize(grey.repeat(3, axis=2), 128, 112)

    @property
    def _shape(self) -> tuple[int, None, int]:
        return Spectrogram.of(self.recipe).bins, None, 1
