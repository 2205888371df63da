import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from listings import entries
from made_up import tree

from dbt_tf.data.formats import tables
from dbt_tf.data.layouts import Choices, list_data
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
        '"site" "label" "file"\n"1" "x" "cat" "a/1.jpg"\n"2" "y" "wild dog" "b/2 2.png"\n',
        "file,cat,wild dog\na/1.jpg,x,\nb/2 2.png,,x\nTotal,1,1\n",
        'a/1.jpg cat\n"b/2 2.png" wild dog\n',
        "id,label\n1,cat\n2 2,wild dog\n",
        "label|name\ncat|1.jpg\nwild dog|2 2.PNG\n",
        "sep=;\nC:\\Users\\me\\a\\1.jpg;cat\nC:\\Users\\me\\b\\2 2.png;wild dog\n",
        "filename, cat, wild dog\na/1.jpg, 1, 0\nb/2 2.png, 0.0, 1.0\n",
        "a/1.jpg,7,cat\nb/2 2.png,8,wild dog\na/1.jpg,7,cat\n",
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
        (
            "a/1.jpg,cat,3\nb/2 2.png,dog,3\n",
            "2 columns could be the label: 2, 3. Choose with --label-column",
        ),
        ("file,label\na/1.jpg,cat, big\nb/2 2.png,cat, small\n", "line 2: has more cells than the header"),
        ('file,label,note\na/1.jpg,cat,"5 inch\nb/2 2.png,dog,ok', "line 2: takes in the rows below it"),
        ("a/1.jpg,cat\nb/2 2.png,\uff43at.\n", "may be one class or two"),
        ("a/1.jpg,cat\nb/2 2.png,\x1b[32mcat\x1b[0m\0\n", "may be one class or two"),
        ("file,size,day\na/1.jpg,1,Mon\nb/2 2.png,2,Tue\n", "could be the label: size, day"),
        ("a/1.jpg,1.5\nb/2 2.png,1.50\n", "may be one class or two"),
        ("file,cat,dog\na/1.jpg,1,1\nb/2 2.png,0,1\n", "line 2: has the classes cat, dog"),
        ("image,mask,label\na/1.jpg,b/2 2.png,cat\n", "each name files.*--path-column"),
        ("path,label,is_valid\na/1.jpg,cat,maybe\n", "must be true or false"),
        ("c/8.jpg,cat\nc/9.jpg,dog\n", "none of its files is in or near its folder"),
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


def labelled(root, labels, header="file,label"):
    names = [f"{number}.jpg" for number in range(len(labels))]
    text = "\n".join([header, *map(",".join, zip(names, labels, strict=True))])
    return list_data(tree(root, " ".join(names), {"t.csv": text}) / "t.csv")


def labels_of(listing):
    return [label for _, label, _ in entries(listing)]


def test_a_whole_number_is_one_class_however_it_is_written(tmp_path):
    assert labels_of(labelled(tmp_path, ["0", "0.0", "1.0", "1"])) == ["0", "0", "1", "1"]


def test_a_word_for_no_label_is_counted_and_left_out_unless_it_is_a_code(tmp_path):
    listing = labelled(tmp_path, ["cat", "NA", "dog", "nan"])
    assert labels_of(listing) == ["cat", "dog"]
    assert listing.warnings[0].startswith("Left out 2 file(s) whose label means that they have none")
    listing = labelled(tmp_path, ["EU", "NA"])
    assert labels_of(listing) == ["EU", "NA"]
    assert listing.warnings[0].startswith("'NA' is taken as a class")


@pytest.mark.parametrize("flags", [("False", "True"), ("0", "1"), ("no", "YES")])
def test_is_valid_gives_the_split(tmp_path, flags):
    listing = labelled(tmp_path, [f"cat,{flag}" for flag in flags], "file,label,is_valid")
    assert entries(listing) == [("train", "cat", "0.jpg"), ("validation", "cat", "1.jpg")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test_tube.csv", "1.jpg,bullet_train\n2.jpg,test_tube"),
        ("train.csv", "1.jpg,bullet_train\n2.jpg,test_tube"),
        ("t.csv", "file,label,camera\n1.jpg,bullet_train,A\n2.jpg,test_tube,A"),
        ("t.csv", "file,label,is_test_tube\n1.jpg,bullet_train,no\n2.jpg,test_tube,yes"),
    ],
)
def test_a_name_that_only_mentions_a_split_gives_none(tmp_path, name, text):
    listing = list_data(
        tree(tmp_path, "bullet_train/1.jpg test_tube/2.jpg", {name: text}), Choices(path_column="1")
    )
    assert [row[:2] for row in entries(listing)] == [("train", "bullet_train"), ("train", "test_tube")]


def test_beside_a_table_of_training_files_a_mention_of_a_split_is_enough(tmp_path):
    texts = {"train.csv": "1.jpg,cat\n2.jpg,dog", "test_final.csv": "3.jpg,cat"}
    listing = list_data(tree(tmp_path, "1.jpg 2.jpg 3.jpg", texts))
    assert [split for split, *_ in entries(listing)] == ["test", "train", "train"]


def test_a_folder_that_may_be_a_split_is_named(tmp_path):
    texts = {"t.csv": "1.jpg,cat\n2.jpg,dog\n3.jpg,cat"}
    listing = list_data(tree(tmp_path, "train/1.jpg train/2.jpg test_final/3.jpg", texts))
    assert listing.class_names == ["cat", "dog"]
    assert listing.warnings[0].startswith("test_final/ may hold a split, but gives none.")


def test_an_empty_column_after_the_labels_is_named(tmp_path):
    listing = labelled(tmp_path, ["cat,", "dog,"], "file,species,breed")
    assert labels_of(listing) == ["cat", "dog"]
    assert listing.warnings == ["The labels are those in column species, as breed is empty."]


def test_a_missing_file_is_not_taken_for_its_namesake(tmp_path):
    rows = "cat/1.jpg,cat\ncat/2.jpg,cat\ndog/1.jpg,dog\ndog/2.jpg,dog"
    listing = list_data(tree(tmp_path, "x/cat/1.jpg x/dog/1.jpg x/dog/2.jpg", {"t.csv": rows}) / "t.csv")
    assert listing.paths == ["x/cat/1.jpg", "x/dog/1.jpg", "x/dog/2.jpg"]
    assert listing.warnings == ["Left out 1 file(s) that are listed but do not exist, such as cat/2.jpg."]


@pytest.mark.parametrize(("name", "remedy"), [("data.ZIP", "Unpack it"), ("labels.xlsx", "Save it as CSV")])
def test_a_file_that_is_no_table_is_called_what_it_is(tmp_path, name, remedy):
    (tmp_path / name).write_bytes(b"PK\3\4\xff")
    for data in (tmp_path / name, tmp_path):
        with pytest.raises(InputError, match=f"{name}: .*{remedy}"):
            list_data(data)
