"""Words under sounds of kinds that no run has heard: the weighted mean against the plain one and two rivals.

Each of five splits holds out speakers, and two of the five kinds of everyday sound. The head's settings were
chosen on the digits, under folds 1 and 2 of those sounds. The words chose nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

from benchmarks.attention import attention_classifier
from benchmarks.bench import (
    DIGITS_RATE,
    RATE,
    Bench,
    Figures,
    files_in,
    gain_over,
    read_sound,
    training_without,
)
from benchmarks.made_recordings import Sound, gain, write_sound

SPLITS = 5
PLAIN, GENERATED, REAL = "the plain mean", "the head, on generated noise", "the head, on real noise"
CLEAN, EQUALLY_LOUD = "clean", "0 dB"

Labeller = Callable[[Sequence[Sound]], list[str]]


@dataclass(frozen=True)
class Split:
    """Words to train and to test on, the folders of `noise` to learn from, and `unheard` sounds."""

    name: str
    train: list[Path]
    test: list[Path]
    noise: list[Path]
    unheard: list[Path]
    rate: int


def noisy_words(bench: Bench) -> Figures:
    for title in ("digits", "words"):
        found = defaultdict(list)
        for number in range(SPLITS):
            split = split_of(bench, title, number)
            arms = our_arms(bench, split) | _rivals(bench, split)
            for key, accuracy in accuracies(split, arms).items():
                found[key].append(accuracy)
        for (condition, arm), each in found.items():
            yield f"{title}, {condition}: {arm}", gain_over(each, found[condition, PLAIN])


def split_of(bench: Bench, title: str, number: int) -> Split:
    kinds = np.roll(np.array(bench.classes("everyday_sounds"), object), -number).tolist()
    if title == "digits":  # they have four speakers, so the first is held out twice
        files, rate = bench.digits(), DIGITS_RATE
        test = bench.digits(bench.speakers()[number % len(bench.speakers())])
    else:
        files, rate = files_in(x for x in bench.classes("spoken_words") if x.name[0] != "_"), RATE
        speakers = sorted({file.stem.split("_")[0] for file in files})[number::SPLITS]
        test = [file for file in files if file.stem.split("_")[0] in speakers]
    train = list(training_without(files, test))
    return Split(f"{title}-{number}", train, test, kinds[2:], files_in(kinds[:2], "[345]*"), rate)


def our_arms(bench: Bench, split: Split) -> dict[str, Labeller]:
    return {
        PLAIN: _trained(bench, f"{split.name}-plain", split.train, weighted_mean=False),
        GENERATED: _trained(bench, f"{split.name}-generated", split.train),
        REAL: _trained(bench, f"{split.name}-real", split.train, split.noise),
    }


def accuracies(split: Split, arms: dict[str, Labeller]) -> dict[tuple[str, str], float]:
    """Return the accuracy by condition and arm."""
    clips, labels = list(map(read_sound, split.test)), [file.parent.name for file in split.test]
    conditions = {
        CLEAN: clips,
        "10 dB": _under(clips, split.unheard, split.rate, decibels=10),
        EQUALLY_LOUD: _under(clips, split.unheard, split.rate),
    }
    if split.rate == DIGITS_RATE:  # they are cut to the word, which leaves a head little to choose
        conditions["0 dB, in a second of noise"] = _under(clips, split.unheard, split.rate, least_length=RATE)
    return {
        (condition, arm): float(np.mean(np.array(label(sounds)) == labels))
        for condition, sounds in conditions.items()
        for arm, label in arms.items()
    }


def _rivals(bench: Bench, split: Split) -> dict[str, Labeller]:
    clips, copies = list(map(read_sound, split.train)), []
    decibels = np.random.default_rng(0).uniform(0, 10, len(clips))
    for length in (0, RATE) if split.rate == DIGITS_RATE else (0,):  # as in the tests
        mixed = _under(clips, files_in(split.noise), split.rate, decibels, length)
        for file, sound in zip(split.train, mixed, strict=True):
            (folder := bench.out / f"{split.name}-copies" / file.parent.name).mkdir(
                parents=True, exist_ok=True
            )
            copies.append(write_sound(folder / f"{file.stem}_{length}.wav", sound, split.rate))
    return {
        "noise mixed into a copy": _trained(
            bench, f"{split.name}-mixed", split.train + copies, weighted_mean=False
        ),
        "attention on the labels alone": attention_classifier(clips, [x.parent.name for x in split.train]),
    }


def _trained(
    bench: Bench, name: str, files: list[Path], noise: Sequence[Path] = (), **settings: bool
) -> Labeller:
    model = bench.train(name, dict.fromkeys(files, "train"), noise, "pretrained", **settings)
    return lambda sounds: [str(row["label"]) for row in model.predict(list(sounds))]


def _under(
    clips: Sequence[Sound],
    files: list[Path],
    rate: int,
    decibels: float | np.ndarray = 0,
    least_length: int = 0,
) -> list[Sound]:
    """Lay each clip on a part of some file, at the clips' bandwidth, that is so many decibels fainter."""
    rng, mixtures = np.random.default_rng(0), []
    sounds = [resample_poly(read_sound(file, rate), RATE, rate) for file in files]
    for clip, own_decibels in zip(clips, np.broadcast_to(decibels, len(clips)), strict=True):
        sound, length = sounds[rng.integers(len(sounds))], max(len(clip), least_length)
        middle = rng.choice(len(sound), p=(energy := np.square(sound, dtype=float)) / energy.sum())
        part = sound[np.clip(middle - length // 2, 0, len(sound) - length) :][:length]
        mixed = part * clip.std() / part.std() * gain(-own_decibels)
        mixed[rng.integers(length - len(clip) + 1) :][: len(clip)] += clip
        mixtures.append((mixed / max(1, np.abs(mixed).max())).astype(np.float32))
    return mixtures
