"""Opens a user's own data for `train` and `compare`. TensorFlow starts once the flags have passed."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dbt_tf.data.layouts import Choices, find_layout
from dbt_tf.data.names import TFDS
from dbt_tf.recipes import defaults
from dbt_tf.recipes.defaults import FINETUNE, PRETRAINED
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.recipes.methods import BASELINE, DBT, METHODS
from dbt_tf.recipes.own import FOR_A_PROBE, OwnImageRecipe, OwnRecipe, OwnSoundRecipe
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.training.jobs import Changes, Job, listed_examples, resolved
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_hub, is_within
from dbt_tf.utils.keywords import PathLike, as_path, as_paths, path_of, require_existing
from dbt_tf.utils.progress import say, warn

if TYPE_CHECKING:
    from dbt_tf.data.examples import Examples
    from dbt_tf.data.noise.sets import Noise
    from dbt_tf.data.screening import Screened
    from dbt_tf.runs.measurements import Evaluation
    from dbt_tf.runs.trained import Trained
    from dbt_tf.training.tasks.task import Task

_BETTER_PRESET = f"--preset {FINETUNE} is usually far more accurate"

Settings = Mapping[str, object] | Sequence[str]  # by name, or as `key=value` texts


class Preset(NamedTuple):
    """A preset's name. If the user did not choose it, a `remark` may say why it applies."""

    name: str
    remark: str = ""


class OwnData:
    """Reads the data once, for any number of jobs that differ only in their method, seed and folder.

    Args:
        job: What those jobs share.
        outside: Files of no class, to test each finished run's gate on.
    """

    def __init__(self, job: Job, preset: Preset, outside: Sequence[Path]) -> None:
        job = replace(job, preset=preset.name)
        self._remarks = [preset.remark] if preset.remark else []
        check_paths(job, outside)
        self._say_once = functools.cache(say)
        if job.preset not in defaults.PRESETS:
            raise InputError(f"--preset {job.preset}: expected one of {', '.join(defaults.PRESETS)}")
        passed_over = tuple(filter(None, [job.out, *outside]))
        may_be_one_class = job.preset == PRETRAINED and bool(job.noise)
        choices = replace(job.choices, passed_over=passed_over, may_be_one_class=may_be_one_class)
        self.job = replace(job, choices=choices)
        self.name = str(job.data) if str(job.data).startswith(TFDS) else job.data.resolve().name
        self._outside_paths = outside
        self.tests_outside = bool(outside)
        self._read: tuple[Examples, OwnRecipe, Changes] | None = None
        self._noise: Noise | None = None
        self._outside: Screened | None = None
        self._export_tried = False
        self._data_chooses_method = False

    def single_job(self, method: str | None, seed: int) -> Job:
        """Return the job of `train`. Its method is DBT, unless a frozen backbone has no noise.

        Without --noise, the data may turn out to have its own, so `recipe` chooses again.
        """
        job = self.job
        usual = BASELINE if job.preset == PRETRAINED and not job.noise else DBT
        if job.preset == PRETRAINED and method not in (None, usual):
            raise InputError(
                f"--method {method}: --preset {PRETRAINED} fits DBT's head if it has noise, and is the "
                f"baseline if not. For more, use --preset {FINETUNE}"
            )
        require_methods([method or usual])
        self._data_chooses_method = method is None
        return replace(job, method=method or usual, seed=seed)

    def check(self, job: Job) -> None:
        """Refuse a stored run that differs, even in length, from a new one of `job`."""
        self.read(job)
        job.folder.check_recipe(self.recipe(replace(job, out=None)), same_length=True)

    def read(self, job: Job) -> tuple[Examples, OwnRecipe, Changes]:
        """Return the first job's table and what `settings_for` gave for it, which all the others share."""
        if self._read is None:
            from dbt_tf.data.reading import checked_and_split
            from dbt_tf.training.own_settings import settings_for

            listed = listed_examples(job, OwnImageRecipe.kind)  # which lists sounds too
            settings, chosen = settings_for(listed, job)
            examples = checked_and_split(listed, settings)
            for note in (*self._remarks, *examples.notes):
                self._say_once(note)
            # The first warning, if it is of unreadable files, has been given file by file.
            for warning in examples.warnings[1:] if examples.unreadable else examples.warnings:
                warn(warning)
            self._read = examples, settings, chosen
        return self._read

    def recipe(self, job: Job) -> Recipe:
        from dbt_tf.data.noise.derived import find_gaps

        examples, settings, chosen = self.read(job)
        method = job.method
        if settings.frozen and not job.noise:
            has_background = bool(examples.background or find_gaps(examples))
            if settings.one_class and not has_background:
                raise InputError(
                    f"{examples.source}: has only the class {examples.class_names[0]!r} to train on. "
                    "Expected two classes or more, or background as --noise"
                )
            if self._data_chooses_method:
                method = _method_of_probe(job, settings, has_background)
        if settings.one_class and method != DBT:
            raise InputError(f"--method {method}: has no head, and so nothing to learn from one class")
        preset = defaults.with_length(settings, job.preset, len(examples.train.labels), chosen)
        return resolved(job, preset, chosen | {"method": method, "seed": job.seed}, examples)

    def open(self, job: Job) -> Task:
        examples, recipe = self.read(job)[0], self.recipe(job)
        from dbt_tf.data.inputs import open_inputs
        from dbt_tf.gating.feeds import feed_of
        from dbt_tf.training.tasks.task import task_type

        if recipe.uses_noise and self._noise is None:
            self._noise = task_type(recipe).read_noise(recipe, examples, job.noise)
        task = task_type(recipe)(recipe, examples, self._noise if recipe.uses_noise else None)
        for note in task.notes():
            self._say_once(note)
        # These come now, so that a fault shows before training.
        if self._outside_paths and self._outside is None:
            self._outside = open_inputs(self._outside_paths, feed_of(recipe).intake)
        if not (self._export_tried or job.has_begun):
            self._export_tried = True
            _check_export(task)
        return task

    def score_outside(self, trained: Trained) -> list[Evaluation]:
        """Test a finished run's gate on any outside files, and add that to its report."""
        if self._outside is None or trained.path is None:
            return []
        from dbt_tf.deploy.scoring import score_outside
        from dbt_tf.gating.thresholds import Calibration
        from dbt_tf.reporting.report import refresh_report

        whole = trained.with_networks()
        evaluation = score_outside(Calibration(whole, whole.gate()), self._outside)
        for warning in evaluation.details["warnings"]:
            warn(warning)
        refresh_report(trained.path)
        return [evaluation]


