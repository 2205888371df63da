import tracemalloc

import numpy as np
import pytest
import soundfile
from made_up import voice, write_with_ffmpeg

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, SoundFiles
from dbt_tf.data.formats.sound_files import read_mono
from dbt_tf.data.screening import screen_sounds

TIME = np.arange(6 * RATE) / RATE
SWEEP = 0.3 * np.sin(2 * np.pi * (200 + 100 * TIME) * TIME)


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.m4a", "aac"), ("a.opus", "libopus"), ("a.mp3", "libmp3lame"), ("a.aac", "aac")]
)
def test_a_compressed_sound_is_read_whole_and_from_any_place(tmp_path, name, codec):
    write_with_ffmpeg(tmp_path / name, SWEEP, codec)
    sounds = SoundFiles(tmp_path, [name])
    assert [sounds.lengths[0], len(sounds.read(0))] == pytest.approx([len(SWEEP)] * 2, abs=0.15 * RATE)
    part = sounds.read(0, 4 * RATE, RATE // 4)
    assert len(part) == RATE // 4
    assert pitch(part) == pytest.approx(200 + 200 * 4.125, abs=30)
    assert part.std() == pytest.approx(SWEEP.std() * FULL_SCALE, rel=0.1)


def test_a_variable_rate_mp3_without_its_xing_frame_is_read_whole(tmp_path):
    loud_start = np.where(TIME < 0.5, np.random.default_rng(0).normal(0, 0.2, len(TIME)), SWEEP)
    soundfile.write(
        file := tmp_path / "a.mp3", loud_start, RATE, bitrate_mode="VARIABLE", compression_level=0
    )
    data = file.read_bytes()
    file.write_bytes(data[data.index(data[:2], data.index(b"LAME")) :])
    assert soundfile.info(file).duration < 4
    samples, remark = read_mono(file, 0, None)
    assert len(samples) == pytest.approx(len(SWEEP), abs=0.15 * RATE)
    assert "longer than their header says" in remark


def test_a_flac_of_unknown_length_is_read(tmp_path):
    soundfile.write(file := tmp_path / "a.flac", SWEEP, RATE)
    data = bytearray(file.read_bytes())
    data[22:26] = bytes(4)  # as a stream's encoder leaves it
    file.write_bytes(data)
    np.testing.assert_allclose(read_mono(file, 0, None).samples, SWEEP, atol=1e-4)


@pytest.mark.parametrize(("other", "share", "remark"), [(-1, 1, "an inverted channel"), (0, 0.5, "")])
def test_channels_that_would_cancel_are_turned_back(tmp_path, other, share, remark):
    soundfile.write(file := tmp_path / "a.wav", np.stack([SWEEP, other * SWEEP], axis=1), RATE)
    samples, said = read_mono(file, 0, None)
    np.testing.assert_allclose(np.abs(samples), share * np.abs(SWEEP), atol=1e-4)
    assert (remark in said, bool(said)) == (True, bool(remark))


def test_the_memory_for_a_long_sound_is_that_of_the_part_that_is_scored(tmp_path):
    soundfile.write(tmp_path / "long.wav", voice(0, 0, 300), RATE)
    tracemalloc.start()
    screened = screen_sounds(tmp_path, ["long.wav"], "data", seconds=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert screened.rows.lengths.tolist() == [300 * RATE]
    assert peak < 0.2 * 300 * RATE * 4
