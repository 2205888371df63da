import csv
import json
import shutil

import keras
import numpy as np
import pytest
from made_up import face, save, texture, voice

import dbt_tf
from dbt_tf.evaluation.gate import Costs, head_keep, time_share
from dbt_tf.gating.network import Network
from dbt_tf.gating.thresholds import gated
from dbt_tf.modeling.graph import flatten, multiplications
from dbt_tf.options import GateOptions
from dbt_tf.runs.trained import Trained


def rows_of(dbt, command):
    return json.loads(dbt(f"predict {command} --format json").out)


@pytest.mark.parametrize(("run", "place"), [("photo_run", "layer 3"), ("frozen_photo_run", "block1")])
def test_background_stops_at_the_head_and_the_rest_get_their_usual_answers(
    dbt, request, photos, noise, run, place
):
    inputs = f"{request.getfixturevalue(run)} {noise} {photos}/val"
    plain, early = rows_of(dbt, inputs), rows_of(dbt, f"{inputs} --early-exit")
    empty = {
        "label": None,
        "confidence": None,
        "in_domain_score": None,
        "accepted": False,
        "stopped_at": place,
    }
    assert early[:40] == [{"file": row["file"], **empty} for row in plain[:40]]
    passed = [(x, y) for x, y in zip(plain, early, strict=True) if not y["stopped_at"]]
    assert len(passed) >= 20  # of 21, with one on the line
    for x, y in passed:
        assert (y["label"], y["confidence"]) == (x["label"], pytest.approx(x["confidence"], abs=1e-4))
    first = next(csv.DictReader(dbt(f"predict {inputs} --early-exit --format csv").out.splitlines()))
    assert (first["label"], first["accepted"], first["stopped_at"]) == ("", "false", place)


def test_the_early_layers_run_once_and_give_the_detectors_own_answer(photo_run, monkeypatch):
    network, batch = (
        Network.of(Trained.read(photo_run).with_networks(), ["detector"]),
        np.float32([face(0, 0), texture(0)]),
    )
    expected, called, call = network.detector(batch)[:, 0], [], keras.layers.Conv2D.call
    monkeypatch.setattr(keras.layers.Conv2D, "call", lambda self, x: called.append(self) or call(self, x))
    np.testing.assert_allclose(network.activations(batch)["detection"], expected, atol=1e-5)
    in_backbone = [x for x in flatten(network.backbone).calls if isinstance(x.operation, keras.layers.Conv2D)]
    assert len(called) == len(in_backbone) + 1


@pytest.mark.parametrize("keep", [0.8, 0.95, 0.99])
def test_the_head_keeps_its_share_and_both_stages_keep_what_was_asked(frozen_photo_run, tmp_path, keep):
    run, rng = shutil.copytree(frozen_photo_run, tmp_path / "run"), np.random.default_rng(0)
    scores = {"detector": rng.normal(size=4000), "mahalanobis": rng.normal(size=4000)}
    gate = {"format": 1, "validated": True, "probes": {"real": {x: y.tolist() for x, y in scores.items()}}}
    head = json.loads((run / "head.json").read_text())
    (run / "head.json").write_text(json.dumps(head | {"unseen": {}}))
    (run / "gate.json").write_text(json.dumps(gate))
    network = gated(Trained.read(run).with_networks(), GateOptions(keep, early_exit=True))
    passed = scores["detector"] >= network.head_threshold
    assert passed.mean() == pytest.approx(0.995 if keep == 0.99 else 0.99, abs=0.001)
    assert np.mean(passed & (scores["mahalanobis"] >= network.threshold)) == pytest.approx(keep, abs=0.001)


