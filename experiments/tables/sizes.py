"""The sizes of the paper's data, and how some given data differs from them.

Where the paper gives no count, that of the data set's own release stands. It does not say which part of
LibriSpeech it used, so that is not checked.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from dbt_tf.data.examples import UNUSED
from dbt_tf.recipes.recipe import Recipe
from experiments.tables.cells import Cell

if TYPE_CHECKING:
    from dbt_tf.training.tasks.task import Task

Sizes = dict[str, dict[str, int]]  # by a key of `DATA`, the counts of what it holds

PATCHES = 500_000
_PAIRS = {"lfw": 6000, "calfw": 6000, "cplfw": 6000, "cfp_fp": 7000, "agedb_30": 6000}
_BINS = {f"pairs in {name}.bin": count for name, count in _PAIRS.items()}
PAPER: Sizes = {
    "ms1mv2": {"examples": 5_822_653, "classes": 85_742, **_BINS},
    "casia": {"examples": 490_623, "classes": 10_572, **_BINS},
    "cifar10": {"examples": 50_000, "classes": 10, "test examples": 10_000},
    "cifar100": {"examples": 50_000, "classes": 100, "test examples": 10_000},
    "imagenet": {"examples": 1_281_167, "classes": 1000, "test examples": 50_000},
    "voxceleb1": {"classes": 1251, "test examples": 8251},
    "vctk": {"classes": 109},
    "elsdsr": {"classes": 22, "test examples": 44},
    "lfw": {"images": 13_233},
    "ytf": {"pairs": 5000},
    "ijbb": {"pairs": 8_010_270},
    "ijbc": {"pairs": 15_658_489},
    "noise": {"images": PATCHES},
    "animals": {"images": 200},
    "distractors": {"images": 3000},
}
_ROUND_FIGURES = ("noise", "animals", "distractors")
_TOLERANCE, _ROUND_TOLERANCE = 0.01, 0.1
# Measured on two cores, with 3,000 patches from LFW's and Caltech's photos.
_PATCHES_A_SECOND, _PATCH_BYTES = 600, 4800


def differences(sizes: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    """Yield a sentence for each kind of data whose counts are not the paper's."""
    for name, counts in sizes.items():
        tolerance = _ROUND_TOLERANCE if name in _ROUND_FIGURES else _TOLERANCE
        clauses = [
            f"{counts[what]:,} {what}, not {wanted:,}"
            for what, wanted in PAPER.get(name, {}).items()
            if abs(counts.get(what, wanted) - wanted) > tolerance * wanted
        ]
        if clauses:
            yield f"--{name} is not the paper's: it has {'; '.join(clauses)}."


def sizes_trained_on(counts: dict[str, int], recipe: Recipe) -> dict[str, int]:
    """Return the size of a run's data as it was given, before a fraction was taken or a part set aside."""
    share = getattr(recipe, "fraction", 1)
    found = {"examples": round(counts["examples"] / share) + counts.get("validation_examples", 0)}
    sets_people_aside = recipe.embeds and recipe.validation_share
    return found if sets_people_aside else found | {"classes": counts["classes"]}


def sizes_of(task: "Task", cells: list[Cell]) -> dict[str, int]:
    """Return the size of a task's data, with that of each test set that these cells need."""
    labels = task.data.labels[task.data.splits != UNUSED]
    counts = sizes_trained_on(task.counts(), task.recipe) | {"classes": len(np.unique(labels))}
    for name in {cell.metric.partition("/")[0] for cell in cells if not cell.protocol}:
        if name == "test":
            counts["test examples"] = len(task.scored[name].labels) if name in task.scored else 0
        else:
            pairs = getattr(task, "benchmarks", {}).get(name)
            counts[f"pairs in {name}.bin"] = len(pairs.same) if pairs else 0
    return counts


def mining_cost() -> str:
    gigabytes, minutes = PATCHES * _PATCH_BYTES / 1e9, PATCHES / _PATCHES_A_SECOND / 60
    return (
        f"Mining the paper's {PATCHES:,} patches of noise takes about {gigabytes:.1f} GB, and an estimate of "
        f"{minutes:.0f} minutes on two cores. Tight crops such as MS1MV2's give fewer each, and take longer."
    )
