import numpy as np
import pytest

from dbt_tf.evaluation.embeddings import unit
from dbt_tf.faces.matching import Tail, alike_people, named_by_the_others, naming_threshold


def faces(rng, count, likeness=0.0):
    """Return embeddings of different people, whose cosines have about the mean `likeness`."""
    own = unit(rng.standard_normal((count, 128), np.float32))
    return unit(np.sqrt(1 - likeness) * own + np.sqrt(likeness / 128))


@pytest.fixture(scope="module")
def tail():
    return Tail.of(faces(np.random.default_rng(0), 600), np.arange(600))


def test_a_tail_is_that_of_random_directions_and_errs_on_the_safe_side(tail):
    deviation = 1 / np.sqrt(128 - 2)  # of Fisher's transform
    assert tail.start == pytest.approx(2.326 * deviation, abs=0.004)
    assert 4.753 * deviation < np.arctanh(tail.cosine(1e-6)) < 5.8 * deviation
    few = Tail.of(faces(np.random.default_rng(0), 12), np.arange(12))
    assert few.cosine(1e-4) > np.tanh(3.719 * deviation)


@pytest.mark.parametrize("likeness", [0, 0.5], ids=["as measured", "far more alike"])
@pytest.mark.parametrize("size", [2, 40, 2000])
def test_at_most_the_promised_share_of_strangers_is_named(tail, size, likeness):
    rng, named, limits = np.random.default_rng(1), [], []
    strangers = faces(rng, 4000, likeness)
    for _ in range(3 if size > 100 else 30):
        gallery = faces(rng, size, likeness)
        threshold = naming_threshold(tail, gallery, np.arange(size), 0.01).value
        best = (strangers @ gallery.T).max(axis=1)
        named.append(np.mean(best > threshold))
        limits.append(threshold - np.quantile(best, 0.99))
    assert np.mean(named) <= 0.01
    assert np.mean(limits) < 0.12  # and not by naming nobody


@pytest.mark.parametrize("size", [3, 6, 20])
def test_a_person_with_two_folders_is_found_and_does_not_raise_the_threshold(tail, size):
    rng = np.random.default_rng(2)
    people = np.repeat(np.arange(size), 3)
    clean = unit(2 * faces(rng, size)[people] + faces(rng, 3 * size))
    twice = clean.copy()
    twice[-3:] = unit(2 * clean[:3].mean(axis=0) + faces(rng, 3))
    before, after = (naming_threshold(tail, x, people, 0.01).value for x in (clean, twice))
    assert after == pytest.approx(before, abs=0.04)
    assert alike_people(clean, people, before) == []
    assert alike_people(twice, people, before) == [
        (0, size - 1, pytest.approx((twice[:3] @ twice[-3:].T).mean()))
    ]


def test_a_threshold_says_what_set_it(tail):
    rng, people = np.random.default_rng(3), np.arange(40)
    usual = naming_threshold(tail, faces(rng, 1), people[:1], 0.01)
    assert usual == (pytest.approx(tail.cosine(0.01)), "how similar strangers usually are")
    assert "different people" in naming_threshold(tail, faces(rng, 40, likeness=0.4), people, 0.01).cause
    face = faces(rng, 1)
    blurred = naming_threshold(tail._replace(blur_axes=1.8 * face.T), face, people[:1], 0.01)
    assert "blur" in blurred.cause
    assert blurred.value > usual.value + 0.1
    nearly_sharp = naming_threshold(tail._replace(blur_axes=1.02 * face.T), face, people[:1], 0.01)
    assert nearly_sharp.value > usual.value
    assert nearly_sharp.cause == usual.cause


def test_a_photo_is_not_named_by_itself_or_by_its_copy():
    photos = unit(np.float32([[1, 0, 0], [1, 0, 0], [0, 1, 0.2], [0, 1, -0.2], [0, 0, 1]]))
    assert named_by_the_others(photos, np.array([0, 0, 1, 1, 2]), 0.5).tolist() == [False, False, True, True]
