"""Sets the gate's scores against each other on 22 problems of sound.

Each fold in turn is held out, and set against the outside sounds. To train a run for each of the hundred
folds would pass every sound through Whisper many times. So each passes once, through the network of one run,
and a fold is a linear layer on those features, which `dbt_tf.gate` gates.
"""

import functools
import json
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

import dbt_tf
from benchmarks.bench import Bench, Figures, files_in, read_sound, speaker_of

_SCORES = ("softmax", "energy", "mahalanobis", "knn", "react")
_EVENTS = ("clock", "dog", "helicopter", "rain", "rooster")
_SPEECH_FOLDS = 4


@dataclass(frozen=True)
class Problem:
    """Some `classes` of the `known` set, or all, against the `outside` set, or else its other classes.

    Args:
        fresh: Whether it had no part in choosing the default gate.
    """

    known: str
    classes: tuple[str, ...] = ()
    outside: str = ""
    fresh: bool = True

    def __str__(self) -> str:
        classes = f" ({', '.join(self.classes)})" if self.classes else ""
        return f"{self.known}{classes} against {self.outside or 'the others'}"


PROBLEMS = [
    Problem("digits", outside="cut events", fresh=False),
    Problem("digits", outside="events", fresh=False),
    Problem("digits", tuple("01234"), fresh=False),
    Problem("digits", tuple("01234"), "cut events", fresh=False),
    *(Problem("events", three, fresh="clock" not in three) for three in combinations(_EVENTS, 3)),
    Problem("digits", tuple("02468")),
    Problem("digits", outside="cut speech"),
    Problem("digits", outside="speech"),
    Problem("events", outside="digits"),
    Problem("events", outside="speech"),
    Problem("speech", outside="digits"),
    Problem("speech", outside="events"),
    Problem("half of speech", outside="other half of speech"),
]


def sound_gates(bench: Bench) -> Figures:
    sets = SoundSets(bench)
    for problem in PROBLEMS:
        aurocs = ", ".join(f"{name} {100 * area:.1f}" for name, area in sets.aurocs(problem).items())
        yield f"{problem}, {'fresh' if problem.fresh else 'chosen on'}: mean AUROC", aurocs


@dataclass(frozen=True)
class _Clips:
    features: NDArray[np.float32]
    labels: NDArray[np.str_]
    folds: NDArray[np.str_]

    def where(self, rows: NDArray[np.bool_]) -> "_Clips":
        return _Clips(self.features[rows], self.labels[rows], self.folds[rows])


class SoundSets:
    """The plain means of the samples' sounds. A set passes through Whisper when a problem first needs it."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._clips = functools.cache(self._read)
        bench.train("whisper", dict.fromkeys(bench.digits()[::10], "train"), weighted_mean=False)
        run = bench.out / "whisper"
        self.default_gate: str = json.loads((run / "gate.json").read_bytes())["score"]
        classifier = keras.saving.load_model(run / "inference.keras")
        features = keras.Model(classifier.input, classifier.layers[-1].input)
        self._features = tf.function(features, input_signature=[tf.TensorSpec([1, None])], autograph=False)

    def aurocs(self, problem: Problem) -> dict[str, float]:
        """Return each score's mean AUROC over the folds."""
        clips = self._clips(problem.known)
        is_known = np.isin(clips.labels, problem.classes or clips.labels)
        outside = self._clips(problem.outside) if problem.outside else clips.where(~is_known)
        known = clips.where(is_known)
        each = [_scores_of_fold(known, fold, outside) for fold in np.unique(known.folds)]
        return {name: float(np.mean([fold[f"outside/{name}_auroc"] for fold in each])) for name in _SCORES}

    def _read(self, name: str) -> _Clips:
        if name.endswith("half of speech"):
            speech = self._clips("speech")
            is_first_half = np.isin(speech.labels, np.unique(speech.labels)[::2])
            return speech.where(~is_first_half if name.startswith("other") else is_first_half)
        source = name.removeprefix("cut ")
        files = self._files(source)
        if name != source:
            files = files_in([self._bench.cut_like_digits(f"cut-{source}", files)])
        features = np.concatenate([self._features(read_sound(path)[None]) for path in files])
        labels, folds = np.transpose([_label_and_fold(source, path, row) for row, path in enumerate(files)])
        return _Clips(features, labels, folds)

    def _files(self, source: str) -> list[Path]:
        if source == "digits":
            return self._bench.digits()
        if source == "events":
            return files_in(self._bench.classes("everyday_sounds"))
        return files_in(self._bench.classes("librispeech"), "**/*.flac")


def _label_and_fold(source: str, path: Path, row: int) -> tuple[str, str]:
    """Return a digit and its speaker, an event and its published fold, or a reader and any fold."""
    if source == "digits":
        return path.parent.name, speaker_of(path)
    if source == "events":
        return path.parent.name, path.stem[0]
    return path.stem.split("-")[0], str(row % _SPEECH_FOLDS)


def _scores_of_fold(known: _Clips, fold: str, outside: _Clips) -> dict[str, float]:
    _, labels = np.unique(known.labels, return_inverse=True)
    held_out = known.folds == fold
    train = known.features[~held_out], labels[~held_out]
    validation = known.features[held_out], labels[held_out]
    model = dbt_tf.gate(_linear_layer(*train), train=train, validation=validation)
    return model.evaluate(inside=known.features[held_out], outside=outside.features)


def _linear_layer(features: NDArray[np.float32], labels: NDArray[np.integer]) -> keras.Model:
    """Fit a logistic regression on standardised features, as the preset `pretrained` does."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    deviation += 0.01 * deviation.mean()  # a dead feature must not be blown up
    regression = LogisticRegression(C=1000 / len(mean), class_weight="balanced", max_iter=1000)
    regression.fit((features - mean) / deviation, labels)
    kernel = (regression.coef_ / deviation).T
    model = keras.Sequential([keras.Input(mean.shape), keras.layers.Dense(kernel.shape[1])])
    model.set_weights([kernel, regression.intercept_ - mean @ kernel])
    return model
