"""From a sound file to mono samples at its own rate.

libsndfile reads the files that state their length, and FFmpeg the others: M4A, and streams that were cut off
from their header.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import soundfile

from dbt_tf.utils.errors import InputError

MAX_RATE = 384_000
MAX_SECONDS = 3600

UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's
_CONTAINERS = "aac,flac,matroska,mov,mp3,ogg,wav"  # no playlists, which would open other files
_PADDING_SECONDS = 0.2  # that an MP3's encoder adds, at most
_RUN_UP_SECONDS = 0.5  # a lossy frame depends on those before it
_CANCELLED = 0.1  # of the channels' energy


class Header(NamedTuple):
    rate: int
    frames: int
    needs_ffmpeg: bool = False
    remark: str = ""


class Mono(NamedTuple):
    """A `remark` ends the sentence "N files ...". The first release read those files otherwise."""

    samples: np.ndarray
    remark: str


def header(path: Path) -> Header:
    """Refuses a sound past the limits, before it can fill the memory."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    state = path.stat()
    found = _header(path, (state.st_ino, state.st_size, state.st_mtime_ns))
    if not found.frames:
        raise InputError(f"{path}: holds no sound")
    if found.frames > MAX_SECONDS * found.rate or found.rate > MAX_RATE:
        raise InputError(
            f"{path}: has {found.frames / found.rate:,.0f} s at {found.rate:,} Hz. The limits are "
            f"{MAX_SECONDS:,} s and {MAX_RATE:,} Hz"
        )
    return found


def read_mono(path: Path, first: int, count: int | None) -> Mono:
    """The mean of the channels, from -1 to 1. If they would cancel, the inverted ones are turned back."""
    found = header(path)
    try:
        if found.needs_ffmpeg:
            channels = _decoded(path, first, found.frames + found.rate if count is None else count)
        else:
            with soundfile.SoundFile(path) as file:
                file.seek(first)
                channels = file.read(-1 if count is None else count, "float32", True)
    except (soundfile.SoundFileError, av.FFmpegError, ValueError) as error:
        raise InputError(f"{path}: not readable sound. It may be truncated") from error
    if not np.isfinite(samples := channels.mean(axis=1)).all():
        raise InputError(f"{path}: holds samples that are not finite")
    if channels.shape[1] > 1:
        products = channels.T @ channels
        signs = np.copysign(np.float32(1), products[products.diagonal().argmax()])
        if products.sum() < _CANCELLED * (signs @ products @ signs):
            return Mono(channels @ signs / len(signs), "have an inverted channel, which is turned back")
    return Mono(samples, found.remark)


@functools.lru_cache(maxsize=100_000)
def _header(path: Path, _state: object) -> Header:
    try:
        stated = soundfile.info(path)
    except soundfile.SoundFileError:
        return _counted(path)
    if stated.frames == UNKNOWN_LENGTH:
        return _counted(path)
    if stated.format == "MP3":  # without a Xing frame, its length is a guess from the first bit rate
        excess = (counted := _counted(path)).frames / counted.rate - stated.duration
        if excess > _PADDING_SECONDS:
            return counted._replace(remark="are longer than their header says, and are read whole")
        if excess < -_PADDING_SECONDS:
            return Header(stated.samplerate, counted.frames)
    return Header(stated.samplerate, stated.frames)


def _counted(path: Path) -> Header:
    try:
        with _stream(path) as stream:
            seconds = (
                sum(packet.duration or 0 for packet in stream.container.demux(stream)) * stream.time_base
            )
            if stream.rate:
                return Header(stream.rate, round(seconds * stream.rate), needs_ffmpeg=True)
    except (av.FFmpegError, IndexError, AttributeError) as error:  # the last, for a codec that it lacks
        raise InputError(f"{path}: not a readable sound file") from error
    raise InputError(f"{path}: not a readable sound file")


def _decoded(path: Path, first: int, count: int) -> np.ndarray:
    with _stream(path) as stream:
        rate, origin = stream.rate, stream.start_time or 0
        if seeks := (ahead := first / rate - _RUN_UP_SECONDS) > 0:
            stream.container.seek(origin + int(ahead / stream.time_base), stream=stream)
        to_floats, blocks, place = av.AudioResampler("fltp", rate=rate), [], None
        for frame in stream.container.decode(stream):
            if place is None:
                place = round((frame.pts - origin) * stream.time_base * rate) if seeks else 0
            for block in (part.to_ndarray().T for part in to_floats.resample(frame)):
                blocks.append(block[max(first - place, 0) :])
                place += len(block)
            if place >= first + count:
                break
    return np.concatenate(blocks or [np.zeros((0, 1), np.float32)])[:count]


@contextmanager
def _stream(path: Path) -> Iterator[Any]:
    options = {"format_whitelist": _CONTAINERS}
    with av.open(f"file:{path}", container_options=options, metadata_errors="ignore") as container:
        yield container.streams.audio[0]
