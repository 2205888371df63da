"""Each file is run as its users would run it, and must answer as `dbt-tf predict` does."""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
import soundfile
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from keras import layers
from made_up import crop, encoded, face, save, texture, voice
from PIL import Image

from dbt_tf.data.formats.images import resize
from dbt_tf.deploy.exporting import formats
from dbt_tf.deploy.exporting.export import _drafting


def saved_model(path, **batch):
    model = tf.saved_model.load(path)
    return {name: value.numpy() for name, value in model.serve(*batch.values()).items()}


def tflite(path, **batch):
    return Interpreter(path).get_signature_runner()(**batch)


def onnx(path, **batch):
    session = onnxruntime.InferenceSession(path)
    return dict(zip([x.name for x in session.get_outputs()], session.run(None, batch), strict=True))


def texts(values):
    return [value.decode() if isinstance(value, bytes) else value for value in values]


FORMATS = [("model", saved_model), ("m.tflite", tflite), ("m.onnx", onnx)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "score", "name", "runtime"),
    [
        *((run, "detector", *each) for run in ("photo_run", "sound_run") for each in FORMATS),
        *(("frozen_photo_run", "mahalanobis", *each) for each in FORMATS),
        *(("photo_run", score, *each) for score in ("softmax", "energy", "knn") for each in FORMATS[1:]),
        *(("face_run", score, *FORMATS[1]) for score in ("detector", "softmax")),
    ],
)
def test_the_file_answers_as_the_run(dbt, request, tmp_path, run, score, name, runtime):
    if "sound" in run:
        batch = {"waveform": np.array([voice(0, 9, 2.3), voice(2, 9, 2.3)], np.float32)}
        for number, samples in enumerate(batch["waveform"]):
            soundfile.write(tmp_path / f"{number}.wav", samples, 16_000, "FLOAT")
    else:
        real = crop(2, 500) if run == "face_run" else face(2, 500).repeat(3, 0).repeat(5, 1)[1:-2, :-1]
        batch = {"image": np.array([real, texture(0, *real.shape[:2])], np.uint8)}
        for number, pixels in enumerate(batch["image"]):
            save(tmp_path / f"{number}.png", pixels)
    run = request.getfixturevalue(run)
    rows = json.loads(dbt(f"predict {run} {tmp_path} --format json --gate-score {score}").out)
    expected = {key: [row[key] for row in rows] for key in rows[0]}
    dbt(f"export {run} --gate --gate-score {score} --out {tmp_path / name}")

    found = runtime(str(tmp_path / name), **batch)
    assert found["in_domain_score"] == pytest.approx(expected["in_domain_score"], abs=0.01, rel=0.01)
    assert found["accepted"].tolist() == expected["accepted"]
    if "embedding" in expected:
        np.testing.assert_allclose(found["embedding"], expected["embedding"], atol=0.003)
    else:
        assert found["probabilities"].max(axis=1) == pytest.approx(expected["confidence"], abs=0.003)
        assert texts(found["label"]) == expected["label"]
        assert texts(found["class_names"]) == json.loads((run / "recipe.json").read_bytes())["class_names"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "runtime"), FORMATS)
def test_a_sound_has_one_answer_alone_and_padded_in_a_batch(dbt, frozen_sound_run, tmp_path, name, runtime):
    sounds = [voice(1, 9, 2.3)[8000:][:length].astype(np.float32) for length in (90, 4801, 7777, 20_000)]
    for number, samples in enumerate(sounds):
        soundfile.write(tmp_path / f"{number}.wav", samples, 16_000, "FLOAT")
    rows = json.loads(dbt(f"predict {frozen_sound_run} {tmp_path} --format json").out)
    dbt(f"export {frozen_sound_run} --gate --out {tmp_path / name}")
    padded = np.array([np.pad(x, (0, 20_000 - len(x))) for x in sounds])
    for batch, expected in [(padded, rows), (sounds[0][None], rows[:1]), (sounds[1][None], rows[1:2])]:
        found = runtime(str(tmp_path / name), waveform=batch)
        scores, confidences = ([row[key] for row in expected] for key in ("in_domain_score", "confidence"))
        assert found["in_domain_score"] == pytest.approx(scores, abs=0.01, rel=0.001)
        assert found["probabilities"].max(axis=1) == pytest.approx(confidences, abs=0.003)


def test_without_the_gate_the_detector_stays_behind(dbt, photo_run, tmp_path):
    dbt(f"export {photo_run} --out {tmp_path}/m.onnx --no-gate")
    found = onnx(str(tmp_path / "m.onnx"), image=texture(0)[None])
    assert sorted(found) == ["class_names", "label", "probabilities"]


