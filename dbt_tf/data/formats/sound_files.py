"""Decodes a sound file to mono samples at its own rate.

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
from numpy.typing import NDArray

from dbt_tf.utils.errors import InputError

MAX_RATE = 384_000
MAX_SECONDS = 3600

UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's
_CONTAINERS = "aac,flac,matroska,mov,mp3,ogg,wav"  # no playlists, which would open other files
_PADDING_SECONDS = 0.2  # that an MP3's encoder adds, at most
_PRE_ROLL_SECONDS = 0.5  # a lossy frame depends on those before it
_CANCELLED = 0.1  # channels cancel if their mix keeps less than this share of its possible energy


class Header(NamedTuple):
    rate: int
    frames: int
    needs_ffmpeg: bool = False
    remark: str = ""


class Mono(NamedTuple):
    """A sound's samples, and any remark on how they were read, which completes the sentence "N files ..."."""

    samples: NDArray[np.float32]
    remark: str


def header(path: Path) -> Header:
    """Return the file's rate and length. A sound past the limits is refused before it can fill memory."""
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
    """Return the mean of the channels, from -1 to 1, for `count` frames from `first`, or to the end.

    If the channels would cancel, those of inverted polarity are flipped first.
    """
    found = header(path)
    try:
        if found.needs_ffmpeg:
            channels = _decode_with_ffmpeg(path, first, found.frames + found.rate if count is None else count)
        else:
            with soundfile.SoundFile(path) as file:
                file.seek(first)
                channels = file.read(-1 if count is None else count, "float32", always_2d=True)
    except (soundfile.SoundFileError, av.FFmpegError, ValueError) as error:
        raise InputError(f"{path}: not readable sound. It may be truncated") from error
    samples = channels.mean(axis=1)
    if not np.isfinite(samples).all():
        raise InputError(f"{path}: holds samples that are not finite")
    if channels.shape[1] > 1:
        gram = channels.T @ channels
        signs = np.copysign(np.float32(1), gram[gram.diagonal().argmax()])
        if gram.sum() < _CANCELLED * (signs @ gram @ signs):
            return Mono(channels @ signs / len(signs), "have an inverted channel, which is turned back")
    return Mono(samples, found.remark)


@functools.lru_cache(maxsize=100_000)
def _header(path: Path, _state: object) -> Header:
    """Read the header. `_state` is part of the cache's key, so that a changed file is read again."""
    try:
        stated = soundfile.info(path)
    except soundfile.SoundFileError:
        return _header_from_packets(path)
    if stated.frames == UNKNOWN_LENGTH:
        return _header_from_packets(path)
    if stated.format == "MP3":  # without a Xing frame, its length is a guess from the first bit rate
        counted = _header_from_packets(path)
        excess = counted.frames / counted.rate - stated.duration
        if excess > _PADDING_SECONDS:
            return counted._replace(remark="are longer than their header says, and are read whole")
        if excess < -_PADDING_SECONDS:
            return Header(stated.samplerate, counted.frames)
    return Header(stated.samplerate, stated.frames)


def _header_from_packets(path: Path) -> Header:
    try:
        with _stream(path) as stream:
            ticks = sum(packet.duration or 0 for packet in stream.container.demux(stream))
            seconds = ticks * stream.time_base
            if stream.rate:
                return Header(stream.rate, round(seconds * stream.rate), needs_ffmpeg=True)
    except (av.FFmpegError, IndexError, AttributeError) as error:  # the last, for a codec that it lacks
        raise InputError(f"{path}: not a readable sound file") from error
    raise InputError(f"{path}: not a readable sound file")


def _decode_with_ffmpeg(path: Path, first: int, count: int) -> NDArray[np.float32]:
    """Return up to `count` frames from `first`, as an array of (frames, channels)."""
    with _stream(path) as stream:
        rate = stream.rate
        origin = stream.start_time or 0
        seek_seconds = first / rate - _PRE_ROLL_SECONDS
        if seek_seconds > 0:
            stream.container.seek(origin + int(seek_seconds / stream.time_base), stream=stream)
        to_floats = av.AudioResampler("fltp", rate=rate)
        blocks: list[np.ndarray] = []
        position = None
        for frame in stream.container.decode(stream):
            if position is None:
                position = round((frame.pts - origin) * stream.time_base * rate) if seek_seconds > 0 else 0
            for block in (part.to_ndarray().T for part in to_floats.resample(frame)):
                blocks.append(block[max(first - position, 0) :])
                position += len(block)
            if position >= first + count:
                break
    return np.concatenate(blocks or [np.zeros((0, 1), np.float32)])[:count]


@contextmanager
def _stream(path: Path) -> Iterator[Any]:
    """Yield the file's first `av.AudioStream`, untyped because PyAV's stubs make its timings optional."""
    options = {"format_whitelist": _CONTAINERS}
    with av.open(f"file:{path}", container_options=options, metadata_errors="ignore") as container:
        yield container.streams.audio[0]
