import numpy as np
import pytest
import tensorflow as tf

from dbt_tf import mix_noise

LABELLED = tf.data.Dataset.from_tensor_slices((np.arange(10.0)[:, None], np.arange(10)))
NOISE = 100 + np.arange(50.0)[:, None]


def test_an_epoch_keeps_its_labelled_rows_and_a_short_batch_gets_less_noise():
    mixed = mix_noise(LABELLED.batch(4), tf.data.Dataset.from_tensor_slices(NOISE[:3]).filter(lambda _: True))
    assert len(mixed) == 3
    found = [
        (x["labelled"][:, 0].tolist(), x["noise"][:, 0].tolist(), y.tolist())
        for x, y in mixed.as_numpy_iterator()
    ]
    assert found == [
        ([0, 1, 2, 3], [100, 101], [0, 1, 2, 3]),
        ([4, 5, 6, 7], [102, 100], [4, 5, 6, 7]),
        ([8, 9], [101], [8, 9]),
    ]


def test_static_shapes_stay_static():
    x, _ = mix_noise(LABELLED.batch(4, drop_remainder=True), NOISE, ratio=1.5).element_spec
    assert (x["labelled"].shape, x["noise"].shape) == ((4, 1), (6, 1))


def test_each_epoch_draws_other_noise_from_an_array():
    mixed = mix_noise(LABELLED.batch(10), NOISE)
    first, second = (set(next(mixed.as_numpy_iterator())[0]["noise"][:, 0]) for _ in range(2))
    assert len(first) == 5
    assert first != second


@pytest.mark.parametrize(
    ("labelled", "noise", "ratio", "message"),
    [
        (LABELLED, NOISE, 0.5, "Batch the labelled data"),
        (LABELLED.batch(4), tf.data.Dataset.from_tensor_slices(NOISE).batch(2), 0.5, "but not the noise"),
        (LABELLED.batch(4), LABELLED, 0.5, "without labels"),
        (LABELLED.batch(4), NOISE.astype("uint8"), 0.5, "noise is uint8"),
        (LABELLED.batch(4), NOISE[:0], 0.5, "empty"),
        (LABELLED.batch(4), tf.data.Dataset.from_tensor_slices(NOISE).filter(lambda _: False), 0.5, "empty"),
        (LABELLED.batch(4), NOISE, -1, "ratio=-1"),
        (NOISE, NOISE, 0.5, "from_tensor_slices"),
    ],
)
def test_wrong_arguments_are_named(labelled, noise, ratio, message):
    with pytest.raises(ValueError, match=message):
        mix_noise(labelled, noise, ratio)


def test_a_list_has_an_array_for_each_input():
    pairs = LABELLED.batch(4).map(lambda x, y: ((x, -x), y))
    x, _ = next(mix_noise(pairs, [NOISE, -NOISE]).as_numpy_iterator())
    assert x["noise"][0].shape == (2, 1)
    np.testing.assert_array_equal(x["noise"][0], -x["noise"][1])
    with pytest.raises(ValueError, match=r"equally long. Received: \[50, 3\] rows"):
        mix_noise(pairs, [NOISE, NOISE[:3]])
