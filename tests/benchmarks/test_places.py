"""The head on places, with the real Whisper and DINOv2 on the real samples."""

from urllib.request import urlopen

import numpy as np
import pytest
from made_up import voice, write_speakers

import dbt_tf
from benchmarks import noisy_words
from benchmarks.bench import Bench
from benchmarks.labelled_events import outcome, trained, trained_on_clips
from benchmarks.noisy_words import CLEAN, EQUALLY_LOUD, GENERATED, PLAIN, REAL
from benchmarks.public_recordings import recordings_of
from dbt_tf.gating.thresholds import Calibration
from dbt_tf.runs.trained import Trained

pytestmark = pytest.mark.slow


def test_words_under_unheard_sounds_gain_and_clean_ones_lose_little(samples, whisper, tmp_path):
    bench = Bench(samples, tmp_path)
    split = noisy_words.split_of(bench, "words", 0)
    found = noisy_words.accuracies(split, noisy_words.our_arms(bench, split))
    for arm, least_gain in ((GENERATED, 0.03), (REAL, 0.06)):
        assert found[EQUALLY_LOUD, arm] >= found[EQUALLY_LOUD, PLAIN] + least_gain
        assert found[CLEAN, arm] >= 0.95


def test_a_birds_calls_are_found_in_a_new_recording_and_its_gaps_are_left(samples, whisper, tmp_path, capfd):
    files = sorted(samples.glob("bird_calls/*.mp3"))
    found, _, seconds = outcome(trained(Bench(samples, tmp_path), files, files[:1]), files[0])
    assert found.mean() >= 0.85
    assert seconds.gaps_marked / seconds.gaps <= 0.15
    assert "mpg123" not in capfd.readouterr().err
    # The head gives up the faintest calls, and the gate's score must still refuse the least familiar ones.
    run = Trained.read(tmp_path / "without-piha1-run").with_networks()
    real = run.probes["real"]
    limits = Calibration(run, "mahalanobis").limits(real)
    assert np.mean(real["detector"] < limits.head) > 0.05
    assert 0.02 < np.mean(real["mahalanobis"] < limits.least) <= 0.05
    stopped = np.mean(run.probes["noise"]["detector"] < limits.head)
    assert f"stops {stopped:.0%} of the noise" in run.folder.report.read_text(encoding="utf-8")


def test_other_animals_as_noise_are_refused_and_the_gaps_still_are(samples, whisper, tmp_path):
    bench, files = Bench(samples, tmp_path), sorted(samples.glob("bird_calls/*.mp3"))
    noise = bench.copy("animals", samples.glob("everyday_sounds/[dr]o*/[12]*"))
    find = trained(bench, files, files[:1], [noise])
    found, _, seconds = outcome(find, files[0])
    assert found.mean() >= 0.85
    assert seconds.gaps_marked / seconds.gaps <= 0.15
    assert np.mean([bool(find(clip)) for clip in samples.glob("everyday_sounds/[dr]o*/[345]*")]) <= 0.3


def test_clips_of_a_bird_are_enough_to_find_its_calls_and_to_leave_the_gaps(samples, whisper, tmp_path):
    files = sorted(samples.glob("bird_calls/*.mp3"))
    held_out = samples / "bird_calls/piha5.mp3"
    found, _, seconds = outcome(trained_on_clips(Bench(samples, tmp_path), files, [held_out]), held_out)
    assert found.mean() >= 0.85
    assert seconds.gaps_marked / seconds.gaps <= 0.25


def test_beeps_that_are_all_alike_are_found_by_their_run_and_by_its_export(whisper, tmp_path):
    model = dbt_tf.train(write_speakers(tmp_path / "beeps"), tmp_path / "run")
    hiss = np.random.default_rng(0).normal(0, 3e-4, 48_000)
    sound = np.concatenate([hiss, voice(2, 9, 8)[:48_000], hiss, voice(0, 9, 8)[:48_000], hiss])
    for each in (model, dbt_tf.load(model.export(format="onnx").path)):
        rows = each.predict([sound])
        assert [row["label"] for row in rows] == ["s2", "s0"]
        assert [row[key] for row in rows for key in ("start", "end")] == pytest.approx([3, 6, 9, 12], abs=0.1)


@pytest.fixture
def pypi():
    try:
        urlopen("https://pypi.org/simple/das/", timeout=30).close()
    except OSError as error:
        pytest.skip(f"PyPI is out of reach: {error}")


def test_clips_of_syllables_are_enough_to_find_and_name_most_of_them(whisper, pypi, tmp_path):
    files = recordings_of("Bengalese finch", tmp_path)
    found, _, seconds = outcome(trained_on_clips(Bench(tmp_path, tmp_path), files[:6], files[5:6]), files[5])
    assert found.mean() >= 0.65
    assert seconds.gaps_marked / seconds.gaps <= 0.15

    # The threshold for events must not loosen the gate for clips.
    clips = next(tmp_path.glob("clips-*[0-9]"))
    unknown = [(clips / name).rename(tmp_path / name) for name in "ijk"]
    rows = dbt_tf.train(clips, tmp_path / "fewer").predict(unknown)
    assert np.mean([row["accepted"] for row in rows]) <= 0.15


def test_syllables_that_follow_closely_are_found_and_named(whisper, pypi, tmp_path):
    files = recordings_of("zebra finch", tmp_path)
    find = trained(Bench(tmp_path, tmp_path), files, files[:1])
    found, _, seconds = outcome(find, files[0])
    assert found.mean() >= 0.75
    assert seconds.gaps_marked / seconds.gaps <= 0.05


def test_small_flaws_gain_from_the_weighted_mean(samples, dinov2, tmp_path):
    tiles = samples / "tile_defects"
    model = dbt_tf.train(tiles / "defects", tmp_path, noise=tiles / "background", group=r"tile\d+")
    assert model.scores["validation/top1_accuracy"] >= model.scores["plain_mean/accuracy"] + 0.03
