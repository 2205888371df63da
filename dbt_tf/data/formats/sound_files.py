"""Decodes a sound file to mono samples at its own rate.

libsndfile reads all but the formats in `_FOR_FFMPEG`. It stops where a header says, so FFmpeg also reads the
files whose header leaves out their length or understates it.

What FFmpeg reads lies where a player would play it: a late start and any gap are silence, and where the clock
restarts, as in joined files, the sound goes on.
"""

import functools
import math
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import stderr_held_back

MAX_RATE = 384_000
MAX_SECONDS = 48 * 3600
MAX_SECONDS_AT_ONCE = 3600  # that are read into memory

UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's
_FOR_FFMPEG = (  # by how a file starts, after any ID3 tag
    rb".{4}(ftyp|moov|mdat)",  # M4A
    rb"\xff[\xf0\xf1\xf8\xf9]",  # AAC
    rb"\x1aE\xdf\xa3",  # WebM
    rb"OggS.{24}(\x7fFLAC|Speex)",
    rb"RIFF(?>.*?fmt ).{4}[^\x01\x02\x03\x06\x07\x11\x31\x38\x40\x55\xfe]",  # WAV in a codec that it lacks
)
_CONTAINERS = "aac,flac,matroska,mov,mp3,ogg,wav"  # no playlists, which would open other files
# What libsndfile logs of a file without its end. A larger size than these stands for an unknown one.
_TRUNCATED = (
    r"(data|SSND) +: (1?\d{1,9}|20\d{8}) \(should be|(?i:lacks an end-of-stream|without an end-of-stream)"
)
_START_BYTES = 4096
_TAGS = (b"ID3", b"TAG")  # which lie between the parts of a joined MP3
_OGG_FIRST_PAGE, _OGG_LATER_PAGE = b"OggS\0\2", b"OggS\0\0"
_FULL_SCALES = (1, 2**15, 2**23, 2**31)  # floats may have been cast from integers
_HEADROOM = 16  # how far floats may overshoot their full scale
_BLOCK_FRAMES = 2**19
_PADDING_SECONDS = 0.2  # that an MP3's encoder adds, at most
_PRE_ROLL_SECONDS = 0.5  # a lossy frame depends on those before it
_JITTER_SECONDS = 0.1  # as in FFmpeg's resampler, sound this close to its time stamp follows without a break
_CANCELLED = 0.1  # channels cancel if their mix keeps less than this share of its possible energy


class Header(NamedTuple):
    rate: int
    frames: int
    codec: str  # as its library names it
    needs_ffmpeg: bool = False
    full_scale: int = 1
    remark: str = ""
    shortfall: str = ""  # why `frames` is not all of the sound, as a sentence about the file
    has_restarts: bool = False  # its time stamps repeat, so there is no seeking by them


class Mono(NamedTuple):
    """A sound's samples, and any remark on how they were read, which completes the sentence "N files ..."."""

    samples: NDArray[np.float32]
    remark: str


