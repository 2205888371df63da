"""The command line that every experiment shares."""

import argparse
import json
import pkgutil
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbt_tf.cli.startup import Parser, at_least, user_errors
from dbt_tf.data.names import SPLIT_NAMES, TFDS
from dbt_tf.recipes.methods import METHODS
from dbt_tf.recipes.recipe import SCHEDULE, ClassificationRecipe, ImageRecipe, Recipe
from dbt_tf.training.jobs import Job, Trainer, check_noise, resolve_recipe
from dbt_tf.utils import editions
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within


@dataclass(frozen=True)
class Experiment(Trainer):
    """A result of the paper.

    Args:
        task: The `Task` class, as `module:name`, so that it is imported only once the arguments have passed.
        default_data: Makes `--data` optional.
        adapt: Changes a preset to suit the data's `layout`.
    """

    name: str
    description: str
    task: str
    presets: Mapping[str, Recipe]
    default_data: str | None = None
    adapt: Callable[[Recipe, str], Recipe] = lambda preset, _: preset

    @user_errors()
    def main(self, argv: list[str] | None = None) -> None:
        args = self._parser().parse_args(argv)
        job = Job(
            args.data, tuple(args.noise), args.out, args.method, args.preset, args.seed, tuple(args.set)
        )
        if args.dry_run:
            print(json.dumps(self.dry_run(job), indent=2))
        elif outcome := self.run(job):
            print_scores(outcome)
            print(f"report: {job.folder.report}")

    def settings(self, job: Job) -> Recipe:
        """The preset with the job's changes, checked against any run in its folder."""
        settings = (preset := self.presets[job.preset]).changed(job.changes(preset))
        if job.out is not None:
            job.folder.check_recipe(settings, ignoring=SCHEDULE)
        return settings

    def check(self, job: Job) -> Recipe:
        """Needs neither TensorFlow nor the data's content. Returns the settings."""
        _check_paths(job, settings := self.settings(job))
        return settings

    def require_same_run(self, job: Job) -> None:
        """Refuses wrong settings, and a stored run that differs, even in length, from a new one of `job`."""
        earlier = job.folder.earlier() or {}
        preset = self.adapt(self.presets[job.preset], earlier.get("layout", ""))
        wanted = preset.resolve(job.changes(preset), earlier.get("examples", 0))
        is_first = editions.edition_of(earlier) == editions.FIRST  # whose sphere64 had no warm-up
        job.folder.check_recipe(wanted, same_length=True, ignoring=["warmup_steps"] * is_first)

    def open(self, job: Job) -> Any:
        settings = self.check(job)
        start_tensorflow()
        task_type = pkgutil.resolve_name(self.task)
        data = task_type.read_data(settings, job.data)
        preset = self.adapt(self.presets[job.preset], data.layout)
        recipe = resolve_recipe(preset, job.changes(preset), len(data.train.labels), job.out)
        return task_type(
            recipe, data, task_type.read_noise(recipe, data, job.noise) if recipe.uses_noise else None
        )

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
        return parser


def print_scores(outcome: Any) -> None:
    for name, score in outcome.scores.items():
        print(f"{name} {score}")
    for line in outcome.recall_lines():
        print(line)


def add_data_flags(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    add, about = parser.add_argument, "the training data" + (f" (default: {default})" if default else "")
    add("--data", type=Path, required=not default, default=default, metavar="DIR", help=about)
    about = "a set made by data_prep, or any folder of such data; may be repeated"
    add("--noise", type=Path, action="append", default=[], metavar="DIR", help=about)


def add_recipe_flags(parser: argparse.ArgumentParser, seeds: int | None = None) -> None:
    """With `seeds`, which is then its default, the command takes `--seeds` and not `--seed`."""
    add = parser.add_argument
    if seeds:
        about = f"run seeds 0 to N-1; 2 or more give intervals (default: {seeds})"
        add("--seeds", type=at_least(1), default=seeds, metavar="N", help=about)
    else:
        about = "methods that share a seed are paired (default: 0)"
        add("--seed", type=int, default=0, metavar="N", help=about)
    add("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="change the recipe")


def list_settings(presets: Mapping[str, Recipe]) -> str:
    return "\n\n".join(
        f"settings of {name}:\n" + textwrap.indent(textwrap.fill("  ".join(recipe.settings()), 76), "  ")
        for name, recipe in presets.items()
    )


def _check_paths(job: Job, recipe: Recipe) -> None:
    has_splits = isinstance(recipe, ClassificationRecipe)
    if not (job.data.exists() or (str(job.data).startswith(TFDS) and has_splits)):
        raise InputError(f"--data {job.data}: no such folder")
    if not recipe.uses_noise:
        return
    if not job.noise and isinstance(recipe, ImageRecipe):
        raise InputError(
            f"--method {recipe.method} needs --noise. Make a set with python -m data_prep.background"
        )
    check_noise(job)
    for noise in job.noise:
        # Beside a pack or splits, a noise folder is harmless. Among a folder per class, it would be one more.
        beside = noise.resolve().parent == job.data.resolve() and has_splits
        harmless = (job.data / "train.rec").exists() or (beside and noise.name.lower() not in SPLIT_NAMES)
        if is_within(job.data, noise) or (is_within(noise, job.data) and not harmless):
            raise InputError(
                f"--noise {noise}: overlaps --data {job.data}, so examples would be both real and noise"
            )
