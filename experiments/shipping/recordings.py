"""Events in recordings and videos that are made of held-out clips and photos.

The windows' settings were chosen on the first speaker and on fold 1 of the everyday sounds, and on folds 1
and 2 as background. None of those is held out here. The rule for quiet was mended after it had failed on
the steps and the rumble in `_quiet`, with limits from other made-up noise.
"""

import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import soundfile
from scipy.signal import lfilter

import dbt_tf
from dbt_tf.data.formats.audio import FULL_SCALE, RATE, SoundFiles, resampled
from dbt_tf.data.formats.images import ImageFiles, resize
from dbt_tf.deploy.prediction import Row
from experiments.benchmarks.measuring import interleaved
from experiments.pretrained.trials import Trials
from experiments.shipping.exits import Figures, counted

_VIDEO_RATE, _VIDEO_SIDE = 5, 224
_HISS_DB, _BACKGROUND_DB = -30, -20  # against the clips
_QUIET_SECONDS, _UNKNOWN_SECONDS = 600, 240
_ROUNDS = 3
_SCRIPT = """import sys, numpy, onnxruntime, PIL.Image
image = numpy.asarray(PIL.Image.open(sys.argv[2]).convert("RGB"))[None]
print(onnxruntime.InferenceSession(sys.argv[1]).run(["label", "accepted"], {"image": image}))"""
_WITH_PEAK = """import re, sys, dbt_tf.cli.main
dbt_tf.cli.main.main(sys.argv[1:])
print(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])"""


class Event(NamedTuple):
    start: float
    end: float
    label: str


class Trial(NamedTuple):
    """A run, the `clips` that it never saw, and `unknown` sounds. Its recordings have the clips' `rate`."""

    run: Run
    clips: list[Path]
    unknown: list[Path]
    rate: int


def recordings(trials: Trials) -> Figures:
    """Measure the events found and the false alarms, in sound and in video."""
    for name, trial in {"digits": digits_trial(trials), "everyday": _everyday_trial(trials)}.items():
        for figure, value in sound_figures(trial, trials.out).items():
            yield f"{name}: {figure}", counted(value) if isinstance(value, np.ndarray) else f"{value:,}"
    yield from _video_figures(trials)
    trial = digits_trial(trials)
    file, truth = _mostly_background(trial, trials.out)
    model = dbt_tf.load(trial.run.path)
    plain, early = (found(model.predict(file, early_exit=x), truth) for x in (False, True))
    yield "90% background: events that the early exit loses", counted(~early[plain])


def recording_times(trials: Trials) -> Figures:
    """Time the early exit, a longer recording and a whole process, on ONNX files. Needs Linux."""
    trial = digits_trial(trials)
    file, _ = _mostly_background(trial, trials.out, clips=20)
    model = dbt_tf.load(trial.run.path)
    plain, early = (model.export(early_exit=x, format="onnx").path for x in (False, True))
    for name, (one, other) in {"run": (model, model), "ONNX": map(dbt_tf.load, (plain, early))}.items():
        works = {
            "plain": partial(one.predict, file),
            "early": partial(other.predict, file, early_exit=one is other),
        }
        yield (
            f"90% background: speed with the early exit, {name}",
            _ratio(*interleaved(works, _ROUNDS).values()),
        )

    samples, rate = soundfile.read(file)
    soundfile.write(longer := trials.out / "ten-times.wav", np.tile(samples, 10), rate)
    (seconds, peak), (more_seconds, more_peak) = (
        _process(_WITH_PEAK, "predict", early, x) for x in (file, longer)
    )
    yield "ten times the length: time of the process", f"{more_seconds / seconds:.2f}x"
    peaks = [int(text.split()[-1]) / 1000 for text in (peak, more_peak)]
    yield "ten times the length: memory", f"{peaks[1] / peaks[0]:.2f}x ({peaks[1]:,.0f} MB)"

    run, photos = _animal_trial(trials)
    exported = dbt_tf.load(run.path).export(format="onnx").path
    starts = {
        "ours": partial(_process, "import dbt_tf.cli.main as m; m.main()", "predict", exported, photos[0]),
        "script": partial(_process, _SCRIPT, exported, photos[0]),
    }
    yield "one photo: time against the script", _ratio(*interleaved(starts, 3 * _ROUNDS).values())


