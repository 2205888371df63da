"""What `dbt-tf train` and `dbt-tf compare` share: their flags, and the way from those to a task."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from dbt_tf.cli.experiment import list_settings
from dbt_tf.cli.layout_flags import add_layout_flags, choices_of
from dbt_tf.cli.scoring import add_score_flag
from dbt_tf.cli.startup import Existing
from dbt_tf.data.layouts import find_layout, list_data
from dbt_tf.data.names import TFDS
from dbt_tf.recipes import defaults
from dbt_tf.recipes.methods import BASELINE, DBT
from dbt_tf.recipes.own import OwnSoundRecipe
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs.finished import Evaluation, Run
from dbt_tf.training.jobs import Job, Trainer, check_noise, resolve_recipe
from dbt_tf.utils.editions import CURRENT, reading_as
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within
from dbt_tf.utils.progress import say

DATA_HELP = """
DATA is an unpacked download of images or sounds, with a folder per class or a table
of labels somewhere in it; such a table; or tfds:NAME. --dry-run shows how it is read.
`pretrained` needs no noise. Without --noise, the other presets make it from the
training files: scrambled images, or the pauses in sound."""


def add_own_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the labelled files")
    add("--out", type=Path, metavar="DIR", help="gets the results; the same command resumes it")
    about = "unlabelled files of no class, or a set made by data_prep; may be repeated"
    add("--noise", type=Path, action="append", default=[], metavar="DIR", help=about)
    add("--outside", action=Existing, help="files of no class, from another source, to test the gate on")
    about = "hf://OWNER/NAME or its folder (DINOv2, ViT, Whisper), one of ours or Keras's, or a .keras file"
    add("--backbone", metavar="NAME", help=about)
    about = (
        "pretrained keeps a public network frozen, and finetune then trains it. From scratch, small (the "
        "default) is for a CPU and large for a GPU"
    )
    add("--preset", type=str.lower, choices=defaults.PRESETS, help=about)
    add_score_flag(
        parser, "default: mahalanobis with a pretrained or finetune preset, else detector or softmax"
    )
    add("--dry-run", action="store_true", help="check the data, print the recipe as JSON; train nothing")
    about = "keeps each speaker, scene or fold on one side of the split: a column, or a pattern in the path"
    add_layout_flags(parser).add_argument("--group", metavar="NAME|REGEX", help=about)
    kinds = {
        f"{preset}, for {kind}": defaults.preset_for(preset, kind == "sound")
        for preset in (defaults.PRETRAINED, "small")
        for kind in ("images", "sound")
    }
    parser.epilog = f"{list_settings(kinds)}\n\nThe data and the backbone change some: --dry-run shows them."


class OwnTrainer(Trainer):
    """Reads the data once, for any number of jobs that differ in their method, seed and folder."""

    def __init__(self, args: argparse.Namespace, preset_for_hub: str) -> None:
        """Without `--preset`, a hub's backbone gets `preset_for_hub`, and others `small` with a hint."""
        flags = {"backbone": args.backbone, "gate_score": args.gate_score}
        settings = (*args.set, *(f"{key}={value}" for key, value in flags.items() if value))
        preset = args.preset or (preset_for_hub if defaults.is_hub(args.backbone or "") else "small")
        self.job = job = Job(args.data, tuple(args.noise), args.out, preset=preset, settings=settings)
        self.name = str(args.data) if str(args.data).startswith(TFDS) else args.data.resolve().name
        _check_paths(job, args.outside)
        if args.out is None and not args.dry_run:
            raise InputError("--out is required, unless this is a --dry-run")
        self._outside_path: Path | None = args.outside
        self._choices = choices_of(args, *job.noise, job.out, args.outside)
        self._tried_export = False
        self._say_once = functools.cache(say)
        hint = f"--preset {preset} is the default. --preset {preset_for_hub} is usually far more accurate"
        self._hints = [] if args.preset or preset == preset_for_hub else [hint]

    def check(self, job: Job) -> None:
        """Refuses a stored run that differs, even in length, from a new one of `job`."""
        job.folder.check_recipe(self._recipe(replace(job, out=None)), same_length=True)

    def open(self, job: Job) -> Any:
        recipe = self._recipe(job)
        task = self._task_type(recipe, self._reading.data, self._noise if recipe.uses_noise else None)
        for note in task.notes():
            self._say_once(note)
        self._outside  # noqa: B018  (opening it is the check)
        if not self._tried_export and not (job.out and job.folder.earlier()):
            self._tried_export = True
            _check_export(task)
        return task

    @reading_as(CURRENT)
    def score_outside(self, job: Job) -> Evaluation | None:
        """Tests a finished run's gate on any `--outside`, and adds that to its report."""
        if self._outside is None:
            return None
        from dbt_tf.deploy.scoring.gate import Calibration, score_outside
        from dbt_tf.reporting.report import refresh_report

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
        listing = list_data(job.data, self._choices)
        for note in self._hints:
            self._say_once(note)
        settings, chosen = _fitted_settings(listing, job)
        from dbt_tf.data.splits import split_up

        data = split_up(listing, settings.cached_size, settings.validation_share)
        # The first warning, of unreadable files, has been given file by file.
        for note in data.notes + [f"warning: {text}" for text in data.warnings[bool(data.unreadable) :]]:
            self._say_once(note)
        return _Reading(
            data, defaults.with_length(settings, job.preset, len(data.train.labels), chosen), chosen
        )

    @property
    def _task_type(self) -> Any:
        from dbt_tf.training.tasks.own import OwnImages, OwnSounds

        return OwnSounds if isinstance(self._reading.preset, OwnSoundRecipe) else OwnImages

    @functools.cached_property
    def _noise(self) -> Any:
        data, preset, _ = self._reading
        return self._task_type.read_noise(preset, data, self.job.noise or data.noise)

    @functools.cached_property
    def _outside(self) -> Any:
        from dbt_tf.deploy.inputs import open_inputs

        preset = self._reading.preset
        with reading_as(CURRENT):
            return self._outside_path and open_inputs([self._outside_path], preset)


