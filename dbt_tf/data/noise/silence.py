"""Noise for speakers: the silences that an energy detector finds in speech, plus Gaussian noise.

Silence is at least 120 ms within 10 dB of the recording's floor, and 20 dB below its speech. It is joined
into clips of 4 s, because pauses are shorter than a training crop.
"""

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
from dbt_tf.data.screening import HASHED_SECONDS, screen_sounds
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say, with_progress

CLIP_SECONDS = 4

_DEFAULT_CLIPS = 900
_FRAME = RATE // 100
_ABOVE_FLOOR_DB = 10
_BELOW_SPEECH_DB = 20
_LEAST_FRAMES = 12  # a shorter gap may be a stop consonant
_GUARD_FRAMES = 2  # at each end, where speech fades


class Clip(NamedTuple):
    """Silences joined end to end. `sources` has the (path, first sample, end) of each."""

    samples: np.ndarray
    sources: list[tuple[str, int, int]]


def find_silences(samples: np.ndarray) -> np.ndarray:
    """Return the (first sample, end) of each stretch near the noise floor and well below the speech."""
    if not len(frames := samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)):
        return np.zeros((0, 2), int)
    level = 10 * np.log10(frames.var(axis=1) + 1)
    floor, speech = np.percentile(level, [5, 95])
    quiet = level < min(floor + _ABOVE_FLOOR_DB, speech - _BELOW_SPEECH_DB)
    runs = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    return (runs[runs[:, 1] - runs[:, 0] >= _LEAST_FRAMES] + [_GUARD_FRAMES, -_GUARD_FRAMES]) * _FRAME


def mine_silence(speech: SoundFiles, count: int, variance: float, seed: int) -> Iterator[Clip]:
    """Yield up to `count` clips. A pause is far shorter than a training crop, so pauses are joined.

    Args:
        variance: The variance of the added Gaussian noise, on the scale of 16-bit samples.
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
    folders: Sequence[Path],
    speech: SoundFiles,
    variance: float,
    *,
    files: list[list[str]] | None = None,
    match_lengths: bool = False,
    labelled: np.ndarray | None = None,
) -> Noise[Sounds]:
    """Return the sounds in `folders`, or without any, the silences of `speech`, at the speech's bandwidth.

    Args:
        files: For a run that has begun, the files that it took from each folder.
        match_lengths: Also cuts noise that is much longer than the speech.
        labelled: The decoded hashes of the labelled sounds, of which the noise must hold no copy.
    """
    sounds: Sounds
    notes, warnings, decoded_hashes = [], [], None
    files = [(files and files[number]) or list_sound_noise(folder) for number, folder in enumerate(folders)]
    if folders:
        paths = [(folder / x).as_posix() for folder, own in zip(folders, files, strict=True) for x in own]
        screened = screen_sounds(Path(), paths, f"--noise {folders[0]}", seconds=HASHED_SECONDS)
        refuse_labelled(screened, labelled)
        sounds, decoded_hashes = screened.rows, screened.decoded_hashes
        notes, warnings = screened.notes, screened.warnings()
        folder_numbers = np.repeat(np.arange(len(files)), list(map(len, files)))[screened.kept]
    else:
        sounds = Clips([clip.samples for clip in mine_silence(speech, _DEFAULT_CLIPS, variance, seed=0)])
        folder_numbers = np.zeros(len(sounds), int)
    real, own = Traits.of(speech), Traits.of(sounds)
    unlike = match_lengths and own.exceed(real)
    if unlike or real.rates.min() < RATE:
        sounds = cut_up_like(sounds, real, keep_lengths=not unlike)
        folder_numbers = folder_numbers[sounds.sources]
        notes.append(
            f"The noise, typically {own}, is made like the labelled sounds, typically {real}, "
            f"in {len(sounds):,} pieces."
        )
    train, held_out = hold_out(*np.bincount(folder_numbers).tolist())
    return Noise(sounds.select(train), sounds.select(held_out), None, notes, warnings, decoded_hashes, files)


def list_sound_noise(folder: Path) -> list[str]:
    """Return the files of a set made by `data_prep.silence`, or of any folder of sound."""
    if not (folder / INDEX).exists():
        return list_media(folder, SOUND)
    clips = read_index(folder, "audio")
    if not (last := folder / clip_path(clips - 1)).exists():
        raise InputError(f"{last}: missing, though {INDEX} counts {clips:,} clips")
    return [clip_path(number) for number in range(clips)]


def clip_path(number: int) -> str:
    return f"clips/{number:06d}.flac"


def _silences(
    speech: SoundFiles, order: np.ndarray, tally: Counter[str]
) -> Iterator[tuple[str, np.ndarray, int, int]]:
    """Yield the path and the samples of a recording, and where a silence starts and stops in it."""
    for index in with_progress(order, len(order), "looking for silence"):
        found = find_silences(samples := speech.read(index))
        tally.update(read=1, without=not len(found))
        yield from ((speech.paths[index], samples, int(start), int(stop)) for start, stop in found)
