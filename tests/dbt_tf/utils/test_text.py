import io
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_tf.reporting import charts
from dbt_tf.reporting.rows import markdown
from dbt_tf.utils import progress
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.text import encodable, printable

NAME = "猫\x1b[2J\r\n\u202ecaf\udce9 $\\x$"
SHOWN = r"猫\x1b[2J\r\n\u202ecaf\xe9 $\x$"


@given(st.binary(), st.sampled_from(["ascii", "utf-8"]))
def test_a_names_bytes_give_the_same_text_in_any_locale(name, locale):
    assert encodable(name.decode(locale, "surrogateescape")) == name.decode("utf-8", "backslashreplace")


@pytest.mark.parametrize("text", ["été 猫\u00a0👩\u200d🌾", r"C:\new\1.jpg", SHOWN])
def test_ordinary_text_is_left_alone(text):
    assert printable(text) == text


def test_half_a_character_from_json_is_escaped():
    assert encodable("a\ud83d") == r"a\ud83d"


def test_messages_bars_and_errors_show_a_name_on_one_line(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    progress.warn(NAME)
    progress.progress_bar(NAME, total=1).close()
    warning, bar, _ = capsys.readouterr().err.split("\n")
    assert warning == f"warning: {SHOWN}"
    assert bar.startswith(f"{SHOWN} 0/1")
    assert str(InputError(NAME)) == SHOWN


def test_a_name_stays_in_its_cell():
    assert markdown(["a|b"], [[NAME]]).splitlines()[::2] == [
        r"| a\|b".ljust(len(SHOWN) + 3) + "|",
        f"| {SHOWN} |",
    ]


def test_a_chart_with_any_title_is_valid_svg():
    svg = charts.curve(NAME[1:], {"dbt": np.eye(2)})
    assert ElementTree.parse(io.BytesIO(svg)).getroot().tag.endswith("svg")
    assert SHOWN[1:] in svg.decode()
