"""Times and shapes, in videos whose every time stamp and flag is set here."""

from fractions import Fraction
from itertools import groupby

import av
import numpy as np
import pytest

from dbt_tf.events.videos import read_frames
from dbt_tf.utils.errors import InputError

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
RATE = 10
CORNERS = np.array([[COLOURS["red"], COLOURS["green"]], [COLOURS["blue"], (0, 0, 0)]], np.uint8)
CORNERS = CORNERS.repeat(24, 0).repeat(32, 1)


def shot(colour, start, end, rate=RATE):
    pixels = np.full((48, 64, 3), COLOURS[colour], np.uint8)
    return [(number / rate, pixels) for number in range(round(start * rate), round(end * rate))]


def write(path, pictures, codec="libx264", rate=RATE, sound=0, turn=None, aspect=None, muxer=None):
    """`pictures` are pairs of a time and pixels. The sound track, if any, is silent from 0 to `sound` s."""
    with av.open(path, "w", container_options=muxer) as file:
        stream = file.add_stream(codec, rate)
        stream.height, stream.width = pictures[0][1].shape[:2]
        stream.codec_context.max_b_frames = 2
        if turn:
            stream.set_display_rotation(*turn)
        if aspect:
            stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if sound:
            track = file.add_stream("aac", 16_000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 16_000 * sound), np.float32), "flt", "mono")
            silence.rate, silence.pts = 16_000, 0
            file.mux([*track.encode(silence), *track.encode()])
        for time, pixels in pictures:
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = round(time * rate)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def seen(path, rate=1):
    """Return each stretch of one colour, to a tenth of a second."""
    frames = read_frames(path, rate)
    runs = [(name, list(x)) for name, x in groupby(frames, lambda x: [*COLOURS][x.pixels[0, 0].argmax()])]
    return [(name, round(run[0].start, 1), round(run[-1].end, 1)) for name, run in runs]


@pytest.mark.parametrize(
    ("ending", "codec", "second_starts"),
    [
        ("mts", "libx264", 0),
        ("mts", "libx264", 3),
        ("mts", "libx264", 5000),
        ("mpg", "mpeg2video", 0),
        ("mpg", "mpeg2video", 5000),
    ],
)
def test_joined_clips_follow_each_other_whatever_their_clocks_say(tmp_path, ending, codec, second_starts):
    first = write(tmp_path / f"a.{ending}", shot("red", 0, 6), codec)
    second = write(tmp_path / f"b.{ending}", shot("blue", second_starts, second_starts + 4), codec)
    file = joined(tmp_path / f"c.{ending}", first, second, first)
    assert seen(file) == [("red", 0, 6), ("blue", 6, 10), ("red", 10, 16)]


def test_a_clock_that_restarts_is_followed_outside_mpeg_too(tmp_path):
    parts = [write(tmp_path / f"{colour}.mkv", shot(colour, 0, 3)) for colour in ("red", "blue")]
    assert seen(joined(tmp_path / "a.mkv", *parts)) == [("red", 0, 3), ("blue", 3, 6)]


def test_a_joined_clip_may_have_another_size_shape_and_track_number(tmp_path):
    first = write(tmp_path / "a.ts", shot("red", 0, 2), aspect=2)
    small = [(time, pixels[:32, :32]) for time, pixels in shot("blue", 0, 2)]
    second = write(tmp_path / "b.ts", small, aspect=1.5, muxer={"mpegts_start_pid": "4113"})
    frames = read_frames(joined(tmp_path / "c.mts", first, second), 1)
    assert [frame.pixels.shape[:2] for frame in frames] == [(48, 128)] * 2 + [(32, 48)] * 2


@pytest.mark.parametrize(
    ("name", "codec", "until"),
    [("a.mp4", "libx264", 20), ("a.mkv", "libx264", 20), ("a.mts", "libx264", 8), ("a.mkv", "mpeg4", 10**7)],
)
def test_a_picture_that_stays_is_taken_once_with_its_own_times(tmp_path, name, codec, until):
    pictures = shot("red", 0, 0.3) + shot("blue", 0.3, 0.4) + shot("red", until, until + 2)
    file = write(tmp_path / name, pictures, codec)
    assert seen(file) == [("red", 0, 0.3), ("blue", 0.3, until), ("red", until, until + 2)]
    assert len(list(read_frames(file, 1))) == 4


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_the_last_picture_stays_while_the_sound_goes_on(tmp_path, name):
    file = write(tmp_path / name, shot("red", 0, 0.5) + shot("blue", 0.5, 0.6), sound=9)
    assert [x[1:] for x in seen(file)] == [pytest.approx(x, abs=0.15) for x in [(0, 0.5), (0.5, 9)]]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("reordered", [0, 2])
