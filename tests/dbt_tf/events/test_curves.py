"""Events from a head's curve, by a stand-in whose curve is the level of the sound."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from PIL import Image

from dbt_tf.data.formats.audio import FULL_SCALE, RATE
from dbt_tf.data.inputs import Intake
from dbt_tf.data.names import SOUND
from dbt_tf.deploy.card import Card
from dbt_tf.deploy.predictor import Predictor
from dbt_tf.events.windows import Windows
from dbt_tf.utils.errors import UnreadableFiles


class Levels(Predictor):
    """A place scores 10 times its level, less 1. A sound is `up` or `down` by its sign."""

    _name = "the stand-in"

    def __init__(self, trims_echoes=False, scene=None):
        self.windows = Windows(RATE, 3 * RATE, -40.0, trims_echoes, scene)
        self.heard = self.classified = 0

    @property
    def _card(self):
        card = Card(Intake(SOUND, longest_seconds=30), ["down", "up"], windows=vars(self.windows))
        return replace(card, place_threshold=0.0)

    def _answerer(self, gate, naming):
        return self, self._card

    def curves(self, rows):
        self.heard += rows.lengths.sum() / RATE
        return [curve_of(rows.read(index) / FULL_SCALE) for index in range(len(rows))]

    def outputs(self, rows):
        for index in range(len(rows)):
            samples = rows.read(index) / FULL_SCALE
            self.classified += len(samples) / RATE
            yield {
                "label": np.array(["up" if samples.sum() > 0 else "down"]),
                "probabilities": np.ones((1, 2)),
                "accepted": np.array([True]),
                "place_scores": curve_of(samples)[None],
            }


def curve_of(samples):
    return 10 * np.abs(samples[::320]) - 1


def recording(seconds, *steps):
    samples = np.zeros(round(seconds * RATE))
    for start, end, level in steps:
        samples[round(start * RATE) : round(end * RATE)] = level
    samples[1::2] *= 0.5  # or it would be quiet
    return samples


def spans(rows):
    return [(row["start"], row["end"], row["label"]) for row in rows]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([(2, 2.5, 0.5), (3, 3.2, -0.5)], [(2, 2.5, "up"), (3, 3.2, "down")]),
        ([(2, 2.5, 0.5), (2.7, 3, 0.5)], [(2, 3, "up")]),  # a short dip
        ([(2, 2.5, 0.5), (2.8, 3, 0.5)], [(2, 2.5, "up"), (2.8, 3, "up")]),
        ([(2, 2.06, 0.5)], [(0, 70.5, None)]),  # a click
        ([(29.6, 29.9, 0.5), (30.1, 30.4, 0.5)], [(29.6, 30.4, "up")]),  # across two reads of the file
        ([(0, 70.5, 0.5)], [(0, 70.5, "up")]),
        ([(27, 30.1, 0.5), (30.1, 33, -0.5)], [(27, 30.5, "up"), (29.75, 33, "down")]),  # by windows
        ([(69.8, 70.5, -0.5)], [(69.8, 70.5, "down")]),
        ([], [(0, 70.5, None)]),
    ],
)
def test_the_curve_gives_each_start_and_end(steps, expected):
    assert spans(Levels().predict(recording(70.5, *steps))) == expected


def test_quiet_is_no_event_though_the_head_marks_it():
    assert spans(Levels().predict(np.full(10 * RATE, 0.5))) == [(0, 10, None)]


def test_the_head_hears_all_once_and_the_classifier_only_the_first_excerpt_and_the_events():
    model = Levels()
    model.predict(recording(60, (2, 2.5, 0.5), (40, 41, 0.5)))
    assert (model.heard, model.classified) == pytest.approx((60, 1 + 1 + 1.5))


def test_a_head_that_knows_scenes_hears_those_and_its_events_get_no_margin():
    model = Levels(scene=4 * RATE)
    rows = model.predict(recording(58, (3.8, 4.3, 0.5), (40, 41, -0.5)))
    assert spans(rows) == [(3.8, 4.3, "up"), (40, 41, "down")]
    assert (model.heard, model.classified) == pytest.approx((15 * 4, 4 + 0.5 + 1))


def test_an_echo_joins_two_calls_unless_it_is_trimmed():
    samples = recording(9, (2, 2.5, 0.9), (2.5, 3, 0.2), (3, 3.5, 0.9), (6, 6.5, 0.2))
    assert spans(Levels().predict(samples)) == [(2, 3.5, "up"), (6, 6.5, "up")]
    assert spans(Levels(trims_echoes=True).predict(samples)) == [
        (2, 2.5, "up"),
        (3, 3.5, "up"),
        (6, 6.5, "up"),
    ]


def test_an_endless_event_takes_no_more_memory_and_ends_where_its_file_is_damaged(tmp_path):
    peaks = []
    for seconds in (90, 90, 600):
        soundfile.write(file := tmp_path / f"{seconds}.wav", recording(seconds, (0, seconds, 0.5)), RATE)
        tracemalloc.start()
        Levels().predict(file)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 12])
    with pytest.raises(UnreadableFiles, match=r"Its rows stop at 50\.0 s") as caught:
        Levels().predict(file)
    assert spans(caught.value.rows) == [(0, pytest.approx(50, abs=0.01), "up")]


def test_a_clip_and_a_timeline_show_the_curve_where_it_is_high(tmp_path):
    for name, seconds in (("clip", 2), ("long", 40)):
        soundfile.write(tmp_path / f"{name}.wav", recording(seconds, (0.75 * seconds, seconds, 0.9)), RATE)
    for _ in range(2):  # it replaces its own
        Levels().predict(sorted(tmp_path.glob("*.wav")), draw=tmp_path / "drawn")
    for name in ("clip.wav.jpg", "long.wav.png"):
        picture = np.array(Image.open(tmp_path / "drawn" / name).convert("RGB"), int)
        down, across = np.nonzero(picture[..., 0] - picture[..., 2] > 80)
        rises_at = (across[down < down.min() + 3].min() - across.min()) / np.ptp(across)
        assert rises_at == pytest.approx(0.75, abs=0.02)
