"""DBT's head on places, on real material: calls in field recordings, flaws in tiles, and what it costs."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import dbt_tf
from benchmarks.bench import Bench, Figures, counted, files_in
from benchmarks.timing import Usage, in_turns, run_command, seconds_in_turns, time_ratio, usage_ratio
from dbt_tf.events.scoring import Seconds, match_events, match_times
from dbt_tf.runs.trained import Trained

TUNED_ON, OTHERS = ("piha1", "piha3", "piha5"), ("piha7", "piha9", "piha11")

_TILE = r"tile\d+"
_FOLD = r"/(\d)-"
_ROUNDS = 3


def birds(bench: Bench) -> Figures:
    """Hold out each recording in turn. Three chose the settings, and the others judged between two rules."""
    for mean, settings in {"weighted": {}, "plain": {"weighted_mean": False}}.items():
        for title, names in {"the others": OTHERS, "tuned on": TUNED_ON}.items():
            results = [calls_found(bench, name, **settings) for name in names]
            found, alarms, times = zip(*results, strict=True)
            total, each = (
                Seconds(*np.sum(times, axis=0)),
                ", ".join(f"{x.gaps_marked / x.gaps:.1%}" for x in times),
            )
            yield f"{mean}, {title}: calls found", counted(np.concatenate(found))
            yield f"{mean}, {title}: gaps marked", f"{total.gaps_marked / total.gaps:.1%} ({each})"
            yield f"{mean}, {title}: recall over time", f"{total.right / total.labelled:.1%}"
            yield f"{mean}, {title}: precision over time", f"{total.right / total.marked:.1%}"
            yield f"{mean}, {title}: false alarms", f"{sum(alarms)} in {total.gaps:.0f} s of gaps"
    clips = files_in(bench.samples / "everyday_sounds" / kind for kind in ("dog", "rooster"))
    models = [dbt_tf.load(bench.out / name) for name in OTHERS]
    marked = [any(row["accepted"] for row in model.predict(clip)) for model in models for clip in clips]
    yield "weighted, the others: clips of dogs and roosters that get an event", counted(np.array(marked))


def calls_found(bench: Bench, held_out: str, **settings: bool) -> tuple[np.ndarray, int, Seconds]:
    """Train on the other recordings. Return which calls are found, the false alarms, and the times."""
    source, name = bench.samples / "bird_calls", "-".join([held_out, *settings])
    data = bench.copy(f"without-{held_out}", (x for x in files_in([source]) if x.stem != held_out))
    model, file = dbt_tf.train(data, bench.out / name, settings=settings), source / f"{held_out}.mp3"
    length, calls = soundfile.info(file).duration, np.loadtxt(file.with_suffix(".txt"), usecols=(0, 1))
    rows = [(x.get("start", 0), x.get("end", length)) for x in model.predict(file) if x["accepted"]]
    spans = calls, np.zeros(len(calls)), np.array(rows), np.zeros(len(rows))
    found, is_false = match_events(*spans)
    return found, int(is_false.sum()), match_times(*spans, length)


def weighted_means(bench: Bench) -> Figures:
    """Give what each run says of its own five folds, which keep a tile or a recording on one side."""
    tiles = bench.samples / "tile_defects"
    runs = {
        "tiles": (tiles / "defects", [tiles / "background"], _TILE),
        "everyday sounds": (bench.samples / "everyday_sounds", [], _FOLD),
        "animals": (bench.samples / "animal_faces", bench.objects(), None),
    }
    for title, (data, noise, group) in runs.items():
        dbt_tf.train(data, out := bench.out / f"means-{data.name}", noise=noise, group=group)
        run = Trained.read(out)
        yield f"{title}: the mean that is kept", "weighted" if run.head and run.head.on_places else "plain"
        for name, score in run.scores.items():
            if name.startswith(("weighted_mean/", "plain_mean/", "real/", "noise/")) and score.interval:
                yield f"{title}: {name}", "{:.1%} ({:.1%} to {:.1%})".format(score.value, *score.interval)


def place_costs(bench: Bench) -> Figures:
    """Time whole runs of `train`, and `predict` once it is warm, with the weighted mean and without."""
    tiles = bench.samples / "tile_defects"
    jobs: dict[str, tuple[Path, Sequence[object]]] = {
        "100 everyday sounds": (bench.samples / "everyday_sounds", []),
        "500 words with their background": (bench.samples / "spoken_words", []),
        "392 tiles with their background": (
            tiles / "defects",
            ["--noise", tiles / "background", "--group", _TILE],
        ),
    }
    for title, (data, flags) in jobs.items():
        runs = {mean: bench.out / f"cost-{mean}" for mean in ("true", "false")}
        usage = in_turns({x: partial(_training, data, runs[x], x, flags) for x in runs}, rounds=2)
        yield f"{title}: training", usage_ratio(usage["true"], usage["false"])
        files, models = files_in(data.glob("[!_]*/"))[::4], {x: dbt_tf.load(run) for x, run in runs.items()}
        exported = {x: dbt_tf.load(model.export(format="onnx").path) for x, model in models.items()}
        for kind, pair in {"run": models, "ONNX file": exported}.items():
            seconds = seconds_in_turns(
                {x: partial(model.predict, files) for x, model in pair.items()}, 3 * _ROUNDS
            )
            yield f"{title}: predicting from the {kind}", time_ratio(seconds["true"], seconds["false"])


def _training(data: Path, run: Path, weighted_mean: str, flags: Sequence[object]) -> Usage:
    shutil.rmtree(run, ignore_errors=True)
    return run_command("train", data, "--out", run, *flags, "--set", f"weighted_mean={weighted_mean}")
