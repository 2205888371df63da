"""Decodes a video to frames with the times and the shape that a player gives them.

Times count from the start of the file's first track, whether that is the picture or the sound. A picture
stays until the next one comes, and the last one until the sound ends. Where the clock restarts, as between
joined MTS clips, the times go on. In MTS and MPEG files, a gap of over 10 s counts as a restart.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from numpy.typing import NDArray

from dbt_tf.data.names import MAX_PIXELS
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import progress_bar

_OPTIONS = {
    "format_whitelist": "asf,avi,matroska,mov,mpeg,mpegts",  # no playlists, which would open other files
    "merge_pmt_versions": "1",  # joined MTS clips may number their tracks differently
}
_SECONDS_MAY_LACK = 1  # of the length that a header states
_ROUNDING_SECONDS = 0.001  # Matroska's time stamps are no finer
_LONGEST_MPEG_GAP = 10  # in seconds. As for `ffmpeg`, a longer one is a jump of the clock


class Frame(NamedTuple):
    """RGB pixels, with the seconds for which they stand: up to the next frame that is taken."""

    start: float
    end: float
    pixels: NDArray[np.uint8]


class _Picture(NamedTuple):
    """A decoded frame, with the seconds for which it is on the screen."""

    start: float
    end: float
    frame: av.VideoFrame
    pixel_aspect: Fraction  # width over height


def read_frames(path: Path, rate: float) -> Iterator[Frame]:
    """Look at the screen `rate` times a second, and yield each picture that is seen there, once.

    A damaged file raises an error after its good frames.
    """
    taken, first_look, looks, damage = None, 0.0, 0, None
    try:
        for picture in _pictures(path):
            if taken is None:
                first_look = picture.start
            looks_so_far = math.ceil((picture.end - first_look - _ROUNDING_SECONDS) * rate)
            if taken is None or looks_so_far > looks:
                if taken is not None:
                    yield taken._replace(end=picture.start)
                taken, looks = Frame(picture.start, picture.end, _as_shown(picture, path)), looks_so_far
            taken = taken._replace(end=picture.end)
    except (av.FFmpegError, EOFError) as error:
        damage = error
    if taken is None:
        raise InputError(f"{path}: not a readable video") from damage
    yield taken
    if damage:
        raise InputError(f"{path}: truncated or damaged") from damage


def _pictures(path: Path) -> Iterator[_Picture]:
    """Yield every picture. Each stays until the next one comes, and the last until the sound ends."""
    with av.open(f"file:{path}", container_options=_OPTIONS, metadata_errors="ignore") as container:
        stream = _video_stream(container, path)
        clock, stated, shown = _Clock(stream), _stated_seconds(stream), None
        # The container's word on the shape of a pixel outranks the codec's, until the codec's changes.
        aspects = {stream.codec_context.sample_aspect_ratio: stream.sample_aspect_ratio}
        with progress_bar(str(path), math.ceil(stated), unit="s") as bar:
            for packet in container.demux(stream, *container.streams.audio[:1]):
                if packet.stream is not stream:
                    clock.hear(packet)
                    continue
                for frame in packet.decode():
                    if frame.is_corrupt:
                        raise EOFError
                    start, end = clock.place(frame)
                    if shown:
                        yield shown._replace(end=start)
                    coded = stream.codec_context.sample_aspect_ratio
                    shown = _Picture(start, end, frame, aspects.get(coded, coded) or Fraction(1))
                    bar.update(max(0, int(end) - bar.n))
    # MPEG has no header, so FFmpeg takes its length from a clock that may have jumped.
    if not clock.may_jump and clock.end_of_pictures + max(clock.origin, 0) < stated - _SECONDS_MAY_LACK:
        raise EOFError
    if shown:
        yield shown._replace(end=max(shown.end, min(clock.end_of_pictures, stated), clock.end_of_sound))


class _Clock:
    """Turns time stamps into seconds from the start of the file, which go on where joined clips meet."""

    def __init__(self, stream: Any) -> None:
        self.origin = (stream.container.start_time or 0) / av.time_base
        self.may_jump = bool(stream.container.format.flags & av.format.Flags.ts_discont.value)  # in MPEG
        self.end_of_pictures = self.end_of_sound = 0.0
        self._start = self._end = 0.0  # of the latest frame
        self._is_avi = stream.container.format.name == "avi"  # which says only when to decode a frame
        self._shift = -self.origin
        self._unit = stream.time_base
        self._usual_seconds = 1 / float(stream.guessed_rate or 25)

    def place(self, frame: av.VideoFrame) -> tuple[float, float]:
        """Return the start and the end of the next frame."""
        stamp = frame.dts if self._is_avi else frame.pts
        start = self._end if stamp is None else float(stamp * self._unit) + self._shift
        is_held_back = self._is_avi and not self._end  # the first frame leaves the decoder a few frames late
        has_restarted = start < self._start and frame.key_frame  # other frames are merely out of order
        has_jumped = self.may_jump and start > self._end + _LONGEST_MPEG_GAP
        if is_held_back or has_restarted or has_jumped:
            self._shift += self._end - start
            start = self._end
        self._start = max(start, self._start)
        self._end = self._start + (float(frame.duration * self._unit) or self._usual_seconds)
        self.end_of_pictures = max(
            self.end_of_pictures, self._end
        )  # an MP4's durations are in decoding order
        return self._start, self._end

    def hear(self, packet: Any) -> None:
        if packet.pts is not None:
            self.end_of_sound = float((packet.pts + (packet.duration or 0)) * packet.time_base) + self._shift


def _video_stream(container: av.container.InputContainer, path: Path) -> Any:
    """Return the first `av.VideoStream`, untyped because PyAV's stubs make its timings optional."""
    streams = [x for x in container.streams.video if not x.disposition & av.stream.Disposition.attached_pic]
    if not streams:
        raise InputError(f"{path}: has no video track")
    if streams[0].codec_context is None or streams[0].width * streams[0].height > MAX_PIXELS:
        raise InputError(f"{path}: has an unknown codec, or more than {MAX_PIXELS:,} pixels")
    return streams[0]


def _stated_seconds(stream: Any) -> float:
    """Return the length of the pictures by the header, or 0. The file's own length may be its sound's."""
    if stream.duration:  # FFmpeg shortens that of a truncated AVI, which still states its frames
        ticks = max(stream.duration, stream.frames if stream.container.format.name == "avi" else 0)
        return float(ticks * stream.time_base)
    try:
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))  # Matroska's
    except (KeyError, ValueError):
        return 0
    return 3600 * hours + 60 * minutes + seconds


def _as_shown(picture: _Picture, path: Path) -> NDArray[np.uint8]:
    """Return a picture with square pixels, turned and mirrored as its display matrix says."""
    frame = picture.frame
    width = math.ceil(frame.width * picture.pixel_aspect)
    if width * frame.height > MAX_PIXELS:
        raise InputError(f"{path}: is shown at {width:,}x{frame.height:,}, more than {MAX_PIXELS:,} pixels")
    pixels = frame.to_ndarray(format="rgb24", width=width).astype(np.uint8, copy=False)
    # `frame.side_data` would tie the frame into a cycle, which only the garbage collector frees.
    if matrix := SideDataContainer(frame).get("DISPLAYMATRIX"):  # type: ignore[call-arg]
        # It moves the pixel at (x, y) to (ax + cy, bx + dy).
        (a, b), (c, d) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        if a < 0:
            pixels = pixels[:, ::-1]
        if d < 0:
            pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
