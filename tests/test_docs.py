import dataclasses
import re
from pathlib import Path

import pytest

from dbt_tf import backbones
from dbt_tf.recipes.recipe import (
    KINDS,
)

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_library_examples_run_in_order_and_learn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, *others = re.findall(r"```python\n(.*?)```", text("docs/library.md"), re.DOTALL)
    exec(first, names := {})
    assert names["model"].history.history["accuracy"][-1] > 0.9
    for example in others:
        exec(example, names)


def section(name, heading):
    return text(name).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def names_in_first_column(markdown):
    return set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", markdown, re.MULTILINE))))


def test_the_table_of_settings_lists_exactly_the_recipes():
    settings = {field.name for recipe in KINDS.values() for field in dataclasses.fields(recipe)}
    assert names_in_first_column(section("docs/reference.md", "Settings")) == settings - {"method", "seed"}


def test_the_table_of_backbones_lists_them_all():
    assert names_in_first_column(section("docs/library.md", "Backbones")) == set(backbones.names())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target).lower().replace("`", ""), re.MULTILINE)
            assert anchor in [heading.replace(" ", "-") for heading in headings]