def test_a_file_that_answers_otherwise_does_not_replace_the_old_one(dbt, photo_run, tmp_path, monkeypatch):
    wrong = formats.Format(
        lambda _, path: path.write_text("new"), lambda *_: lambda _: {"probabilities": np.zeros((1, 3))}
    )
    monkeypatch.setitem(formats.FORMATS, "onnx", wrong)
    (tmp_path / "m.onnx").write_text("old, by dbt-tf")
    assert "its probabilities is off by" in dbt(f"export {photo_run} --out {tmp_path}/m.onnx", fails=2).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old, by dbt-tf"]
    assert "holds other files" in dbt(f"export {photo_run} --out {tmp_path}", fails=2).err


KILLED_WHILE_WRITING = """
import os, pathlib, sys
from dbt_tf.deploy.exporting.export import _drafting
with _drafting(pathlib.Path(sys.argv[1])) as draft:
    draft.mkdir()
    (draft / "half").touch()
    os._exit(9)
"""


@pytest.mark.slow
def test_the_next_export_removes_what_a_killed_one_left(dbt, photo_run, tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path / "m.onnx"], check=False)
    assert list(tmp_path.glob(".draft-*/model/half"))
    dbt(f"export {photo_run} --out {tmp_path}/m.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_an_export_that_is_still_writing_keeps_its_draft(dbt, photo_run, tmp_path):
    with _drafting(tmp_path / "m.onnx") as draft:
        draft.write_text("first")
        assert "another process is working" in dbt(f"export {photo_run} --out {tmp_path}/m.onnx", fails=2).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


def user_file(path, *middle, dtype=None):
    stack = [layers.Conv2D(4, 3, dtype=dtype), layers.BatchNormalization(dtype=dtype)]
    keras.Sequential([keras.Input((16, 16, 3)), *stack, layers.Conv2D(4, 3, dtype=dtype), *middle]).save(path)
    return path


BACKBONES = {
    "grouped": lambda path: user_file(path, layers.Conv2D(4, 3, groups=2)),
    "recurrent": lambda path: user_file(path, layers.Reshape((12, 48)), layers.LSTM(4)),
    **{x: partial(user_file, dtype=x) for x in ("mixed_float16", "mixed_bfloat16", "float64")},
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", BACKBONES)
def test_a_backbone_that_trains_exports_to_every_format(dbt, photos, tmp_path, kind):
    backbone, run = BACKBONES[kind](tmp_path / "own.keras"), tmp_path / "run"
    dbt(f"train {photos} --backbone {backbone} --out {run} --set steps=2 split=1 batch_size=4")
    (row,) = json.loads(dbt(f"predict {run} {photos}/train/class0/0.png --format json").out)
    for name, runtime in FORMATS:
        dbt(f"export {run} --gate --out {tmp_path / name}")
        found = runtime(str(tmp_path / name), image=np.uint8(face(0, 0))[None])
        assert found["probabilities"].max() == pytest.approx(row["confidence"], abs=0.01)


@pytest.mark.slow
def test_a_backbone_that_cannot_be_exported_is_refused_before_it_trains(dbt, photos, tmp_path):
    backbone = user_file(tmp_path / "own.keras", layers.Resizing(20, 20, "lanczos3"))
    command = f"train {photos} --backbone {backbone} --out {tmp_path}/run"
    assert "could not be exported to" in dbt(f"{command} --preset pretrained", fails=2).err
    assert not (tmp_path / "run").exists()
    assert "could not be exported to" in dbt(f"{command} --dry-run --set split=1").err


@pytest.mark.slow
def test_the_docs_examples_answer_as_the_run_for_a_photo_on_its_side(dbt, photo_run, tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/deploy.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    Path("new").mkdir()
    (exif := Image.Exif())[0x0112] = 6
    Path("new/cat.jpg").write_bytes(
        encoded(np.rot90(face(1, 500)), "JPEG", exif=exif, quality=100, subsampling=0)
    )
    for name in ("model", "model.tflite", "model.onnx"):
        dbt(f"export {photo_run} --gate --out {name}")
    (row,) = json.loads(dbt(f"predict {photo_run} new --format json").out)
    Path("run").symlink_to(photo_run)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), found := {})
    assert found["rows"][0]["label"] == row["label"]
    assert (found["label"][0], found["accepted"][0]) == (row["label"], row["accepted"])
    for outputs in (found["from_tflite"], found["from_saved_model"]):
        assert float(outputs["in_domain_score"][0]) == pytest.approx(row["in_domain_score"], abs=0.02)


def written_batch(tmp_path, run):
    """Background between two real inputs."""
    if "sound" in run:
        rows = np.array(
            [voice(0, 9), np.random.default_rng(0).normal(0, 3e-4, 24_000), voice(2, 9)], np.float32
        )
        for number, samples in enumerate(rows):
            soundfile.write(tmp_path / f"{number}.wav", samples, 16_000, "FLOAT")
        return "waveform", rows
    rows = np.array([face(0, 1), resize(texture([3, 0], 20, 24), 16, 16), face(1, 1)], np.uint8)
    for number, pixels in enumerate(rows):
        save(tmp_path / f"{number}.png", pixels)
    return "image", rows


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "name", "runtime"),
    [
        *(("frozen_photo_run", *x) for x in FORMATS),
        ("photo_run", *FORMATS[2]),
        ("frozen_sound_run", *FORMATS[1]),
    ],
)
def test_an_early_exit_answers_as_the_run_whichever_rows_pass(dbt, request, tmp_path, run, name, runtime):
    (key, batch), run = written_batch(tmp_path, run), request.getfixturevalue(run)
    rows = json.loads(dbt(f"predict {run} {tmp_path} --format json --early-exit").out)
    assert [row["stopped_at"] is None for row in rows] == [True, False, True]
    dbt(f"export {run} --early-exit --out {tmp_path / name}")
    for chosen in ([0, 1, 2], [1], [2]):
        found = runtime(str(tmp_path / name), **{key: batch[chosen]})
        for column in ("label", "stopped_at", "accepted"):
            assert [x or None for x in texts(found[column])] == [rows[n][column] or None for n in chosen]
        expected = [rows[n]["confidence"] or 0 for n in chosen]
        assert found["probabilities"].max(axis=1) == pytest.approx(expected, abs=0.003)


