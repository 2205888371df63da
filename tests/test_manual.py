"""Runs every block of code in the manual, in its page's order, and checks the output that the page shows."""

import contextlib
import io
import re
import shlex
from importlib.metadata import metadata
from pathlib import Path

import commands
import manual_files
import pytest
import tensorflow as tf
from local_hub import require_hub
from networks import backbone, rows

from dbt_tf.faces.public import PublicModel

ROOT = Path(__file__).parents[1]

# Each page with the files that its examples name.
PAGES = {
    "README.md": [manual_files.animals, manual_files.people, manual_files.paper, manual_files.noise],
    "docs/library.md": [],
    "docs/own-data.md": [manual_files.animals],
    "docs/deploy.md": [manual_files.animals],
    "docs/recordings.md": [manual_files.birds],
    "docs/faces.md": [manual_files.people],
    "docs/reproducing.md": [manual_files.paper],
}

# What is added to the commands that would take minutes or days. Their output is not compared.
_TWO_STEPS = "--set steps=2 batch_size=8"
SHORTER = {
    "experiments.quickstart": _TWO_STEPS,
    "experiments.face_ms1mv2": f"--preset small {_TWO_STEPS}",
    "experiments.reproduce --table 3 --ms1mv2": f"--preset small --seeds 1 {_TWO_STEPS}",
    "data_prep.background": "--count 60",
    "dbt_tf compare": f"--seeds 2 {_TWO_STEPS}",
}


def blocks(page):
    return re.findall(r"```(\w*)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def run_line(line):
    """Return what a line of shell prints, or None if it was shortened."""
    command, _, file = " ".join(shlex.split(line, comments=True)).partition(" > ")
    if command.startswith("docker run"):  # its command runs here, and .ci/image runs the image
        command = re.sub(r"/(data|runs)/", "", command.partition(" dbt-tf ")[2])
    if not (found := re.fullmatch(r"(?:python -m (?!venv)|(?=dbt-tf ))(.*)", command)):
        check_set_up(command)
        return ""
    command = re.sub("^dbt-tf", "dbt_tf", found[1])
    flags = next((flags for start, flags in SHORTER.items() if command.startswith(start)), "")
    printed = commands.run(f"{command} {flags}")
    if file:
        Path(file).write_text(printed)
    return None if flags else printed


def check_set_up(command):
    """A test cannot install, build or test. It can see that the extras exist, or that CI has the command."""
    if found := re.fullmatch(r"pip install (?:-\w+ )?\.\[(.*)\]", command):
        assert {*found[1].split(",")} <= {*metadata("dbt-tf").get_all("Provides-Extra")}
    else:
        scripts = "".join((ROOT / ".ci" / name).read_text() for name in ("run", "image"))
        assert command.partition(" --tag")[0] in scripts, f"nothing runs {command!r}"


def run_block(language, code, names):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        if language == "python":
            exec(code, names)
            return out.getvalue()
        lines = re.split(r"\n| && ", code.replace("\\\n", " ").strip())
        printed = [run_line(line.strip().removeprefix(".venv/bin/")) for line in lines]
    return None if None in printed else out.getvalue() + "".join(printed)


def without_figures(text):
    """Figures differ a little from one processor to another, and with them the widths of columns."""
    return " ".join(re.sub(r"[-+]?\d[\d.,]*|-{2,}", "#", text).split())


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples_run_and_print_what_it_shows(page, request, tmp_path, monkeypatch):
    if PAGES[page]:
        samples = request.getfixturevalue("samples")
        for make in PAGES[page]:
            make(samples, tmp_path)
        monkeypatch.setattr(PublicModel, "downloaded", lambda model: samples / "models" / model.file)
    if manual_files.animals in PAGES[page]:
        require_hub("facebook/dinov2-small")
    if manual_files.birds in PAGES[page]:
        require_hub("openai/whisper-tiny")
    monkeypatch.chdir(tmp_path)
    x, y = rows([0, 1, 2, 3, -1, -1])
    batches = tf.data.Dataset.from_tensors((x[:4], y[:4]))
    names = {"backbone": backbone(), "labelled_batches": batches, "noise_examples": x[4:]}
    printed = ""
    for language, code in blocks(page):
        if language != "text":
            printed = run_block(language, code, names)
        elif printed is not None:
            for part in code.split("...\n"):
                assert without_figures(part) in without_figures(printed), printed
    if page == "README.md":
        assert names["model"].history.history["detection_loss"][0] > 0
    if page == "docs/library.md":
        assert names["history"].history["accuracy"][-1] > 0.9
        assert names["history"].history["val_accuracy"][-1] > 0.8


def test_no_other_page_has_code_that_nothing_runs():
    others = {x.relative_to(ROOT).as_posix() for x in [ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]}
    with_code = {page for page in others - {*PAGES} if {x for x, _ in blocks(page)} & {"sh", "python", ""}}
    assert with_code == {"docs/architecture.md"}  # whose example is in test_docs.py
