"""Another program may keep a file under the name that marks a folder as ours."""

import pytest
from made_up import write_noise, write_speakers

from data_prep import align, background, digits, silence


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "text", ['{"level": 3}', '{"format": 1, "level": 3}', '{"format": "wav"}', "[1, 2]", "level: 3", ""]
)
@pytest.mark.parametrize(
    ("command", "write_source", "marker"),
    [
        (background, write_noise, "noise.json"),
        (silence, write_speakers, "noise.json"),
        (align, write_noise, "aligned.json"),
        (digits, None, "digits.json"),
    ],
    ids=["background", "silence", "align", "digits"],
)
def test_a_folder_with_a_foreign_marker_is_refused_and_left_as_it_was(
    tmp_path, capsys, command, write_source, marker, text
):
    sources = [str(write_source(tmp_path / "source"))] if write_source else []
    (out := tmp_path / "out").mkdir()
    for name in ("manifest.csv", "landmarks.csv", "000.jpg"):
        (out / name).write_text("the user's own")
    (out / marker).write_text(text)
    before = contents(out)
    with pytest.raises(SystemExit) as stopped:
        command.main([*sources, "--out", str(out)])
    (line,) = capsys.readouterr().err.splitlines()
    assert stopped.value.code
    assert all(part in line for part in (f"--out {out}", marker, "Choose a new or empty folder"))
    assert contents(out) == before
