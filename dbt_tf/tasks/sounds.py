"""Classification of sounds: trained on crops of spectrograms, scored on whole sounds."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np
import tensorflow as tf

from dbt_tf import backbones
from dbt_tf.data.audio import Clips, SoundFiles, Sounds
from dbt_tf.data.images import digest, resize
from dbt_tf.data.noise import hold_out
from dbt_tf.data.shards import WHOLE, Shard
from dbt_tf.data.silence import DEFAULT_CLIPS, list_sound_noise, mine_silence
from dbt_tf.data.speakers import Speech
from dbt_tf.data.spectrograms import Spectrogram, training_batches
from dbt_tf.tasks.detector_check import some_of
from dbt_tf.tasks.task import SAMPLES, Network, Task
from dbt_tf.training.recipe import SpeakerRecipe


class SoundClassifier(Task):
    """`splits` has `train`, and any of `validation` and `test`. Without `noise`, silence is the noise."""

    recipe: SpeakerRecipe
    unit = "crops"

    def __init__(
        self, recipe: SpeakerRecipe, splits: dict[str, Speech], names: list[str], *noise: Path
    ) -> None:
        self.recipe = recipe
        self.classes, self.class_names = len(names), names
        self.train = splits["train"]
        self.scored = {name: speech for name, speech in splits.items() if name != "train"}
        self.noise: Sounds | None = None
        if recipe.uses_noise:
            self.noise, self.held_out_noise = self._open_noise(noise)
        self.spectrogram = Spectrogram.of(recipe)
        self._shape = (self.spectrogram.bins, None, 1)

    def network(self, classes: int) -> Network:
        return Network(
            backbones.build(self.recipe.backbone, self._shape, classes, dropout=self.recipe.dropout)
        )

    def labelled_batches(self, steps: range, shard: Shard = WHOLE) -> tf.data.Dataset:
        return self._batches(*self.train, steps, self.recipe.batch_size, shard)

    def noise_batches(self, steps: range, rows: int, shard: Shard = WHOLE) -> tf.data.Dataset:
        if self.noise is None:
            raise ValueError(f"The method {self.recipe.method} reads no noise.")
        return self._batches(self.noise, None, steps, rows, shard)

    def labelled_splits(self) -> dict[str, tuple[Sounds, np.ndarray]]:
        return dict(self.scored)

    def scored_on(self) -> str:
        return digest(*(speech.fingerprint() for speech in self.scored.values()))

    def probes(self) -> dict[str, Sounds]:
        pool = self.scored.get("validation", self.train).sounds
        noise = {"noise": self.held_out_noise} if self.noise else {}
        return {"real": pool.select(some_of(pool)), **noise}

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        noise = {"noise": self.noise.fingerprint()} if self.noise else {}
        return {"data": self.train.fingerprint(), **noise}

    def counts(self) -> dict[str, int]:
        return {
            "examples": len(self.train.labels),
            "classes": self.classes,
            "validation_examples": len(self.scored["validation"].labels)
            if "validation" in self.scored
            else 0,
            "noise_examples": len(self.noise or ()),
        }

    def samples(self) -> dict[str, np.ndarray]:
        batches = {"Labelled": self._batches(*self.train, range(1), SAMPLES)}
        if self.noise:
            batches["Noise"] = self.noise_batches(range(1), SAMPLES)
        first = {name: tf.nest.flatten(next(iter(dataset)))[0].numpy() for name, dataset in batches.items()}
        return {name: np.stack(list(map(_picture, rows))) for name, rows in first.items()}

    def _open_noise(self, folders: tuple[Path, ...]) -> list[Sounds]:
        """The noise to train on, and that held out."""
        if files := [list_sound_noise(folder) for folder in folders]:
            sounds = SoundFiles(Path(), [path for paths in files for path in paths])
            return list(map(sounds.select, hold_out(*map(len, files))))
        mined = mine_silence(self.train.sounds, DEFAULT_CLIPS, self.recipe.gaussian_variance, seed=0)
        clips = Clips([clip.samples for clip in mined])
        return list(map(clips.select, hold_out(len(clips))))

    def _batches(
        self, sounds: Sounds, labels: np.ndarray | None, steps: range, rows: int, shard: Shard = WHOLE
    ) -> tf.data.Dataset:
        frames, seed = self.recipe.frames, self.recipe.seed
        return training_batches(
            sounds,
            labels,
            steps=steps,
            rows=rows,
            frames=frames,
            spectrogram=self.spectrogram,
            seed=seed,
            shard=shard,
        )


def _picture(spectrogram: np.ndarray) -> np.ndarray:
    """Dark for loud, with the first bin at the bottom."""
    grey = np.interp(spectrogram[::-1], [-1.5, 3], [255, 0]).astype(np.uint8)
    return resize(grey.repeat(3, axis=2), 128, 112)
