import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import filelock
import made_up
import numpy as np
import pytest
from scipy import stats

from dbt_tf.utils.errors import InputError
from experiments.study import __main__ as study
from experiments.study import ledger, page, plan, plot, schedule, tables
from experiments.study.design import Arm, Block, PatchSet, Stage
from experiments.study.ledger import Ledger

PAGE = Path(__file__).parents[2] / "docs" / "results.md"
ARMS = [Arm("baseline", "baseline"), Arm("dbt", "dbt")]
STAGE = Stage("trial", ("validation", "test"), [Block(plan.CIFAR10, ARMS, range(4))])


def entered(path, accuracies):
    for trial, accuracy in zip(STAGE.trials(), accuracies, strict=False):
        gates = {"test/softmax_auroc": 0.5} | (
            {"test/detector_auroc": accuracy} if trial.arm is ARMS[1] else {}
        )
        ledger.append(path, trial, {"test/accuracy": accuracy, **gates})
    return path


def test_the_page_shows_the_committed_scores():
    assert page.with_tables(PAGE, Ledger.read(PAGE.with_suffix(".jsonl"))) == PAGE.read_bytes()


def test_every_committed_run_has_the_fingerprint_of_its_trial_or_a_finished_stage():
    lines = Ledger.read(PAGE.with_suffix(".jsonl")).lines
    trials = {trial.name: trial for stage in plan.STAGES.values() for trial in stage.trials()}
    for name in lines.keys() & trials.keys():
        assert lines[name]["recipe"] == trials[name].fingerprint(), name
    assert {name.partition("/")[0] for name in lines.keys() - trials.keys()} == set(plan.FINISHED_STAGES)


def test_the_command_prints_a_stage_from_a_file_that_also_holds_finished_ones(capsys):
    study.main(["replicate", "--scores", str(PAGE.with_suffix(".jsonl"))])
    lines = Ledger.read(PAGE.with_suffix(".jsonl")).lines
    runs = [lines[f"replicate/cifar10/baseline/seed-{seed}"]["scores"] for seed in range(10)]
    accuracies, gates = capsys.readouterr().out.split("Gates:")
    for table, name in ((accuracies, "test/accuracy"), (gates, "test/softmax_auroc")):
        assert f"| {100 * np.mean([run[name] for run in runs]):.2f} ±" in table


def test_the_exit_that_is_confirmed_is_the_one_that_gained_most():
    scores, gains = Ledger.read(PAGE.with_suffix(".jsonl")), {}
    for block in plan.EXITS.blocks:
        for contrast in block.contrasts:
            ours, theirs = (plan.EXITS.named(f"*/{block.problem.name}/{arm}/*") for arm in contrast)
            stopped = [[scores.scores(trial)["test/stopped"] for trial in arm] for arm in (ours, theirs)]
            if stats.ttest_rel(*stopped).confidence_interval().low > 0:
                gains[block.problem.name, contrast] = np.subtract(*stopped).mean()
    (block,) = plan.EXITS_AGAIN.blocks
    assert max(gains, key=gains.get) == (block.problem.name, *block.contrasts)


@pytest.mark.parametrize("again", [plan.EXITS_AGAIN, plan.FACES_AGAIN], ids=lambda stage: stage.name)
def test_a_confirmation_has_seeds_of_its_own(again):
    fresh = {trial.seed for trial in again.trials()}
    for stage in plan.STAGES.values():
        assert fresh.isdisjoint(trial.seed for trial in stage.trials()) == (stage is not again)


def test_the_plot_has_a_panel_for_each_stage_with_a_pair(tmp_path):
    scores = Ledger.read(entered(tmp_path / "s.jsonl", [0.5, 0.52, 0.6, 0.63]))
    picture = plot.forest_plot({"Begun": STAGE, "Not begun": plan.RESNET110}, scores)
    words = set(ElementTree.fromstring(picture).itertext())
    assert {"Begun", "dbt, 2 of 4 seeds"} <= words
    assert "Not begun" not in words
    with pytest.raises(InputError, match="no pair of runs"):
        plot.forest_plot({"Not begun": plan.RESNET110}, scores)


