"""The presets `pretrained` and `finetune`, on tiny backbones with random weights."""

import json
import re
import shutil

import keras
import numpy as np
import pytest
import soundfile
from made_up import face, save, voice, write_classes, write_sounds
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import dbt_tf
from dbt_tf import backbones
from dbt_tf.data.folders import ImageFolder
from dbt_tf.gating.runners import ImageRunner
from dbt_tf.recipes.gate_scores import GATE_SCORES


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def predicted(dbt, command):
    rows = json.loads(dbt(f"predict {command} --format json").out)
    return {key: [row[key] for row in rows] for key in rows[0]}


@pytest.mark.parametrize("classes", [2, 3])
def test_it_is_logistic_regression_on_the_untouched_backbone(dbt, dinov2, tmp_path, classes):
    data = write_classes(tmp_path / "data", [("train", 6), ("val", 2)])
    for folder in data.glob(f"*/class{classes}"):
        shutil.rmtree(folder)
    dbt(f"train {data} --backbone {dinov2} --out {tmp_path}/run")
    train, new = ImageFolder(data / "train"), ImageFolder(data / "val")
    network = backbones.build(str(dinov2), (168, 168, 3))
    known, unknown = (network(x.load(range(len(x)), 168)).numpy() for x in (train, new))
    mean, deviation = known.mean(0), known.std(0) + 0.01 * known.std(0).mean()
    theirs = LogisticRegression(C=1000 / 32).fit((known - mean) / deviation, np.arange(len(train)) // 6)
    ours = predicted(dbt, f"{tmp_path}/run {data}/val")
    assert ours["label"] == [f"class{label}" for label in np.arange(len(new)) // 2]
    np.testing.assert_allclose(
        ours["confidence"], theirs.predict_proba((unknown - mean) / deviation).max(1), atol=2e-4
    )


def test_each_file_passes_once_even_if_the_run_is_interrupted(dbt, photos, dinov2, tmp_path, monkeypatch):
    passed, batches = [], ImageRunner.batches

    def counted(self, rows, add_mirror=False):
        if len(passed) == 20:
            passed.append("")
            raise KeyboardInterrupt
        passed.extend(map(rows.name, range(len(rows))))
        return batches(self, rows)

    monkeypatch.setattr(ImageRunner, "batches", counted)
    monkeypatch.setattr("dbt_tf.training.features._ROWS_IN_A_FILE", 10)
    command = f"train {photos} --backbone {dinov2} --out {tmp_path}"
    dbt(command, fails=130)
    dbt(command)
    first = read(tmp_path / "results.json")
    dbt(f"{command} --gate-score knn")
    assert sorted(passed) == ["", *sorted(map(str, photos.rglob("*.png")))]
    assert read(tmp_path / "results.json") == first
    assert read(tmp_path / "gate.json")["score"] == "knn"


def test_every_gate_is_that_of_its_predictions_and_the_report_leads_with_the_runs_own(
    dbt, frozen_photo_run, photos, tmp_path
):
    run = shutil.copytree(frozen_photo_run, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations"))
    dbt(f"report {run}")  # without what other tests have scored
    assert "It has not been tested on outside data" in (run / "report.html").read_text(encoding="utf-8")
    for person in range(3, 9):
        save(tmp_path / f"others/{person}.png", face(person, 0))
    shutil.copy(photos / "train/class0/0.png", tmp_path / "others/<i>twin.png")
    out = dbt(f"evaluate {run} --outside {tmp_path}/others").out
    found = {line.split()[0]: float(line.split()[1]) for line in out.splitlines()[1:]}
    for name, flag in {"gate": "", **{name: f"--gate-score {name}" for name in GATE_SCORES}}.items():
        scores = predicted(dbt, f"{run} {photos}/val {tmp_path}/others {flag}")["in_domain_score"]
        assert found[f"outside/{name}_auroc"] == pytest.approx(
            roc_auc_score([1] * 21 + [0] * 7, scores), abs=0.01
        )
    assert found["outside/gate_auroc"] == found["outside/mahalanobis_auroc"] >= 6 / 7
    assert found["outside/accepted"] == pytest.approx(1 / 7, abs=1e-4)
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "100.0% accuracy on validation data" in page
    assert "It refused 6 of those 7 (set to keep 95% of real inputs)" in page
    assert re.findall(r">others/(.*?)</small>", page)[0] == "&lt;i&gt;twin.png"


def test_with_noise_a_head_on_the_first_block_stops_it(dbt, frozen_photo_run, photos, noise):
    answers = predicted(dbt, f"{frozen_photo_run} {photos}/val {noise} --gate-score detector")
    assert roc_auc_score([1] * 21 + [0] * 40, answers["in_domain_score"]) > 0.95
    names = {layer.name for layer in keras.saving.load_model(frozen_photo_run / "detector.keras").layers}
    assert names & {"block1", "block2"} == {"block1"}


def short_and_padded(folder):
    samples = voice(1, 9)[8000:13_001]
    for zeros in (0, 16_000 - len(samples), 40_000):
        soundfile.write(folder / f"{zeros:05}.wav", np.pad(samples, (0, zeros)), 16_000, "FLOAT")
    return folder


@pytest.mark.parametrize("score", ["react", "detector"])
def test_zeros_after_a_sound_change_nothing(dbt, frozen_sound_run, tmp_path, score):
    assert read(frozen_sound_run / "gate.json")["score"] == "react"
    answers = predicted(dbt, f"{frozen_sound_run} {short_and_padded(tmp_path)} --gate-score {score}")
    for column in ("confidence", "in_domain_score"):
        assert answers[column] == pytest.approx([answers[column][0]] * 3, abs=2e-3)


def test_a_run_from_before_ignore_silence_still_pads_to_a_second(dbt, speakers, whisper, tmp_path):
    command = f"train {speakers} --backbone {whisper} --out {tmp_path}/run"
    dbt(f"{command} --set ignore_silence=false gate_score=mahalanobis")
    stored = read(path := tmp_path / "run/recipe.json")
    del stored["recipe"]["ignore_silence"]
    path.write_text(json.dumps(stored))
    dbt(command)
    (tmp_path / "new").mkdir()
    short, second, long = predicted(dbt, f"{tmp_path}/run {short_and_padded(tmp_path / 'new')}")[
        "in_domain_score"
    ]
    assert short == second != long
    assert read(tmp_path / "run/gate.json")["score"] == "mahalanobis"


def test_sound_needs_no_pauses_and_its_worst_mistake_is_shown(dbt, whisper, tmp_path):
    paths = {f"{split}/s{s}/{take}.wav": s for split in ("train", "val") for s in (0, 1) for take in range(4)}
    write_sounds(tmp_path / "data", paths | {"val/s0/wrong.wav": 1}, seconds=0.6)
    dbt(f"train {tmp_path}/data --backbone {whisper} --out {tmp_path}/run")
    metrics = read(tmp_path / "run/results.json")["metrics"]
    assert (metrics["validation/top1_accuracy"], metrics["validation/balanced_accuracy"]) == (8 / 9, 0.9)
    assert re.search(
        r"s0, taken for s1 .*>s0/wrong\.wav<", (tmp_path / "run/report.html").read_text(encoding="utf-8")
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train {photos} --backbone {dinov2} --set learning_rate=0.1", "learning_rate: would have no effect"),
        ("train {photos} --backbone {dinov2} --set steps=9", "--preset finetune trains it"),
        ("train {photos} --backbone {dinov2} --set split=block1", "no head without --noise"),
        ("train {photos} --backbone {dinov2} --set centre=grey", "has its own preprocessing"),
        ("train {photos} --backbone {dinov2} --set revision=main", "applies to hf:// names"),
        ("train {photos} --backbone {dinov2} --method dbt", "fits DBT's head if it has noise"),
        ("train {photos} --backbone {dinov2} --gate-score detector", "baseline has no detector"),
        ("train {photos} --backbone {whisper}", "takes sound"),
        ("train {speakers} --backbone {whisper} --set magnitude=log", "takes the waveform"),
        ("train {speakers} --preset small --set ignore_silence=true", "only Whisper"),
        ("train {photos} --preset pretrained --backbone resnet8", "has no trained weights"),
        ("train {photos} --set steps=0", "steps=0: expected a whole number from 1 up"),
        ("compare {photos} --preset pretrained", "Use finetune"),
    ],
)
def test_what_would_be_ignored_is_refused(dbt, photos, speakers, dinov2, whisper, tmp_path, command, message):
    command = command.format(photos=photos, speakers=speakers, dinov2=dinov2, whisper=whisper)
    assert message in dbt(f"{command} --out {tmp_path}/run", fails=2).err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_the_stored_features_are_capped_and_every_class_has_its_turn(dbt, dinov2, tmp_path, monkeypatch):
    monkeypatch.setattr("dbt_tf.gating.scores.MOST_GATE_VALUES", 7 * 32)
    data = write_classes(tmp_path / "data", [("train", 20), ("val", 1)])
    for path in data.glob("train/class[12]/*[1-9].png"):
        path.unlink()
    dbt(f"train {data} --backbone {dinov2} --out {tmp_path}/run")
    with np.load(tmp_path / "run/gate_data.npz") as arrays:
        assert (arrays["knn/points"].shape, arrays["mahalanobis/means"].shape) == ((7, 32), (3, 32))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "backbone", "method"), [("photos", "dinov2", "dbt"), ("speakers", "whisper", "background-class")]
)
def test_finetuning_starts_from_the_frozen_answers_and_moves_the_backbone(
    dbt, request, tmp_path, data, backbone, method
):
    alike = "--set validation_share=0.2 weighted_mean=false" if data == "speakers" else ""  # as fine-tuned
    data, backbone = map(request.getfixturevalue, (data, backbone))
    dbt(f"train {data} --backbone {backbone} --out {tmp_path}/frozen {alike}")
    flags = f"--preset finetune --method {method} --set steps=2 batch_size=4"
    dbt(f"train {data} --backbone {backbone} --out {tmp_path}/tuned {flags}")
    frozen, tuned = (
        keras.saving.load_model(tmp_path / name / "inference.keras") for name in ("frozen", "tuned")
    )
    for before, after in zip(frozen.weights, tuned.weights, strict=True):
        moved = np.abs(before - after).max()
        assert moved < 0.01 * np.abs(before).max(), before.path
        assert (moved > 0) == before.trainable, before.path


