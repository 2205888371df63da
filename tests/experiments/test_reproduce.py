"""`reproduce` makes three tiny face runs once. The tables and the scoring commands then read them."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from made_up import TINY, crop, save, write_ijb, write_noise, write_ytf
from PIL import Image
from scipy import stats

from dbt_tf.data.formats.pairs import bin_bytes, read_bin
from dbt_tf.training.costs import Cost
from experiments import angles, distractors, face_ms1mv2, ijb, receptive_fields, reproduce, ytf
from experiments.tables.paper import TABLES
from experiments.tables.sizes import PAPER, differences

pytestmark = pytest.mark.slow

SETTINGS = sorted(set(TINY.settings()) - set(face_ms1mv2.SMALL.settings()))
BASELINE, DBT = "small/face_ms1mv2-ms1mv2-baseline", "small/face_ms1mv2-ms1mv2-dbt-animals"


def table(number, out, flags, capsys):
    reproduce.main(f"--table {number} --out {out} --preset small {flags} --set {' '.join(SETTINGS)}".split())
    printed = capsys.readouterr()
    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in printed.out.splitlines() if "|" in line
    ]
    return {(row[0], row[1]): row[2:] for row in rows}, printed


@pytest.fixture(scope="module")
def home(tmp_path_factory, faces, noise):
    home = tmp_path_factory.mktemp("home")
    write_ijb(home / "ijbb")
    write_ytf(home / "ytf")
    write_noise(home / "animals", count=3)
    for shot in (3, 4, 5):  # twins of the first probe's images
        save(home / "distractors" / f"{shot}.png", crop(0, shot))
    save(home / "distractors" / "mean.png", (crop(0, 3) + (0.75 * crop(0, 4) + 0.5 * crop(0, 5)) / 2) / 1.625)
    flags = f"--table 2 --out {home} --preset small --ms1mv2 {faces} --noise {noise}".split()
    flags += [f"--{name}={home / name}" for name in ("ijbb", "animals", "distractors")]
    reproduce.main([*flags, "--set", *SETTINGS])
    return home


def test_without_data_it_prints_what_the_folder_holds(home, capsys):
    cells, printed = table(2, home, "", capsys)
    stored = json.loads(next((home / DBT).glob("seed-0/evaluations/distractors-*.json")).read_text())
    assert cells["dbt", "all probes"][:3] == [
        "81.11",
        f"{100 * stored['metrics']['distractors/rank1']:.2f}",
        "1",
    ]
    assert cells["baseline", "hard subset"][:2] == ["0.04", "0.00"]
    assert cells["baseline, next seed", "hard subset"][2] == "1"
    assert "Not the paper's recipe" in printed.out
    assert "**Not the paper's data**" in printed.out.partition("|")[0]
    assert "--distractors is not the paper's: it has 4 images, not 3,000." in printed.out
    assert "ms1mv2: trained on 56 examples of 14 classes" in printed.out
    assert (home / "small" / "table-2.md").read_text(encoding="utf-8") == printed.out


def test_tables_share_runs_and_say_what_was_not_run(home, faces, capsys):
    cells, printed = table(5, home, f"--ms1mv2 {faces} --ijbb {home}/ijbb --seeds 2", capsys)
    assert "step " not in printed.err
    assert cells["ResNet-100, baseline", "IJB-B 1e-1"][2] == "2"
    assert cells["ResNet-100, baseline", "IJB-C 1e-1"][1] == "not run: needs --ijbc"
    assert cells["ResNet-100, dbt", "IJB-B 1e-4"] == ["84.91", "not run: needs --noise", "", "+1.94", ""]
    cells, _ = table(3, home, f"--ms1mv2 {faces} --only *casia*", capsys)
    assert cells["ResNet-100, baseline", "CALFW"][1] == "not run: no calfw.bin in --ms1mv2"


def test_a_finished_run_is_scored_again_when_its_test_data_changes(home, faces, tmp_path, capsys):
    shutil.copytree(home / BASELINE, tmp_path / BASELINE)
    data = shutil.copytree(faces, tmp_path / "faces")
    (before, _), pairs = table(3, tmp_path, "", capsys), read_bin(data / "lfw.bin")
    (data / "lfw.bin").write_bytes(bin_bytes(replace(pairs, same=~pairs.same)))
    after, printed = table(3, tmp_path, f"--ms1mv2 {data}", capsys)
    assert "resuming after step 4" in printed.err
    assert after["ResNet-100, baseline", "LFW"][1] != before["ResNet-100, baseline", "LFW"][1]


def test_a_table_of_errors_gives_paired_differences_with_students_interval(tmp_path, capsys):
    accuracies = {"background-class": [0.70, 0.80, 0.75], "dbt": [0.72, 0.81, 0.78]}
    for method, values in accuracies.items():
        for seed, value in enumerate(values):
            (run := tmp_path / f"paper/cifar-cifar10-{method}/seed-{seed}").mkdir(parents=True)
            recipe = TABLES[10].cells[0].run.experiment.presets["paper"].as_json() | {
                "method": method,
                "seed": seed,
            }
            results = {"metrics": {"test/top1_accuracy": value}, "warnings": [], "steps": 64_000}
            description = {"recipe": recipe, "fingerprints": {}, "examples": 9, "classes": 3}
            (run / "recipe.json").write_text(json.dumps({"format": 1, **description}))
            (run / "results.json").write_text(json.dumps({"format": 1, "training_seconds": 1, **results}))
    reproduce.main(f"--table 10 --out {tmp_path} --seeds 4".split())
    (line,) = (
        x for x in capsys.readouterr().out.splitlines() if "ResNet-110, dbt " in x and "CIFAR-10 " in x
    )
    low, high = stats.ttest_rel(*accuracies.values()).confidence_interval()
    assert [cell.strip() for cell in line.split("|")[5:8]] == [
        "3",
        "-0.40",
        f"-2.00 ± {50 * (high - low):.2f}",
    ]
    assert "| 23.00 ± " in line


def test_a_dry_run_says_how_the_data_differs_and_what_the_runs_cost(tmp_path, faces, noise, capsys):
    _, printed = table(3, tmp_path, f"--ms1mv2 {faces} --noise {noise} --seeds 2 --dry-run", capsys)
    assert (
        "--ms1mv2 is not the paper's: it has 96 examples, not 5,822,653; 24 classes, not 85,742"
        in printed.err
    )
    assert "0 pairs in cfp_fp.bin, not 7,000" in printed.err
    assert "images, not 500,000" in printed.err
    assert "500,000 patches of noise takes about 2.4 GB" in printed.out
    baseline, dbt, total = map(float, re.findall(r"steps and (\S+) operations", printed.err))
    assert baseline < dbt
    assert total == pytest.approx(2 * (baseline + dbt), rel=0.1)
    assert "16 steps and" in printed.err
    assert "an estimate of at least 2.0 hours" in str(Cost(0, 10, operations=15.7e12 * 7200))


def test_the_papers_own_sizes_pass_and_another_number_of_classes_does_not():
    assert not list(differences(PAPER | {"noise": {"images": 498_000}, "librispeech": {"classes": 3}}))
    (found,) = differences({"cifar100": PAPER["cifar10"]})
    assert found == "--cifar100 is not the paper's: it has 10 classes, not 100."


def test_a_listed_command_is_the_run_that_reproduce_made(home, faces, capsys):
    _, printed = table(7, home, f"--ms1mv2 {faces} --dry-run", capsys)
    *_, state, command, other_state, _ = printed.out.splitlines()
    assert (state, other_state) == (
        "# face_ms1mv2-ms1mv2-baseline, seed 0: finished; needs --lfw",
        "# face_ms1mv2-ms1mv2-dbt, seed 0: not begun; needs --noise --lfw",
    )
    face_ms1mv2.EXPERIMENT.main([*shlex.split(command)[3:], "--dry-run"])
    stored = json.loads((home / BASELINE / "seed-0/recipe.json").read_text())["recipe"]
    del stored["pixels"]  # a dry run leaves out what has no effect
    assert json.loads(capsys.readouterr().out).items() >= stored.items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--table 3 --set shift=3", "holds a run with other settings"),
        ("--table 5 --ms1mv2 {faces} --ijbc ijbb --set {settings}", "holds the files of ijbb"),
        (
            "--table 2 --ms1mv2 {faces} --ijbb ijbb --animals animals --distractors animals --set {settings}",
            "would train on a distractor",
        ),
        ("--table 3 --casia animals --only *casia* --set {settings}", "error: animals"),
        ("--table 8 --only nothing", "matches no run"),
    ],
)
@pytest.mark.parametrize("dry", ["", "--dry-run"])
def test_bad_input_is_refused(flags, message, dry, home, faces, capsys, monkeypatch):
    monkeypatch.chdir(home)
    with pytest.raises(SystemExit, match="2"):
        reproduce.main(
            f"--out . --preset small {dry} {flags.format(faces=faces, settings=' '.join(SETTINGS))}".split()
        )
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_a_dry_run_adds_up_the_runs_and_refuses_a_disk_that_holds_only_some(home, faces, capsys, monkeypatch):
    one_run = sum(path.stat().st_size for path in (home / BASELINE / "seed-0").rglob("*"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2 * one_run))
    _, printed = table(3, home, f"--ms1mv2 {faces} --seeds 3 --dry-run", capsys)
    assert "1 run(s) are left" in printed.err
    with pytest.raises(SystemExit, match="2"):
        table(3, home, f"--ms1mv2 {faces} --seeds 5 --dry-run", capsys)
    assert "more for checkpoints and models, but its disk has" in capsys.readouterr().err


def test_a_short_trial_does_not_pass_for_the_whole_run(home, capsys):
    others = [setting for setting in SETTINGS if not setting.startswith("steps=")]
    with pytest.raises(SystemExit, match="2"):
        reproduce.main(["--table=3", f"--out={home}", "--preset=small", "--set", *others])
    assert "steps was 4, now 1300" in capsys.readouterr().err


@pytest.mark.parametrize("number", TABLES)
def test_every_run_of_every_table_has_both_presets(number, tmp_path, capsys):
    for preset in ("paper", "small"):
        reproduce.main(f"--table {number} --preset {preset} --out {tmp_path}".split())
        assert capsys.readouterr().out.count("not run: needs") == len(TABLES[number].cells)


def test_scores_are_kept_until_the_weights_or_the_data_change(home, tmp_path, capsys):
    run, data = (shutil.copytree(home / x, tmp_path / x) for x in (f"{DBT}/seed-0", "ytf"))

    def scored_anew():
        ytf.main([str(run), "--data", str(data)])
        return "scoring ytf" in capsys.readouterr().err

    assert [scored_anew(), scored_anew()] == [True, False]
    save(data / "P_0/0/0.11.png", crop(0, 7))
    assert scored_anew()
    (run / "results.json").write_text(
        (run / "results.json").read_text().replace('"weights": "', '"weights": "0')
    )
    assert scored_anew()


def test_ijb_prints_the_far_that_was_reached(home, capsys):
    ijb.main([f"{home}/{DBT}/seed-0", f"--data={home}/ijbb"])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[1:]] == [f"ijbb/tar_at_far_1e-{n}" for n in range(6, 0, -1)]
    assert lines[1].endswith("(FAR reached 0.00e+00: 0 of 12 impostor pairs)")


def test_angles_of_the_people_held_out(home, faces, tmp_path, capsys):
    run = home / BASELINE / "seed-0"
    angles.main([str(run), f"--held-out={faces}"])
    printed = capsys.readouterr().out
    assert "0 of 10 people have one image" in printed
    nearest, within, between = (float(line.split()[1]) for line in printed.splitlines()[1:])
    assert 0 < within < nearest < between
    cells, _ = table(7, home, "", capsys)
    assert cells["ResNet-100, baseline", "intra"][1].startswith("not run")  # these were not LFW's people

    for person, shot in np.ndindex(24, 2):
        save(tmp_path / f"{person}/{shot}.png", crop(person, shot))
    with pytest.raises(SystemExit):
        angles.main([str(run), f"--held-out={tmp_path}"])
    assert "is not the data that" in capsys.readouterr().err


def test_the_picture_of_mistakes_and_the_warning_without_a_second_baseline(home, tmp_path, capsys):
    flags = [f"--ijb={home}/ijbb", f"--distractors={home}/distractors", f"--out={tmp_path}/4.png"]
    for other, warned in ((f"{DBT}/seed-0", True), (f"{BASELINE}/seed-1", False)):
        distractors.main([f"{home}/{BASELINE}/seed-0", f"{home}/{other}", *flags])
        printed = capsys.readouterr()
        assert printed.out.startswith("4 probes, 4 in the gallery, 4 distractors")
        assert ("favours every run" in printed.err) == warned
    assert Image.open(tmp_path / "4.png").format == "PNG"


def test_receptive_fields_of_a_shipped_model(home, faces, tmp_path, capsys):
    flags = [f"{home}/{DBT}/seed-0", f"--data={faces}", f"--out={tmp_path}/3.png"]
    with pytest.raises(SystemExit):
        receptive_fields.main(flags)
    assert "--layer 15 is not a place" in capsys.readouterr().err
    receptive_fields.main([*flags, "--layer=1"])
    boxes = [line.partition("(")[2].partition(")")[0] for line in capsys.readouterr().out.splitlines()[1:-1]]
    left, top, right, bottom = np.array([box.split(",") for box in boxes], int).T
    assert (len(boxes), (right - left).max(), (bottom - top).max()) == (10, 3, 3)  # the stem's kernel


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        (distractors, "--ijb={home}/ijbb --distractors={home}/distractors"),
        (receptive_fields, "--data={faces} --layer=1"),
    ],
    ids=["distractors", "receptive_fields"],
)
def test_only_our_own_picture_is_replaced(command, flags, home, faces, tmp_path, capsys):
    save(picture := tmp_path / "figure.png", crop(0, 0))
    flags = [f"{home}/{BASELINE}/seed-0", *flags.format(home=home, faces=faces).split(), f"--out={picture}"]
    theirs = picture.read_bytes()
    with pytest.raises(SystemExit, match="2"):
        command.main(flags)
    (line,) = capsys.readouterr().err.splitlines()
    assert "figure.png: exists, and does not show that dbt-tf wrote it" in line
    assert picture.read_bytes() == theirs

    picture.unlink()
    command.main(flags)
    picture.write_bytes((ours := picture.read_bytes()) + b"stale")
    command.main(flags)
    assert picture.read_bytes() == ours


def test_only_our_own_table_is_replaced(faces, tmp_path, capsys):
    (path := tmp_path / "small" / "table-3.md").parent.mkdir()
    path.write_text("My notes on Table 3")
    with pytest.raises(SystemExit, match="2"):
        table(3, tmp_path, f"--ms1mv2 {faces}", capsys)
    assert "table-3.md: exists, and does not show that dbt-tf wrote it" in capsys.readouterr().err
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "My notes on Table 3")

    path.unlink()
    table(3, tmp_path, "", capsys)
    path.write_bytes((ours := path.read_bytes()) + b"stale")
    table(3, tmp_path, "", capsys)
    assert path.read_bytes() == ours
