"""One run as its flags give it, with the examples and the recipe that go on from any run in its folder."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from dbt_tf.data.layouts import Choices
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs.folder import RunFolder
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_within

if TYPE_CHECKING:
    from dbt_tf.data.examples import Examples


_MOST_LENGTHENING = 1.5  # of a run whose learning rate decays

Changes = dict[str, object]  # new values of settings, by their names


@dataclass(frozen=True)
class Job:
    """One run, as its flags give it. `settings` are `key=value` texts."""

    data: Path
    noise: tuple[Path, ...]
    out: Path | None
    method: str = "dbt"
    preset: str = "paper"
    seed: int = 0
    settings: tuple[str, ...] = ()
    choices: Choices = field(default_factory=Choices)

    @property
    def folder(self) -> RunFolder:
        if self.out is None:
            raise InputError("--out is required, unless this is a --dry-run")
        return RunFolder(self.out)

    @property
    def has_begun(self) -> bool:
        return self.out is not None and self.folder.earlier() is not None

    @property
    def named_settings(self) -> dict[str, str]:
        """The settings' texts by their names, before any is checked."""
        parts = (text.partition("=") for text in self.settings)
        return {key.strip().lower().replace("-", "_"): value.strip() for key, _, value in parts}

    def changes(self, preset: Recipe) -> Changes:
        return {**preset.parse(list(self.settings)), "method": self.method, "seed": self.seed}

    def seeded(self, folder: Path, seeds: int) -> list[Job]:
        """Return a copy of the job for each of the first `seeds` seeds, with its run within `folder`."""
        return [replace(self, seed=seed, out=folder / f"seed-{seed}") for seed in range(seeds)]

    def flags(self) -> list[str]:
        named: list[tuple[str, object]] = [("data", self.data)]
        named += [*(("noise", path) for path in self.noise), ("out", self.out)]
        named += [("method", self.method), ("preset", self.preset), ("seed", self.seed)]
        flags = [word for name, value in named for word in (f"--{name}", str(value))]
        return [*flags, "--set", *self.settings] if self.settings else flags

    def check_noise(self) -> None:
        for noise in self.noise:
            if not noise.exists():
                raise InputError(f"--noise {noise}: no such folder")
            if sum(is_within(noise, other) for other in self.noise) > 1:
                raise InputError(f"--noise {noise}: is given twice, or lies within another --noise")


def listed_examples(job: Job, kind: str) -> Examples:
    """Return the table that the job's run began with, or else a new one, as this kind of run lists it."""
    from dbt_tf.data.reading import reader_of
    from dbt_tf.runs.examples import stored_examples, with_inventory

    passed_over = (*job.choices.passed_over, *job.noise, *filter(None, [job.out]))
    choices = replace(job.choices, passed_over=passed_over)
    list_anew = partial(reader_of(kind).listed, job.data, choices)
    stored = stored_examples(job.folder, job.data, job.noise, choices, list_anew) if job.has_begun else None
    return with_inventory(stored or list_anew(), job.noise, choices)


def resolved(job: Job, preset: Recipe, changes: Changes, examples: Examples) -> Recipe:
    """Return the job's recipe. It is checked against any run that has begun, whose schedule it keeps."""
    count = len(examples.train.labels)
    if not job.has_begun:
        return preset.resolve(changes, count)
    earlier = job.folder.description().recipe
    recipe = preset.resolve(changes, count, earlier)
    job.folder.check_recipe(recipe)
    if recipe.decay_at and recipe.steps > _MOST_LENGTHENING * earlier.steps:
        raise InputError(
            f"steps={recipe.steps}: {job.out} was made for {earlier.steps:,} steps. Its learning rate "
            f"falls from step {recipe.decay_at[0]:,} on, so it would learn little. Choose a new --out"
        )
    return recipe
