"""A run's saved weights must answer as a run that finished at that step does."""

import json
import shutil
from dataclasses import replace

import keras
import numpy as np
import onnx
import pytest
from made_up import TINY, face, write_classes, write_speakers
from onnx_faces import like_mxnet
from tiny_hub import write_dinov2

import dbt_tf
from dbt_tf.cli.main import main
from dbt_tf.evaluation.statistics import Score
from dbt_tf.faces.task import FaceTask
from dbt_tf.runs import checkpoints
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import locked
from experiments import cifar, face_ms1mv2

pytestmark = pytest.mark.slow

CROP = face(0, 9).astype(np.uint8)


def train_faces(data, noise, out, **changes):
    flags = f"--data {data} --noise {noise} --out {out} --preset small --set".split()
    face_ms1mv2.EXPERIMENT.main([*flags, *replace(TINY, check_head=False, **changes).settings()])
    return out


def stopped(run, copy):
    """Return a copy of the run as it was just after its last checkpoint."""
    copy.mkdir()
    shutil.copytree(run / "checkpoints", copy / "checkpoints")
    for name in ("recipe.json", "examples.npz", "origin.json"):
        shutil.copy(run / name, copy)
    return copy


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def two_steps(faces, noise, tmp_path_factory):
    """It is given a relative path, which must hold in any working folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(faces.parent)
        return train_faces(faces.name, noise, tmp_path_factory.mktemp("run"), steps=2, checkpoint_every=1)


@pytest.fixture
def unfinished(two_steps, tmp_path):
    return stopped(two_steps, tmp_path / "run")


def test_a_running_run_answers_as_the_finished_one_and_is_left_alone(two_steps, unfinished, capsys):
    with locked(unfinished):
        before = contents(unfinished)
        model, finished = dbt_tf.load(unfinished), dbt_tf.load(two_steps)
        assert "after step 2 of 2" in capsys.readouterr().err
        rows = model.predict(CROP)
        assert rows[0].keys() >= {"embedding", "in_domain_score", "accepted"}
        np.testing.assert_equal(rows, finished.predict(CROP))
        assert model.scores == {name: x for name, x in finished.scores.items() if "lfw" not in name}
        assert contents(unfinished) == before


def test_no_code_in_a_runs_stored_model_is_run(unfinished):
    origin = json.loads((unfinished / "origin.json").read_text())
    with_code = keras.Sequential([keras.Input((16, 16, 3)), keras.layers.Lambda(lambda x: x + 1)])
    origin["model"]["backbone"] = keras.saving.serialize_keras_object(with_code)
    (unfinished / "origin.json").write_text(json.dumps(origin))
    with pytest.raises(ValueError, match=r"origin.json: its model cannot be built.*arbitrary code"):
        dbt_tf.load(unfinished)


def test_the_commands_take_it(two_steps, unfinished, faces, noise, tmp_path, capsys):
    before = contents(unfinished)
    main(f"evaluate {unfinished} {two_steps} --pairs {faces}/lfw.bin".split())
    title, ours, _, theirs = capsys.readouterr().out.splitlines()
    assert (title, ours) == (f"{unfinished} (unfinished)", theirs)
    main(f"export {unfinished} --out {tmp_path}/model.onnx".split())
    assert "accepted: in_domain_score >=" in capsys.readouterr().out
    main(f"predict {unfinished} {noise}/000.png".split())
    assert "000.png" in capsys.readouterr().out
    assert contents(unfinished) == before


def test_without_its_data_it_embeds_and_says_what_is_lacking(two_steps, unfinished, capsys):
    origin = json.loads((unfinished / "origin.json").read_text())
    (unfinished / "origin.json").write_text(json.dumps(origin | {"data": str(unfinished / "gone")}))
    (row,) = dbt_tf.load(unfinished).predict(CROP)
    assert "have no thresholds" in capsys.readouterr().err
    (whole,) = dbt_tf.load(two_steps).predict(CROP)
    assert row.keys() == whole.keys() - {"accepted"}
    np.testing.assert_equal(row, {key: whole[key] for key in row})


def test_a_checkpoint_that_goes_after_the_listing_gives_way_to_its_successor(unfinished, monkeypatch, capsys):
    listed, reading_arrays = max((unfinished / "checkpoints").iterdir()), checkpoints.reading_arrays

    def too_late(*args):
        if listed.exists():
            listed.rename(listed.with_name("step-0000000009.npz"))
        return reading_arrays(*args)

    monkeypatch.setattr(checkpoints, "reading_arrays", too_late)
    dbt_tf.load(unfinished)
    assert "after step 2 of 2" in capsys.readouterr().err


def test_what_was_never_saved_is_refused(unfinished):
    with pytest.raises(InputError, match=r"--best: .* has none"):
        dbt_tf.load(unfinished, best=True)
    shutil.rmtree(unfinished / "checkpoints")
    with pytest.raises(InputError, match="nor saved a checkpoint yet"):
        dbt_tf.load(unfinished)


def test_the_best_weights_go_by_validation_alone_and_ship(two_steps, faces, noise, tmp_path, monkeypatch):
    validation, lfw = iter([0.6, 0.9, 0.7, 0.8]), iter([0.6, 0.5, 0.9, 1.0])
    with monkeypatch.context() as patch:
        patch.setattr(
            FaceTask,
            "scores",
            lambda *_: {"lfw/accuracy": Score(next(lfw)), "validation/accuracy": Score(next(validation))},
        )
        run = train_faces(faces, noise, tmp_path / "run", evaluate_every=1)
    assert [path.name for path in (run / "best").iterdir()] == ["step-0000000002.npz"]
    dbt_tf.load(run, best=True).save(tmp_path / "best")
    shipped, wanted = (dbt_tf.load(x).predict(CROP) for x in (tmp_path / "best", two_steps))
    np.testing.assert_equal(shipped, wanted)
    assert not np.allclose(shipped[0]["embedding"], dbt_tf.load(run).predict(CROP)[0]["embedding"])
    assert "after step 2 of 4" in (tmp_path / "best/report.html").read_text(encoding="utf-8")


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "flags",
    [
        "{photos} --preset small --set steps=3 batch_size=4 precision=mixed_bfloat16",
        "{photos} --noise {noise} --method dbt+background-class --set steps=3 batch_size=4",
        "{photos} --noise {noise} --preset finetune --backbone {dinov2} --set steps=2 batch_size=4",
        "{speakers} --set steps=2 batch_size=4 frames=65",
    ],
)
def test_so_does_a_run_on_a_users_own_files(flags, noise, tmp_path):
    (tmp_path / "dinov2").mkdir()
    data = {"photos": write_classes(tmp_path / "photos"), "speakers": write_speakers(tmp_path / "speakers")}
    words = flags.format(noise=noise, dinov2=write_dinov2(tmp_path / "dinov2"), **data).split()
    main(["train", f"--out={tmp_path}/run", *words])
    wanted, copy = (
        dbt_tf.load(tmp_path / "run").predict(words[0]),
        stopped(tmp_path / "run", tmp_path / "copy"),
    )
    assert dbt_tf.load(copy).predict(words[0]) == wanted

    moved = shutil.move(words[0], tmp_path / "moved")
    confidences = [row["confidence"] for row in dbt_tf.load(copy).predict(moved)]
    np.testing.assert_allclose(confidences, [row["confidence"] for row in wanted], rtol=1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("experiment", "flags"),
    [
        (face_ms1mv2, "--data {faces} --set backbone={network} image_size=16 split=1 validation_share=0.4"),
        (cifar, "--data {photos} --set backbone=resnet8 image_size=16 centre=pixels validation_share=0.3"),
    ],
    ids=["imported network", "mean image"],
)
def test_and_an_experiment_whose_network_needs_files_to_build(experiment, flags, faces, noise, tmp_path):
    onnx.save(like_mxnet(side=16), network := tmp_path / "network.onnx")
    flags = flags.format(faces=faces, network=network, photos=write_classes(tmp_path / "photos"))
    common = f"steps=2 batch_size=4 --preset small --noise {noise} --out {tmp_path}/run"
    experiment.EXPERIMENT.main(f"{flags} {common}".split())
    copy = stopped(tmp_path / "run", tmp_path / "copy")
    np.testing.assert_equal(dbt_tf.load(copy).predict(CROP), dbt_tf.load(tmp_path / "run").predict(CROP))
