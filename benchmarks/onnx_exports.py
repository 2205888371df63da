"""The early exit and 8-bit weights. Two ONNX files of each run answer the same inputs, one at a time."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import onnxruntime

import dbt_tf
from benchmarks.bench import Bench, Figures, counted, fifth_of, files_in, holding_out, read_photo, read_sound

_BACKGROUND_SHARE = 0.9  # of a stream of inputs
_INPUTS_IN_A_TURN = 20


@dataclass(frozen=True)
class _Fold:
    """A run, and the files of its test split, which set no threshold."""

    run: Path
    files: list[Path]


@dataclass(frozen=True)
class _Answer:
    is_right: bool
    accepted: bool
    stopped: bool
    seconds: float


def early_exit(bench: Bench) -> Figures:
    """Measure the exit on animals and on digits, against background of kinds that the noise lacks."""
    yield from _exit_figures("animals", _animal_folds(bench), files_in(bench.objects()[1::2]))
    background = bench.cut_like_digits("cut-background", files_in(bench.classes("everyday_sounds")[1::2]))
    yield from _exit_figures("digits", _digit_folds(bench), files_in([background]))


def int8(bench: Bench) -> Figures:
    folds = _animal_folds(bench)
    before, after = [], []
    for fold in folds:
        files = _exported(fold.run), _exported(fold.run, int8=True)
        plain, small = _in_turns(files, fold.files)
        before += plain
        after += small
    yield "size", " to ".join(f"{file.stat().st_size / 1e6:.1f} MB" for file in files)
    yield "speed", f"{_mean_seconds(before) / _mean_seconds(after):.2f}x"
    yield "accuracy in float32", counted([answer.is_right for answer in before])
    yield "accuracy in 8 bits", counted([answer.is_right for answer in after])


def _animal_folds(bench: Bench) -> list[_Fold]:
    """Test on each fifth of the animals. Half of the kinds of object are the noise."""
    species, folds = bench.classes("animal_faces"), []
    for number in range(5):
        name, tested = f"exit-animals-{number}", fifth_of(species, number)
        bench.train(name, holding_out(files_in(species), tested, "test"), noise=bench.objects()[::2])
        folds.append(_Fold(bench.out / name, tested))
    return folds


def _digit_folds(bench: Bench) -> list[_Fold]:
    """Test on each speaker, and validate on the one before. Three kinds of everyday sound are the noise."""
    speakers, folds = bench.speakers(), []
    for number, speaker in enumerate(speakers):
        name, tested = f"exit-digits-{speaker}", bench.digits(speaker)
        splits = holding_out(bench.digits(), tested, "test")
        splits |= dict.fromkeys(bench.digits(speakers[number - 1]), "val")
        bench.train(name, splits, noise=bench.classes("everyday_sounds")[::2])
        folds.append(_Fold(bench.out / name, tested))
    return folds


def _exit_figures(title: str, folds: Sequence[_Fold], background: list[Path]) -> Figures:
    real_plain, real_early, other_plain, other_early = [], [], [], []
    for fold in folds:
        plain, early = _in_turns(
            (_exported(fold.run), _exported(fold.run, early_exit=True)), fold.files + background
        )
        count = len(fold.files)
        real_plain += plain[:count]
        real_early += early[:count]
        other_plain += plain[count:]
        other_early += early[count:]

    heads = [json.loads((fold.run / "head.json").read_bytes()) for fold in folds]
    speed = _stream_seconds(real_plain, other_plain) / _stream_seconds(real_early, other_early)
    yield f"{title}: head at", ", ".join(str(head["split"]) for head in heads)
    yield f"{title}: speed on {_BACKGROUND_SHARE:.0%} background", f"{speed:.2f}x"
    yield f"{title}: time on real inputs", f"{_mean_seconds(real_early) / _mean_seconds(real_plain):.2f}x"
    yield f"{title}: background stopped", counted([answer.stopped for answer in other_early])
    yield f"{title}: real inputs stopped", counted([answer.stopped for answer in real_early])
    for kind, real, others in (("without", real_plain, other_plain), ("with", real_early, other_early)):
        yield f"{title}: accuracy {kind} the exit", counted([answer.is_right for answer in real])
        yield f"{title}: background accepted {kind} it", counted([answer.accepted for answer in others])


def _exported(run: Path, early_exit: bool = False, int8: bool = False) -> Path:
    """Return a gated ONNX file of the run, which is written unless it is there."""
    name = "early-exit" if early_exit else "gated"
    path = run / "exported" / (f"{name}-int8.onnx" if int8 else f"{name}.onnx")
    if not path.exists():
        dbt_tf.load(run).export(path, gate=True, early_exit=early_exit, int8=int8)
        keras.utils.clear_session()
    return path


def _in_turns(exports: tuple[Path, Path], files: list[Path]) -> tuple[list[_Answer], list[_Answer]]:
    """Return each export's answers to the files. Which export goes first alternates."""
    sessions = [onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]) for path in exports]
    answers: tuple[list[_Answer], list[_Answer]] = [], []
    order = list(zip(sessions, answers, strict=True))
    for start in range(0, len(files), _INPUTS_IN_A_TURN):
        turn = files[start : start + _INPUTS_IN_A_TURN]
        for session, own_answers in order:
            _answer(session, turn[0])  # warms up, while the other's threads come to rest
            own_answers.extend(_answer(session, file) for file in turn)
        order.reverse()
    return answers


def _answer(session: onnxruntime.InferenceSession, file: Path) -> _Answer:
    """Return what an export says about a file. The time includes preprocessing, but not decoding."""
    input_name = session.get_inputs()[0].name
    decoded = read_photo(file) if input_name == "image" else read_sound(file)
    began = time.perf_counter()
    values = session.run(None, {input_name: decoded[None]})
    seconds = time.perf_counter() - began
    outputs = {output.name: value[0] for output, value in zip(session.get_outputs(), values, strict=True)}
    is_right = outputs["label"] == file.parent.name
    return _Answer(is_right, bool(outputs["accepted"]), bool(outputs.get("stopped_at")), seconds)


def _mean_seconds(answers: Sequence[_Answer]) -> float:
    return float(np.mean([answer.seconds for answer in answers]))


def _stream_seconds(real: Sequence[_Answer], background: Sequence[_Answer]) -> float:
    return (1 - _BACKGROUND_SHARE) * _mean_seconds(real) + _BACKGROUND_SHARE * _mean_seconds(background)