def test_a_gain_is_that_of_a_paired_t_test_over_the_whole_pairs(tmp_path):
    scores = Ledger.read(entered(tmp_path / "s.jsonl", [0.5, 0.52, 0.6, 0.63, 0.7, 0.725, 0.9]))
    low, high = stats.ttest_rel([52, 63, 72.5], [50, 60, 70]).confidence_interval()
    *_, row = tables.accuracy_table(STAGE, scores).splitlines()
    cells = [cell.strip() for cell in row.split("|")]
    assert [cells[3], *cells[5:7]] == ["3 of 4", f"+2.50 ± {(high - low) / 2:.2f}", "unfinished"]
    shorter = replace(STAGE, blocks=[replace(STAGE.blocks[0], seeds=range(3))])
    assert "| better " in tables.accuracy_table(shorter, scores)
    assert "`dbt`, detector" in (gate := tables.gate_table(STAGE, scores).splitlines()[-1])
    assert "+12.50 ±" in gate


def test_a_contrast_sets_each_arms_own_gate_against_the_others(tmp_path):
    scores = Ledger.read(entered(tmp_path / "s.jsonl", [0.6, 0.62, 0.7, 0.74]))
    turned = replace(STAGE, blocks=[replace(STAGE.blocks[0], contrasts=[("baseline", "dbt")])])
    cells = [cell.strip() for cell in tables.contrast_table(turned, scores).splitlines()[-1].split("|")]
    assert cells[2:5] == ["`baseline`", "`dbt`", "2 of 4"]
    assert [cell.split()[0] for cell in cells[5:7]] == ["-3.00", "-18.00"]


def test_an_exits_table_sets_each_head_against_the_one_fitted_afterwards(tmp_path):
    for trial, (accuracy, stopped) in zip(
        plan.EXITS.named("*/faces/*-3/seed-40[01]"),
        [(0.9, 0.8), (0.88, 0.7), (0.9, 0.9), (0.9, 0.6)],
        strict=True,
    ):
        scores = {"test/accuracy": accuracy, "test/stopped": stopped, "test/refiltered": stopped / 2}
        ledger.append(tmp_path / "s.jsonl", trial, scores)
    rows = tables.exit_table(plan.EXITS, Ledger.read(tmp_path / "s.jsonl")).splitlines()[2:]
    assert [[cell.split()[0] for cell in row.split("|")[5:9]] for row in rows[:3]] == [
        ["85.00", "65.00", "+20.00", "unfinished"],
        ["42.50", "32.50", "+10.00", "unfinished"],
        ["90.00", "89.00", "+1.00", "unfinished"],
    ]
    assert "not run" in rows[3]
    assert sum("Kin kept" in row for row in rows) == 2  # only CIFAR-10 has any


def test_a_tuned_stage_waits_for_its_tuning_and_gives_every_arm_the_best_settings(tmp_path):
    scores, made = tmp_path / "s.jsonl", []
    for stage, trial in schedule.claim_trials(plan.RESNET110, "*/cifar100/*", tmp_path, scores):
        best = trial.recipe().weight_decay == 2e-3
        ledger.append(scores, trial, {f"{stage.splits[0]}/accuracy": 0.6 if best else 0.5})
        made.append(trial)
    assert made[:4] == plan.TUNING.trials()
    assert {trial.recipe().weight_decay for trial in made[4:]} == {2e-3}
    assert [trial.arm.name for trial in made[4:]] == ["baseline", "dbt", "detection-off"] * 5
    assert not list(schedule.claim_trials(plan.RESNET110, "*/cifar100/*", tmp_path, scores))


