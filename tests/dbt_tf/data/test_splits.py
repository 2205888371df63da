import shutil

import numpy as np
import pytest
from made_up import face, save, write_classes

from dbt_tf.data.layouts import Choices, list_data
from dbt_tf.data.splits import split_up
from dbt_tf.utils.errors import InputError


@pytest.fixture
def classes(tmp_path):
    return write_classes(tmp_path / "data", [("train", 10)]) / "train"


def contents(split):
    return sorted(split.rows.read(index) for index in range(len(split.rows)))


def test_each_class_gives_its_share_whatever_the_files_are_called(classes):
    before = split_up(list_data(classes), 16, 0.2)
    assert before.class_names == ["class0", "class1", "class2"]
    assert np.bincount(before.splits["validation"].labels).tolist() == [2, 2, 2]
    train, validation = map(contents, before.splits.values())
    assert len({*train, *validation}) == len(train + validation) == 30
    for path in list(classes.rglob("*.png")):
        path.rename(path.with_stem(f"renamed {99 - int(path.stem)}"))
    assert contents(split_up(list_data(classes), 16, 0.2).splits["validation"]) == validation


def test_copies_of_a_file_stay_on_one_side(classes):
    for path in list(classes.rglob("*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    train, validation = map(contents, split_up(list_data(classes), 16, 0.2).splits.values())
    assert (len(validation), set(train) & set(validation)) == (12, set())


def test_a_given_split_is_kept_and_a_leak_into_it_is_named(tmp_path):
    write_classes(tmp_path, [("train", 3), ("val", 2)])
    shutil.copy(tmp_path / "train/class0/0.png", tmp_path / "val/class0/leak.png")
    data = split_up(list_data(tmp_path), 16, 0)
    assert [len(split.labels) for split in data.splits.values()] == [9, 7]
    (warning,) = data.warnings
    assert "a copy in another split" in warning
    assert "leak.png" in warning
    with pytest.raises(InputError, match="has a validation split of its own"):
        split_up(list_data(tmp_path), 16, 0.2)
    (tmp_path / "val/class1").rename(tmp_path / "val/klass1")
    with pytest.raises(InputError, match="'klass1' has validation files, but none to train on"):
        split_up(list_data(tmp_path), 16, 0)


def test_a_few_unreadable_files_are_named_and_left_out_and_many_stop_the_run(classes, capsys):
    (cut := classes / "class0/0.png").write_bytes(cut.read_bytes()[:200])
    (classes / "class1/0.png").write_text("<html>")
    data = split_up(list_data(classes), 16, 0)
    assert (data.unreadable, np.bincount(data.splits["train"].labels).tolist()) == (2, [9, 9, 10])
    first, second = capsys.readouterr().err.splitlines()
    assert "class0/0.png: truncated" in first
    assert "class1/0.png" in second
    (classes / "class2/0.png").write_bytes(b"")
    with pytest.raises(InputError, match="3 of 30 files cannot be read"):
        split_up(list_data(classes), 16, 0)


def test_what_was_understood_is_said(classes):
    assert split_up(list_data(classes), 16, 0.2).notes[:3] == [
        "Layout: a folder per class.",
        "3 classes: class0 (10), class1 (10), class2 (10).",
        "Splits: 24 train, 6 validation.",
    ]


def test_a_copy_is_found_by_its_pixels(tmp_path):
    write_classes(tmp_path, [("train", 3), ("val", 2)])
    save(tmp_path / "val/class0/leak.bmp", face(0, 0))
    (warning,) = split_up(list_data(tmp_path), 16, 0).warnings
    assert "leak.bmp" in warning


@pytest.mark.parametrize("group", [r"(\d)\.png", "Scene"])
def test_each_group_stays_on_one_side(classes, group):
    rows = [f"{x.relative_to(classes)},{x.parent.name},s{x.stem}" for x in classes.rglob("*.png")]
    (classes / "t.csv").write_text("\n".join(["file,label,scene", *rows]))
    for data in (classes, classes / "t.csv"):
        splits = split_up(list_data(data, Choices(group=group)), 16, 0.2).splits
        train, validation = ({x.rows.name(n)[-5] for n in range(len(x.rows))} for x in splits.values())
        assert (len(train), len(validation), train & validation) == (8, 2, set())


@pytest.mark.parametrize(
    ("split", "group", "message"),
    [
        ("train", "speaker", "is no table's column, and as a regular expression finds nothing for 9 file"),
        ("train", r"class\d", "each --group holds all the files of some class"),
        ("", r"(\d)\.png", r"2 group\(s\) are in both that and the training split"),
    ],
)
def test_groups_that_cannot_be_kept_apart_are_refused(tmp_path, split, group, message):
    write_classes(tmp_path, [("train", 3), ("val", 2)])
    with pytest.raises(InputError, match=message):
        split_up(list_data(tmp_path / split, Choices(group=group)), 16, 0.2 * bool(split))