def header(path: Path) -> Header:
    """Return the file's rate and length. A sound past the limits is refused."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    state = path.stat()
    return _checked_header(path, (state.st_ino, state.st_size, state.st_mtime_ns))


def read_mono(path: Path, first: int, count: int | None) -> Mono:
    """Return the mean of the channels, from -1 to 1, for `count` frames from `first`, or to the end.

    If the channels would cancel, those of inverted polarity are flipped first.
    """
    found = header(path)
    if count is None and found.frames - first > MAX_SECONDS_AT_ONCE * found.rate:
        raise InputError(
            f"{path}: has {found.frames / found.rate:,.0f} s. The limit for one example is "
            f"{MAX_SECONDS_AT_ONCE:,} s"
        )
    channels = _decode(path, found, first, found.frames + found.rate if count is None else count)
    channels /= found.full_scale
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
def _checked_header(path: Path, _state: object) -> Header:
    """`_state` is part of the cache's key, so that a changed file is read again."""
    try:
        found = _header(path)
    except IndexError as error:
        raise InputError(f"{path}: has no sound track") from error
    except (OSError, soundfile.SoundFileError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: not a readable sound file") from error  # the last: no codec
    if not (found.frames and found.rate):
        raise InputError(f"{path}: holds no sound")
    if found.frames > MAX_SECONDS * found.rate or found.rate > MAX_RATE:
        raise InputError(
            f"{path}: has {found.frames / found.rate:,.0f} s at {found.rate:,} Hz. The limits are "
            f"{MAX_SECONDS:,} s and {MAX_RATE:,} Hz"
        )
    if found.codec in ("FLOAT", "DOUBLE", "pcm_f32le", "pcm_f64le"):
        blocks = (_decode(path, found, x, _BLOCK_FRAMES) for x in range(0, found.frames, _BLOCK_FRAMES))
        peak = max(np.abs(block).max(initial=0) for block in blocks)
        if (scale := next((x for x in _FULL_SCALES if peak <= _HEADROOM * x), 1)) > 1:
            return found._replace(
                full_scale=scale, remark=f"hold floats, and are read on a scale of {scale:,}"
            )
    return found


def _header(path: Path) -> Header:
    start = _start(path)
    if any(re.match(pattern, start, re.DOTALL) for pattern in _FOR_FFMPEG):
        return _header_from_packets(path)
    stated = soundfile.info(_native(path))
    shortfall = "has lost its end" if re.search(_TRUNCATED, stated.extra_info) else ""
    found = Header(stated.samplerate, stated.frames, stated.subtype, shortfall=shortfall)
    if stated.frames == UNKNOWN_LENGTH:
        return _header_from_packets(path)
    if stated.format == "OGG" and _is_joined_ogg(path):  # FFmpeg would go on, but garbles Vorbis
        return found._replace(
            remark="are several Ogg files joined, of which only the first is read",
            shortfall="is several Ogg files joined, of which only the first can be read",
        )
    if stated.format == "MP3" or _is_unfinished_wav(path):  # without a Xing frame, an MP3's length is a guess
        counted = _header_from_packets(path)
        excess = (counted.frames - stated.frames) / stated.samplerate
        if excess > _PADDING_SECONDS:
            return counted._replace(remark="are longer than their header says, and are read whole")
        if excess < -_PADDING_SECONDS:
            return found._replace(frames=counted.frames)
    return found


def _header_from_packets(path: Path) -> Header:
    with _stream(path) as stream:
        summed, end, has_restarts = 0, 0, False
        for packet, shift in _packets(stream):
            summed += packet.duration or 0
            end = max(end, (packet.pts or 0) + (packet.duration or 0))
            has_restarts = shift > 0
        seconds = end * stream.time_base - _origin(stream)
        if abs(seconds - summed * stream.time_base) < _JITTER_SECONDS:
            seconds = summed * stream.time_base  # to the sample, this is in the fingerprints of stored runs
        frames = max(round(seconds * stream.rate), 0)
        return Header(stream.rate, frames, stream.codec.name, needs_ffmpeg=True, has_restarts=has_restarts)


def _native(path: Path) -> bytes | str:
    """Return a name as the system has it. soundfile cannot encode every name in an ASCII locale.

    An open file would not do: from that, libsndfile cuts a WAV short by the size of an ID3 tag before it.
    """
    return str(path) if os.name == "nt" else os.fsencode(path)


def _start(path: Path) -> bytes:
    """Return the first bytes after any ID3 tag."""
    with path.open("rb") as file:
        if (tag := file.peek()[:10]).startswith(b"ID3"):
            file.seek(10 + functools.reduce(lambda size, byte: size << 7 | byte, tag[6:], 0))
        return file.read(_START_BYTES)


def _is_joined_ogg(path: Path) -> bool:
    """Return whether another stream begins after the first, which is all that libsndfile would read."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(_OGG_FIRST_PAGE, content.find(_OGG_LATER_PAGE)) >= 0


def _is_unfinished_wav(path: Path) -> bool:
    """Return whether a WAV's sizes are unset or out of date, as when its recorder was cut off."""
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
        file.seek(8 + int.from_bytes(start[4:8], "little"))
        beyond = file.read(_START_BYTES)
    has_grown = len(beyond) == _START_BYTES and not beyond.upper().startswith((b"ID3", b"LIST"))
    return start.startswith(b"RIFF") and (has_grown or b"data\0\0\0\0" in start)


def _decode(path: Path, found: Header, first: int, count: int) -> NDArray[np.float32]:
    """Return up to `count` frames from `first`, as an array of (frames, channels)."""
    try:
        if found.needs_ffmpeg:
            return _decode_with_ffmpeg(path, found, first, count)
        return _decode_with_libsndfile(path, first, count)
    except InputError:
        raise
    except (soundfile.SoundFileError, ValueError) as error:
        raise InputError(f"{path}: not readable sound. It may be truncated") from error


def _decode_with_libsndfile(path: Path, first: int, count: int) -> NDArray[np.float32]:
    with soundfile.SoundFile(_native(path)) as file:
        pre_roll = round(_PRE_ROLL_SECONDS * file.samplerate) if file.format == "MP3" else 0
        # After a seek, the MP3 decoder prints an error for each frame that lacks those before it.
        with stderr_held_back() if first > pre_roll > 0 else nullcontext():
            position = file.seek(max(first - pre_roll, 0)) if file.seekable() else 0  # GSM cannot seek
            return file.read(first - position + count, "float32", always_2d=True)[first - position :]


def _decode_with_ffmpeg(path: Path, found: Header, first: int, count: int) -> NDArray[np.float32]:
    count = max(min(count, found.frames + found.rate - first), 0)
    with _stream(path) as stream:
        samples, reached = np.zeros((count, stream.channels), np.float32), 0
        for position, block in _blocks(path, stream, found, first / found.rate - _PRE_ROLL_SECONDS):
            if block.shape[1] != samples.shape[1]:
                block = block.mean(axis=1, keepdims=True)
            start, reached = position - first, position - first + len(block)
            wanted = block[max(-start, 0) : max(count - start, 0)]
            samples[max(start, 0) :][: len(wanted)] = wanted
            if reached >= count:
                break
    return samples[: max(reached, 0)]


def _blocks(path: Path, stream: Any, found: Header, seconds: float) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the sound from about `seconds` on, as arrays of (frames, channels) after their positions."""
    import av

    origin, position = _origin(stream), None
    packets = (packet for packet, _ in _packets(stream) if bytes(packet)[:3] not in _TAGS)
    start, wanted = stream.start_time or 0, int((origin + seconds) / stream.time_base)
    if wanted <= start:
        position = round((start * stream.time_base - origin) * found.rate)
    else:
        if not found.has_restarts:
            stream.container.seek(wanted, stream=stream)
        packets = (x for x in packets if x.pts is None or x.pts + (x.duration or 0) >= wanted)
    decoded = chain.from_iterable(packet.decode() for packet in packets)
    for (rate, *_), frames in groupby(decoded, lambda x: (x.rate, x.layout.name, x.format.name)):
        if rate != found.rate and stream.container.format.name == "aac":
            raise InputError(f"{path}: changes its sample rate, and raw AAC has no time stamps to follow")
        to_floats = av.AudioResampler("fltp", rate=found.rate)
        for frame in chain.from_iterable(map(to_floats.resample, chain(frames, [None]))):
            stamped = (position or 0) if frame.time is None else round((frame.time - origin) * found.rate)
            if position is None or abs(stamped - position) > _JITTER_SECONDS * found.rate:
                position = stamped
            yield position, frame.to_ndarray().T
            position += frame.samples


def _packets(stream: Any) -> Iterator[tuple[Any, int]]:
    """Yield each packet with a time stamp that goes on where the clock restarts, and how far it was moved."""
    start, end, shift, jitter = -math.inf, 0, 0, int(_JITTER_SECONDS / stream.time_base)
    for packet in stream.container.demux(stream):
        if packet.pts is not None:
            if packet.pts + shift < start - jitter:
                shift = end - packet.pts
            start = packet.pts = packet.pts + shift
            end = start + (packet.duration or 0)
        yield packet, shift


def _origin(stream: Any) -> float:
    """Return the time stamp, in seconds, at which the first of the file's tracks starts."""
    return float(stream.container.start_time or 0) / 1e6


@contextmanager
def _stream(path: Path) -> Iterator[Any]:
    """Yield the file's first `av.AudioStream`, untyped because PyAV's stubs make its timings optional."""
    import av  # which most sounds, and all photos, can start without

    options = {"format_whitelist": _CONTAINERS, "ignore_length": str(int(_is_unfinished_wav(path)))}
    try:
        with av.open(f"file:{path}", container_options=options, metadata_errors="ignore") as container:
            yield container.streams.audio[0]
    except av.FFmpegError as error:
        raise ValueError(error) from error
