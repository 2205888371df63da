"""Data that invites a wrong reading: it is read rightly, or the doubt is named."""

import os
import subprocess
import sys

import pytest
from listings import entries
from made_up import tree

from dbt_tf.data.layouts import Choices, list_data
from dbt_tf.utils.errors import InputError

NUMBERS = [1, *range(20, 1, -1)]  # the first row alone has its own number
TRUTH = {number: "cat" if number <= 10 else "dog" for number in NUMBERS}


def table(header, row):
    """`row` is a format of the row's `id`, and its file's number `n` and `label`."""
    rows = (row.format(id=at, n=n, label=label) for at, (n, label) in enumerate(TRUTH.items(), start=1))
    return "\n".join([header, *rows])


def files(name):
    return " ".join(map(name.format, NUMBERS))


def labels(source, **choices):
    return {path: label for _, label, path in entries(list_data(source, Choices(**choices)))}


def truth(name):
    return {name.format(number): label for number, label in TRUTH.items()}


def label_studio(cell):
    header = "annotation_id,annotator,choice,created_at,id,image,lead_time"
    return table(header, f"{{id}},1,{{label}},2024-03-01T10:00:{{id}}Z,{{id}},{cell},1.{{id}}")


@pytest.mark.parametrize("source", ["", "export.csv"])
@pytest.mark.parametrize(
    ("cell", "name"),
    [
        ("/data/upload/1/3fa85f{id:02x}-{n}.jpg", "{}.jpg"),
        ("/data/upload/1/3fa85f64-{n}.jpg", "media/3fa85f64-{}.jpg"),  # the tool's own copies
        ("http://localhost:8080/data/upload/1/3fa85f{id:02x}-{n}.jpg", "photos/{}.jpg"),
        ("/data/local-files/?d=photos%5C{n}.jpg", "photos/{}.jpg"),
        ("https://example.com/pets/{n}.jpg?Expires=1&Signature=a/b", "{}.jpg"),
        ("https://example.com/%C3%A9t%C3%A9{n}.jpg", "été{}.jpg"),
        ("gs://bucket/pets/{n}.jpg", "{}.jpg"),
    ],
)
def test_a_labelling_tools_export_is_read_as_it_comes(tmp_path, source, cell, name):
    tree(tmp_path, files(name), {"export.csv": label_studio(cell)})
    assert labels(tmp_path / source) == truth(name)


@pytest.mark.parametrize("source", ["", "t.csv"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (label_studio("/data/upload/{n}_mLPkNFG.jpg"), "count the rows, as column image names files that"),
        (table("id,file,label", "{id},scan{n}.dcm,{label}"), "count the rows, as column file names files"),
        ("id,label\n" + "\n".join(f"{n - 1},{TRUTH[n]}" for n in NUMBERS), "no file has the number 0"),
        (table("id,number,label", "{id},{n},{label}"), "the columns id, number each name files"),
        (table("file,label,camera", "{n}.jpg,,{label}"), "its column label is empty"),
        (table("file,label,speaker", "{n}.jpg,,{label}"), "its column label is empty"),
        (table("file,species,camera", "{n}.jpg,,{label}"), "its column species is empty"),
        ("file,label,day,night\n1.jpg,,1,0\n2.jpg,,0,1", "its column label is empty"),
        ("file,kind,flash,blurred\n1.jpg,a,1,0\n2.jpg,a,0,0\n3.jpg,b,0,0", "could be the label: kind, flash"),
        ('file,label\n1.jpg,cat\n2.jpg,"{""choices"": [""cat"", ""dog""]}"', "line 3: its label is a record"),
    ],
    ids=lambda text: text[:30],
)
def test_no_column_stands_in_for_another(tmp_path, source, text, message):
    tree(tmp_path, files("{}.jpg"), {"t.csv": text})
    with pytest.raises(InputError, match=message):
        list_data(tmp_path / source)


@pytest.mark.parametrize(
    ("text", "name", "choices"),
    [
        (table("id,url,label", "{n},https://example.com/p{id}.jpg,{label}"), "{}.jpg", {"path_column": "id"}),
        (table("id,url,label", "f{n},https://example.com/p{id}.jpg,{label}"), "f{}.jpg", {}),
        (table("file,label,camera", "{n}.jpg,,{label}"), "{}.jpg", {"label_column": "camera"}),
        (table("file,label,class", "{n}.jpg,{label},"), "{}.jpg", {}),
        (table("file,species,notes,split,", "{n}.jpg,{label},,,"), "{}.jpg", {}),
        (table("file,species,quality", "{n}.jpg,{label},"), "{}.jpg", {}),
        (table("file,notes,species", "{n}.jpg,seen on day {id},{label}"), "{}.jpg", {}),
        (f"```csv\n{table('file,label', '{n}.jpg,{label}')}\n```\n", "{}.jpg", {}),
    ],
    ids=range(8),
)
def test_without_a_doubt_or_with_its_flag_the_table_is_read(tmp_path, text, name, choices):
    assert labels(tree(tmp_path, files(name), {"t.csv": text}), **choices) == truth(name)


