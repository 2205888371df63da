import shutil

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from made_up import EACH, PEOPLE, face, texture

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.data.pipeline.augment import Augmentation
from dbt_tf.data.pipeline.python_calls import call_reader, reader_errors
from dbt_tf.data.pipeline.streams import Shuffle, Stream, batches_in_order, training_batches
from dbt_tf.utils.errors import InputError


@given(count=st.integers(1, 30), rows=st.integers(1, 40), seed=st.integers(0, 9))
def test_every_epoch_visits_every_item_once_at_any_batch_size(count, rows, seed):
    shuffle = Shuffle(count, (seed,))
    order = np.concatenate([shuffle.take(step * rows, rows) for step in range(count)])
    assert (np.sort(order.reshape(rows, count)) == np.arange(count)).all()
    np.testing.assert_array_equal(order, Shuffle(count, (seed,)).take(0, count * rows))


def test_one_batch_draws_from_the_whole_of_ms1mv2_and_the_next_epoch_differs():
    shuffle = Shuffle(count := 5_822_653, (0,))
    first = shuffle.take(0, 256)
    assert np.histogram(first, bins=8, range=(0, count))[0].min() > 15
    assert not set(first) & set(shuffle.take(count, 256))


def batches(faces, steps, augmentation, seed=0):
    pack = Pack(faces / "train.rec")
    labels = pack.labels.astype(np.int32)
    return list(training_batches(pack, labels, Stream(steps, 8, seed), 16, augmentation).as_numpy_iterator())


def test_rows_keep_their_labels(faces):
    rows = [row for x, y in batches(faces, range(12), Augmentation()) for row in zip(x, y, strict=True)]
    assert len({pixels.tobytes() for pixels, _ in rows}) == PEOPLE * EACH
    assert all(np.abs(pixels - face(label, 0)).max() < 27 for pixels, label in rows)


def test_a_batch_depends_on_the_seed_and_the_step_alone(faces):
    everything = Augmentation(flip=True, shift=2, jitter=0.2, blur=0.5)
    whole = batches(faces, range(15), everything)
    np.testing.assert_equal(batches(faces, range(13, 15), everything), whole[13:])
    assert not np.array_equal(batches(faces, range(1), everything, seed=1)[0][1], whole[0][1])


def test_an_image_that_fails_inside_the_pipeline_is_named(noise, tmp_path):
    copy = shutil.copytree(noise, tmp_path / "noise")
    (copy / "007.png").write_bytes((copy / "007.png").read_bytes()[:200])
    with pytest.raises(InputError, match=r"^\S+007\.png: not a readable image.*damaged\)$"), reader_errors():
        list(batches_in_order(ImageFolder(copy), rows=4, size=8))


@pytest.mark.parametrize("error", [InputError("a\n\udcff.png: bad"), IsADirectoryError(21, "No", "a.png")])
def test_a_readers_error_comes_back_as_itself_and_a_bug_does_not(error):
    def batches(raised):
        def read(_):
            raise raised

        return list(tf.data.Dataset.range(1).map(lambda x: call_reader(read, [x], tf.int64)))

    with pytest.raises(type(error)) as caught, reader_errors():
        batches(error)
    assert caught.value is error
    with pytest.raises(tf.errors.OpError, match="KeyError"), reader_errors():
        batches(KeyError("InputError: only its text"))


def augmented(augmentation, image, rows=200):
    return augmentation(tf.constant(np.stack([image] * rows)), tf.constant([0, 1])).numpy()


def test_flips_and_shifts_move_whole_pixels():
    image = texture(0, 8, 8)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], mode="edge")
    crops = [padded[top : top + 8, left : left + 8] for top in range(3) for left in range(3)]
    expected = {crop[:, ::step].tobytes() for crop in crops for step in (1, -1)}
    assert {
        x.astype(np.uint8).tobytes() for x in augmented(Augmentation(flip=True, shift=1), image)
    } == expected


def test_blur_softens_its_share_of_rows():
    changed = [x for x in augmented(Augmentation(blur=0.3), texture(0)) if not np.array_equal(x, texture(0))]
    assert 40 < len(changed) < 80
    assert np.std(changed) < 0.8 * np.std(texture(0))


def test_jitter_scales_the_brightness_of_grey_within_its_bounds():
    levels = augmented(Augmentation(jitter=0.2), np.full((4, 4, 3), 100, np.uint8))
    assert (levels.min(), levels.max()) == pytest.approx((80, 120), abs=1)
