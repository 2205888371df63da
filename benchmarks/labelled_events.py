"""Events in real recordings that people have labelled, found by runs that trained on other recordings.

The settings were chosen on three recordings of the piha, on the Bengalese finch, and on the meetings whose
names start with `trn`. The other three of the piha judged earlier rules. The rest has chosen nothing.
"""

import csv
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.ndimage import uniform_filter1d

import dbt_tf
from benchmarks.bench import RATE, Bench, Figures, Row, counted, files_in, read_sound
from benchmarks.made_recordings import Event
from benchmarks.public_recordings import recordings_of
from dbt_tf.events.scoring import Seconds, match_events, match_times

TUNED_ON, OTHERS = ("piha1", "piha3", "piha5"), ("piha7", "piha9", "piha11")

Finder = Callable[[Path], list[Event]]

_FRAME = RATE // 50
_LONG_GAP_SECONDS, _FADE_SECONDS = 0.5, 0.1
_ANY = ""  # the label of an event that was found by its loudness, which counts as right


class Outcome(NamedTuple):
    """Which stretches of a recording are `found`, and how its time is marked."""

    found: np.ndarray
    false_alarms: int
    seconds: Seconds


def birds(bench: Bench) -> Figures:
    """Hold out each field recording in turn. Then see what else is taken for the bird."""
    files = {file.stem: file for file in files_in([bench.samples / "bird_calls"], "*.mp3")}
    for title, names in {"the others": OTHERS, "tuned on": TUNED_ON}.items():
        yield from _compared(bench, title, list(files.values()), [[files[name]] for name in names])

    animals = [bench.samples / "everyday_sounds" / kind for kind in ("dog", "rooster")]
    noise, clips = bench.copy("some-animals", files_in(animals, "[12]*")), files_in(animals, "[345]*")
    for title, given in {"without": [], "with": [noise]}.items():
        finders = [trained(bench, list(files.values()), [files[name]], given) for name in OTHERS]
        marked = [bool(find(clip)) for find in finders for clip in clips]
        yield f"dogs and roosters that get an event, {title} others as noise", counted(marked)


def other_recordings(bench: Bench) -> Figures:
    """Find and name the syllables of two caged birds, and find speech in meetings."""
    files = recordings_of("zebra finch", bench.out)
    yield from _compared(bench, "zebra finch", files, [[file] for file in files])
    files = recordings_of("meetings", bench.out)
    yield from _compared(bench, "meetings", files, [[x for x in files if not x.name.startswith("trn")]])
    files = recordings_of("Bengalese finch", bench.out)
    yield from _compared(bench, "Bengalese finch, tuned on", files, [files[:5], files[5:]])


def trained(
    bench: Bench, files: list[Path], held_out: list[Path], noise: Sequence[Path] = (), **settings: bool
) -> Finder:
    """Train on the recordings that are not held out."""
    name = f"without-{held_out[0].stem}"
    data = bench.copy(name, (x for file in files if file not in held_out for x in (file, _labels(file))))
    run = bench.out / "-".join([name, "run", *settings, *(folder.name for folder in noise)])
    return _finder(dbt_tf.train(data, run, noise=noise, settings=settings))


def trained_on_clips(bench: Bench, files: list[Path], held_out: list[Path]) -> Finder:
    """Train on the stretches of the other recordings as files of their own, with the long gaps as noise."""
    folder = bench.out / f"clips-without-{held_out[0].stem}"
    for file in (file for file in files if file not in held_out):
        (sound, rate), end = soundfile.read(file), 0.0
        for number, stretch in enumerate(stretches_of(file)):
            spans = {stretch.label: (stretch.start, stretch.end)}
            if stretch.start - end > _LONG_GAP_SECONDS:
                spans["_background_noise_"] = end + _FADE_SECONDS, stretch.start - _FADE_SECONDS
            for label, (first, last) in spans.items():
                (folder / label).mkdir(parents=True, exist_ok=True)
                part = sound[round(first * rate) : round(last * rate)]
                soundfile.write(folder / label / f"{file.stem}_{number}.wav", part, rate)
            end = max(end, stretch.end)
    return _finder(dbt_tf.train(folder, bench.out / f"{folder.name}-run"))


