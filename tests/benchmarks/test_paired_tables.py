import json
import re
from pathlib import Path

import pytest
from commands import run
from scipy import stats

from benchmarks.paired_tables import stage_tables

DOCS = Path(__file__).parents[2] / "docs"


def entered(path, **accuracies_by_arm):
    for arm, accuracies in accuracies_by_arm.items():
        for seed, accuracy in accuracies.items():
            line = {
                "format": 1,
                "run": f"trial/cifar10/{arm}/seed-{seed}",
                "scores": {"test/accuracy": accuracy},
            }
            with path.open("a") as file:
                print(json.dumps(line), file=file)
    return path


def rows_of(table):
    rows = [line.split("|")[1:-1] for line in table.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row] for row in rows[2:]]


def test_a_gain_is_that_of_a_paired_t_test_over_the_whole_pairs(tmp_path):
    dbt, baseline = {2: 0.725, 0: 0.52, 1: 0.63, 3: 0.9}, {0: 0.5, 1: 0.6, 2: 0.7, 4: 0.1}
    scores = entered(tmp_path / "s.jsonl", dbt=dbt, baseline=baseline)
    low, high = stats.ttest_rel([52, 63, 72.5], [50, 60, 70]).confidence_interval()
    margin = f"{(high - low) / 2:.2f}"
    gains = [row[-2:] for row in rows_of(stage_tables(scores))]
    assert gains == [[f"+2.50 ± {margin}", "`baseline`, on 3 seed(s)"], ["", ""]]
    assert rows_of(stage_tables(scores, against="dbt"))[1][-2] == f"-2.50 ± {margin}"


def test_the_page_shows_every_arm_of_the_replication_beside_its_name():
    page = (DOCS / "results.md").read_text(encoding="utf-8").splitlines()
    rows = rows_of(stage_tables(DOCS / "results.jsonl", "replicate"))
    accuracies = [row for row in rows if row[1] == "test/accuracy"]
    assert len(accuracies) >= 2
    for _, _, arm, _, mean, gain, _ in accuracies:
        assert any(arm in line and mean in line and gain in line for line in page), (arm, mean, gain)


def test_the_pages_figures_are_those_of_the_committed_scores():
    page = (DOCS / "results.md").read_text(encoding="utf-8")
    study = page[page.index("### From scratch") : page.index("### In fine-tuning")]
    scores = DOCS / "results.jsonl"
    tables = stage_tables(scores) + stage_tables(scores, "exits*", against="afterwards-3")
    shown, stored = ({*re.findall(r"-?[\d.]+ ± \d+\.\d+", text)} for text in (study, tables))
    assert len(shown) > 25
    assert shown <= stored


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda line: line[:-9], "line 1: damaged"),
        (lambda line: line + line, "line 2: repeats the run"),
        (lambda line: line.replace("0.25", "25"), "scores from 0 to 1"),
        (lambda line: line.replace("/seed-0", ""), "a run's name"),
        (lambda line: line.replace('"format": 1', '"format": 2'), "by a newer dbt-tf"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, change, said):
    scores = entered(tmp_path / "s.jsonl", baseline={0: 0.25})
    scores.write_text(change(scores.read_text()))
    with pytest.raises(ValueError, match=f"s.jsonl.*{said}"):
        stage_tables(scores)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("scores --stage other", "has no stage other. It has: trial"),
        ("scores --against dbt", "--against dbt: is no arm of trial"),
        ("scores animals", "needs --samples"),
        ("animal", "invalid choice: 'animal'"),
    ],
)
def test_a_wrong_argument_is_refused(tmp_path, capsys, words, said):
    scores = entered(tmp_path / "s.jsonl", baseline={0: 0.25})
    with pytest.raises(SystemExit, match="2"):
        run(f"benchmarks {words} --scores {scores}")
    assert said in capsys.readouterr().err
