import json
from dataclasses import replace

import keras
import numpy as np
import pytest
from made_up import TINY, save, texture, write_classes, write_sounds, write_speakers

import dbt_tf
from data_prep import silence
from dbt_tf.data.formats.images import resize
from dbt_tf.modeling.split import split_model
from dbt_tf.runs.examples import write_examples
from dbt_tf.training import assembly
from dbt_tf.training.jobs import Job
from dbt_tf.utils.errors import InputError
from experiments import cifar, face_inception, face_ms1mv2, face_sphere64, imagenet, speaker, split_depth, toy


def metrics(run):
    return json.loads((run / "results.json").read_text())["metrics"]


def dry_run(experiment, flags, capsys):
    experiment.EXPERIMENT.main(f"{flags} --method baseline --dry-run".split())
    return json.loads(capsys.readouterr().out)


def test_a_schedule_in_epochs_follows_the_fraction(tmp_path, capsys):
    flags = "--preset paper-resnext --set backbone=resnet8 batch_size=6 fraction=2/5"
    recipe = dry_run(cifar, f"--data {write_classes(tmp_path)} {flags}", capsys)
    assert recipe.items() >= {"examples": 12, "steps": 600, "decay_at": [300, 450]}.items()


@pytest.mark.parametrize(("folder", "epochs"), [("id1000", 11), ("speaker", 6)])
def test_the_paper_trains_longer_on_voxceleb(folder, epochs, tmp_path, capsys):
    paths = {f"{folder}{s}/{video}/00001.wav": s for s in (1, 2) for video in (1, 2, 3)}
    write_sounds(tmp_path, paths, seconds=0.1)
    (tmp_path / "iden_split.txt").write_text("\n".join(f"{path.split('/')[1]} {path}" for path in paths))
    recipe = dry_run(speaker, f"--data {tmp_path} --set batch_size=2 backbone=vggm_small", capsys)
    assert (recipe["epochs"], recipe["steps"]) == (epochs, epochs * recipe["examples"] // 2)


@pytest.mark.exhaustive
def test_imagenet_learns_colours_from_train_and_val_folders(noise, tmp_path):
    data = write_classes(tmp_path / "data", [("train", 10), ("val", 4)])
    flags = f"--data {data} --noise {noise} --out {tmp_path}/run --preset small --method dbt+background-class"
    settings = "backbone=resnet8 image_size=16 batch_size=16 steps=120 learning_rate=0.03"
    imagenet.EXPERIMENT.main(f"{flags} --set {settings}".split())
    assert metrics(tmp_path / "run")["test/top1_accuracy"] > 0.9
    assert keras.saving.load_model(tmp_path / "run" / "inference.keras").output_shape == (None, 3)


@pytest.mark.exhaustive
def test_speakers_are_learnt_with_a_written_set_of_silence(noise, tmp_path, capsys):
    data = write_speakers(tmp_path / "data")
    silence.main(f"{data} --out {tmp_path}/silence".split())
    assert "1 clips of 4 s" in capsys.readouterr().out
    flags = (
        f"--data {data} --out {tmp_path}/run --preset small --set steps=60 batch_size=8 learning_rate=0.01"
    )
    with pytest.raises(SystemExit):
        speaker.EXPERIMENT.main(f"{flags} --noise {noise}".split())
    assert "holds no sound files" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        cifar.EXPERIMENT.main(
            f"--data {write_classes(tmp_path / 'c')} --noise {tmp_path}/silence --dry-run".split()
        )
    assert "holds audio noise" in capsys.readouterr().err

    speaker.EXPERIMENT.main(f"{flags} --noise {tmp_path}/silence".split())
    assert metrics(tmp_path / "run")["test/top1_accuracy"] == 1
    assert "no separate session" in capsys.readouterr().err


def test_the_sample_of_librispeech_has_28_speakers_and_its_own_silence(samples, capsys):
    speaker.EXPERIMENT.main(f"--data {samples}/librispeech --preset small --dry-run".split())
    printed = capsys.readouterr()
    assert "LibriSpeech, 28 speakers" in printed.err
    assert json.loads(printed.out)["noise_examples"] > 20


@pytest.mark.parametrize(
    ("experiment", "last_of_pef"), [(face_inception, "stem6_relu"), (face_sphere64, "stage2_unit1_add")]
)
def test_table_4_cuts_at_six_layers_and_can_train_with_cross_entropy(experiment, last_of_pef, faces, noise):
    settings = ("class_loss=crossentropy", "batch_size=8", f"validation_share={TINY.validation_share}")
    task = experiment.EXPERIMENT.open(Job(faces, (noise,), None, preset="small", settings=settings))
    model = assembly.build_model(task)
    assert split_model(model.backbone, task.recipe.split).pef.graph.calls[-1].name.endswith(last_of_pef)
    x, y = next(iter(task.labelled_batches(range(1))))
    logits = model.classifier(model.backbone(x))
    expected = np.mean(keras.ops.logsumexp(logits, axis=1) - logits.numpy()[np.arange(8), y])
    assert float(model.loss(y, model(x))) == pytest.approx(expected, rel=1e-4)


@pytest.mark.exhaustive
def test_a_ninth_class_narrows_the_toys_angles_to_about_a_ninth_of_the_circle(tmp_path, capsys):
    toy.main(f"--out {tmp_path} --seeds 1".split())
    angles = [float(line.split("|")[2]) for line in capsys.readouterr().out.splitlines()[2:5]]
    assert angles == pytest.approx([360 / 8, 360 / 9, -5], abs=2)
    assert (tmp_path / "figure-7.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.exhaustive
def test_the_sweep_checks_every_split_first_and_shows_validation_scores_alone(noise, tmp_path, capsys):
    flags = (
        f"cifar --data {write_classes(tmp_path / 'data')} --noise {noise} --out {tmp_path}/sweep --seeds 1"
    )
    flags += " --preset small --set steps=2 image_size=16 batch_size=4 --splits 2"
    with pytest.raises(SystemExit):
        split_depth.main(f"{flags} 99".split())
    assert "Valid counts" in capsys.readouterr().err
    assert not (tmp_path / "sweep").exists()

    split_depth.main(flags.split())
    printed, runs = (
        capsys.readouterr().out,
        [tmp_path / "sweep" / x / "seed-0" for x in ("baseline", "dbt-k2")],
    )
    baseline, dbt = (100 * metrics(run)["validation/top1_accuracy"] for run in runs)
    assert (
        printed.splitlines()[3].replace("|", " ").split() == f"k = 2 {dbt:.2f} {dbt - baseline:+.2f}".split()
    )
    assert "test/" not in printed
    assert json.loads((runs[1] / "recipe.json").read_text())["recipe"]["split"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "flags", "name"),
    [
        (toy, "--set steps=2", "figure-7.png"),
        (
            split_depth,
            "cifar --data {data} --noise {noise} --preset small --splits 2 "
            "--set steps=1 image_size=8 batch_size=4",
            "split_depth.png",
        ),
    ],
    ids=["toy", "split_depth"],
)
def test_only_our_own_picture_is_replaced(command, flags, name, noise, tmp_path, capsys):
    flags = flags.format(data=write_classes(tmp_path / "data"), noise=noise).split()
    flags += ["--seeds=1", f"--out={tmp_path / 'out'}"]
    save(picture := tmp_path / "out" / name, texture(0))
    theirs = picture.read_bytes()
    with pytest.raises(SystemExit, match="2"):
        command.main(flags)
    assert f"{name}: exists, and does not show that dbt-tf wrote it" in capsys.readouterr().err
    assert (list(picture.parent.iterdir()), picture.read_bytes()) == ([picture], theirs)

    picture.unlink()
    command.main(flags)
    picture.write_bytes((ours := picture.read_bytes()) + b"stale")
    command.main(flags)
    assert picture.read_bytes() == ours


@pytest.mark.parametrize("experiment", [cifar, face_inception, face_sphere64, imagenet, speaker])
def test_only_the_papers_presets_ship_a_head_unchecked(experiment):
    for name, preset in experiment.EXPERIMENT.presets.items():
        assert preset.check_head != name.startswith("paper")


@pytest.mark.slow
def test_a_face_head_that_learnt_blur_is_fitted_anew_but_not_in_a_run_that_began_without(tmp_path, capsys):
    for number in range(200):
        save(tmp_path / f"data/{number // 4}/{number}.png", texture([8, number]))
    for number in range(60):
        save(tmp_path / f"noise/{number:02d}.png", texture([7, number], 4, 4))
    command = f"--data {tmp_path}/data --noise {tmp_path}/noise --preset small --set image_size=16"
    command += " embedding_size=16 batch_size=8 steps=150 split=1 head_width=4 learning_rate=0.01"

    def train(name, setting=""):
        face_ms1mv2.EXPERIMENT.main(f"{command} {setting} --out {tmp_path / name}".split())
        return capsys.readouterr().err

    def stopped(name):
        soft = [resize(resize(texture([9, number]), 4, 4), 16, 16) for number in range(100)]
        rows = dbt_tf.load(tmp_path / name).predict(soft, early_exit=True)
        return np.mean([bool(row["stopped_at"]) for row in rows])

    assert "relies on blur, so it was refitted" in train("checked")
    train("unchecked", "check_head=false")
    assert "warning: The detector relies on blur" in train("unchecked")
    assert stopped("checked") < 0.2 < 0.8 < stopped("unchecked")


def test_a_table_keeps_the_first_releases_run_of_sphere64_which_had_no_warmup(faces, tmp_path):
    def stored(**stamp):
        recipe = face_sphere64.PAPER.as_json() | {"warmup_steps": 0, "method": "baseline"}
        description = {"format": 1, "recipe": recipe, "fingerprints": {}, "examples": 9, **stamp}
        (tmp_path / "recipe.json").write_text(json.dumps(description))
        (tmp_path / "results.json").touch()
        return Job(faces, (), tmp_path, "baseline", preset="paper")

    face_sphere64.EXPERIMENT.require_same_run(stored())
    with pytest.raises(InputError, match="warmup_steps was 0, now 1000"):
        face_sphere64.EXPERIMENT.require_same_run(stored(reading=2))

    # Once the run has gone on, it is of today's format, and has a table of examples.
    examples = face_sphere64.EXPERIMENT.examples(stored())
    write_examples((job := stored(format=2, kind="face")).folder, examples)
    face_sphere64.EXPERIMENT.require_same_run(job)
    write_examples(job.folder, replace(examples, warnings=[]))
    with pytest.raises(InputError, match="warmup_steps was 0, now 1000"):
        face_sphere64.EXPERIMENT.require_same_run(job)
