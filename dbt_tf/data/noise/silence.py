"""Noise for speakers: the silences that an energy detector finds in speech, plus Gaussian noise."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbt_tf.data.folders import list_media
from dbt_tf.data.formats.audio import RATE, Clips, SoundFiles, Sounds
from dbt_tf.data.names import SOUND
from dbt_tf.data.noise.likeness import Traits, cut_up_like
from dbt_tf.data.noise.sets import INDEX, Noise, hold_out, read_index, refuse_labelled
from dbt_tf.data.screening import MARKED_SECONDS, screen_sounds
from dbt_tf.utils import editions
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import Pace, say

CLIP_SECONDS = 4

_DEFAULT_CLIPS = 900
_FRAME = RATE // 100
_ABOVE_FLOOR_DB = 10
_BELOW_SPEECH_DB = 20
_LEAST_FRAMES = 12  # a shorter gap may be a stop consonant
_GUARD_FRAMES = 2  # at each end, where speech fades


class Clip(NamedTuple):
    """`sources` has the (path, first sample, end) of each silence in it."""

    samples: np.ndarray
    sources: list[tuple[str, int, int]]


def find_silences(samples: np.ndarray) -> np.ndarray:
    """Rows of (first sample, end): stretches near the recording's noise floor and well below its speech."""
    if not len(frames := samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)):
        return np.zeros((0, 2), int)
    level = 10 * np.log10(frames.var(axis=1) + 1)
    floor, speech = np.percentile(level, [5, 95])
    quiet = level < min(floor + _ABOVE_FLOOR_DB, speech - _BELOW_SPEECH_DB)
    runs = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    return (runs[runs[:, 1] - runs[:, 0] >= _LEAST_FRAMES] + [_GUARD_FRAMES, -_GUARD_FRAMES]) * _FRAME


def mine_silence(speech: SoundFiles, count: int, variance: float, seed: int) -> Iterator[Clip]:
    """Up to `count` clips. A pause is far shorter than a training crop, so pauses are joined end to end.

    Args:
        variance: That of the Gaussian noise, on the scale of 16-bit samples.
    """
    rng, length = np.random.default_rng(seed), CLIP_SECONDS * RATE
    tally: Counter[str] = Counter()
    pieces: list[np.ndarray] = []
    sources = []
    for path, samples, start, stop in _silences(speech, rng.permutation(len(speech)), tally):
        while start < stop and tally["clips"] < count:
            end = min(stop, start + length - sum(map(len, pieces)))
            pieces.append(samples[start:end])
            sources.append((path, start, end))
            start = end
            if sum(map(len, pieces)) == length:
                hiss = rng.normal(0, math.sqrt(variance), length)
                yield Clip((np.concatenate(pieces) + hiss).astype(np.float32), sources)
                pieces, sources = [], []
                tally["clips"] += 1
        if tally["clips"] == count:
            break
    if not tally["clips"]:
        raise InputError(
            f"{speech.root}: has less than {CLIP_SECONDS} s of silence. "
            "Train with a folder of background sound as --noise, or with --method baseline"
        )
    say(
        f"mined {tally['clips']:,} clips of {CLIP_SECONDS} s of silence from {tally['read']:,} recordings, "
        f"of which {tally['without']:,} had none"
    )


def sound_noise(
    folders: Sequence[Path], speech: SoundFiles, variance: float, labelled: np.ndarray | None = None
) -> Noise:
    """The sounds in `folders`, or without any, the silences of `speech`; at the bandwidth of `speech`.

    Args:
        labelled: The marks of a user's own sounds. Their noise is also cut to their lengths.
    """
    sounds: Sounds
    notes, warnings, marks = [], [], None
    if files := list(map(_list_noise, folders)):
        paths = [path for own in files for path in own]
        screened = screen_sounds(Path(), paths, f"--noise {folders[0]}", seconds=MARKED_SECONDS)
        refuse_labelled(screened, labelled)
        owners = np.repeat(np.arange(len(files)), list(map(len, files)))[screened.kept]
        sounds, notes, warnings, marks = screened.rows, screened.notes, screened.warnings(), screened.marks
    else:
        sounds = Clips([clip.samples for clip in mine_silence(speech, _DEFAULT_CLIPS, variance, seed=0)])
        owners = np.zeros(len(sounds), int)
    real, own = Traits.of(speech), Traits.of(sounds)
    unlike = labelled is not None and own.exceed(real)
    if editions.is_first() and np.median(own.rates) > np.median(real.rates):
        warnings.append(
            f"This run keeps its noise, typically {own}, though its labelled sounds are {real}. Its detector "
            "can learn that difference. A run in a new --out would make them alike."
        )
    elif (unlike or real.rates.min() < RATE) and not editions.is_first():
        sounds = cut_up_like(sounds, real, keep_lengths=not unlike)
        owners = owners[sounds.sources]
        notes.append(
            f"The noise, typically {own}, is made like the labelled sounds, typically {real}, "
            f"in {len(sounds):,} pieces."
        )
    train, held_out = hold_out(*np.bincount(owners).tolist())
    return Noise(sounds.select(train), sounds.select(held_out), None, notes, warnings, marks)


def _list_noise(folder: Path) -> list[str]:
    """The files of a set made by `data_prep.silence`, or of any folder of sound."""
    if (folder / INDEX).exists():
        clips = read_index(folder, "audio")["clips"]
        if not (last := folder / clip_path(clips - 1)).exists():
            raise InputError(f"{last}: missing, though {INDEX} counts {clips:,} clips")
        return [(folder / clip_path(number)).as_posix() for number in range(clips)]
    return list_media(folder, SOUND)


def clip_path(number: int) -> str:
    return f"clips/{number:06d}.flac"


def _silences(
    speech: SoundFiles, order: np.ndarray, tally: Counter[str]
) -> Iterator[tuple[str, np.ndarray, int, int]]:
    pace = Pace(0)
    for index in order:
        found = find_silences(samples := speech.read(index))
        tally.update(read=1, without=not len(found))
        yield from ((speech.paths[index], samples, int(start), int(stop)) for start, stop in found)
        if pace.line_due(seconds=10):
            say(f"{tally['clips']:,} clips of silence from {tally['read']:,} recordings")
