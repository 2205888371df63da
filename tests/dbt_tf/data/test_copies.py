import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from listings import own_images
from made_up import face, saved_again, texture, write_classes, write_speakers
from PIL import Image
from sklearn.datasets import load_digits

from dbt_tf.data.copies import near_copies, thumbnail
from dbt_tf.data.examples import TRAIN, UNUSED, VALIDATION
from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.layouts import Choices
from dbt_tf.data.reading import read_examples
from dbt_tf.data.splits import units
from dbt_tf.recipes.own import OwnImageRecipe, OwnSoundRecipe
from dbt_tf.runs import migrate
from dbt_tf.runs.examples import stored_examples, with_inventory, write_examples
from dbt_tf.runs.folder import RunFolder
from dbt_tf.utils.errors import InputError

VERSIONS = [(200, 95, "png"), (160, 75, "jpg"), (128, 40, "jpg"), (100, 85, "webp"), (80, 60, "jpg")]


def write_photo(stem, number, versions=VERSIONS):
    stem.parent.mkdir(parents=True, exist_ok=True)
    for side, quality, ending in versions:
        photo = Image.fromarray(texture(number, 5, 5)).resize((200, 200)).resize((side, side))
        photo.save(f"{stem}_{side}.{ending}", quality=quality)


@pytest.fixture(scope="module")
def forty_photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("forty")
    for number in range(40):
        write_photo(root / f"class{number % 2}/{number}", number)
    return root


def photos_in(data, split):
    return {Path(path).stem.split("_")[0] for path in np.array(data.paths)[data.splits == split]}


def distinct(images):
    return len(set(near_copies(np.stack([thumbnail(np.uint8(image)) for image in images]))))


def test_a_photo_at_five_sizes_and_qualities_stays_on_one_side(forty_photos):
    data = own_images(forty_photos, 0.2)
    assert len(set(units(data))) == 40
    assert (len(photos_in(data, TRAIN)), len(photos_in(data, VALIDATION))) == (32, 8)
    assert any(note.startswith("160 file(s) are copies") for note in data.notes)
    assert not data.warnings


def test_a_run_stores_its_copies(forty_photos, tmp_path):
    data = with_inventory(own_images(forty_photos, 0.2), [], Choices())
    write_examples(RunFolder(tmp_path), data)
    stored = stored_examples(RunFolder(tmp_path), forty_photos, [], Choices(), None)
    np.testing.assert_array_equal(units(stored), units(data))


def by_the_order_of_hashes(data, each):
    chosen = [sorted(data.file_hashes[data.labels == label])[:each] for label in set(data.labels)]
    return np.isin(data.file_hashes, chosen)


def test_without_copies_the_lowest_hashes_validate(tmp_path):
    data = own_images(write_classes(tmp_path, [("train", 10)]), 0.2)
    np.testing.assert_array_equal(data.splits == VALIDATION, by_the_order_of_hashes(data, 2))
    assert not any("copies" in note for note in data.notes)


def test_a_run_of_format_1_keeps_the_split_that_ignored_near_copies(forty_photos):
    data = migrate._own_examples(forty_photos, Choices(), 0.2, is_first=False)
    np.testing.assert_array_equal(data.splits == VALIDATION, by_the_order_of_hashes(data, 20))
    assert "flatters the scores" in data.warnings[0]


def test_a_given_split_loses_its_copies_of_training_files(tmp_path):
    for number, split in enumerate(["train"] * 4 + ["val"] * 2 + ["test"] * 2):
        write_photo(tmp_path / f"{split}/class{number % 2}/{number}", number, VERSIONS[:1])
    write_photo(tmp_path / "val/class0/0", 0, VERSIONS[1:3])
    write_photo(tmp_path / "test/class0/1", 1, VERSIONS[3:4])
    data = own_images(tmp_path)
    assert [len(part.labels) for part in data.parts.values()] == [4, 2, 2]
    assert (photos_in(data, UNUSED), data.unreadable) == ({"0", "1"}, 0)
    assert data.notes[-1].startswith("3 file(s) are copies of training files")
    (warning,) = data.warnings
    assert warning.startswith("1 file(s) have a copy in another class")


def test_a_validation_split_of_nothing_but_copies_is_refused(tmp_path):
    shutil.copytree(write_classes(tmp_path, [("train", 3)]) / "train", tmp_path / "val")
    with pytest.raises(InputError, match="every validation file is a copy"):
        own_images(tmp_path)


def test_groups_that_share_a_copy_stay_together(tmp_path):
    for number in range(20):
        write_photo(tmp_path / f"class{number % 2}/g{number // 2}_{number}", number, VERSIONS[:1])
    for group in range(0, 10, 2):
        write_photo(tmp_path / f"class0/g{group + 1}_copy", 2 * group, VERSIONS[1:2])
    data = read_examples(tmp_path, OwnImageRecipe(validation_share=0.3), Choices(group=r"g(\d)_"))
    pairs = data.groups.astype(int) // 2
    assert len(set(units(data))) == len(set(zip(pairs, units(data), data.splits, strict=True))) == 5
    assert data.count(VALIDATION)


def test_a_sound_in_two_lossless_formats_is_one_sound(tmp_path):
    for path in list(write_speakers(tmp_path / "train").rglob("*.wav")):
        soundfile.write(path.with_name(f"copy {path.stem}.flac"), *soundfile.read(path, dtype="int16"))
    (tmp_path / "test/s0").mkdir(parents=True)
    shutil.copy(tmp_path / "train/s0/0.wav", tmp_path / "test/s0/leak.wav")
    data = read_examples(tmp_path, OwnSoundRecipe(validation_share=0.2))
    assert [data.count(split) for split in (TRAIN, VALIDATION, UNUSED)] == [30, 6, 1]
    assert any(note.startswith("18 file(s) are copies") for note in data.notes)


def test_images_that_only_look_alike_are_not_copies():
    assert distinct(face(person, shot) for person in range(50) for shot in range(8)) == 400
    assert distinct(np.dstack([15 * digit] * 3) for digit in load_digits().images) == 1797
    assert distinct(np.full((9, 9, 3), grey) for grey in range(50)) == 50
    assert distinct(texture(seed) // 32 for seed in range(50)) == 50  # very dark


def test_a_fixed_cameras_pictures_are_not_copies_though_a_copy_of_one_is():
    scene = np.asarray(Image.fromarray(texture(0, 5, 5)).resize((128, 128)))
    shots = [0.95 * scene + 0.05 * texture(shot, 8, 8).repeat(16, 0).repeat(16, 1) for shot in range(1, 51)]
    others = [face(person, 0) for person in range(50)]
    assert distinct([*shots, *others, saved_again(np.uint8(shots[0]), 0.5, 95)]) == 100


def test_real_photos_are_told_from_each_other_and_found_at_half_their_size(samples):
    images = ImageFolder(samples / "animal_faces")
    photos = [images.decode(row) for row in range(len(images))]
    assert distinct(photos) == len(photos)
    assert distinct(photos + [saved_again(x, 0.5, 75) for x in photos]) < 1.05 * len(photos)
