"""DBT's head on places, on real material: what its weighted mean gains, and what it costs."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import dbt_tf
from benchmarks.bench import Bench, Figures, files_in
from benchmarks.timing import Usage, in_turns, run_command, seconds_in_turns, time_ratio, usage_ratio
from dbt_tf.runs.trained import Trained

_TILE = r"tile\d+"
_FOLD = r"/(\d)-"
_ROUNDS = 3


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
        "158 calls in their recordings": (bench.samples / "bird_calls", []),
        "392 tiles with their background": (
            tiles / "defects",
            ["--noise", tiles / "background", "--group", _TILE],
        ),
    }
    for title, (data, flags) in jobs.items():
        runs = {mean: bench.out / f"cost-{mean}" for mean in ("true", "false")}
        usage = in_turns({x: partial(_training, data, runs[x], x, flags) for x in runs}, rounds=2)
        yield f"{title}: training", usage_ratio(usage["true"], usage["false"])
        files = files_in(data.glob("[!_]*/"))[::4] or files_in([data], "*.mp3")
        models = {x: dbt_tf.load(run) for x, run in runs.items()}
        exported = {x: dbt_tf.load(model.export(format="onnx").path) for x, model in models.items()}
        for kind, pair in {"run": models, "ONNX file": exported}.items():
            seconds = seconds_in_turns(
                {x: partial(model.predict, files) for x, model in pair.items()}, 3 * _ROUNDS
            )
            yield f"{title}: predicting from the {kind}", time_ratio(seconds["true"], seconds["false"])


def _training(data: Path, run: Path, weighted_mean: str, flags: Sequence[object]) -> Usage:
    shutil.rmtree(run, ignore_errors=True)
    return run_command("train", data, "--out", run, *flags, "--set", f"weighted_mean={weighted_mean}")
