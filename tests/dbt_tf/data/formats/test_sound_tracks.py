"""Sound lies where a player would play it, whether it is read whole or in parts."""

import av
import numpy as np
import pytest
from made_up import write_with_ffmpeg

from dbt_tf.data.formats.sound_files import header, read_mono
from dbt_tf.utils.errors import InputError

RATE = 44_100  # at which no codec's frame lasts a whole number of milliseconds


def beep(seconds, at, rate=RATE):
    """Silence, with a tone for one second."""
    time = np.arange(seconds * rate) / rate
    return 0.3 * np.sin(2 * np.pi * 900 * time) * (at <= time) * (time < at + 1)


def write(path, samples, codec, delay=0, delayed_from=-1, has_picture=False, rate=RATE, layout="mono"):
    """The time stamps from `delayed_from` seconds on are late by `delay`. A picture is at 0."""
    with av.open(path, "w") as file:
        track = file.add_stream(codec, rate, {"strict": "experimental"}, layout=layout)
        if has_picture:
            video = file.add_stream("mpeg4", 10, width=16, height=16)
            file.mux([*video.encode(av.VideoFrame(16, 16)), *video.encode()])
        channels = np.tile(np.float32(samples), (track.channels, 1))
        frame = av.AudioFrame.from_ndarray(channels, "fltp", layout)
        frame.rate, frame.pts = rate, 0
        for packet in [*track.encode(frame), *track.encode()]:
            if packet.pts >= delayed_from * rate:
                packet.pts = packet.dts = packet.pts + delay * rate
            file.mux(packet)
    return path


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def assert_beeps(path, seconds, *starts, tolerance=0.07):
    """Check the length and the tones' edges and level, read whole and in parts that need a seek."""
    found = header(path)
    assert found.frames / found.rate == pytest.approx(seconds, abs=2 * tolerance)
    parts = [read_mono(path, first, found.rate).samples for first in range(0, found.frames, found.rate)]
    for samples in (read_mono(path, 0, None).samples, np.concatenate(parts)):
        step = found.rate // 50
        levels = samples[: len(samples) // step * step].reshape(-1, step).std(axis=1)
        edges = (1 + np.flatnonzero(np.diff(levels > 0.1))) / 50
        assert edges == pytest.approx([edge for x in starts for edge in (x, x + 1)], abs=tolerance)
        assert np.percentile(levels[levels > 0.1], [20, 80]) == pytest.approx(0.3 / 2**0.5, rel=0.1)
        assert len(samples) / found.rate == pytest.approx(seconds, abs=2 * tolerance)


TRACKS = [("a.mp4", "aac"), ("a.mkv", "aac"), ("a.mkv", "flac"), ("a.mov", "alac")]


@pytest.mark.parametrize(("name", "codec"), TRACKS)
def test_a_sound_track_that_starts_after_the_picture_has_silence_before_it(tmp_path, name, codec):
    assert_beeps(write(tmp_path / name, beep(6, at=2), codec, delay=3, has_picture=True), 9, 5)


def test_a_sound_alone_starts_at_zero_whatever_its_clock_says(tmp_path):
    assert_beeps(write(tmp_path / "a.mka", beep(6, at=2), "flac", delay=3000), 6, 2)


@pytest.mark.parametrize(("name", "codec"), TRACKS)
def test_a_gap_is_silence(tmp_path, name, codec):
    assert_beeps(write(tmp_path / name, beep(6, at=4), codec, delay=5, delayed_from=2), 11, 9)


def test_a_long_gap_is_not_filled_to_read_across_it_and_an_absurd_one_is_refused(tmp_path):
    file = write(tmp_path / "a.mka", beep(3, at=0), "flac", delay=40 * 3600, delayed_from=2)
    assert read_mono(file, 30 * 3600 * RATE, 5).samples.tolist() == [0] * 5
    with pytest.raises(InputError, match=r"b\.mka: has 10,000,003 s"):
        header(write(tmp_path / "b.mka", beep(3, at=0), "flac", delay=10**7, delayed_from=2))


@pytest.mark.parametrize("codec", ["aac", "vorbis"])
def test_rounded_durations_lose_no_end(tmp_path, codec):
    assert_beeps(write(tmp_path / "a.mkv", beep(60, at=58.7), codec, layout="stereo"), 60, 58.7)


@pytest.mark.parametrize(("name", "codec"), [("a.mka", "flac"), ("a.oga", "flac")])
def test_a_sound_goes_on_where_its_clock_restarts(tmp_path, name, codec):
    first = write(tmp_path / f"1{name}", beep(5, 1, 48_000), codec, rate=48_000)
    second = write(tmp_path / f"2{name}", beep(4, 2, 48_000), codec, rate=48_000)
    assert_beeps(joined(tmp_path / name, first, second), 9, 1, 7)


def test_the_rate_and_the_channels_may_change_midway(tmp_path):
    first = write(tmp_path / "a.mp3", beep(5, 1), "libmp3lame")
    second = write(tmp_path / "b.mp3", beep(4, 2, 32_000), "libmp3lame", rate=32_000, layout="stereo")
    assert_beeps(joined(tmp_path / "c.mp3", first, second), 9, 1, 7, tolerance=0.15)


def test_raw_aac_whose_rate_changes_is_refused_for_that(tmp_path):
    first = write(tmp_path / "a.aac", beep(5, 1), "aac")
    second = write(tmp_path / "b.aac", beep(4, 2, 22_050), "aac", rate=22_050)
    with pytest.raises(InputError, match=r"c\.aac: changes its sample rate"):
        read_mono(joined(tmp_path / "c.aac", first, second), 0, None)


def test_a_clip_keeps_the_length_that_stored_runs_have_in_their_fingerprints(tmp_path):
    file = write_with_ffmpeg(tmp_path / "a.m4a", beep(2, 0), "aac", RATE)
    assert header(file).frames == 2 * RATE + 1024  # with the encoder's lead-in
