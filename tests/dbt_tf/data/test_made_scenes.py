"""Clips laid on noise."""

import numpy as np
import pytest

from dbt_tf.data.formats.audio import RATE, Clips
from dbt_tf.data.made_scenes import as_events, made_scene
from dbt_tf.data.noise.mixing import UnderNoise

HUM = np.float32([1, -1] * 50)


def tone(length):
    return np.resize(np.float32([1000, 1000, -1000, -1000]), length)


@pytest.mark.parametrize("seed", range(5))
def test_a_scenes_masks_tell_its_sounds_from_their_pauses_and_from_its_gaps(seed):
    clips = Clips([np.pad(tone(RATE // 10), (0, RATE // 10))])
    samples, is_real, is_gap = made_scene(clips, HUM, 2 * RATE, np.random.default_rng(seed))
    is_loud = np.abs(samples) > 500
    assert len(samples) == 2 * RATE
    assert is_real[is_loud].all()
    assert is_loud[is_real].mean() > 0.85
    assert np.mean(~is_real & ~is_gap) == pytest.approx(is_real.mean(), rel=0.5)
    assert -35 <= 20 * np.log10(samples[is_gap].std() / clips.read(0).std()) <= -10


@pytest.mark.parametrize("clip", [tone(1), tone(9 * RATE), np.zeros(RATE, np.float32)], ids=len)
def test_any_clip_makes_a_scene_even_on_silence(clip):
    samples, _, is_gap = made_scene(Clips([clip]), 0 * HUM, RATE, np.random.default_rng(0))
    assert np.isfinite(samples).all()
    assert 0 < np.mean(~is_gap) <= 1


def test_a_hundred_different_clips_become_events_with_uneven_margins():
    clips = Clips([number * tone(RATE // 20) for number in range(1, 301)])
    events = as_events(clips, Clips([HUM]))
    sounds = [events.read(row) for row in range(len(events))]
    assert list(map(len, sounds)) == events.lengths.tolist()
    assert len({sound.max() for sound in sounds}) == 100
    assert events.lengths.min() < RATE // 20 < 2 * RATE // 20 < events.lengths.max()


def test_margins_add_noise_or_cut_the_sound_and_any_part_can_be_read():
    sound = np.arange(10, 20, dtype=np.float32)
    mixed = UnderNoise(Clips([sound]), Clips([HUM]), np.array([-20]), np.array([[2, -3]]))
    expected = np.array([0, 0, *range(10, 17)]) + HUM[:9] * sound.std() / 10
    assert mixed.read(0) == pytest.approx(expected)
    assert mixed.read(0, 3, 4) == pytest.approx(expected[3:7])
