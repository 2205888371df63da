"""Events in recordings and videos that are made of held-out clips and photos.

The rules for events were chosen on the first three speakers and on fold 1 of the everyday sounds, and on
folds 1 and 2 as background. None of those is held out here. Earlier forms of the rules were scored on the
last speaker and on folds 4 and 5, so only the spoken words are wholly new to them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

import dbt_tf
from benchmarks.bench import (
    DIGITS_RATE,
    RATE,
    Bench,
    Figures,
    Row,
    counted,
    fifth_of,
    files_in,
    training_without,
)
from benchmarks.made_recordings import Event, Sound, film, gain, hiss, joined, lay_out, quiet, write_sound
from benchmarks.noisy_words import SPLITS, split_of
from benchmarks.timing import (
    PEERS,
    in_turns,
    run_command,
    run_python,
    seconds_in_turns,
    time_ratio,
    usage_ratio,
)

_HISS_DB, _BACKGROUND_DB = -30, -20  # against the clips
_QUIET_SECONDS, _MOST_UNKNOWN_SECONDS = 600, 240
_LULL_SECONDS = 0.2  # on either side of a word
_ROUNDS = 3


@dataclass(frozen=True)
class Listener:
    """A model, the `clips` that it never saw, and `unknown` sounds. Its recordings have the clips' `rate`."""

    model: dbt_tf.GatedModel
    clips: list[Path]
    unknown: list[Path]
    rate: int


def recordings(bench: Bench) -> Figures:
    """Measure the events found and the false alarms, in sound and in video."""
    digits = digits_listener(bench)
    for title, listener in {"digits": digits, "everyday sounds": _everyday_listener(bench)}.items():
        for name, value in sound_figures(listener, bench.out).items():
            yield f"{title}: {name}", counted(value) if isinstance(value, np.ndarray) else str(value)

    file, events = _mostly_background(digits, bench.out, words=50)
    plain = found(digits.model.predict(file), events)
    early = found(digits.model.predict(file, early_exit=True), events)
    yield "90% background: events that the early exit loses", counted(~early[plain])

    model, animals = _animal_model(bench)
    objects = files_in(bench.objects())
    shuffled = [objects[index] for index in np.random.default_rng(0).permutation(len(objects))]
    events = film(bench.out / "animals.mp4", animals, shuffled)
    rows = model.predict(bench.out / "animals.mp4")
    yield "video: events found", counted(found(rows, events)[_labelled_rightly(model, animals)])
    yield "video: other events", str(count_others(rows, events))


def recorded_words(bench: Bench) -> Figures:
    """Measure the events of the spoken words, over five splits that hold out speakers and kinds of sound."""
    splits = []
    for split in (split_of(bench, "words", number) for number in range(SPLITS)):
        model = bench.train(f"{split.name}-real", dict.fromkeys(split.train, "train"), split.noise)
        splits.append(sound_figures(Listener(model, split.test, split.unheard, split.rate), bench.out))
    for name, first in splits[0].items():
        each = [figures[name] for figures in splits]
        yield name, counted(np.hstack(each)) if isinstance(first, np.ndarray) else str(each)


def recording_speed(bench: Bench) -> Figures:
    """Time the early exit, a recording of ten times the length, and a whole process on one photo."""
    digits = digits_listener(bench)
    file, _ = _mostly_background(digits, bench.out, words=20)
    plain_file = digits.model.export(format="onnx").path
    early_file = digits.model.export(format="onnx", early_exit=True).path
    works = {
        "run": partial(digits.model.predict, file),
        "run, early": partial(digits.model.predict, file, early_exit=True),
        "ONNX file": partial(dbt_tf.load(plain_file).predict, file),
        "ONNX file, early": partial(dbt_tf.load(early_file).predict, file),
    }
    seconds = seconds_in_turns(works, _ROUNDS)
    for name in ("run", "ONNX file"):
        speed = time_ratio(seconds[name], seconds[f"{name}, early"])
        yield f"90% background: speed of the {name} with the early exit", speed

    sound, rate = soundfile.read(file)
    soundfile.write(bench.out / "ten-times.wav", np.tile(sound, 10), rate)
    short = run_command("predict", early_file, file)
    long = run_command("predict", early_file, bench.out / "ten-times.wav")
    yield "ten times the length", usage_ratio([long], [short])

    model, animals = _animal_model(bench)
    exported = model.export(format="onnx").path
    processes = {
        "ours": partial(run_command, "predict", exported, animals[0]),
        "peer": partial(run_python, PEERS / "label_photo.py", exported, animals[0]),
    }
    usage = in_turns(processes, 3 * _ROUNDS)
    yield "one photo, against the script", usage_ratio(usage["ours"], usage["peer"])


