import numpy as np
import pytest
from made_up import save, texture

from dbt_tf.data.formats.images import ImageFiles
from dbt_tf.data.noise.derived import HOW, derive_noise


@pytest.mark.parametrize("how", HOW)
def test_noise_has_its_own_splits_pixels_in_another_order(tmp_path, how):
    originals = [texture(number, 19, 26) for number in range(2)]
    for number, pixels in enumerate(originals):
        save(tmp_path / f"{number}.png", pixels)
    noise = derive_noise(ImageFiles(tmp_path, ["0.png"]), ImageFiles(tmp_path, ["1.png"]), how, None)
    assert (len(noise.train), len(noise.held_out)) == (8, 2)
    for images, original in zip((noise.train, noise.held_out), originals, strict=True):
        for pixels in map(images.decode, range(len(images))):
            assert np.array_equal(np.sort(pixels, axis=None), np.sort(original, axis=None))
            assert np.mean(pixels.ravel() == original.ravel()) < 0.5
