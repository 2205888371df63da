import numpy as np
import pytest
import tensorflow as tf
from made_up import voice
from numpy.lib.stride_tricks import sliding_window_view

from dbt_tf.data.formats.audio import Clips
from dbt_tf.data.pipeline.front_ends import Spectrogram
from dbt_tf.data.pipeline.spectrograms import training_batches, whole_sounds
from dbt_tf.data.pipeline.streams import Stream

SOUND = (32768 * voice(0, 0, seconds=3.015)).astype(np.float32)


def whole(sound, spectrogram):
    return next(whole_sounds(Clips([sound]), spectrogram).as_numpy_iterator())[0][0, ..., 0]


def test_the_papers_spectrogram_against_tensorflows_fft():
    frames = tf.signal.frame(SOUND.astype(float), 400, 160) * np.hamming(400)
    expected = np.abs(tf.signal.fft(tf.cast(tf.pad(frames, [[0, 0], [0, 112]]), tf.complex128))).T
    expected = (expected - expected.mean(1, keepdims=True)) / expected.std(1, keepdims=True)
    assert expected.shape == (512, 300)
    np.testing.assert_allclose(whole(SOUND, Spectrogram()), expected, atol=2e-3)


def test_a_crop_is_standardised_as_its_whole_utterance_is():
    sound = np.tile(SOUND[:160], 300) * np.linspace(1, 3, 300).repeat(160)
    options = Stream(range(1), rows=4, seed=0), 65, Spectrogram()
    crops, _ = next(training_batches(Clips([sound]), np.zeros(1, np.int32), *options).as_numpy_iterator())
    levels = sliding_window_view(whole(sound, Spectrogram())[10], 65).mean(axis=1)
    assert np.ptp(crops[:, 10].mean(axis=(1, 2))) > 0.5  # by its own moments, each would have a mean of 0
    assert all(np.abs(levels - crop[10].mean()).min() < 0.05 for crop in crops)


@pytest.mark.parametrize("spectrogram", [Spectrogram(), Spectrogram("one_sided", "log", "whole")])
def test_a_short_digital_silence_is_repeated_and_stays_zero(spectrogram):
    np.testing.assert_array_equal(whole(np.zeros(100), spectrogram), np.zeros((spectrogram.bins, 65)))