def test_the_onnx_file_really_skips_the_later_layers(dbt, photo_run, tmp_path):
    dbt(f"export {photo_run} --early-exit --out {tmp_path}/m.onnx")
    counts = []
    for image in (texture(0), np.uint8(face(0, 1))):
        (options := onnxruntime.SessionOptions()).enable_profiling = True
        options.profile_file_prefix = str(tmp_path / "profile")
        (session := onnxruntime.InferenceSession(tmp_path / "m.onnx", options)).run(
            None, {"image": image[None]}
        )
        events = json.loads(Path(session.end_profiling()).read_text())
        counts.append(sum("Conv" in event.get("args", {}).get("op_name", "") for event in events))
    assert 0 < counts[0] <= counts[1] - 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "flag", "name", "runtime"),
    [
        ("photo_run", "--early-exit", *FORMATS[2]),
        ("frozen_sound_run", "--gate", *FORMATS[2]),
        ("photo_run", "--gate", *FORMATS[1]),
    ],
)
def test_int8_says_what_it_changes_and_keeps_the_labels(dbt, request, tmp_path, run, flag, name, runtime):
    (key, batch), run = written_batch(tmp_path, run), request.getfixturevalue(run)
    out = dbt(f"export {run} --int8 {flag} --out {tmp_path / name}").out
    before, after = (list(map(float, re.findall(r" (\d+\.\d+)", line))) for line in out.splitlines()[-2:])
    assert after[0] == round((tmp_path / name).stat().st_size / 1e6, 2)
    assert after[2] == before[2]  # the accuracy
    one_input = 100 / int(re.search(r"on (\d+) \w+ inputs", out)[1])  # one of them lies on the threshold
    assert after[3] == pytest.approx(before[3], abs=one_input + 0.1)  # the share accepted
    assert after[0] < 0.6 * before[0] or key == "waveform"  # a tiny Whisper is mostly its spectrogram
    found = runtime(str(tmp_path / name), **{key: batch[::2]})
    assert texts(found["label"]) == (["class0", "class1"] if key == "image" else ["s0", "s2"])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "runtime"), FORMATS[1:])
@pytest.mark.parametrize("flag", ["--gate", "--early-exit"])
@pytest.mark.parametrize("run", ["photo_run", "frozen_sound_run"])
def test_an_int8_answer_does_not_depend_on_its_batch(dbt, request, tmp_path, run, flag, name, runtime):
    (key, batch), run = written_batch(tmp_path, run), request.getfixturevalue(run)
    dbt(f"export {run} --int8 {flag} --out {tmp_path / name}")
    together = runtime(str(tmp_path / name), **{key: batch})
    for number, row in enumerate(batch):
        alone = runtime(str(tmp_path / name), **{key: row[None]})
        for column in {"probabilities", "in_domain_score", "head_score"} & set(alone):
            np.testing.assert_allclose(alone[column][0], together[column][number], rtol=1e-3, atol=1e-5)


def test_int8_is_refused_for_a_saved_model(dbt, photo_run):
    assert "SavedModel has no quantiser" in dbt(f"export {photo_run} --int8", fails=2).err
