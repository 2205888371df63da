import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from listings import own_images
from made_up import face, texture, write_classes
from sklearn.metrics import top_k_accuracy_score
from tasks import task_of

from dbt_tf.data.pipeline.augment import centre_crop, random_crop
from dbt_tf.evaluation.classification import accuracies
from dbt_tf.recipes.recipe import ClassificationRecipe
from dbt_tf.utils.errors import InputError

RECIPE = ClassificationRecipe(method="baseline", backbone="resnet8", image_size=16, batch_size=6)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("classes"))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """The images of `classes`, as tensorflow-datasets prepares them."""

    def examples(first, each):
        for label, shot in np.ndindex(3, each):
            yield f"{label}-{shot}", {"image": face(label, first + shot).astype(np.uint8), "label": label}

    features = {
        "image": tfds.features.Image(shape=(16, 16, 3)),
        "label": tfds.features.ClassLabel(names=list("abc")),
    }
    builder = tfds.dataset_builders.store_as_tfds_dataset(
        "blocks",
        "1.0.0",
        tfds.features.FeaturesDict(features),
        {"train": examples(0, 10), "test": examples(100, 4)},
        data_dir=tmp_path_factory.mktemp("tfds"),
        download_config=tfds.download.DownloadConfig(num_shards=2, try_download_gcs=False),
    )
    return Path(builder.data_dir)


def rows(labelled):
    return sorted((int(y), labelled.rows.decode(i).tobytes()) for i, y in enumerate(labelled.labels))


def test_a_prepared_set_gives_the_folders_images(classes, prepared):
    ours, theirs = task_of(RECIPE, classes), task_of(RECIPE, prepared)
    assert rows(theirs.data.train) == rows(ours.data.train)
    assert rows(theirs.scored["test"]) == rows(ours.scored["test"])


def test_a_prepared_set_serves_as_a_users_own_data(classes, prepared):
    ours, theirs = own_images(classes), own_images(prepared)
    assert theirs.class_names == ["a", "b", "c"]
    for name in ("train", "test"):
        assert rows(theirs.parts[name]) == rows(ours.parts[name])


def test_a_broken_prepared_set_is_named(prepared, tmp_path):
    with pytest.raises(InputError, match=r"has no validation split\. To test on its test split"):
        task_of(replace(RECIPE, test_split="validation"), prepared)
    shard = next(shutil.copytree(prepared, tmp_path / "copy").glob("*train.tfrecord*"))
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{shard.name}: damaged"):
        task_of(RECIPE, tmp_path / "copy")


def test_fractions_are_balanced_seeded_and_nested_and_spare_the_validation_split(classes):
    def split(**changes):
        task = task_of(replace(RECIPE, validation_share=0.5, **changes), classes)
        return (
            set(rows(task.data.train)),
            set(rows(task.scored["validation"])),
            np.bincount(task.data.train.labels),
        )

    fifth, validation, counts = split(fraction=1 / 5)
    three_fifths, _, more = split(fraction=3 / 5)
    other, same_validation, _ = split(fraction=3 / 5, seed=1)
    assert (counts.tolist(), more.tolist()) == ([1] * 3, [3] * 3)
    assert fifth < three_fifths != other
    assert validation == same_validation
    assert validation.isdisjoint(three_fifths | other)


@pytest.mark.parametrize("centre", ["channels", "pixels"])
def test_the_shipped_model_scales_pixels_by_the_training_data(classes, centre):
    task = task_of(replace(RECIPE, centre=centre), classes)
    x = task.data.train.rows.load(range(30), 16).astype("float32")
    expected = x - x.mean(0) if centre == "pixels" else (x - x.mean((0, 1, 2))) / x.std((0, 1, 2))
    np.testing.assert_allclose(task.network(3).backbone.get_layer("pixel_scaling")(x), expected, atol=1e-3)


def test_a_class_without_test_images_is_named(classes, tmp_path):
    shutil.rmtree(shutil.copytree(classes, tmp_path / "copy") / "test" / "class1")
    with pytest.raises(InputError, match="the class 'class1' has no test image"):
        task_of(RECIPE, tmp_path / "copy")


def test_top_k_is_scikit_learns_without_the_background_class():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(200, 9)), rng.integers(8, size=200)
    found = accuracies("test", logits, labels, classes=8)
    for k in (1, 5):
        assert found[f"test/top{k}_accuracy"].value == top_k_accuracy_score(labels, logits[:, :8], k=k)
    assert accuracies("test", np.zeros((200, 8)), labels, 8)["test/top5_accuracy"].value == 0


def test_imagenets_crops():
    photo, rng = texture(0, 256, 320), np.random.default_rng(0)
    np.testing.assert_array_equal(centre_crop(photo), photo[16:240, 48:272])
    heights, widths = np.array([random_crop(photo, rng).shape[:2] for _ in range(500)]).T
    areas, aspects = heights * widths / (256 * 320), widths / heights
    assert (areas.min(), areas.max()) == pytest.approx((0.08, 1), abs=0.06)
    assert (aspects.min(), aspects.max()) == pytest.approx((3 / 4, 4 / 3), abs=0.03)
