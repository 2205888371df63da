"""The time and the peak memory of whole processes, with their imports and the loading of their networks."""

import shutil
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, Figures, files_in
from benchmarks.timing import PEERS, Usage, in_turns, median_usage, run_command, run_python, usage_ratio

_ROUNDS = 3


def commands(bench: Bench) -> Figures:
    """Time each command on a small and on a large input, and `train` against its peer."""
    species, objects = bench.classes("animal_faces"), bench.samples / "caltech101"
    few_animals = [photo for folder in species[:4] for photo in files_in([folder])[:10]]
    small = bench.copy("few-animals", few_animals)
    yield from _each_command(bench, "small", small, new=objects / "chair")
    if not bench.quick:
        yield from _each_command(bench, "large", bench.samples / "animal_faces", new=objects)


def _each_command(bench: Bench, size: str, data: Path, new: Path) -> Figures:
    """Train on the photos in `data`, and give that run the photos in `new`."""
    run = bench.out / f"commands-{size}"
    trainings = {
        "ours": partial(_train_anew, data, run),
        "peer": partial(run_python, PEERS / "train_animals.py", data, bench.out / f"peer-{size}"),
    }
    usage = in_turns(trainings, _rounds(bench))
    title = f"{size}: `train` on {_count_photos(data):,} photos, against the script"
    yield title, usage_ratio(usage["ours"], usage["peer"])

    photos = f"{_count_photos(new):,} photos"
    others = {
        f"`predict` on {photos}": partial(run_command, "predict", run, new),
        f"`evaluate --outside` on {photos}": partial(run_command, "evaluate", run, "--outside", new),
        "`export` to ONNX": partial(run_command, "export", run, "--format", "onnx"),
        "`report`": partial(run_command, "report", run),
    }
    for name, rounds in in_turns(others, _rounds(bench)).items():
        yield f"{size}: {name}", str(median_usage(rounds))


def _train_anew(data: Path, run: Path, *flags: object) -> Usage:
    """Time `train` from its start. On a finished run, it would have nothing to do."""
    shutil.rmtree(run, ignore_errors=True)
    return run_command("train", data, "--out", run, *flags)


def _count_photos(folder: Path) -> int:
    return len(list(folder.rglob("*.jpg")))


def _rounds(bench: Bench) -> int:
    return 1 if bench.quick else _ROUNDS