def repository(root, name, text=None):
    pictures = "doc/plot.png doc/logo.png src/icon.png src/ui/arrow.png"
    return tree(root, f"{files(name)} {pictures}", {"labels.csv": text} if text else {})


@pytest.mark.parametrize("title", ["label", "species"])
def test_a_repositorys_table_labels_its_images(tmp_path, title):
    repository(tmp_path, "images/{}.jpg", table(f"file,{title}", "{n}.jpg,{label}"))
    assert labels(tmp_path) == truth("images/{}.jpg")
    assert "Left out 4 file(s) that no table labels, such as doc/logo.png." in list_data(tmp_path).notes


@pytest.mark.parametrize(
    ("folder", "text", "message"),
    [
        ("images", None, "images/ has 20 of the 24 files"),
        ("images", table("file,label,camera", "{n}.jpg,,A"), "its column label is empty"),
        (
            "pets",
            table("file,label,camera", "{n}.jpg,,A"),
            r"label is empty.*\(doc, pets, src\), use --ignore",
        ),
        ("pets", table("file,species,camera", "{n}.jpg,{label},A"), "could be the label: species, camera"),
        ("pets", table("file,species", "{n}.jpg,{label}"), "labels.csv, which names no file in doc/"),
    ],
    ids=range(5),
)
def test_a_repositorys_folders_do_not_become_classes(tmp_path, folder, text, message):
    with pytest.raises(InputError, match=message):
        list_data(repository(tmp_path, folder + "/{}.jpg", text))


@pytest.mark.parametrize("ignore_tables", [False, True])
def test_a_class_may_have_the_name_of_a_projects_folder(tmp_path, ignore_tables):
    listing = list_data(repository(tmp_path, "pets/{}.jpg"), Choices(ignore_tables=ignore_tables))
    assert listing.class_names == ["doc", "pets", "src"]
    assert listing.warnings == ["Taken as classes: doc/, src/. Move away any that is none."]


def test_the_flag_that_the_message_names_makes_a_class_of_images(tmp_path):
    with pytest.raises(InputError, match="a class like doc/, add --ignore-tables"):
        list_data(repository(tmp_path, "images/{}.jpg"))
    assert set(labels(tmp_path, ignore_tables=True).values()) == {"doc", "images", "src"}


def test_two_tables_with_other_columns_of_labels_need_a_choice(tmp_path):
    texts = {"a.csv": table("file,species", "{n}.jpg,{label}"), "b.csv": table("file,camera", "{n}.jpg,A")}
    with pytest.raises(InputError, match=r"column species of a\.csv or column camera of b\.csv. Choose"):
        list_data(tree(tmp_path, files("{}.jpg"), texts))
    assert labels(tmp_path, label_column="species") == truth("{}.jpg")


def test_a_mistake_in_a_table_of_labels_does_not_make_classes_of_the_sites(tmp_path):
    tree(tmp_path, "north/1.jpg north/2.jpg south/3.jpg", {"t.csv": "file,label\n1.jpg,a\n2.jpg,\n3.jpg,b"})
    with pytest.raises(InputError, match=r"line 3: has no label.*\(north, south\), use --ignore-tables"):
        list_data(tmp_path)


def test_a_table_without_a_title_for_labels_leaves_the_classes_to_the_folders(tmp_path):
    tree(tmp_path, "cat/1.jpg cat/2.jpg dog/3.jpg", {"t.csv": "file,taken by\n1.jpg,Al\n2.jpg,Bo\n3.jpg,Al"})
    listing = list_data(tmp_path)
    assert listing.class_names == ["cat", "dog"]
    assert listing.warnings[0].endswith("add --label-column 'taken by'.")


def test_a_folder_that_an_agreeing_table_passes_over_is_in_doubt(tmp_path):
    text = "file,label\n1.jpg,cat\n2.jpg,dog"
    tree(tmp_path, "cat/1.jpg dog/2.jpg figures/plot.png", {"labels.csv": text})
    with pytest.raises(InputError, match="names no file in figures/"):
        list_data(tmp_path)
    assert labels(tmp_path, label_column="label") == {"cat/1.jpg": "cat", "dog/2.jpg": "dog"}
    assert set(labels(tmp_path, ignore_tables=True).values()) == {"cat", "dog", "figures"}


@pytest.mark.slow
def test_an_ascii_locale_gives_the_same_files_and_classes(tmp_path):
    tree(tmp_path, "猫/été.jpg chèvre/2.jpg", {"t.csv": "猫/été.jpg,猫\nchèvre/2.jpg,chèvre"})
    program = """import pathlib, sys; from dbt_tf.data.layouts import list_data
for found in map(list_data, map(pathlib.Path, sys.argv[1:])): print(ascii(found.class_names), len(found))"""
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", program, tmp_path, tmp_path / "t.csv"]
    printed = subprocess.check_output(command, env=os.environ | locale, text=True)
    assert printed.splitlines() == [f"{['chèvre', '猫']!a} 2"] * 2
