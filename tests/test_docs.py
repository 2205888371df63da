import dataclasses
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from made_up import write_classes

import dbt_tf
from dbt_tf import backbones
from dbt_tf.kinds import KINDS
from dbt_tf.runs.folder import RunFolder
from dbt_tf.runs.measurements import read_report_data

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def examples(name):
    return re.findall(r"```python\n(.*?)```", text(name), re.DOTALL)


def section(name, heading):
    return text(name).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def names_in_first_column(markdown):
    return set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", markdown, re.MULTILINE))))


def test_the_table_of_settings_lists_exactly_the_recipes():
    recipes = [kind.recipe for name, kind in KINDS.items() if name != "keras"]  # nobody sets that one
    settings = {field.name for recipe in recipes for field in dataclasses.fields(recipe)}
    assert names_in_first_column(section("docs/reference.md", "Settings")) == settings - {"method", "seed"}


def test_the_changelog_starts_with_this_version():
    assert re.search("^## (.*)", text("CHANGELOG.md"), re.MULTILINE)[1] == dbt_tf.__version__


def test_the_table_of_backbones_lists_them_all():
    assert names_in_first_column(section("docs/reference.md", "Backbones")) == set(backbones.names())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target).lower().replace("`", ""), re.MULTILINE)
            assert anchor in [re.sub("[?:']", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.exhaustive
def test_the_architectures_example_adds_a_method_with_one_file_and_one_line(tmp_path):
    source, line = examples("docs/architecture.md")
    package = shutil.copytree(ROOT / "dbt_tf", tmp_path / "dbt_tf")
    (package / "modeling/quiet.py").write_text(source)
    table = package / "recipes/methods.py"
    table.write_text(table.read_text().replace("METHODS = {\n", "METHODS = {\n" + line))
    write_classes(tmp_path / "photos")
    flags = "train photos --out run --method quiet --set steps=2 batch_size=4"
    subprocess.run([sys.executable, "-m", "dbt_tf", *flags.split()], cwd=tmp_path, check=True)

    curves = read_report_data(RunFolder(tmp_path / "run")).curves
    total, *parts = (curves[f"train/{name}loss"][0][1] for name in ("", "detection_", "classification_"))
    assert total - sum(parts) > 0.1  # the new term, which is 0 in DBT