def digits_trial(trials: Trials, with_noise: bool = True) -> Trial:
    """Hold out the last speaker. Three kinds of everyday sound are the noise, and two are unknown."""
    words, sounds = trials.classes("spoken_digits"), trials.classes("everyday_sounds")
    pattern = f"*_{trials.speaker_names()[-1]}_*"
    noise = sounds[::2] if with_noise else []
    run = trials.train("words", words, lambda x, _: "" if x.match(pattern) else "train", noise=noise)
    return Trial(run, _files(words, pattern), _files(sounds[1::2], "[345]*"), 8000)


def sound_figures(trial: Trial, out: Path) -> dict[str, np.ndarray | int]:
    """Return which events are found, of those that the run labels rightly as clips, and counts of others."""
    model, figures = dbt_tf.load(trial.run.path), dict[str, np.ndarray | int]()
    is_right = np.array(
        [row["label"] == Path(str(row["file"])).parent.name for row in model.predict(trial.clips)]
    )
    samples, truth, level = _laid_out(trial.clips, gaps=(1, 3))
    hiss, unknown = _unit(np.random.default_rng(0).normal(size=len(samples))), _joined(trial.unknown)

    def rows_for(name: str, sound: np.ndarray) -> list[Row]:
        return model.predict(_written(out / f"{trial.run.path.name}-{name}.wav", sound, trial.rate))

    for name, below, db in (("quiet", hiss, _HISS_DB), ("background", unknown, _BACKGROUND_DB)):
        rows = rows_for(name, samples + np.resize(below, len(samples)) * level * 10 ** (db / 20))
        figures[f"events found on {name}"] = found(rows, truth)[is_right]
        figures[f"other events on {name}"] = _others(rows, truth)
    figures[f"false alarms in {_QUIET_SECONDS} s of quiet"] = _others(
        rows_for("only-quiet", _quiet(_QUIET_SECONDS))
    )
    unknown = unknown[: _UNKNOWN_SECONDS * RATE]
    alarms = _others(rows_for("unknown", level * unknown))
    figures[f"false alarms in {len(unknown) / RATE:.0f} s of unknown sounds"] = alarms
    return figures


def found(rows: list[Row], truth: Sequence[Event]) -> np.ndarray:
    """Return for each true event whether a row has its label and overlaps it."""
    return np.array([any(_matches(row, event) for row in rows) for event in truth])


