import csv
import io
import json

from dbt_tf.reporting.rows import WRITERS

NAMES = ["=1+1.jpg", '猫, "b".jpg', "a\x1b[2J\n|.jpg"]


def written(kind):
    records = ({"file": name, "label": "-1", "accepted": True, "embedding": [0.6, -0.8]} for name in NAMES)
    WRITERS[kind](records, out := io.StringIO())
    return out.getvalue()


def test_json_gives_names_back_whole():
    assert [record["file"] for record in json.loads(written("json"))] == NAMES


def test_in_csv_and_tables_a_name_stays_text_on_one_line():
    header, *rows = csv.reader(io.StringIO(written("csv")))
    assert header == ["file", "label", "accepted", "embedding_0", "embedding_1"]
    assert rows[0] == ["'=1+1.jpg", "-1", "true", "0.6", "-0.8"]
    assert [row[0] for row in rows[1:]] == [NAMES[1], r"a\x1b[2J\n|.jpg"]
    assert len(written("table").splitlines()) == 2 + len(NAMES)