def _finder(model: dbt_tf.GatedModel) -> Finder:
    def find(file: Path) -> list[Event]:
        rows: Sequence[Row] = model.predict(file)
        length = soundfile.info(file).duration
        return [Event(x.get("start", 0), x.get("end", length), x["label"]) for x in rows if x["accepted"]]

    return find


def by_loudness(files: list[Path]) -> Finder:
    """Return what a user would try without us: a threshold on the level above the recording's floor.

    Its smoothing and its threshold are those that get the most of these recordings' time right.
    """

    def decibels_of(file: Path) -> np.ndarray:
        sound = np.diff(read_sound(file))  # which takes out rumble
        frames = sound[: len(sound) // _FRAME * _FRAME].reshape(-1, _FRAME)
        return 10 * np.log10(frames.var(axis=1) + 1e-10)

    def rise(decibels: np.ndarray, width: int) -> np.ndarray:
        smooth = uniform_filter1d(decibels, width)
        return smooth - np.percentile(smooth, 10)

    def is_labelled(file: Path, count: int) -> np.ndarray:
        times = (np.arange(count) + 0.5) * _FRAME / RATE
        return np.any([(x.start <= times) & (times < x.end) for x in stretches_of(file)], axis=0)

    levels = {file: decibels_of(file) for file in files}
    truth = np.concatenate([is_labelled(file, len(x)) for file, x in levels.items()])
    curves = {width: np.concatenate([rise(x, width) for x in levels.values()]) for width in (1, 5, 13, 25)}
    _, width, least = max((np.mean((curves[x] > db) == truth), x, db) for x in curves for db in range(1, 40))

    def find(file: Path) -> list[Event]:
        edges = np.flatnonzero(np.diff(rise(decibels_of(file), width) > least, prepend=False, append=False))
        return [Event(start, end, _ANY) for start, end in edges.reshape(-1, 2) * _FRAME / RATE]

    return find


def stretches_of(file: Path) -> list[Event]:
    rows = csv.reader(_labels(file).read_text(encoding="utf-8").splitlines(), delimiter="\t")
    return [Event(float(start), float(end), label) for start, end, label in rows]


def outcome(find: Finder, file: Path) -> Outcome:
    stretches, events = stretches_of(file), find(file)
    has_labels = not events or events[0].label != _ANY
    spans, rows = ([(x.start, x.end) for x in side] for side in (stretches, events))
    labels, answers = ([x.label if has_labels else _ANY for x in side] for side in (stretches, events))
    found, is_false = match_events(spans, labels, rows, answers)
    seconds = match_times(spans, labels, rows, answers, soundfile.info(file).duration)
    return Outcome(found, int(is_false.sum()), seconds)


def _compared(bench: Bench, title: str, files: list[Path], splits: list[list[Path]]) -> Figures:
    """Score the head, a run that got only clips, and two rivals. Each of the `splits` is held out in turn."""
    makers: dict[str, Callable[[list[Path]], Finder]] = {
        "the head": lambda held_out: trained(bench, files, held_out),
        "the head, from clips": lambda held_out: trained_on_clips(bench, files, held_out),
        "the plain mean": lambda held_out: trained(bench, files, held_out, weighted_mean=False),
        "loudness": lambda held_out: by_loudness([file for file in files if file not in held_out]),
    }
    for name, make in makers.items():
        outcomes = [outcome(find, x) for split in splits for find in [make(split)] for x in split]
        found, alarms, times = zip(*outcomes, strict=True)
        total = Seconds(*np.sum(times, axis=0))
        yield f"{title}, {name}: stretches found", counted(np.concatenate(found))
        yield f"{title}, {name}: gaps marked", f"{total.gaps_marked / total.gaps:.1%}"
        yield f"{title}, {name}: recall over time", f"{total.right / total.labelled:.1%}"
        yield f"{title}, {name}: precision over time", f"{total.right / (total.marked or np.nan):.1%}"
        yield f"{title}, {name}: false alarms", f"{sum(alarms)} in {total.gaps:.0f} s of gaps"


def _labels(file: Path) -> Path:
    return file.with_suffix(".txt")
