import shutil

import numpy as np
import pytest
from made_up import encoded, save, texture, write_classes, write_noise
from PIL import Image

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats import image_files
from dbt_tf.data.reading import read_examples
from dbt_tf.faces.people import list_people, open_people
from dbt_tf.recipes.recipe import ClassificationRecipe
from dbt_tf.utils.errors import InputError


def test_classes_are_the_top_folders_and_what_is_left_out_is_counted(tmp_path, capsys):
    for name in ("Zoë/b.JPG", "Zoë/trip/a.webp", "李/1.png", "Al Li/x.Bmp"):
        save(tmp_path / name, texture(0))
    for name in (".DS_Store", "李/._1.png", "李/Thumbs.db"):
        (tmp_path / name).write_bytes(b"junk")
    people = list_people(tmp_path)
    assert (people.class_names, people.labels.tolist()) == (["Al Li", "Zoë", "李"], [0, 1, 1, 2])
    assert "Left out 3 file(s)" in capsys.readouterr().err


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "P", "I;16", "CMYK"])
def test_every_pixel_format_becomes_rgb(tmp_path, mode):
    image = Image.new(mode, (5, 4), 51 * 257) if mode == "I;16" else Image.new("L", (5, 4), 51).convert(mode)
    image.save(tmp_path / ("a.jpg" if mode == "CMYK" else "a.png"))
    np.testing.assert_allclose(ImageFolder(tmp_path).load([0], 8), np.full((1, 8, 8, 3), 51), atol=2)


def test_a_photo_is_turned_upright(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    (tmp_path / "a.jpg").write_bytes(encoded(texture(0, 8, 16), "JPEG", exif=exif))
    assert ImageFolder(tmp_path).decode(0).shape == (16, 8, 3)


def test_a_few_unreadable_files_are_named_and_many_stop_the_run(tmp_path, capsys):
    (write_noise(tmp_path, 20) / "bad.jpg").touch()
    assert len(ImageFolder(tmp_path)) == 20
    assert "bad.jpg: left out" in capsys.readouterr().err
    (tmp_path / "worse.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"2 of 22 images cannot be read, such as bad\.jpg"):
        ImageFolder(tmp_path)


def test_too_many_pixels_are_refused_from_the_header(tmp_path, monkeypatch):
    monkeypatch.setattr(image_files, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match=r"more than \S+ pixels"):
        ImageFolder(write_noise(tmp_path, 1))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a/1.png", "loose.png"], "loose.png, are in no subfolder"),
        (["a/1.png", "a/2.png", "b/1.png", "b/2.png", "loose.png"], "loose.png, are in no person's folder"),
        (["a/1.png", "a/2.png"], "Expected a folder for each of several classes"),
        (["Train/a/1.png", "Train/b/1.png", "test/a/1.png"], "splits, not classes"),
    ],
)
def test_a_wrong_layout_is_named(tmp_path, files, message):
    for name in files:
        save(tmp_path / name, texture(0))
    with pytest.raises(InputError, match=message):
        open_people(tmp_path)


def test_people_are_found_below_a_folder_that_holds_them_all(tmp_path):
    for name in ("all/a/1.png", "all/b/1.png"):
        save(tmp_path / name, texture(0))
    assert open_people(tmp_path).class_names == ["a", "b"]


def test_the_other_name_of_the_test_split_is_suggested(tmp_path):
    with pytest.raises(InputError, match="To test on its validation split, add --set test_split=validation"):
        read_examples(write_classes(tmp_path, [("train", 1), ("val", 1)]), ClassificationRecipe())


def test_a_link_that_loops_is_named(tmp_path):
    (write_noise(tmp_path, 1) / "again").symlink_to(tmp_path)
    with pytest.raises(InputError, match="again: links to a folder that contains it"):
        ImageFolder(tmp_path)


def test_the_fingerprint_follows_the_files_and_not_their_place(noise, tmp_path):
    copy = shutil.copytree(noise, tmp_path / "moved")
    assert ImageFolder(copy).fingerprint() == ImageFolder(noise).fingerprint()
    save(copy / "000.png", texture(0))
    assert ImageFolder(copy).fingerprint() != ImageFolder(noise).fingerprint()


def test_a_plain_folder_for_each_class_is_scored_on_its_validation_share(tmp_path):
    for number in range(10):
        save(tmp_path / "ab"[number % 2] / f"{number}.png", texture(number))
    recipe = ClassificationRecipe(test_split="validation", validation_share=0.2)
    assert {name: len(x.labels) for name, x in read_examples(tmp_path, recipe).parts.items()} == {
        "train": 8,
        "validation": 2,
    }
    with pytest.raises(InputError, match="add --set validation_share"):
        read_examples(tmp_path, ClassificationRecipe())