def _method_of_probe(job: Job, settings: OwnRecipe, has_background: bool) -> str:
    """Return DBT if the data brings background, or if noise can be generated. A stored baseline stays one."""
    if job.has_begun and job.folder.description().recipe.method == BASELINE:
        return BASELINE
    generates_noise = isinstance(settings, OwnSoundRecipe) and settings.weighted_mean
    return DBT if has_background or generates_noise else BASELINE


def shared_job(
    data: PathLike,
    out: PathLike | None,
    noise: PathLike | Iterable[PathLike],
    choices: Choices,
    settings: Settings,
    **named_settings: object,
) -> Job:
    """Return what all the runs of one call to `train` or `compare` share."""
    texts = [f"{key}={x}" for key, x in settings.items()] if isinstance(settings, Mapping) else [*settings]
    texts += [f"{key}={os.path.expanduser(str(x))}" for key, x in named_settings.items() if x]
    return Job(path_of(data), as_paths(noise), as_path(out), settings=tuple(texts), choices=choices)


def preset_to_train(job: Job, given: str | None, method: str | None) -> Preset:
    """Return the `given` preset, or else `pretrained`, unless the job asks for what only training does."""
    named = job.named_settings
    if given or is_hub(named.get("backbone", "")):
        return Preset(given or PRETRAINED)
    if job.out and (earlier := job.folder.earlier()):
        return Preset(PRETRAINED if earlier.recipe.frozen else "small")
    for_training = [key for key in named if key == "backbone" or key not in FOR_A_PROBE]
    if not job.noise:  # only training makes noise of its own, and so has a head
        for_training += [key for key, x in named.items() if key == "split" or x.lower() == DETECTOR]
    if not (method or for_training):
        return Preset(PRETRAINED)
    asked = f"--method {method}" if method else f"{for_training[0]}={named[for_training[0]]}"
    return Preset("small", f"{asked} implies --preset small. {_BETTER_PRESET}")


def preset_to_compare(job: Job, given: str | None) -> Preset:
    if given or is_hub(job.named_settings.get("backbone", "")):
        return Preset(given or FINETUNE)
    return Preset("small", f"--preset small is the default. {_BETTER_PRESET}")


def require_methods(methods: Sequence[str]) -> None:
    if unknown := [method for method in methods if method not in METHODS]:
        raise InputError(f"--method {unknown[0]}: expected one of {', '.join(METHODS)}")


def _check_export(task: Task) -> None:
    """Try to export an unusual backbone before it trains. From scratch, a failure is only a warning."""
    from dbt_tf.deploy.exporting.portable import lacking_formats
    from dbt_tf.gating.network import Network
    from dbt_tf.training.sources import find_source

    recipe = task.recipe
    source, _ = find_source(recipe.backbone)
    if source.exports:
        return
    network = Network(recipe, task.classes, task.network(task.classes).backbone)
    for kind, cause in lacking_formats(network).items():
        problem = f"--backbone {recipe.backbone}: could not be exported to {kind} ({cause})"
        if recipe.fits_probe:
            raise InputError(
                f"{problem}. Replace that layer, or to train it all the same, use --preset small"
            )
        warn(problem)


def check_paths(job: Job, outside: Sequence[Path]) -> None:
    find_layout(job.data)
    job.check_noise()
    for flag, paths in {"--out": filter(None, [job.out]), "--outside": outside, "--noise": job.noise}.items():
        for path in paths:
            if job.data.is_dir() and is_within(job.data, path):
                raise InputError(f"{flag} {path}: is or holds the labelled data, {job.data}")
    for path in outside:
        require_existing("--outside", path)
        for noise in job.noise:
            if is_within(path, noise) or is_within(noise, path):
                why = "so the gate would be tested on what it learned"
                raise InputError(f"--outside {path}: overlaps --noise {noise}, {why}")
