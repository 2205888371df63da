import re
import unicodedata

import pytest
from listings import entries
from made_up import tree

from dbt_tf.data.layouts import Choices, list_data
from dbt_tf.utils.errors import InputError


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("a/1.JPG a/deep/er/2.png b/3.WebP", "train:a train:a train:b"),
        ("zip/photos/a/1.jpg zip/photos/b/2.jpg __MACOSX/zip/a/._1.jpg", "train:a train:b"),
        ("Train/a/1.jpg Train/b/1.jpg VAL/a/2.jpg testing/b/3.jpg", "test:b train:a train:b validation:a"),
        ("car/1.jpg train/2.jpg", "train:car train:train"),
        ("bullet_train/1.jpg test_tube/2.jpg car/3.jpg", "train:bullet_train train:car train:test_tube"),
        ("bullet_train/1.jpg test_tube/2.jpg", "train:bullet_train train:test_tube"),
        ("train/1.jpg test_tube/2.jpg", "train:test_tube train:train"),
        (
            "bullet_train/x/1.jpg bullet_train/y/2.jpg test_tube/3.jpg",
            "train:bullet_train " * 2 + "train:test_tube",
        ),
        (
            "train/test_tube/1.jpg train/bullet_train/2.jpg val/test_tube/3.jpg",
            "train:bullet_train train:test_tube validation:test_tube",
        ),
        ("cars_train/a/1.jpg cars_train/b/2.jpg cars_test/a/3.jpg", "test:a train:a train:b"),
        ("Training_Set/a/1.jpg Training_Set/b/2.jpg test1/a/3.jpg", "test:a train:a train:b"),
        (
            "my_train/a/1.jpg my_train/b/2.jpg new_test/a/3.jpg new_test/b/4.jpg",
            "test:a test:b train:a train:b",
        ),
        ("train/a/1.jpg train/b/2.jpg val/a/3.jpg test_final/b/4.jpg", "test:b train:a train:b validation:a"),
        ("a/train/1.jpg a/test/2.jpg b/train/3.jpg b/test/4.jpg", "test:a test:b train:a train:b"),
        ("docs/1.jpg memes/2.jpg memes/3.jpg memes/4.jpg", "train:docs" + " train:memes" * 3),
        (f"猫/1.jpg {unicodedata.normalize('NFD', 'été')}/2.jpg", "train:été train:猫"),
        ("a/1.WAV a/2.mp3 b/3.flac b/4.ogg b/cover.jpg", "train:a train:a train:b train:b"),
    ],
)
def test_each_file_gets_its_split_and_class(tmp_path, paths, expected):
    found = entries(list_data(tree(tmp_path, paths)))
    assert [f"{split}:{label}" for split, label, _ in found] == expected.split()
    assert all((tmp_path / path).exists() for *_, path in found)


def test_a_class_of_trains_and_a_text_of_credits_get_no_warning(tmp_path):
    credits = {"CREDITS.txt": "1.jpg Ann Lee\n2.jpg Bo Li"}
    listing = list_data(tree(tmp_path, "car/1.jpg train/2.jpg", credits))
    assert (listing.class_names, listing.warnings) == (["car", "train"], [])


def test_all_that_is_left_out_is_counted(tmp_path):
    litter = "a/.DS_Store a/._1.jpg b/Thumbs.db loose.jpg empty/notes.txt noise/9.jpg"
    listing = list_data(
        tree(tmp_path, f"a/1.jpg a/2.jpg b/3.jpg b/4.jpg {litter}"),
        Choices(passed_over=(tmp_path / "noise",)),
    )
    assert listing.paths == ["a/1.jpg", "a/2.jpg", "b/3.jpg", "b/4.jpg"]
    other, loose, empty = listing.notes
    assert other.startswith("Left out 4 file(s)")
    assert loose == "Left out 1 file(s) in no class's folder, such as loose.jpg."
    assert empty.endswith("such as empty.")


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("a/1.dcm b/2.dcm", "holds no images .* such as a/1.dcm"),
        ("1.jpg 2.jpg", "2 of 2 files, such as 1.jpg, are in no subfolder"),
        ("a/1.jpg b/2.wav", "1 images and 1 sounds"),
        ("train/1.jpg test/2.jpg", "no folder per class in its training split"),
        ("val/a/1.jpg test/a/2.jpg", "no train/ folder"),
        ("train/a/1.jpg car/a/2.jpg", "train/ could be a split, or a class like car/"),
        ("train.rec", "experiments.face_ms1mv2"),
    ],
)
def test_a_layout_in_doubt_is_refused(tmp_path, paths, message):
    with pytest.raises(InputError, match=message):
        list_data(tree(tmp_path, paths))


@pytest.mark.parametrize(
    ("paths", "classes"),
    [
        ("train/a/1.jpg car/a/2.jpg", ["car", "train"]),
        ("x/raw/a/1.jpg x/raw/b/2.jpg x/processed/a/3.jpg x/processed/b/4.jpg", ["processed", "raw"]),
    ],
)
def test_the_pattern_in_a_message_gives_the_folders_as_classes(tmp_path, paths, classes):
    with pytest.raises(InputError) as refusal:
        list_data(tree(tmp_path, paths))
    pattern = re.search(r'--label-pattern "(.*?)"', str(refusal.value))[1]
    assert list_data(tmp_path, Choices.of(label_pattern=pattern)).class_names == classes