def write_video(
    path: Path, shots: Sequence[tuple[np.ndarray, float]], rotation: int = 0, lossless: bool = False
) -> None:
    """Write each picture for its seconds. A player is to turn them by `rotation`, counter-clockwise."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("png" if lossless else "mpeg4", rate=_VIDEO_RATE)
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt = "rgb24" if lossless else "yuv420p"
        stream.height, stream.width = shots[0][0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels, seconds in shots:
            for _ in range(round(seconds * _VIDEO_RATE)):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


def _everyday_trial(trials: Trials) -> Trial:
    """Hold out folds 4 and 5. Speech is unknown."""
    sounds = trials.classes("everyday_sounds")
    run = trials.train("everyday", sounds, lambda path, _: "" if path.match("[45]*") else "train")
    speech = sorted(trials.samples.glob("librispeech/**/*.flac"))[104::3]
    return Trial(run, _files(sounds, "[45]*"), speech, RATE)


def _animal_trial(trials: Trials) -> tuple[Run, list[Path]]:
    species = trials.classes("animal_faces")
    run = trials.train("filmed", species, lambda _, place: "train" if place % 5 else "")
    return run, [path for folder in species for path in sorted(folder.iterdir())[::5]]


def _video_figures(trials: Trials) -> Figures:
    """Show each held-out animal for two seconds, after two seconds of an object."""
    run, photos = _animal_trial(trials)
    objects = np.random.default_rng(0).permutation(list(map(str, _files(trials.objects(), "*"))))
    shown = ImageFiles(Path(), [str(x) for pair in zip(objects, photos, strict=False) for x in pair])
    shots = [(resize(shown.decode(index), _VIDEO_SIDE, _VIDEO_SIDE), 2) for index in range(len(shown))]
    write_video(file := trials.out / "animals.mp4", shots)
    truth = [Event(4 * number + 2, 4 * number + 4, path.parent.name) for number, path in enumerate(photos)]
    model = dbt_tf.load(run.path)
    is_right = np.array(
        [row["label"] == x.label for row, x in zip(model.predict(photos), truth, strict=True)]
    )
    rows = model.predict(file)
    yield "video: events found", counted(found(rows, truth)[is_right])
    yield f"video: other events, with {len(photos)} objects shown", str(_others(rows, truth))


def _mostly_background(trial: Trial, out: Path, clips: int = 50) -> tuple[Path, list[Event]]:
    """Write words between unknown sounds that are as loud, so that no window is passed over as quiet."""
    samples, truth, level = _laid_out(trial.clips[:: len(trial.clips) // clips], gaps=(8, 10))
    gains = np.full(len(samples), level)
    for event in truth:  # a speaker waits for a lull
        gains[round((event.start - 0.2) * RATE) : round((event.end + 0.2) * RATE)] *= 10 ** (
            _BACKGROUND_DB / 20
        )
    samples += gains * np.resize(_joined(trial.unknown), len(samples))
    return _written(out / f"mostly-background-{clips}.wav", samples, trial.rate), truth


def _laid_out(files: list[Path], gaps: tuple[float, float]) -> tuple[np.ndarray, list[Event], float]:
    """Return the clips in a random order on silence, the event of each file, and their usual level.

    Args:
        gaps: The least and the most silence before a clip, in lengths of the usual clip.
    """
    rng, clips = np.random.default_rng(0), list(_read(files))
    usual, parts, truth, end = np.median(list(map(len, clips))), [], {}, 0
    for index in rng.permutation(len(clips)):
        gap = np.zeros(round(usual * rng.uniform(*gaps)))
        parts += [gap, clips[index]]
        start, end = end + len(gap), end + len(gap) + len(clips[index])
        truth[index] = Event(start / RATE, end / RATE, files[index].parent.name)
    level = float(np.median([clip.std() for clip in clips]))
    return np.concatenate([*parts, np.zeros(round(usual))]), [truth[x] for x in range(len(clips))], level


def _quiet(seconds: int) -> np.ndarray:
    """Return equal parts of digital silence, hiss at -70 and -55 dB, rumble at -50, and mains hum at -50."""
    hiss = np.random.default_rng(1).normal(size=seconds * RATE // 5)
    rumble, hum = lfilter([1], [1, -0.99], hiss), np.sin(2 * np.pi * 50 * np.arange(len(hiss)) / RATE)
    parts = [(hiss, -np.inf), (hiss, -70), (hiss, -55), (rumble, -50), (hum + hiss / 30, -50)]
    return np.concatenate([_unit(part) * 10 ** (db / 20) for part, db in parts])


def _others(rows: list[Row], truth: Sequence[Event] = ()) -> int:
    """Count the events that match no true one."""
    return sum(not any(_matches(row, event) for event in truth) for row in rows if row["label"])


def _matches(row: Row, event: Event) -> bool:
    start, end = float(str(row["start"])), float(str(row["end"]))
    return row["label"] == event.label and start < event.end and event.start < end


def _files(folders: list[Path], pattern: str) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.glob(pattern))]


def _read(files: Iterable[Path]) -> Iterator[np.ndarray]:
    sounds = SoundFiles(Path(), list(map(str, files)))
    return (sounds.read(index) / FULL_SCALE for index in range(len(sounds)))


def _joined(files: list[Path]) -> np.ndarray:
    order = np.random.default_rng(0).permutation(len(files))
    return np.concatenate(list(map(_unit, _read(files[index] for index in order))))


def _unit(samples: np.ndarray) -> np.ndarray:
    return samples / samples.std()


def _written(path: Path, samples: np.ndarray, rate: int) -> Path:
    soundfile.write(path, resampled(samples, RATE, rate).clip(-1, 1), rate)
    return path


def _process(script: str, *arguments: object) -> tuple[float, str]:
    """Return the seconds that a new Python takes for the script, and what it prints."""
    began = time.perf_counter()
    command = [sys.executable, "-c", script, *map(str, arguments)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - began, printed


def _ratio(first: list[float], second: list[float]) -> str:
    return f"{np.median(np.divide(first, second)):.2f}x ({np.median(first):.2f} s, {np.median(second):.2f} s)"
