"""The command line that every experiment shares."""

from __future__ import annotations

import argparse
import json
import pkgutil
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dbt_tf.cli.startup import Parser, start_tensorflow, user_errors
from dbt_tf.errors import InputError
from dbt_tf.files import is_within
from dbt_tf.progress import say
from dbt_tf.training.recipe import METHODS, Recipe
from dbt_tf.training.run_folder import RunFolder


@dataclass(frozen=True)
class Experiment:
    """A result of the paper.

    Args:
        task: The `Task` class, as `module:name`, so that it is imported only once the arguments have passed.
    """

    name: str
    description: str
    task: str
    presets: Mapping[str, Recipe]

    def main(self, argv: list[str] | None = None) -> None:
        with user_errors():
            args = self._parser().parse_args(argv)
            recipe = resolve_recipe(self.presets[args.preset], args, args.method, args.out)
            _check_paths(args, recipe)
            start_tensorflow()
            from dbt_tf.training import assembly, loop

            task = pkgutil.resolve_name(self.task)(recipe, args.data, args.noise)
            if args.dry_run:
                loop.prepare(task, args.out, assembly.choose_strategy())
                print(json.dumps({**recipe.as_json(), **task.counts()}, indent=2))
                return
            outcome = loop.run(self.name, task, args.out)
            for name, score in outcome.scores.items():
                print(f"{name} {score}")
            print(f"report: {RunFolder(args.out).report}")

    def _parser(self) -> Parser:
        parser = Parser(
            f"experiments.{self.name}", description=self.description, epilog=list_settings(self.presets)
        )
        add = parser.add_argument
        add("--data", type=Path, required=True, metavar="DIR", help="the training data")
        add(
            "--noise", type=Path, metavar="DIR", help="data_prep.background's output, or any folder of images"
        )
        add("--out", type=Path, metavar="DIR", help="the run's folder; the same command resumes it")
        add("--method", type=str.lower, choices=METHODS, default="dbt", help="default: dbt")
        add("--preset", type=str.lower, choices=self.presets, default="paper", help="default: paper")
        add_recipe_flags(parser)
        add(
            "--dry-run",
            action="store_true",
            help="check the data, print the recipe as JSON, and train nothing",
        )
        return parser


def add_recipe_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--seed", type=int, default=0, metavar="N", help="methods that share a seed are paired (default: 0)")
    add(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="change settings of the recipe",
    )


def list_settings(presets: Mapping[str, Recipe]) -> str:
    return "\n\n".join(
        f"settings of {name}:\n" + textwrap.indent(textwrap.fill("  ".join(recipe.settings()), 76), "  ")
        for name, recipe in presets.items()
    )


def resolve_recipe(preset: Recipe, args: argparse.Namespace, method: str, out: Path | None) -> Recipe:
    """The preset with `--seed` and `--set` applied, checked against any run that `out` already holds."""
    changes = {**preset.parse(args.set), "method": method, "seed": args.seed}
    if out is None or (earlier := RunFolder(out).earlier()) is None:
        return preset.resolve(changes)
    recipe = preset.resolve(changes, earlier["recipe"])
    RunFolder(out).check_recipe(recipe)
    if recipe.steps > (planned := earlier["recipe"]["steps"]) and recipe.decay_at:
        say(
            f"warning: {out} was made for {planned:,} steps, and keeps its schedule: the learning rate falls "
            f"at steps {', '.join(map(str, recipe.decay_at))}. "
            f"For one that suits {recipe.steps:,}, choose a new --out"
        )
    return recipe


def _check_paths(args: argparse.Namespace, recipe: Recipe) -> None:
    if args.out is None and not args.dry_run:
        raise InputError("--out is required, unless this is a --dry-run")
    if not args.data.exists():
        raise InputError(f"--data {args.data}: no such folder")
    if not recipe.uses_noise:
        return
    if args.noise is None:
        raise InputError(
            f"--method {recipe.method} needs --noise. Make a set with python -m data_prep.background"
        )
    if not args.noise.exists():
        raise InputError(f"--noise {args.noise}: no such folder")
    # Beside a pack, a noise folder is harmless. Among a folder per person, it would be one more person.
    among_classes = is_within(args.noise, args.data) and not (args.data / "train.rec").exists()
    if is_within(args.data, args.noise) or among_classes:
        raise InputError(
            f"--noise {args.noise}: overlaps --data {args.data}, so images would be both real and noise"
        )
