from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_tf.data.formats import lists
from dbt_tf.utils.errors import InputError

ROWS = [["1", "a/b.wav"], ["2", "c/d.wav"]]


def read(path):
    return [row.cells for row in lists.read_rows(path, r"\d \S+", "a set and a path")]


@given(
    separator=st.sampled_from([" ", "\t", ",", ", ", ";", "|", "   "]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n", ",,\n"]),
    start=st.sampled_from(["", "\ufeff", "My list\n\nset,path\n"]),
    quote=st.sampled_from(["", '"']),
    slash=st.sampled_from("/\\"),
)
def test_a_list_reads_alike_however_it_was_saved(tmp_path_factory, separator, ending, start, quote, slash):
    lines = [separator.join(quote + cell.replace("/", slash) + quote for cell in row) for row in ROWS]
    (path := tmp_path_factory.mktemp("list") / "list").write_bytes((start + ending.join(lines)).encode())
    assert read(path) == ROWS


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        ("1, 1, a/1, b/2, 1", ["1", "1", "a/1", "b/2", "1"]),
        ("a.jpg\t10,20 30,40", ["a.jpg", "10", "20", "30", "40"]),
        ("a\N{NO-BREAK SPACE}1 ;; | 2 ", ["a", "1", "2"]),
        ('"Smith, J;|.jpg"\t1 "2"', ["Smith, J;|.jpg", "1", "2"]),
        ('"the ""Rock"".jpg","",1', ['the "Rock".jpg', "1"]),
    ],
)
def test_separators_mix_and_quotes_protect_them(line, cells, tmp_path):
    (tmp_path / "list").write_text(f"\n{line}\n", encoding="utf-8")
    (row,) = lists.read_rows(tmp_path / "list", " ".join([r"\S+"] * len(cells)), "cells")
    assert (row.line, row.cells) == (2, cells)


def test_a_row_comes_before_the_next_line_is_judged(tmp_path):
    (tmp_path / "list").write_text("1 a\n2 " + "b" * lists.MAX_LINE)
    rows = lists.read_rows(tmp_path / "list", r"\d \S+", "a set and a path")
    assert next(rows).cells == ["1", "a"]
    with pytest.raises(InputError, match="line 2: is longer than 10,000 characters"):
        next(rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 a\n\nb\n", "list line 3: expected a set and a path"),
        (b"a\nb\nc\nd\n1 a\n", "list line 4: expected"),
        (b"set path\n1\n2 b\n", "list line 2: expected a set and a path, but found '1'"),
        (b"NA 2 3\n2 b\n", "list line 1: expected"),
        (b'"1 a\n2 b"\n', "list line 1: has a quote that does not enclose a whole cell"),
        (b'1 a\n"2 b"\n', "list line 2: expected"),
        (b"title\n", "has no rows"),
        ("1 a".encode("utf-16"), "not UTF-8"),
        (b"1 a\n" * 20, "larger than the limit"),
    ],
)
def test_a_bad_list_is_named(content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "MAX_BYTES", 50)
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "list")


def test_names_match_in_any_case_unless_that_is_ambiguous():
    names, row = lists.Names(["Ada", "Bo", "BO"], Path("people")), lists.TextRow(Path("list"), 4, [])
    assert [names.find(name, row) for name in ("ADA", "Bo", "BO")] == [0, 1, 2]
    with pytest.raises(InputError, match="list line 4: bo could be any of 2"):
        names.find("bo", row)
    with pytest.raises(InputError, match="Cy is not in people"):
        names.find("Cy", row)
