"""What every run checks and records before it trains."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from dbt_tf.runs.examples import check_data, write_examples
from dbt_tf.runs.folder import Description, RunFolder
from dbt_tf.training.devices import Devices
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.interruption import uninterrupted
from dbt_tf.utils.progress import say
from dbt_tf.utils.text import counts_text


def check_folder(task: Task, folder: RunFolder) -> None:
    """Refuse a folder that holds a run of other settings or data."""
    folder.check_recipe(task.recipe)
    check_data(folder, task.data, task.noise, task.fingerprints, task.counts())


def begin(title: str, task: Task, folder: RunFolder, devices: Devices) -> None:
    """Record and announce the run. One that has finished before keeps its description for now."""
    recipe = task.recipe
    if devices.is_chief and not folder.finished():
        if folder.earlier() is None:  # a start that saved nothing may have had other settings
            shutil.rmtree(folder.best, ignore_errors=True)
            folder.origin.unlink(missing_ok=True)
        with uninterrupted():
            folder.write_description(describe(title, task))
            store_examples(task, folder)
    say(f"{title}: {recipe.method}, {recipe.backbone}, seed {recipe.seed}, on {devices}")
    say(counts_text(task.counts()))


def describe(title: str, task: Task) -> Description:
    data = task.data
    return Description(title, task.recipe, task.counts(), data.class_names, data.layout, task.fingerprints)


def store_examples(task: Task, folder: RunFolder) -> None:
    write_examples(folder, replace(task.data, noise_files=task.noise.files) if task.noise else task.data)


def require_room(out: Path, runs: Mapping[Path, int]) -> None:
    """Refuse an `out` whose disk cannot hold these bytes for each run's folder, less what it has already."""
    needed = sum(
        max(0, size - sum(file.lstat().st_size for file in folder.rglob("[!.]*")))
        for folder, size in runs.items()
    )
    existing = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not os.access(existing, os.W_OK):
        raise InputError(f"--out {out}: this user may not write to {existing}")
    if needed > (free := shutil.disk_usage(existing).free):
        raise InputError(
            f"--out {out}: needs {size_text(needed)} more for checkpoints and models, but its disk has "
            f"{size_text(free)} free"
        )


def size_text(size: int) -> str:
    return tqdm.format_sizeof(size, "B")
