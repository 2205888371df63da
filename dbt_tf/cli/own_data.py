"""What `dbt-tf train` and `dbt-tf compare` share: their flags, and the way from those to a task."""

from __future__ import annotations

import argparse
import functools
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from dbt_tf.cli.experiment import list_settings
from dbt_tf.cli.jobs import Job, Trainer, check_noise, resolve_recipe
from dbt_tf.cli.startup import Existing
from dbt_tf.data.datasets.layouts import find_layout, list_data
from dbt_tf.data.names import TFDS
from dbt_tf.recipes import defaults
from dbt_tf.recipes.recipe import OwnSoundRecipe, Recipe
from dbt_tf.runs.finished import Evaluation, Run
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within
from dbt_tf.utils.progress import say

DATA_HELP = """
DATA is a folder per class of images or sounds; train/, val/ and test/ folders of
those; a CSV of path and label; or tfds:NAME. Without --noise, the noise is made
from the training files: scrambled images, or the pauses in sound."""


def add_own_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the labelled files")
    add("--out", type=Path, metavar="DIR", help="gets the results; the same command resumes it")
    about = "unlabelled files of no class, or a set made by data_prep; may be repeated"
    add("--noise", type=Path, action="append", default=[], metavar="DIR", help=about)
    add("--outside", action=Existing, help="files of no class, from another source, to test the gate on")
    add("--backbone", metavar="NAME", help="one of ours, one of keras.applications, or a .keras file")
    about = "small (default) is meant for a CPU, large for a GPU"
    add("--preset", type=str.lower, choices=defaults.PRESETS, default="small", help=about)
    add("--dry-run", action="store_true", help="check the data, print the recipe as JSON; train nothing")
    kinds = {"images": defaults.IMAGES, "sound": defaults.SOUNDS}
    parser.epilog = (
        f"{list_settings(kinds)}\n\nSizes and lengths are fitted to the data: --dry-run shows them."
    )


class OwnTrainer(Trainer):
    """Reads the data once, for any number of jobs that differ in their method, seed and folder."""

    def __init__(self, args: argparse.Namespace) -> None:
        settings = (*args.set, *([f"backbone={args.backbone}"] if args.backbone else []))
        self.job = job = Job(args.data, tuple(args.noise), args.out, preset=args.preset, settings=settings)
        self.name = str(args.data) if str(args.data).startswith(TFDS) else args.data.resolve().name
        _check_paths(job, args.outside)
        if args.out is None and not args.dry_run:
            raise InputError("--out is required, unless this is a --dry-run")
        self._outside_path: Path | None = args.outside
        self._say_once = functools.cache(say)

    def check(self, job: Job) -> None:
        """Refuses a stored run that differs, even in length, from a new one of `job`."""
        job.folder.check_recipe(self._recipe(replace(job, out=None)), same_length=True)

    def open(self, job: Job) -> Any:
        recipe = self._recipe(job)
        task = self._task_type(recipe, self._reading.data, self._noise if recipe.uses_noise else None)
        for note in task.notes():
            self._say_once(note)
        self._outside  # noqa: B018  (opening it is the check)
        return task

    def score_outside(self, job: Job) -> Evaluation | None:
        """Tests a finished run's gate on any `--outside`, and adds that to its report."""
        if self._outside is None:
            return None
        from dbt_tf.reporting.report import refresh_report
        from dbt_tf.scoring.gate import Calibration, score_outside

        evaluation = score_outside(Run(job.folder.path), self._outside, None, Calibration())
        refresh_report(job.folder.path)
        return evaluation

    def _recipe(self, job: Job) -> Recipe:
        data, preset, chosen = self._reading
        changes = chosen | {"method": job.method, "seed": job.seed}
        return resolve_recipe(preset, changes, len(data.train.labels), job.out)

    @functools.cached_property
    def _reading(self) -> _Reading:
        job = self.job
        listing = list_data(job.data, *filter(None, (*job.noise, job.out, self._outside_path)))
        for note in listing.notes:
            self._say_once(note)
        settings, chosen = _fitted_settings(listing, job)
        from dbt_tf.data.datasets.splits import split_up

        data = split_up(listing, settings.cached_size, settings.validation_share)
        # The first warning, of unreadable files, has been given file by file.
        for note in data.notes + [f"warning: {text}" for text in data.warnings[bool(data.unreadable) :]]:
            self._say_once(note)
        return _Reading(
            data, defaults.with_length(settings, job.preset, len(data.train.labels), chosen), chosen
        )

    @property
    def _task_type(self) -> Any:
        from dbt_tf.tasks.own import OwnImages, OwnSounds

        return OwnSounds if isinstance(self._reading.preset, OwnSoundRecipe) else OwnImages

    @functools.cached_property
    def _noise(self) -> Any:
        return self._task_type.read_noise(self._reading.preset, self._reading.data, self.job.noise)

    @functools.cached_property
    def _outside(self) -> Any:
        from dbt_tf.inference.inputs import open_inputs

        return self._outside_path and open_inputs([self._outside_path], self._reading.preset)


class _Reading(NamedTuple):
    """The data, the preset that suits it, and the user's changes to that."""

    data: Any
    preset: Recipe
    chosen: dict[str, Any]


def _fitted_settings(listing: Any, job: Job) -> tuple[Recipe, dict[str, Any]]:
    """The settings for these files and this backbone, and those of them that the user chose."""
    settings: Recipe = defaults.for_sounds(job.preset) if listing.is_sound else defaults.IMAGES
    settings.changed(chosen := settings.parse(list(job.settings)))  # refuses a wrong value at once
    start_tensorflow()
    from dbt_tf.backbones.sources import find_source

    source, name = find_source(chosen.get("backbone", settings.backbone))
    if "backbone" in chosen:
        chosen["backbone"] = name
    if not listing.is_sound:
        chosen = source.image_settings(name, chosen) | chosen
        settings = defaults.for_images(job.preset, listing.typical_side(), source.pretrained, chosen)
    share = 0.0 if "validation" in listing.splits else defaults.validation_share(len(listing.labels))
    return settings.changed({"validation_share": share, **chosen}), chosen


def _check_paths(job: Job, outside: Path | None) -> None:
    find_layout(job.data)
    check_noise(job)
    for flag, path in [("--out", job.out), ("--outside", outside), *(("--noise", x) for x in job.noise)]:
        if path and job.data.is_dir() and is_within(job.data, path):
            raise InputError(f"{flag} {path}: is or holds the labelled data, {job.data}")
    for noise in job.noise:
        if outside and (is_within(outside, noise) or is_within(noise, outside)):
            why = "so the gate would be tested on what it learnt"
            raise InputError(f"--outside {outside}: overlaps --noise {noise}, {why}")
