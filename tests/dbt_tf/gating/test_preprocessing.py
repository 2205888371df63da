import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from made_up import texture, voice

from dbt_tf.data.formats.audio import FULL_SCALE, Clips
from dbt_tf.data.formats.images import resize
from dbt_tf.data.pipeline.augment import centre_crop
from dbt_tf.data.pipeline.front_ends import front_end
from dbt_tf.data.pipeline.spectrograms import whole_sounds
from dbt_tf.gating.preprocessing import resized, sound_in_graph
from dbt_tf.recipes.own import OwnSoundRecipe
from dbt_tf.recipes.recipe import SpeakerRecipe


@given(st.integers(2, 150), st.integers(2, 150), st.integers(8, 40), st.booleans())
@example(16, 16, 16, False)
@example(10, 90, 16, False)
@example(9, 20, 16, False)
def test_the_exported_resize_is_opencvs_to_one_grey_level(height, width, size, crop):
    image = texture(0, height, width)
    expected = resize(centre_crop(image) if crop else image, size, size)
    np.testing.assert_allclose(resized(image[None], size, crop)[0], expected, atol=1)


@pytest.mark.parametrize("seconds", [0.005, 0.01, 0.1, 0.55, 1.5, 61])
@pytest.mark.parametrize(
    "recipe",
    [
        SpeakerRecipe(),
        SpeakerRecipe(spectrum="one_sided", magnitude="log", standardize="whole"),
        SpeakerRecipe(spectrum="waveform", frames=100),
        OwnSoundRecipe(spectrum="waveform", ignore_silence=True),
    ],
)
def test_the_exported_spectrogram_is_the_trained_one(recipe, seconds):
    samples = voice(1, 0, 1 + seconds)[: round(16_000 * seconds)].astype(np.float32)
    ((expected, _),) = whole_sounds(Clips([samples * FULL_SCALE]), settings := front_end(recipe))
    np.testing.assert_allclose(sound_in_graph(samples[None], settings), expected, atol=0.02)