def test_few_validation_files_are_joined_by_scores_out_of_fold(frozen_photo_run):
    unseen = json.loads((frozen_photo_run / "head.json").read_text())["unseen"]
    real = unseen["real"]
    assert len(real) == 30 + 21
    network = gated(Trained.read(frozen_photo_run).with_networks(), GateOptions(early_exit=True))
    assert network.head_threshold == min(*real, max(0, np.quantile(unseen["noise"], 0.95)))
    assert "is expected to lose 1.9% of real inputs" in (frozen_photo_run / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_head_goes_where_it_is_cheapest_unless_a_split_is_given(dbt, tmp_path):
    """The noise is real images with their pixels shuffled. The mean of a linear first layer cannot tell."""
    stack = [keras.layers.Conv2D(8, 1), *(keras.layers.Conv2D(8, 3, activation="relu") for _ in range(5))]
    keras.Sequential([keras.Input((16, 16, 3)), *stack]).save(tmp_path / "own.keras")
    for number in range(60):
        save(tmp_path / f"data/{number % 3}/{number}.png", face(number % 3, number))
        pixels = np.random.default_rng(number).permutation(face(number % 3, 100 + number).reshape(-1, 3))
        save(tmp_path / f"noise/{number}.png", pixels.reshape(16, 16, 3))
    command = (
        f"train {tmp_path}/data --preset pretrained --backbone {tmp_path}/own.keras --noise {tmp_path}/noise"
    )
    for name, flags, splits, best in [("free", "", [1, 2, 3], 2), ("given", "--set split=4", [4], 4)]:
        dbt(f"{command} --out {tmp_path / name} {flags}")
        head = json.loads((tmp_path / name / "head.json").read_text())
        assert ([x["split"] for x in head["tried"]], head["split"]) == (splits, best)
        (row,) = rows_of(dbt, f"{tmp_path / name} {tmp_path}/noise/0.png --early-exit")
        assert row["stopped_at"] == f"layer {best}"


def test_a_run_without_noise_is_refused(dbt, photos, dinov2, tmp_path):
    dbt(f"train {photos} --backbone {dinov2} --out {tmp_path}")
    for command in (f"predict {tmp_path} {photos}", f"export {tmp_path}"):
        assert "as it had no noise. Train with" in dbt(f"{command} --early-exit", fails=2).err


def test_the_expected_time_and_the_count_of_multiplications():
    real, noise = np.arange(99.0), np.array([-1, -1, -1, 50])
    assert time_share(Costs(0.2, 0.8), real, noise) == pytest.approx(0.2 + 0.8 * (0.1 * 0.99 + 0.9 * 0.25))
    assert [head_keep(x) for x in (0.95, 0.999)] == pytest.approx([0.99, 0.9995])
    image = keras.Input((None, None, 3))
    pooled = keras.layers.GlobalMaxPooling2D()(keras.layers.Conv2D(4, 3)(image))
    graph = flatten(keras.Model(image, keras.layers.Dense(5)(pooled)))
    assert list(multiplications(graph, np.zeros((2, 8, 8, 3), "f")).values()) == [6 * 6 * 27 * 4, 0, 20]


def test_python_gives_the_commands_rows_for_paths_and_for_arrays(dbt, frozen_photo_run, tmp_path):
    images = np.array([face(1, 500), texture(0)], np.uint8)
    for number, pixels in enumerate(images):
        save(tmp_path / f"{number}.png", pixels)
    model, expected = (
        dbt_tf.load(str(frozen_photo_run)),
        rows_of(dbt, f"{frozen_photo_run} {tmp_path} --early-exit"),
    )
    assert model.predict(tmp_path, early_exit=True) == expected
    assert model.predict(sorted(map(str, tmp_path.iterdir())), early_exit=True) == expected
    renamed = [row | {"file": f"array {number}"} for number, row in enumerate(expected)]
    assert model.predict(images, early_exit=True) == model.predict(list(images), early_exit=True) == renamed
    assert ([row["label"] for row in model.predict(images[0])], model.predict([])) == (["class1"], [])

    (tmp_path / "bad.png").touch()
    for inputs, options, message in [
        (images / 255, {}, r"array 0: has float64 of shape \(16, 16, 3\). Expected uint8"),
        (tmp_path, {}, "1 file.s. cannot be read, such as .*bad.png"),
        (tmp_path / "gone.png", {}, "no such file"),
        (images, {"keep": 95}, "expected a share between 0 and 1"),
        (images, {"find_faces": True}, "needs a face run"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(inputs, **options)


def test_python_takes_sound_as_floats(frozen_sound_run):
    model = dbt_tf.load(frozen_sound_run)
    assert [row["label"] for row in model.predict([voice(2, 9), voice(0, 9, 2)])] == ["s2", "s0"]
    for wrong in (np.stack([voice(0, 0)] * 2, axis=1), 32_768 * voice(0, 0)):
        with pytest.raises(ValueError, match="Expected mono floats from -1 to 1"):
            model.predict(wrong)
