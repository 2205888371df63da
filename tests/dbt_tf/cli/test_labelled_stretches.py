"""From recordings with Audacity's labels to a run with a head, and to the scores of its timelines."""

import json

import numpy as np
import pytest
import soundfile

import dbt_tf

pytestmark = pytest.mark.slow


def write_night(path, seed, calls=12):
    """Write a tone of half a second in every third second, on a faint hiss, and return its labels."""
    rng, lines = np.random.default_rng(seed), []
    samples = rng.normal(0, 1e-4, 3 * calls * 16_000)
    for call in range(calls):
        start, (label, hertz) = 3 * call + 1, [("low", 300), ("high", 3000)][call % 2]
        tone = np.sin(
            2 * np.pi * hertz * rng.uniform(0.97, 1.03) * np.arange(8000) / 16_000 + rng.uniform(0, 6)
        )
        samples[start * 16_000 :][:8000] += 0.3 * tone
        lines.append(f"{start}\t{start + 0.5}\t{label}\n")
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, samples, 16_000)
    path.with_suffix(".txt").write_text("".join(lines))
    return lines


def test_the_gaps_give_a_head_and_the_scores_are_those_of_the_predicted_rows(whisper, tmp_path):
    for night in range(3):
        write_night(tmp_path / f"data/{night}.wav", night)
    for _ in range(2):  # the second time from the stored table
        model = dbt_tf.train(tmp_path / "data", out=tmp_path / "run", backbone=str(whisper))
    assert json.loads((tmp_path / "run/recipe.json").read_text())["recipe"]["method"] == "dbt"
    assert model.scores["detector/noise_rejected"] == 1

    lines = write_night(tmp_path / "new/night.wav", seed=9)
    (tmp_path / "new/night.txt").write_text("".join(lines[:8]))  # so the later calls are false alarms
    rows = [row for row in model.predict(tmp_path / "new/night.wav") if row["label"]]
    calls = [(float(a), float(b), label) for a, b, label in map(str.split, lines[:8])]
    found = [
        any(x["start"] < b and x["end"] > a and x["label"] == label for x in rows) for a, b, label in calls
    ]
    false = [x for x in rows if not any(x["start"] < b and x["end"] > a for a, b, _ in calls)]
    assert any(found)
    assert false
    scores = model.evaluate(labelled=tmp_path / "new")
    assert scores["labelled/top1_accuracy"] == 1
    assert scores["labelled/events_found"] == np.mean(found)
    assert scores["labelled/false_alarms_per_hour"] == pytest.approx(len(false) * 100)
    right = sum(
        max(0, min(b, x["end"]) - max(a, x["start"]))
        for a, b, label in calls
        for x in rows
        if x["label"] == label
    )
    assert scores["labelled/time_recall"] == pytest.approx(right / 4)
    assert scores["labelled/time_precision"] == pytest.approx(
        right / sum(x["end"] - x["start"] for x in rows)
    )


def test_one_class_is_enough_and_an_empty_label_file_is_noise_and_counts_for_false_alarms(whisper, tmp_path):
    for night in range(3):
        lines = write_night(tmp_path / f"data/{night}.wav", night)
        (tmp_path / f"data/{night}.txt").write_text("".join(lines).replace("high", "low"))
    soundfile.write(tmp_path / "data/calm.wav", np.random.default_rng(0).normal(0, 1e-4, 1_600_000), 16_000)
    (tmp_path / "data/calm.txt").touch()
    for _ in range(2):  # the second time from the stored table
        model = dbt_tf.train(tmp_path / "data", out=tmp_path / "run", backbone=str(whisper))
    assert "The noise is the 182 s between" in (tmp_path / "run/report.html").read_text(encoding="utf-8")

    lines = write_night(tmp_path / "new/night.wav", seed=9)
    (tmp_path / "new/night.txt").write_text("".join(lines).replace("high", "low"))
    scores = model.evaluate(labelled=tmp_path / "new", gate_score="detector")
    assert (scores["labelled/events_found"], scores["labelled/false_alarms_per_hour"]) == (1, 0)
    assert scores["labelled/time_precision"] > 0.75

    write_night(tmp_path / "new/missed.wav", seed=10)
    (tmp_path / "new/missed.txt").write_text("\n")
    scores = model.evaluate(labelled=tmp_path / "new", gate_score="detector")
    assert scores["labelled/false_alarms_per_hour"] == pytest.approx(12 * 50)
