"""The command line that every experiment shares."""

from __future__ import annotations

import argparse
import json
import pkgutil
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dbt_tf.cli.jobs import Job, Trainer, check_noise, resolve_recipe
from dbt_tf.cli.startup import Parser, at_least, start_tensorflow, user_errors
from dbt_tf.data.names import SPLIT_NAMES, TFDS
from dbt_tf.errors import InputError
from dbt_tf.files import is_within
from dbt_tf.training.recipe import METHODS, ClassificationRecipe, ImageRecipe, Recipe


@dataclass(frozen=True)
class Experiment(Trainer):
    """A result of the paper.

    Args:
        task: The `Task` class, as `module:name`, so that it is imported only once the arguments have passed.
        default_data: Makes `--data` optional.
        adapt: Changes a preset to suit the task's `layout`, once its data is open.
    """

    name: str
    description: str
    task: str
    presets: Mapping[str, Recipe]
    default_data: str | None = None
    adapt: Callable[[Recipe, str], Recipe] = lambda preset, _: preset

    def main(self, argv: list[str] | None = None) -> None:
        with user_errors():
            args = self._parser().parse_args(argv)
            job = Job(
                args.data, tuple(args.noise), args.out, args.method, args.preset, args.seed, tuple(args.set)
            )
            if args.dry_run:
                print(json.dumps(self.rehearse(job), indent=2))
            elif outcome := self.run(job):
                for name, score in outcome.scores.items():
                    print(f"{name} {score}")
                print(f"report: {job.folder.report}")

    def check(self, job: Job) -> Recipe:
        """Needs neither TensorFlow nor the data's content."""
        recipe = resolve_recipe(self.presets[job.preset], job)
        _check_paths(job, recipe)
        return recipe

    def check_settings(self, job: Job) -> None:
        """Refuses wrong settings, and a stored run that differs, even in length, from a new one of `job`."""
        earlier = job.folder.earlier() or {}
        preset = self.adapt(self.presets[job.preset], earlier.get("layout", ""))
        wanted = resolve_recipe(preset, replace(job, out=None), earlier.get("examples", 0))
        job.folder.check_recipe(wanted, same_length=True)

    def open(self, job: Job) -> Any:
        recipe = self.check(job)
        start_tensorflow()
        task = pkgutil.resolve_name(self.task)(recipe, job.data, *job.noise)
        task.recipe = resolve_recipe(
            self.adapt(self.presets[job.preset], task.layout), job, task.counts()["examples"]
        )
        return task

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