@pytest.mark.exhaustive
def test_a_comparison_says_how_long_it_will_take_and_gates_every_method(dbt, photos, noise, dinov2, tmp_path):
    flags = f"--seeds 2 --methods outlier-exposure --outside {noise} --set steps=2 batch_size=4"
    out, err = dbt(f"compare {photos} --backbone {dinov2} --out {tmp_path} {flags}")
    assert err.index("6 run(s) of about") < err.index("run 1 of 6")
    assert "outlier-exposure, Mahalanobis" in out
    assert (
        read(tmp_path / "dbt/seed-1/recipe.json")["recipe"].items() >= {"start": "probe", "steps": 2}.items()
    )


def test_a_run_without_a_detector_gates_by_its_softmax(dbt, photos, noise, tmp_path):
    quickly = "--set steps=2 batch_size=4"
    dbt(f"train {photos} --noise {noise} --out {tmp_path} --method outlier-exposure {quickly}")
    asked = predicted(dbt, f"{tmp_path} {noise}")
    np.testing.assert_allclose(asked["in_domain_score"], np.log(asked["confidence"]), atol=1e-5)
    assert "has none" in dbt(f"predict {tmp_path} {noise} --gate-score detector", fails=2).err


def test_a_wrong_split_is_refused_before_any_file_passes(photos, noise, dinov2, tmp_path):
    with pytest.raises(ValueError, match="names no layer"):
        dbt_tf.train(photos, tmp_path / "run", backbone=dinov2, noise=noise, settings={"split": "nonsense"})
    assert not (tmp_path / "run").exists()


def test_it_writes_no_checkpoint_and_clears_a_start_that_saved_nothing(photos, dinov2, tmp_path):
    run = tmp_path / "run"
    dbt_tf.train(photos, run, preset="small", method="baseline", settings={"steps": 2, "batch_size": 4})
    for name in ("checkpoints", "tensorboard"):
        shutil.rmtree(run / name)
    (run / "results.json").unlink()
    model = dbt_tf.train(photos, run, backbone=dinov2, settings={"image_size": 42})
    assert not any((run / name).exists() for name in ("origin.json", "best", "checkpoints", "tensorboard"))
    assert model.predict(photos) == dbt_tf.load(run).predict(photos)
    assert model.scores == dbt_tf.load(run).scores