class _Reading(NamedTuple):
    """The data, the preset that suits it, and the user's changes to that."""

    data: Any
    preset: Recipe
    chosen: dict[str, Any]


def _fitted_settings(listing: Any, job: Job) -> tuple[Recipe, dict[str, Any]]:
    """The settings for these files and this backbone, and those of them that are no longer open."""
    settings = defaults.preset_for(job.preset, listing.is_sound)
    typed = settings.parse(list(job.settings))
    method = BASELINE if settings.frozen and not job.noise else DBT
    _refuse_unused(replace(settings, method=method), typed)
    settings.changed(typed | {"method": method})  # refuses a wrong value at once
    start_tensorflow()
    from dbt_tf.backbones.sources import find_source

    source, name = find_source(typed.get("backbone", settings.backbone))
    if settings.fits_probe and not source.pretrained:
        raise InputError(
            f"--backbone {name}: has no trained weights for --preset {job.preset}. Try --preset small"
        )
    if typed.get("revision") and not defaults.is_hub(name):
        raise InputError(f"revision={typed['revision']}: applies to {defaults.HUB} names, not to {name}")
    side = None if listing.is_sound else listing.typical_side()
    chosen = source.settings(name, typed | ({"backbone": name} if "backbone" in typed else {}), side)
    if "split" in typed:
        chosen = {"choose_split": False} | chosen
    if side is not None:
        settings = defaults.for_images(job.preset, side, source.pretrained, chosen)
    share = 0.0 if "validation" in listing.splits else defaults.validation_share(len(listing.labels))
    settings = settings.changed({"validation_share": share, **chosen})
    _refuse_unused(settings, typed.keys() - {"steps"})
    return settings, chosen


def _check_export(task: Any) -> None:
    """`small` and `large` have always trained a network that cannot be exported, so they only warn."""
    from dbt_tf.backbones.sources import find_source
    from dbt_tf.deploy.exporting.portable import lacking_formats
    from dbt_tf.deploy.network import Predictor

    if find_source((recipe := task.recipe).backbone)[0].exports:
        return
    for kind, cause in lacking_formats(
        Predictor(recipe, task.classes, task.network(task.classes).backbone)
    ).items():
        problem = f"--backbone {recipe.backbone}: could not be exported to {kind} ({cause:.200})"
        if recipe.fits_probe:
            raise InputError(
                f"{problem}. Replace that layer, or to train it all the same, use --preset small"
            )
        say(f"warning: {problem}")


def _refuse_unused(settings: Recipe, typed: Collection[str]) -> None:
    for key, why in settings.unused().items():
        if key in typed:
            raise InputError(f"--set {key}: would have no effect, as {why}")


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
