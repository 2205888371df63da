"""Makes recordings and videos of clips and photos, so that the time of every event is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy.signal import lfilter, resample_poly

from benchmarks.bench import RATE, read_photo, read_sound, resized

Sound = NDArray[np.floating]  # at `RATE`

_FRAME_RATE = 5
_FRAME_SIDE = 224
_SHOT_SECONDS = 2


@dataclass(frozen=True)
class Event:
    start: float
    end: float
    label: str


@dataclass(frozen=True)
class Recording:
    """Clips on silence, the event of each clip, and the standard deviation of the usual clip."""

    sound: Sound
    events: list[Event]
    level: float

    def on(self, background: Sound, gains: float | Sound) -> Sound:
        """Return the sound with a background, which is repeated as needed, at `gains` times its level."""
        return self.sound + np.resize(background, len(self.sound)) * self.level * gains


def lay_out(files: Sequence[Path], gaps: tuple[float, float]) -> Recording:
    """Lay the clips on silence in a random order. The events have the order of `files`.

    Args:
        gaps: The least and the most silence before a clip, in lengths of the usual clip.
    """
    rng = np.random.default_rng(0)
    clips = [read_sound(file) for file in files]
    usual_length = np.median([len(clip) for clip in clips])
    parts: list[Sound] = []
    events, end = {}, 0
    for index in rng.permutation(len(clips)):
        gap = np.zeros(round(usual_length * rng.uniform(*gaps)))
        parts += [gap, clips[index]]
        start = end + len(gap)
        end = start + len(clips[index])
        events[index] = Event(start / RATE, end / RATE, files[index].parent.name)
    sound = np.concatenate([*parts, np.zeros(round(usual_length))])
    level = float(np.median([clip.std() for clip in clips]))
    return Recording(sound, [events[index] for index in range(len(clips))], level)


def joined(files: Sequence[Path]) -> Sound:
    """Return the sounds one after the other in a random order, each with a standard deviation of 1."""
    order = np.random.default_rng(0).permutation(len(files))
    return np.concatenate([_unit(read_sound(files[index])) for index in order])


def hiss(length: int, seed: int = 0) -> Sound:
    return _unit(np.random.default_rng(seed).normal(size=length))


def quiet(seconds: int) -> Sound:
    """Return equal parts of digital silence, hiss at -70 and -55 dB, rumble at -50, and mains hum at -50."""
    white = hiss(seconds * RATE // 5, seed=1)
    rumble = _unit(lfilter([1], [1, -0.99], white))
    hum = _unit(np.sin(2 * np.pi * 50 * np.arange(len(white)) / RATE) + white / 30)
    return np.concatenate(
        [0 * white, gain(-70) * white, gain(-55) * white, gain(-50) * rumble, gain(-50) * hum]
    )


def gain(decibels: float) -> float:
    return 10 ** (decibels / 20)


def write_sound(path: Path, sound: Sound, rate: int) -> Path:
    soundfile.write(path, resample_poly(sound, rate, RATE).clip(-1, 1), rate)
    return path


def film(path: Path, subjects: Sequence[Path], others: Sequence[Path]) -> list[Event]:
    """Write a video that shows each subject after one of the `others`, and return the subjects' events."""
    events = []
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=_FRAME_RATE)
        stream.height = stream.width = _FRAME_SIDE
        for number, subject in enumerate(subjects):
            for photo in (others[number], subject):
                pixels = resized(read_photo(photo), _FRAME_SIDE, _FRAME_SIDE)
                for _ in range(_SHOT_SECONDS * _FRAME_RATE):
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            start = (2 * number + 1) * _SHOT_SECONDS
            events.append(Event(start, start + _SHOT_SECONDS, subject.parent.name))
        container.mux(stream.encode())
    return events


def _unit(sound: Sound) -> Sound:
    return sound / sound.std()
