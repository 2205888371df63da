"""Stretches amid their recordings."""

import numpy as np
import pytest
import soundfile

from dbt_tf.data.examples import TEST, TRAIN, Examples
from dbt_tf.data.formats.audio import RATE, SoundFiles
from dbt_tf.data.scenes import loosely_cut, moments_of, scene_length, scenes_around

SECONDS = {"long.wav": 10, "short.wav": 1}
ROWS = [
    ("long.wav", 0, 0.5, TRAIN),
    ("long.wav", 4, 4.4, TEST),
    ("long.wav", 5, 5.2, TRAIN),
    ("long.wav", 5.4, 5.6, TRAIN),
    ("long.wav", 9.5, 10, TRAIN),
    ("short.wav", 0.2, 0.9, TRAIN),
]


@pytest.fixture
def examples(tmp_path):
    for name, seconds in SECONDS.items():
        soundfile.write(tmp_path / name, np.zeros(seconds * RATE), RATE)
    paths, starts, ends, splits = map(list, zip(*ROWS, strict=True))
    spans = np.column_stack([starts, ends])
    sounds = SoundFiles(tmp_path, paths, spans=spans)
    return Examples(tmp_path, sounds, np.zeros(6, int), np.array(splits), ["a"], paths=paths, spans=spans)


def read_lengths(sounds):
    return [len(sounds.read(index)) for index in range(len(sounds))]


@pytest.mark.parametrize(
    ("median", "longest", "expected"), [(0.05, 30, 2), (5, 30, 5), (50, 30, 30), (0.5, 1, 1)]
)
def test_a_scene_holds_a_usual_stretch_and_is_heard_whole(median, longest, expected):
    assert scene_length(np.array([median * RATE]), longest) == expected * RATE


def test_a_scene_overlaps_its_stretch_and_stays_in_its_recording(examples):
    scenes = scenes_around(examples.inputs, 2 * RATE)
    assert read_lengths(scenes) == scenes.lengths.tolist() == [2 * RATE] * 5 + [RATE]
    assert (scenes.spans[:, 0] < examples.spans[:, 1]).all()
    assert (scenes.spans[:, 1] > examples.spans[:, 0]).all()


def test_moments_near_a_stretch_of_another_split_have_no_training_row(examples):
    scene = SoundFiles(examples.root, ["long.wav"], spans=np.array([[4.05, 6.05]]))
    is_labelled, nearest = moments_of(scene, 0, 20, examples)
    assert np.flatnonzero(is_labelled).tolist() == [0, 1, 2, 3, 10, 11, 14, 15]
    assert nearest.tolist() == [-1] * 7 + [1] * 6 + [2] * 7


def test_a_loose_cut_keeps_the_middle_of_its_stretch_and_stays_in_its_recording(examples):
    stretches = examples.inputs.select(np.repeat(np.arange(6), 20))
    loose = loosely_cut(stretches)
    moves = (loose.spans - stretches.spans) / np.diff(stretches.spans)
    assert -0.3 <= moves.min() < -0.25 < 0.25 < moves.max() <= 0.3
    assert read_lengths(loose) == pytest.approx(loose.lengths, abs=1)
