"""The command line that every experiment shares."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dbt_tf.cli.flags import add_recipe_flags, list_settings
from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.data.names import SPLIT_NAMES, TFDS
from dbt_tf.kinds import KINDS
from dbt_tf.recipes.methods import METHODS
from dbt_tf.recipes.recipe import SCHEDULE, SFACE, ClassificationRecipe, Recipe
from dbt_tf.training import cluster, jobs, running
from dbt_tf.training.jobs import Changes, Job
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within

if TYPE_CHECKING:
    from dbt_tf.data.examples import Examples
    from dbt_tf.training.tasks.task import Task


@dataclass(frozen=True)
class Experiment:
    """A result of the paper.

    Args:
        default_data: Makes `--data` optional.
        adapt: Changes a preset to suit the data's `layout`.
    """

    name: str
    description: str
    presets: Mapping[str, Recipe]
    default_data: str | None = None
    adapt: Callable[[Recipe, str], Recipe] = lambda preset, _: preset

    @user_errors()
    def main(self, argv: list[str] | None = None) -> None:
        args = self._parser().parse_args(argv)
        job = Job(
            args.data, tuple(args.noise), args.out, args.method, args.preset, args.seed, tuple(args.settings)
        )
        if args.dry_run:
            print(json.dumps(running.dry_run(self, job), indent=2))
            return
        run = running.run(self, job, args.mirror_cpus)
        if cluster.is_chief():
            from dbt_tf.reporting.scores import Scores, final_evaluation

            print(f"{Scores([final_evaluation(run)])}\nreport: {job.folder.report}")

    def check(self, job: Job) -> None:
        """Refuse wrong settings or paths. This needs neither TensorFlow nor the data's content."""
        _check_paths(job, self.settings(job))

    def settings(self, job: Job) -> Recipe:
        """Return the preset with the job's changes, checked against any run in its folder."""
        preset = self.presets[job.preset]
        settings = preset.changed(_changes(job, preset))
        if job.out is not None:
            job.folder.check_recipe(settings, ignoring=SCHEDULE)
        return settings

    def examples(self, job: Job) -> Examples:
        self.check(job)
        from dbt_tf.data.reading import checked_and_split

        settings = self.settings(job)
        return checked_and_split(jobs.listed_examples(job, settings.kind), settings)

    def open(self, job: Job) -> Task:
        examples = self.examples(job)
        preset = self.adapt(self.presets[job.preset], examples.layout)
        recipe = jobs.resolved(job, preset, _changes(job, preset), examples)
        start_tensorflow()
        from dbt_tf.training.tasks.task import open_task

        return open_task(recipe, examples, job.noise)

    def require_same_run(self, job: Job) -> None:
        """Refuse wrong settings, and a stored run that differs, even in length, from a new one of `job`."""
        earlier = job.folder.earlier()
        preset = self.adapt(self.presets[job.preset], earlier.layout if earlier else "")
        wanted = preset.resolve(_changes(job, preset), earlier.counts["examples"] if earlier else 0)
        if earlier:
            from dbt_tf.runs.migrate import former_defaults

            former = former_defaults(earlier.recipe, earlier.reading, job.folder.examples)
            job.folder.check_recipe(wanted, same_length=True, ignoring=former)

    def _parser(self) -> Parser:
        parser = Parser(
            f"experiments.{self.name}", description=self.description, epilog=list_settings(self.presets)
        )
        add = parser.add_argument
        add_data_flags(parser, self.default_data)
        add("--out", type=Path, metavar="DIR", help="the run's folder; the same command resumes it")
        add("--method", type=str.lower, choices=METHODS, default="dbt", help="default: dbt")
        add("--preset", type=str.lower, choices=self.presets, default="paper", help="default: paper")
        add_recipe_flags(parser)
        add("--dry-run", action="store_true", help="check the data, print the recipe as JSON; train nothing")
        add("--mirror-cpus", action="store_true", help="rehearse two GPUs: mirror over two logical CPUs")
        return parser


def add_data_flags(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    add, about = parser.add_argument, "the training data" + (f" (default: {default})" if default else "")
    add("--data", type=Path, required=not default, default=default, metavar="DIR", help=about)
    about = "a set made by data_prep, or any folder of such data; may be repeated"
    add("--noise", type=Path, action="append", default=[], metavar="DIR", help=about)


def _changes(job: Job, preset: Recipe) -> Changes:
    """Return the job's changes to the preset. A run that has begun keeps its `check_head`."""
    earlier = job.folder.earlier() if job.out else None
    kept: Changes = {"check_head": earlier.recipe.check_head} if earlier else {}
    return kept | job.changes(preset)


def _check_paths(job: Job, recipe: Recipe) -> None:
    has_splits = recipe.kind == ClassificationRecipe.kind
    if not (job.data.exists() or (str(job.data).startswith(TFDS) and has_splits)):
        raise InputError(f"--data {job.data}: no such folder")
    is_file = recipe.starts_warm and recipe.backbone != SFACE
    if is_file and not Path(recipe.backbone).is_file():
        raise InputError(f"backbone={recipe.backbone}: no such file")
    if not recipe.uses_noise:
        return
    if not job.noise and not KINDS[recipe.kind].makes_noise:
        raise InputError(
            f"--method {recipe.method} needs --noise. Make a set with python -m data_prep.background"
        )
    job.check_noise()
    for noise in job.noise:
        # Beside a pack or splits, a noise folder is harmless. Among a folder per class, it would be one more.
        beside = noise.resolve().parent == job.data.resolve() and has_splits
        harmless = (job.data / "train.rec").exists() or (beside and noise.name.lower() not in SPLIT_NAMES)
        if is_within(job.data, noise) or (is_within(noise, job.data) and not harmless):
            raise InputError(
                f"--noise {noise}: overlaps --data {job.data}, so examples would be both real and noise"
            )
