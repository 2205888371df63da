"""Two ONNX files of each run, timed in turns on the same inputs, one input at a time."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
from dbt_tf.runs.finished import Run

from dbt_tf.cli.main import main as dbt_tf
from dbt_tf.data.formats.audio import FULL_SCALE, Sounds
from dbt_tf.data.formats.images import Images
from dbt_tf.data.inputs import open_inputs
from dbt_tf.deploy.exporting.formats import FORMATS
from dbt_tf.evaluation.gate import BACKGROUND
from dbt_tf.runs.measurements import place_of
from dbt_tf.runs.trained import Trained
from experiments.pretrained.trials import SplitOf, Trials, fifth

_IN_A_TURN = 20

Figures = Iterator[tuple[str, str]]
Answers = dict[str, np.ndarray]  # an export's outputs, and the `seconds` that each took


class Fold(NamedTuple):
    run: Run
    files: list[Path]  # of its test split, which sets no threshold


def animals(trials: Trials) -> Figures:
    """Measure the exit on animals. Half of the kinds of object are the noise, and half the background."""
    return _classifiers(_animal_folds(trials), trials.objects()[1::2])


def digits(trials: Trials) -> Figures:
    """Measure the exit on spoken digits. Three kinds of sound are the noise, and two the background."""
    words, events = trials.classes("spoken_digits"), trials.classes("everyday_sounds")
    speakers = trials.speaker_names()
    folds = [
        _fold(trials, f"digits-{x}", words, _by_speaker(x, speakers[number - 1]), events[::2])
        for number, x in enumerate(speakers)
    ]
    return _classifiers(folds, [trials.cut_like(events[1::2], words)])


def int8(trials: Trials) -> Figures:
    folds, flags = _animal_folds(trials), ["--gate", "--gate --int8"]
    before, after = _pooled([_in_turns(run, flags, _opened(run, files)) for run, files in folds])
    sizes = [_exported(folds[0].run, flag).stat().st_size / 1e6 for flag in flags]
    yield "size", f"{sizes[0]:.1f} to {sizes[1]:.1f} MB ({sizes[1] / sizes[0]:.2f}x)"
    yield "speed", f"{before['seconds'].sum() / after['seconds'].sum():.2f}x"
    yield from _accuracies(folds, before, after)


def _in_turns(run: Run, flags: Sequence[str], rows: Images | Sounds) -> list[Answers]:
    """Return the answers of a file exported with each of `flags`. Which goes first alternates."""
    is_image = isinstance(rows, Images)
    found: list[list[Answers]] = [[] for _ in flags]
    runtimes = [FORMATS["onnx"].open(_exported(run, x), "image" if is_image else "waveform") for x in flags]
    for turn, indices in enumerate(np.array_split(np.arange(len(rows)), -(-len(rows) // _IN_A_TURN))):
        batches = [
            (rows.decode(x) if isinstance(rows, Images) else rows.read(x) / np.float32(FULL_SCALE))[None]
            for x in indices
        ]
        for runtime, answers in list(zip(runtimes, found, strict=True))[:: (-1) ** turn]:
            runtime(batches[0])  # warms up, while the other's threads come to rest
            for batch in batches:
                began = time.perf_counter()
                answers.append(runtime(batch) | {"seconds": np.array([time.perf_counter() - began])})
    return [{name: np.concatenate([x[name] for x in own]) for name in own[0]} for own in found]


def exit_figures(
    runs: list[Run], real: list[Images | Sounds], background: Images | Sounds
) -> tuple[Figures, list[Answers]]:
    """Return the figures, and the answers on the `real` inputs of each run, without and with the exit."""
    flags = ["--gate", "--early-exit"]
    on_real = _pooled([_in_turns(run, flags, rows) for run, rows in zip(runs, real, strict=True)])
    on_others = _pooled([_in_turns(run, flags, background) for run in runs])
    plain, early = (
        (1 - BACKGROUND) * x["seconds"].mean() + BACKGROUND * y["seconds"].mean()
        for x, y in zip(on_real, on_others, strict=True)
    )
    figures = {
        "head at": ", ".join(place_of(Trained.read(run).split) for run in runs),
        f"speed on {BACKGROUND:.0%} background": f"{plain / early:.2f}x",
        "time on real inputs": f"{on_real[1]['seconds'].sum() / on_real[0]['seconds'].sum():.3f}x",
        "background stopped": counted(on_others[1]["stopped_at"] != ""),
        "background accepted": " to ".join(counted(x["accepted"]) for x in on_others),
        "real inputs stopped": counted(on_real[1]["stopped_at"] != ""),
    }
    return iter(figures.items()), on_real


def counted(mask: np.ndarray) -> str:
    return f"{mask.mean():.1%} ({mask.sum():,} of {len(mask):,})"


def _classifiers(folds: list[Fold], background: list[Path]) -> Figures:
    runs, real = [fold.run for fold in folds], [_opened(*fold) for fold in folds]
    figures, answers = exit_figures(runs, real, _opened(runs[0], background))
    yield from figures
    yield from _accuracies(folds, *answers)


def _accuracies(folds: list[Fold], *answers: Answers) -> Figures:
    labels = np.array([file.parent.name for fold in folds for file in fold.files])
    yield "accuracy", " to ".join(counted(x["label"] == labels) for x in answers)


def _animal_folds(trials: Trials) -> list[Fold]:
    species, noise = trials.classes("animal_faces"), trials.objects()[::2]
    return [_fold(trials, f"animals-{number}", species, fifth(number, "test"), noise) for number in range(5)]


def _by_speaker(test: str, validation: str) -> SplitOf:
    return lambda path, _: {test: "test", validation: "val"}.get(path.stem.split("_")[1], "train")


def _fold(trials: Trials, name: str, classes: list[Path], split_of: SplitOf, noise: list[Path]) -> Fold:
    files = [
        x for folder in classes for n, x in enumerate(sorted(folder.iterdir())) if split_of(x, n) == "test"
    ]
    return Fold(trials.train(name, classes, split_of, noise=noise), files)


def _opened(run: Run, paths: list[Path]) -> Images | Sounds:
    return open_inputs(paths, run.recipe).rows


def _exported(run: Run, flags: str) -> Path:
    if not (path := run.folder.exported / f"{flags.replace(' ', '').lstrip('-')}.onnx").exists():
        with redirect_stdout(sys.stderr):
            dbt_tf(["export", str(run.path), "--out", str(path), *flags.split()])
        keras.utils.clear_session()
    return path


def _pooled(folds: list[list[Answers]]) -> list[Answers]:
    return [{x: np.concatenate([y[x] for y in own]) for x in own[0]} for own in zip(*folds, strict=True)]