def digits_listener(bench: Bench, with_noise: bool = True) -> Listener:
    """Hold out the last speaker. Three kinds of everyday sound are the noise, and two are unknown."""
    words, kinds = bench.digits(bench.speakers()[-1]), bench.classes("everyday_sounds")
    name, noise = ("words-and-noise", kinds[::2]) if with_noise else ("words", [])
    model = bench.train(name, training_without(bench.digits(), words), noise)
    return Listener(model, words, files_in(kinds[1::2], "[345]*"), DIGITS_RATE)


def sound_figures(listener: Listener, out: Path) -> dict[str, NDArray[np.bool_] | int]:
    """Return which events are found, of those that are labelled rightly as clips, and counts of others."""

    def predict(sound: Sound) -> Sequence[Row]:
        return listener.model.predict(write_sound(out / "recording.wav", sound, listener.rate))

    is_right = _labelled_rightly(listener.model, listener.clips)
    recording, unknown = lay_out(listener.clips, gaps=(1, 3)), joined(listener.unknown)
    mixtures = {
        "hiss": recording.on(hiss(len(recording.sound)), gain(_HISS_DB)),
        "background": recording.on(unknown, gain(_BACKGROUND_DB)),
    }
    figures: dict[str, NDArray[np.bool_] | int] = {}
    for name, mixture in mixtures.items():
        rows = predict(mixture)
        figures[f"events found on {name}"] = found(rows, recording.events)[is_right]
        figures[f"other events on {name}"] = count_others(rows, recording.events)
    without_events = {
        "quiet": quiet(_QUIET_SECONDS),
        "unknown sounds": recording.level * unknown[: _MOST_UNKNOWN_SECONDS * RATE],
    }
    for name, sound in without_events.items():
        figures[f"false alarms in {len(sound) / RATE:.0f} s of {name}"] = count_others(predict(sound), [])
    return figures


def found(rows: Sequence[Row], events: Sequence[Event]) -> NDArray[np.bool_]:
    """Return for each true event whether a row has its label and overlaps it."""
    return np.array([any(_matches(row, event) for row in rows) for event in events])


def count_others(rows: Sequence[Row], events: Sequence[Event]) -> int:
    """Count the rows with a label that match no true event."""
    return sum(not any(_matches(row, event) for event in events) for row in rows if row["label"])


def _matches(row: Row, event: Event) -> bool:
    return row["label"] == event.label and row["start"] < event.end and event.start < row["end"]


def _labelled_rightly(model: dbt_tf.GatedModel, files: list[Path]) -> NDArray[np.bool_]:
    rows = model.predict(files)
    return np.array([row["label"] == file.parent.name for row, file in zip(rows, files, strict=True)])


def _everyday_listener(bench: Bench) -> Listener:
    """Hold out folds 4 and 5. Speech is unknown."""
    kinds = bench.classes("everyday_sounds")
    clips = files_in(kinds, "[45]*")
    model = bench.train("everyday", training_without(files_in(kinds), clips))
    return Listener(model, clips, files_in(bench.classes("librispeech"), "**/*.flac")[104::3], RATE)


def _animal_model(bench: Bench) -> tuple[dbt_tf.GatedModel, list[Path]]:
    """Return a model of the animals, and the fifth of them that it never saw."""
    species = bench.classes("animal_faces")
    unseen = fifth_of(species, 0)
    return bench.train("filmed", training_without(files_in(species), unseen)), unseen


def _mostly_background(listener: Listener, out: Path, words: int) -> tuple[Path, list[Event]]:
    """Write words between unknown sounds that are as loud."""
    recording = lay_out(listener.clips[:: len(listener.clips) // words], gaps=(8, 10))
    gains = np.ones(len(recording.sound))
    for event in recording.events:  # a speaker waits for a lull
        start, end = round((event.start - _LULL_SECONDS) * RATE), round((event.end + _LULL_SECONDS) * RATE)
        gains[start:end] = gain(_BACKGROUND_DB)
    sound = recording.on(joined(listener.unknown), gains)
    return write_sound(out / "mostly-background.wav", sound, listener.rate), recording.events