def test_a_stage_that_only_ranks_shows_each_seed_and_no_finding(tmp_path):
    scores = Ledger.read(entered(tmp_path / "s.jsonl", [0.5, 0.52, 0.6, 0.59, 0.7]))
    *_, first, second = tables.accuracy_table(replace(STAGE, ranks_only=True), scores).splitlines()
    cells = [row.split("|")[2].strip() for row in (first, second)]
    assert cells == ["60.0 (50.0, 60.0, 70.0)", "+0.5 (+2.0, -1.0)"]


def test_the_papers_gains_are_in_accuracy_whether_it_prints_that_or_the_error():
    assert plot.paper_gain("cifar10") == pytest.approx(8.20 - 6.86)
    assert plot.paper_gain("faces") == pytest.approx(99.12 - 98.46)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda line: line[:-9], "line 1: damaged"),
        (lambda line: line + line, "line 2: repeats the run"),
        (lambda line: line.replace("0.25", "25"), "scores from 0 to 1"),
        (lambda line: line.replace('"format": 1', '"format": 2'), "by a newer dbt-tf"),
        (lambda line: line.replace('"recipe": "', '"recipe": "0'), "other settings than the plan's"),
        (lambda line: line.replace("test/accuracy", "accuracy"), "lacks test/accuracy"),
    ],
)
def test_a_wrong_ledger_is_refused(tmp_path, change, said):
    path = entered(tmp_path / "s.jsonl", [0.25])
    path.write_text(change(path.read_text()))
    with pytest.raises(InputError, match=f"s.jsonl.*{said}"):
        tables.accuracy_table(STAGE, Ledger.read(path))


@pytest.mark.parametrize("stage", ["trial", "screening", "exits"])
def test_the_page_leaves_no_run_out(tmp_path, stage):
    ledger.append(tmp_path / "s.jsonl", replace(STAGE.trials()[0], stage=stage), {"test/accuracy": 0.25})
    with pytest.raises(InputError, match=f"{stage}/cifar10/baseline/seed-0, which the plan lacks"):
        page.with_tables(PAGE, Ledger.read(tmp_path / "s.jsonl"))


@pytest.mark.slow
def test_a_stage_makes_the_runs_that_nobody_has_and_keeps_only_its_splits(tmp_path, monkeypatch, capsys):
    (tmp_path / "faces").mkdir()
    made_up.write_faces(tmp_path / "faces")
    for number in range(4):
        made_up.save(tmp_path / "photos" / f"{number}.png", made_up.texture([3, number], 64, 64))
    settings = ("steps=2", "batch_size=4", "image_size=16")
    problem = replace(
        plan.FACES, data="faces", settings=settings, inside="", outside={"validation": ["photos"]}
    )
    stage = Stage(
        "trial", ("validation",), [Block(problem, ARMS, range(2))], noise=PatchSet("noise", ("photos",), 4)
    )
    monkeypatch.setitem(plan.STAGES, "trial", stage)
    done, wanted, *_ = stage.trials()
    ledger.append(
        scores := tmp_path / "s.jsonl", done, {"validation/accuracy": 0.25, "validation/softmax_auroc": 0.5}
    )
    out = tmp_path / "out"
    flags = ["--samples", tmp_path, "--out", out, "--scores", scores, "--only", "*/seed-0"]
    with filelock.FileLock(out / f"{wanted.name}.lock"):
        study.main(["trial", *map(str, flags)])
    assert "another process is making it" in capsys.readouterr().err
    study.main(["trial", *map(str, flags)])

    found = Ledger.read(scores)
    assert list(found.lines) == [done.name, wanted.name]
    accuracy = json.loads((out / wanted.name / "results.json").read_text())["metrics"]["validation/accuracy"]
    names = {f"validation/{name}" for name in ("accuracy", "detector_auroc", "softmax_auroc")}
    assert found.scores(wanted).keys() == names
    assert np.isclose(found.scores(wanted)["validation/accuracy"], accuracy)
    assert f"{100 * accuracy - 25:+.2f}" in capsys.readouterr().out
