"""Recordings, videos and ONNX files through the command, with real runs."""

import csv
import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import soundfile
from made_up import face, voice
from made_up_videos import write_video

import dbt_tf

WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = sys.modules["keras"] = sys.modules["matplotlib"] = None
import dbt_tf.cli.main, dbt_tf.deploy.exported, dbt_tf.events.prediction
assert not {"scipy", "av"} & set(sys.modules), "a photo would wait for these"
print(dbt_tf.load(sys.argv[2]).class_names, file=sys.stderr)
dbt_tf.cli.main.main(sys.argv[1:])
"""


@pytest.fixture
def talk(tmp_path):
    """Speaker 2 from 3 to 6 s, and speaker 0 from 10 to 13 s."""
    pause = np.zeros(16_000)
    parts = [*3 * [pause], voice(2, 9, 8)[:48_000], *4 * [pause], voice(0, 9, 8)[:48_000], *3 * [pause]]
    soundfile.write(file := tmp_path / "talk.flac", np.concatenate(parts), 16_000)
    return file


@pytest.fixture
def film(tmp_path):
    pictures = [face(label, 7).clip(0, 255).astype(np.uint8) for label in (1, 0)]
    write_video(file := tmp_path / "film.avi", [(pictures[0], 3), (pictures[1], 2)], lossless=True)
    return file


def assert_same(found, expected):
    assert found == [pytest.approx(row, abs=0.02) for row in expected]
    assert list(found[0]) == list(expected[0])


def test_every_format_says_who_speaks_when(dbt, long_clip_run, talk):
    command = f"predict {long_clip_run} {talk} --gate-score detector --keep 0.99 --format"
    rows = json.loads(dbt(f"{command} json").out)
    assert [row["label"] for row in rows] == ["s2", "s0"]
    spans = [row[key] for row in rows for key in ("start", "end")]
    assert spans == pytest.approx([3, 6, 10, 13], abs=0.1)
    assert dbt(f"{command} audacity").out == "".join(
        f"{row['start']:.6f}\t{row['end']:.6f}\t{row['label']}\n" for row in rows
    )
    table = [line.split("|")[2].strip() for line in dbt(f"{command} table").out.splitlines()[2:]]
    as_csv = [row["start"] for row in csv.DictReader(dbt(f"{command} csv").out.splitlines())]
    assert list(map(float, table)) == list(map(float, as_csv)) == spans[::2]
    assert "is for one file" in dbt(f"predict {long_clip_run} {talk} {talk} --format audacity", fails=2).err

    talk.write_bytes(talk.read_bytes()[: talk.stat().st_size * 6 // 10])
    out, err = dbt(f"{command} json", fails=1)
    assert json.loads(out)[0] == pytest.approx(rows[0], abs=1e-4)
    assert "Its rows stop at" in err


def test_a_video_gives_the_labels_of_its_pictures(frozen_photo_run, film):
    rows = dbt_tf.load(frozen_photo_run).predict(film, gate_score="softmax", keep=0.99)
    assert [(row["start"], row["end"], row["label"]) for row in rows] == [(0, 3, "class1"), (3, 5, "class0")]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["frozen_sound_run", "frozen_photo_run"])
def test_an_onnx_file_gives_the_runs_rows_without_tensorflow(
    dbt, name, talk, film, speakers, photos, noise, request, tmp_path
):
    run, file = request.getfixturevalue(name), tmp_path / "model.onnx"
    inputs = f"{speakers}/s1 {talk}" if "sound" in name else f"{photos}/test {film} {noise}"
    flags = "--early-exit --gate-score softmax --keep 0.9"
    dbt(f"export {run} --out {file} {flags}")
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, "predict", file, *inputs.split(), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)
    assert_same(rows, json.loads(dbt(f"predict {run} {inputs} {flags} --format json").out))
    assert any(row["end"] and row["label"] for row in rows)

    assert "--keep: is fixed in" in dbt(f"predict {file} {inputs} --keep 0.5", fails=2).err
    model = onnx.load(file)
    del model.metadata_props[:]
    onnx.save(model, file)
    assert "export the run again" in dbt(f"predict {file} {inputs}", fails=2).err
    file.write_text("no")
    assert "not a readable ONNX file" in dbt(f"predict {file} {inputs}", fails=2).err


def test_a_stream_that_is_left_early_draws_no_part_of_a_timeline(frozen_sound_run, talk, tmp_path):
    model = dbt_tf.load(frozen_sound_run)
    rows = model.stream(talk, draw=tmp_path / "left")
    next(rows)
    rows.close()
    assert not (tmp_path / "left").exists()
    model.predict(talk, draw=tmp_path / "whole")
    assert len(list((tmp_path / "whole").iterdir())) == 1