def test_the_last_picture_stays_as_long_as_the_last_packet_says(tmp_path, name, reordered):
    with av.open(file := tmp_path / name, "w") as container:
        stream = container.add_stream("mpeg4", RATE, width=64, height=48, max_b_frames=reordered)
        pictures = [pixels for _, pixels in shot("red", 0, 0.3) + shot("blue", 0.3, 0.4)]
        frames = [av.VideoFrame.from_ndarray(pixels, format="rgb24") for pixels in pictures]
        packets = [packet for frame in [*frames, None] for packet in stream.encode(frame)]
        packets[-1].duration = 200 - packets[-1].pts
        container.mux(packets)
    assert seen(file) == [("red", 0, 0.3), ("blue", 0.3, 20)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_times_count_from_the_sound_if_it_starts_first(tmp_path, name):
    ((_, start, end),) = seen(write(tmp_path / name, shot("red", 3, 6), sound=5))
    assert (start, end) == pytest.approx((3, 6), abs=0.15)


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_frames_without_a_time_stamp_of_their_own_keep_their_order_and_times(tmp_path, codec):
    pictures = [
        x for number in range(30) for x in shot([*COLOURS][number // 10], number / 10, number / 10 + 0.1)
    ]
    frames = list(read_frames(write(tmp_path / "a.avi", pictures, codec), RATE))
    assert [frame.start for frame in frames] == pytest.approx(np.arange(30) / RATE)


@pytest.mark.parametrize("rate", [30, 60, 10**9])
def test_rounded_time_stamps_lose_no_frame_at_the_videos_own_rate_or_above(tmp_path, rate):
    assert len(list(read_frames(write(tmp_path / "a.mkv", shot("red", 0, 2, 30), rate=30), rate))) == 60


@pytest.mark.parametrize("name", ["a.mp4", "a.mov"])
@pytest.mark.parametrize("aspect", [1, 2, 0.5])
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_picture_is_stretched_then_turned_then_mirrored(tmp_path, degrees, is_mirrored, aspect, name):
    (frame,) = read_frames(
        write(tmp_path / name, [(0, CORNERS)], turn=(degrees, is_mirrored), aspect=aspect), 1
    )
    expected = np.rot90(CORNERS.repeat(round(2 * aspect), 1)[:, ::2], degrees // 90)
    expected = np.fliplr(expected) if is_mirrored else expected
    assert frame.pixels.shape == expected.shape
    assert np.abs(frame.pixels - expected.astype(int)).mean() < 10


def test_the_containers_shape_of_a_pixel_outranks_the_codecs_and_has_a_limit(tmp_path):
    content = write(file := tmp_path / "a.mp4", [(0, CORNERS)], aspect=2).read_bytes()
    stated = b"pasp\0\0\0\2"
    file.write_bytes(content.replace(stated, b"pasp\0\0\0\3"))
    assert next(read_frames(file, 1)).pixels.shape == (48, 192, 3)
    file.write_bytes(content.replace(stated, b"pasp\0\1\0\0"))
    with pytest.raises(InputError, match=r"a\.mp4: is shown at 4,194,304x48, more than"):
        next(read_frames(file, 1))


def test_cover_art_is_no_video(tmp_path):
    with av.open(file := tmp_path / "a.mp4", "w") as container:
        cover = container.add_stream("png", width=64, height=48, pix_fmt="rgb24")
        cover.disposition = av.stream.Disposition.attached_pic.value
        container.mux([*cover.encode(av.VideoFrame.from_ndarray(CORNERS, format="rgb24")), *cover.encode()])
    with pytest.raises(InputError, match=r"a\.mp4: has no video track"):
        next(read_frames(file, 1))
