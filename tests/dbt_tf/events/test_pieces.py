"""Recordings and videos, answered by stand-ins whose answers can be worked out by hand."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from made_up import write_with_ffmpeg
from made_up_videos import write_video
from PIL import Image

from dbt_tf.data.formats.audio import RATE
from dbt_tf.data.formats.sound_files import read_mono
from dbt_tf.data.inputs import Intake
from dbt_tf.data.names import IMAGE, SOUND
from dbt_tf.deploy.card import Card
from dbt_tf.deploy.predictor import Predictor
from dbt_tf.events.overlaps import confirmed
from dbt_tf.events.pieces import Piece, events
from dbt_tf.events.videos import read_frames
from dbt_tf.events.windows import Windows
from dbt_tf.utils.errors import InputError, UnreadableFiles

PITCHES = {"low": 300, "high": 900}
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


class StandIn(Predictor):
    _name = "the stand-in"

    def _answerer(self, gate, naming):
        return self, self._card

    def outputs(self, rows):
        scores = np.array([self.scores(rows, index) for index in range(len(rows))])
        yield {
            "label": np.array(self.class_names)[scores.argmax(axis=1)],
            "probabilities": scores,
            "in_domain_score": scores.max(axis=1),
            "accepted": scores.max(axis=1) >= self.threshold,
        }


class Tones(StandIn):
    """Scores each pitch by its amplitude. Its gate accepts anything, even silence."""

    _card = Card(Intake(SOUND, longest_seconds=30), [*PITCHES], windows=vars(Windows(RATE, 3 * RATE, -40.0)))
    threshold = 0

    def scores(self, rows, index):
        return np.abs(np.fft.rfft(rows.read(index), RATE))[[*PITCHES.values()]] / RATE / 2**15


class Colours(StandIn):
    _card = Card(Intake(IMAGE), [*COLOURS])
    threshold = 0.5

    def scores(self, rows, index):
        return rows.decode(index).mean(axis=(0, 1)) / 255


def recording(seconds, *tones, level=0.3):
    time = np.arange(seconds * RATE) / RATE
    samples = np.random.default_rng(0).normal(0, 1e-4, len(time))
    for start, end, name in tones:
        samples += level * np.sin(2 * np.pi * PITCHES[name] * time) * (start <= time) * (time < end)
    return samples


def spans(rows):
    return [(row["start"], row["end"], row["label"]) for row in rows]


def plain(colour):
    return np.full((48, 64, 3), COLOURS.get(colour, 0), np.uint8)


def test_an_event_spans_the_windows_that_hear_it_across_the_reads_of_a_file(tmp_path):
    samples = recording(20, (2, 2.5, "low"), (7.5, 8, "high"), (12, 12.5, "low"))
    soundfile.write(file := tmp_path / "é.wav", samples, RATE, "FLOAT")
    expected = [(1.25, 3.25, "low"), (6.75, 8.75, "high"), (11.25, 13.25, "low")]
    assert spans(Tones().predict(file)) == spans(Tones().predict(samples)) == expected


def test_a_sound_below_the_level_of_quiet_is_heard_if_it_stands_out():
    assert spans(Tones().predict(recording(9, (2.1, 2.2, "low"), level=0.003))) == [(1.25, 3, "low")]


def test_the_last_window_ends_with_the_recording():
    samples = recording(11, (9.6, 11, "high"))[:-1600]
    assert spans(Tones().predict(samples)) == [(8.75, 10.9, "high")]


@pytest.mark.parametrize("scale", [0, 1, 30, np.repeat([0, 30, 1], [3 * RATE, 4 * RATE, 3 * RATE])])
def test_quiet_gets_one_row_without_an_answer_though_the_gate_would_accept_it(scale):
    (row,) = Tones().predict(scale * recording(10))
    assert (*spans([row]), row["accepted"]) == ((0, 10, None), False)


def test_a_clip_keeps_its_row_which_has_no_times_beside_a_recording(tmp_path):
    soundfile.write(clip := tmp_path / "a.wav", recording(3, (0, 1, "low")), RATE)
    soundfile.write(tmp_path / "b.wav", recording(5, (2, 3, "high")), RATE)
    (tmp_path / "c.wav").write_text("no")
    (alone,) = Tones().predict(clip)
    assert list(alone) == ["file", "label", "confidence", "in_domain_score", "accepted"]
    with pytest.raises(UnreadableFiles, match=r"c\.wav") as caught:
        Tones().predict(tmp_path)
    first, second = caught.value.rows
    assert first == alone | {"start": None, "end": None}
    assert (list(first), spans([second])) == (list(second), [(1.25, 3.75, "high")])


def test_a_window_needs_a_neighbour_that_agrees_and_no_stronger_rival():
    def found(*answers):
        rows = ({"label": x[:1] or None, "in_domain_score": float(x[1:] or 0)} for x in answers)
        return spans(events("", confirmed(Piece(n, n + 4, row) for n, row in enumerate(rows))))

    assert found("", "a9", "") == [(0, 6, None)]
    assert found("b2", "b3", "a8", "a9") == [(2, 7, "a")]
    assert found("b2", "b3", "", "", "", "a8", "a9") == [(0, 5, "b"), (5, 10, "a")]


def test_people_who_are_seen_together_each_get_their_own_stretch():
    seen = [(0, "ann", 0.5), (1, "ann", 0.7), (1, "bo", 0.6), (2, "bo", 0.4), (3, "ann", 0.6)]
    rows = events("v", (Piece(t, t + 1, {"person": name, "similarity": x}) for t, name, x in seen))
    assert sorted(tuple(row.values())[1:] for row in rows) == [
        (0, 2, "ann", 0.7),
        (1, 3, "bo", 0.6),
        (3, 4, "ann", 0.6),
    ]


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.aiff"])
def test_a_truncated_recording_gives_its_rows_and_says_where_it_stops(tmp_path, name):
    samples = recording(40, (2, 3, "low"), (12, 13, "high"), (37, 38, "low"))
    soundfile.write(file := tmp_path / name, samples, RATE)
    assert len(Tones().predict(file)) == 3
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    with pytest.raises(UnreadableFiles, match=r"Its rows stop at (1[5-9]|2\d)\.\d s") as caught:
        Tones().predict(file)
    assert [row["label"] for row in caught.value.rows] == ["low", "high"]


@pytest.mark.parametrize("codec", ["VORBIS", "OPUS"])
def test_joined_ogg_files_give_the_rows_of_the_first_and_say_so(tmp_path, codec):
    for name in PITCHES:
        soundfile.write(tmp_path / f"{name}.ogg", recording(9, (2, 3, name)), RATE, codec)
    (file := tmp_path / "a.ogg").write_bytes(b"".join((tmp_path / f"{x}.ogg").read_bytes() for x in PITCHES))
    with pytest.raises(UnreadableFiles, match=r"several Ogg files joined.*rows stop at 9\.0 s") as caught:
        Tones().predict(file)
    assert [row["label"] for row in caught.value.rows] == ["low"]
    assert "only the first is read" in read_mono(file, 0, None).remark


@pytest.mark.parametrize(
    ("name", "codec"), [("a.m4a", "aac"), ("a.opus", "libopus"), ("a.mp3", "libmp3lame"), ("a.aac", "aac")]
)
def test_a_whole_compressed_recording_is_not_taken_for_a_damaged_one(tmp_path, name, codec):
    rows = Tones().predict(write_with_ffmpeg(tmp_path / name, recording(20, (15, 16, "high")), codec))
    assert spans(rows) == [(pytest.approx(14.25, abs=0.3), pytest.approx(16.75, abs=0.3), "high")]


def test_memory_does_not_grow_with_a_recording_and_rows_come_before_its_end(tmp_path):
    peaks = []
    for seconds in (30, 30, 300):
        soundfile.write(file := tmp_path / f"{seconds}.wav", recording(seconds, (2, 3, "low")), RATE)
        tracemalloc.start()
        Tones().predict(file)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
    rows = Tones().stream(file)
    assert next(rows)["label"] == "low"
    file.unlink()
    with pytest.raises(UnreadableFiles, match=r"stop at \d\.\d s"):
        next(rows)


def test_a_days_recording_can_be_read_in_parts_but_not_as_one_example(tmp_path):
    soundfile.write(file := tmp_path / "day.wav", np.zeros(86_400), 1)
    assert len(read_mono(file, 86_000, 100).samples) == 100
    with pytest.raises(InputError, match=r"86,400 s\. The limit for one example is 3,600 s"):
        read_mono(file, 0, None)


@pytest.mark.slow
def test_a_sounds_name_need_not_suit_the_locale(tmp_path):
    soundfile.write(file := tmp_path / "é.wav", recording(1), RATE)
    script = "import sys, pathlib, dbt_tf.data.formats.sound_files as s\n"
    script += "print(len(s.read_mono(pathlib.Path(sys.argv[1]), 0, None).samples))"
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run([sys.executable, "-c", script, file], env=locale, capture_output=True, text=True)
    assert done.stdout == f"{RATE}\n", done.stderr


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_videos_frames_merge_and_their_rate_can_be_set(tmp_path, name):
    shots = [("red", 2), ("black", 1.2), ("green", 0.4), ("black", 0.4), ("red", 8.4)]
    write_video(tmp_path / name, [(plain(colour), seconds) for colour, seconds in shots])
    assert spans(Colours().predict(tmp_path)) == [(0, 2, "red"), (4, 12.4, "red")]
    assert spans(Colours().predict(tmp_path, frame_rate=5))[1] == (3.2, 3.6, "green")


@pytest.mark.parametrize(("degrees", "corner"), [(0, (4, 4)), (90, (-4, 4)), (180, (-4, -4)), (-90, (4, -4))])
def test_frames_are_turned_upright(tmp_path, degrees, corner):
    pixels = plain("black")
    pixels[:16, :16] = 255
    write_video(file := tmp_path / "a.mp4", [(pixels, 1)], rotation=degrees)  # counter-clockwise
    (frame,) = read_frames(file, 1)
    assert frame.pixels.shape[:2] == ((64, 48) if degrees % 180 else (48, 64))
    assert frame.pixels[corner].min() > 200


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_truncated_video_gives_its_rows_and_says_where_it_stops(tmp_path, name):
    grain = np.random.default_rng(0).integers(0, 99, (48, 64, 3), np.uint8)
    write_video(file := tmp_path / name, [(plain(colour) | grain, 20) for colour in COLOURS])
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(UnreadableFiles, match=r"truncated or damaged. Its rows stop at [23]\d") as caught:
        Colours().predict(file)
    assert [row["label"] for row in caught.value.rows] == ["red", "green"]
    file.write_text("no")
    with pytest.raises(InputError, match=f"^{file}: not a readable video$"):
        Colours().predict(file)


def test_a_timeline_has_its_bars_where_the_events_are(tmp_path):
    write_video(file := tmp_path / "a.mp4", [(plain(x), 5) for x in ("green", "black", "black", "red")])
    for _ in range(2):  # it replaces its own
        Colours().predict(file, draw=tmp_path / "drawn")
    picture = np.array(Image.open(tmp_path / "drawn/a.mp4.png").convert("RGB"), int)
    down, across = np.nonzero(picture[..., 2] - picture[..., 0] > 100)
    times, is_upper = 20 * (across - across.min()) / np.ptp(across), down < down.mean()
    assert [times[is_upper].max(), times[~is_upper].min()] == pytest.approx([5, 15], abs=0.2)


@pytest.mark.parametrize("flag", [{"frame_rate": 2}, {"frame_rate": 0}, {"draw": "drawn"}])
def test_a_flag_for_videos_is_refused_without_one(flag):
    with pytest.raises(InputError, match=r"^--(frame-rate|draw): "):
        Colours().predict(plain("red"), **flag)
