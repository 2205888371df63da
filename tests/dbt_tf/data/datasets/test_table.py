import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import entries

from dbt_tf.data.datasets.layouts import list_data
from dbt_tf.data.formats import tables
from dbt_tf.utils.errors import InputError

CLEAN = [("train", "cat", "a/1.jpg"), ("train", "wild dog", "b/2 2.png")]


@pytest.fixture
def listed(tmp_path):
    for *_, path in CLEAN:
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).touch()

    def listed(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return entries(list_data(tmp_path / "list.csv"))

    return listed


@pytest.mark.parametrize(
    "text",
    [
        "a/1.jpg,cat\nb/2 2.png,wild dog",
        "\ufeffPath;Label\r\nb\\2 2.png;wild dog\r\n;\r\n\r\na\\1.jpg;cat\r\n",
        "Our animals\n\nclass\tfile\ncat\tA/1.JPG\nwild dog\t./b/2 2.png\n",
        ",file,Class_Name,weight\r0, a/1.jpg ,cat,2.5\r1,b/2 2.png,wild dog,1\r",
        'a/1.jpg cat\n"b/2 2.png" "wild dog"\na/1.jpg cat\n',
    ],
)
def test_a_list_as_people_save_it_gives_the_clean_one(listed, text):
    assert listed(text) == CLEAN


def test_a_column_of_splits_needs_no_title(listed):
    found = listed("Val,a/1.jpg,cat\ntrain,b/2 2.png,cat\n")
    assert [split for split, *_ in found] == ["train", "validation"]


@given(
    label=st.text("ab猫 ,;|\"'=", min_size=1).filter(lambda text: text == text.strip()),
    separator=st.sampled_from(",;\t"),
)
def test_any_label_that_the_csv_module_writes_is_read_back(tmp_path_factory, label, separator):
    with open(file := tmp_path_factory.mktemp("list") / "list.csv", "w", newline="", encoding="utf-8") as out:
        csv.writer(out, delimiter=separator).writerows([["path", "label"], ["1.jpg", label], ["2.jpg", "z"]])
    for name in ("1.jpg", "2.jpg"):
        file.with_name(name).touch()
    assert {path: label for _, label, path in entries(list_data(file))} == {
        "1.jpg": label,
        "2.jpg": "z",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected rows of a path and a label"),
        ("a/1.jpg,cat\nb/2 2.png,\n", "line 2: has no label"),
        ("a/1.jpg,\nb/2 2.png,dog\n", "line 1: names a file, but has no label"),
        ("a/1.jpg,cat\na/1.jpg,dog\n", "line 2: a/1.jpg is listed before as 'cat'"),
        ("a/1.jpg,cat\nb/2 2.png,Cat\n", "'Cat' and 'cat' may be one class or two"),
        ("a/1.jpg,cat,3\nb/2 2.png,dog,4\n", "2 columns could be the label"),
        ("a/1.jpg,cat\nb/2 2.png,dog, wild\n", "line 2: has more cells"),
        ('a/1.jpg,"cat\nb/2 2.png,dog\n', "Is a quote left open"),
        ("path,label,split\na/1.jpg,cat,later\n", "must be train, val or test"),
    ],
)
def test_a_list_in_doubt_is_refused(listed, text, message):
    with pytest.raises(InputError, match=message):
        listed(text)


def test_another_encoding_or_too_many_bytes_are_refused(listed, monkeypatch):
    with pytest.raises(InputError, match="not UTF-8"):
        listed("a/1.jpg,cat", "utf-16")
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit of 10 bytes"):
        listed("a/1.jpg,cat")
