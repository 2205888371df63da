"""Speaker identification: trained on crops of spectrograms, scored on whole utterances."""

from __future__ import annotations

import functools
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from dbt_tf import backbones
from dbt_tf.data.audio import RATE, Clips, SoundFiles, Sounds
from dbt_tf.data.images import digest, resize
from dbt_tf.data.noise import hold_out
from dbt_tf.data.silence import DEFAULT_CLIPS, list_sound_noise, mine_silence
from dbt_tf.data.speakers import open_corpus
from dbt_tf.data.spectrograms import Spectrogram, training_batches, whole_sounds
from dbt_tf.errors import InputError
from dbt_tf.progress import Pace, say
from dbt_tf.reporting.statistics import Score, share
from dbt_tf.tasks.detector_check import MOST_EXAMPLES, idle_detector_warnings
from dbt_tf.tasks.task import SAMPLES, Network, Task, accuracies
from dbt_tf.training.recipe import SpeakerRecipe

MAX_SCORED_SECONDS = 300


class SpeakerTask(Task):
    """`data` holds a corpus. Without `noise`, the silences of its training audio are the noise."""

    recipe: SpeakerRecipe
    unit = "crops"

    def __init__(self, recipe: SpeakerRecipe, data: Path, *noise: Path) -> None:
        self.recipe = recipe
        self.corpus = open_corpus(data, recipe.validation_share)
        self.classes, self.layout = len(self.corpus.speakers), self.corpus.layout
        self.train = self.corpus.splits["train"]
        self.scored = {name: speech for name, speech in self.corpus.splits.items() if name != "train"}
        for sounds, _ in self.scored.values():
            if sounds.lengths[longest := int(sounds.lengths.argmax())] > MAX_SCORED_SECONDS * RATE:
                raise InputError(
                    f"{data / sounds.paths[longest]}: is longer than {MAX_SCORED_SECONDS} s, "
                    "the limit for an utterance that is scored whole. Cut it up"
                )
        self.noise: Sounds | None = None
        if recipe.uses_noise:
            self.noise, self.held_out_noise = self._open_noise(noise)
        self.spectrogram = Spectrogram(recipe.spectrum, recipe.magnitude, recipe.standardize)
        self._shape = (self.spectrogram.bins, None, 1)
        signature = [tf.TensorSpec((1, *self._shape))]
        self._traced = functools.cache(
            lambda model: tf.function(lambda x: model(x), signature, autograph=False)
        )

    def network(self, classes: int) -> Network:
        return Network(
            backbones.build(self.recipe.backbone, self._shape, classes, dropout=self.recipe.dropout)
        )

    def labelled_batches(self, steps: range) -> tf.data.Dataset:
        return self._batches(*self.train, steps, self.recipe.batch_size)

    def noise_batches(self, steps: range, rows: int) -> tf.data.Dataset:
        if self.noise is None:
            raise ValueError(f"The method {self.recipe.method} reads no noise.")
        return self._batches(self.noise, None, steps, rows)

    def evaluate(self, backbone: keras.Model) -> dict[str, Score]:
        scores: dict[str, Score] = {}
        for name, (sounds, labels) in self.scored.items():
            scores |= accuracies(name, self._apply(backbone, sounds), labels, self.classes)
        return scores

    def scored_on(self) -> str:
        return digest(*(speech.fingerprint() for speech in self.scored.values()))

    def check_detector(self, detector: keras.Model) -> tuple[dict[str, Score], list[str]]:
        pool = self.scored.get("validation", self.train).sounds
        real = pool.select(np.random.default_rng(0).permutation(len(pool))[:MOST_EXAMPLES])
        scores = {
            f"detector/{name}_rejected": share(self._apply(detector, sounds, self.recipe.frames)[:, 0] < 0)
            for name, sounds in {"real": real, "noise": self.held_out_noise}.items()
            if len(sounds)
        }
        return scores, idle_detector_warnings(scores)

    def caveats(self) -> list[str]:
        if not self.corpus.same_session:
            return []
        return [
            f"For {self.corpus.same_session:,} of {self.classes:,} speakers, the paths show no separate "
            "session for the test audio. Identification within one session is easy: the microphone and the "
            "room give the speaker away."
        ]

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

    def _batches(self, sounds: Sounds, labels: np.ndarray | None, steps: range, rows: int) -> tf.data.Dataset:
        frames, seed = self.recipe.frames, self.recipe.seed
        return training_batches(
            sounds, labels, steps=steps, rows=rows, frames=frames, spectrogram=self.spectrogram, seed=seed
        )

    def _apply(self, model: keras.Model, sounds: Sounds, most_frames: int | None = None) -> np.ndarray:
        outputs, pace = [], Pace(0)
        for row in whole_sounds(sounds, self.spectrogram, most_frames):
            outputs.append(self._traced(model)(row).numpy())
            if pace.line_due(seconds=30):
                left = pace.time_left(len(outputs), len(sounds))
                say(f"  scoring {len(outputs):,}/{len(sounds):,} utterances  {left} left")
        return np.concatenate(outputs)


def _picture(spectrogram: np.ndarray) -> np.ndarray:
    """Dark for loud, with the first bin at the bottom."""
    grey = np.interp(spectrogram[::-1], [-1.5, 3], [255, 0]).astype(np.uint8)
    return resize(grey.repeat(3, axis=2), 128, 112)
