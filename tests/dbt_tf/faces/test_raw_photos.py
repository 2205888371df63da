import pytest
from made_up import texture

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import Pixels
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.faces.raw_photos import refuse_raw_photos
from dbt_tf.utils.errors import InputError


@pytest.mark.parametrize("side", [64, 112, 250])
def test_the_place_of_the_face_tells_photos_from_crops_at_any_size(samples, side):
    crops = Pack(samples / "faces_small/train.rec").load(range(0, 800, 100), side)
    photos = ImageFolder(samples / "lfw_photos/images").load(range(0, 400, 100), side)
    refuse_raw_photos(Pixels(crops))
    with pytest.raises(
        InputError, match=r"array 8: is a raw photo.* 4 of the 12 .* python -m data_prep.align"
    ):
        refuse_raw_photos(Pixels([*crops, *photos]))


def test_one_oblong_image_is_refused():
    with pytest.raises(InputError, match=r"array 1: is 32x24.* python -m data_prep.align"):
        refuse_raw_photos(Pixels([texture(0), texture(1, 24, 32)]))
