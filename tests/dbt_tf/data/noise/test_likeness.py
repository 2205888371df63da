import numpy as np
import pytest
import soundfile
from made_up import write_sounds
from scipy.signal import resample_poly

from dbt_tf.data.formats.audio import RATE, SoundFiles
from dbt_tf.data.noise.silence import sound_noise


def hiss(root, rate, seconds, stored=None):
    root.mkdir()
    for number in range(20):
        samples = np.random.default_rng([rate, number]).normal(0, 0.1, round(rate * seconds))
        stored = stored or rate
        soundfile.write(
            root / f"{number}.{'ogg' if rate > RATE else 'wav'}", resample_poly(samples, stored, rate), stored
        )
    return SoundFiles(root, sorted(path.name for path in root.iterdir()))


def high_share(samples):
    power = np.abs(np.fft.rfft(samples)) ** 2
    return power[np.fft.rfftfreq(len(samples), 1 / RATE) > 4600].sum() / power.sum()


@pytest.mark.parametrize("stored", [8000, 44_100])
def test_noise_gets_the_bandwidth_and_the_lengths_of_the_labelled_sounds(tmp_path, stored):
    wide = hiss(tmp_path / "noise", 44_100, 1)
    noise = sound_noise([wide.root], hiss(tmp_path / "real", 8000, 0.25, stored), 1, match_lengths=True)
    assert high_share(wide.read(0)) > 0.3
    assert (len(noise.train) + len(noise.held_out), set(noise.train.lengths)) == (80, {RATE // 4})
    assert high_share(noise.train.read(0)) < 0.001
    assert (
        "typically 1 s long with pitches up to 8 kHz, is made like the labelled sounds, "
        "typically 0.25 s long with pitches up to 4 kHz" in noise.notes[0]
    )


def test_noise_that_is_alike_is_left_alone(tmp_path):
    wide = hiss(tmp_path / "noise", 44_100, 1)
    real = write_sounds(tmp_path / "real", {"a.wav": 0}, seconds=1)
    noise = sound_noise([wide.root], SoundFiles(real, ["a.wav"]), 1, match_lengths=True)
    assert (len(noise.train) + len(noise.held_out), list(noise.notes)) == (20, [])
    assert high_share(noise.train.read(0)) > 0.3
