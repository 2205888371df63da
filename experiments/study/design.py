"""What a study is made of: stages, in which arms are tried on problems, with paired seeds."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from dbt_tf.cli.experiment import Experiment
from dbt_tf.recipes.methods import METHODS
from dbt_tf.training.jobs import Job
from dbt_tf.utils.errors import InputError
from experiments.study.ideas.changes import Change


@dataclass(frozen=True)
class Mined:
    """A set of patches, from the folders of the samples that match `sources`."""

    name: str
    sources: tuple[str, ...]
    count: int


@dataclass(frozen=True)
class Problem:
    """An experiment's preset on one folder of the samples. All paths lie within the samples.

    Args:
        metrics: For `validation` and for `test`, the run's name for its accuracy.
        inside: The test inputs, for the gate.
        outside: For each split, inputs from another source, which the gate should refuse.
        kin: Inputs of its classes from another source, which an early exit should keep.
    """

    name: str
    title: str
    experiment: Experiment
    data: str
    settings: tuple[str, ...]
    metrics: Mapping[str, str]
    inside: str = ""
    outside: Mapping[str, Sequence[str]] = field(default_factory=dict)
    kin: Sequence[str] = ()
    takes_noise: bool = True
    preset: str = "small"


@dataclass(frozen=True)
class Arm:
    """A method of the product with its settings, and any ideas that the product lacks.

    Args:
        changes: What is done to each labelled batch, in order.
        noise: Noise to use in place of the background: a name in `ideas.noises`.
        model: A subclass of `DBTModel` in `ideas.models`.
        after: The arm whose finished backbone it takes and freezes.
    """

    name: str
    method: str
    settings: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    noise: str = ""
    model: str = ""
    after: str = ""

    @property
    def gate(self) -> str:
        """Its own way to refuse an input."""
        return "detector" if METHODS[self.method].detects else "softmax"

    @property
    def ideas(self) -> list[str]:
        return [*map(repr, self.changes), *filter(None, (self.noise, self.model, self.after))]


@dataclass(frozen=True)
class Trial:
    stage: str
    problem: Problem
    arm: Arm
    seed: int

    @property
    def name(self) -> str:
        return f"{self.stage}/{self.problem.name}/{self.arm.name}/seed-{self.seed}"

    def job(self, samples: Path, noise: Path, out: Path | None) -> Job:
        problem, arm = self.problem, self.arm
        folders = (noise,) if problem.takes_noise and (METHODS[arm.method].uses_noise or arm.ideas) else ()
        settings = tuple({text.partition("=")[0]: text for text in problem.settings + arm.settings}.values())
        return Job(samples / problem.data, folders, out, arm.method, problem.preset, self.seed, settings)

    def recipe(self) -> Any:
        preset = self.problem.experiment.presets[self.problem.preset]
        return preset.resolve(self.job(Path(), Path(), None).changes(preset))

    def fingerprint(self) -> str:
        """Of the settings that differ from their defaults, so that a setting added later leaves it alone."""
        recipe = self.recipe()
        defaults = type(recipe)().as_json()
        changed = {key: value for key, value in recipe.as_json().items() if value != defaults[key]}
        changed |= {"ideas": self.arm.ideas} if self.arm.ideas else {}
        return hashlib.sha256(json.dumps(changed, sort_keys=True).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Block:
    """Every arm is measured against the first. `contrasts` names more pairs: an arm, and its reference."""

    problem: Problem
    arms: Sequence[Arm]
    seeds: range
    contrasts: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Stage:
    """Only the scores of its `splits` are kept, and its tables show those of the last.

    A stage that `screens` has too many arms and too few seeds for findings, so its tables give none. One that
    has `background` also scores each head as an early exit. One that has a `tuning` makes that stage first,
    and adds the settings of its best arm to every arm.
    """

    name: str
    splits: tuple[str, ...]
    blocks: Sequence[Block]
    screens: bool = False
    noise: Mined = Mined("noise", ("lfw_photos/images", "caltech101"), 3000)
    background: Mined | None = None
    tuning: "Stage | None" = None

    def trials(self) -> list[Trial]:
        """Seed by seed, so that an interrupted stage has whole pairs."""
        return [
            Trial(self.name, block.problem, arm, seed)
            for block in self.blocks
            for seed in block.seeds
            for arm in block.arms
        ]

    def named(self, pattern: str) -> list[Trial]:
        if not (trials := [trial for trial in self.trials() if fnmatch(trial.name, pattern)]):
            raise InputError(f"--only {pattern}: matches no run. The first is {self.trials()[0].name}")
        return trials
