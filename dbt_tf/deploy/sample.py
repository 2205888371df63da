"""Some of the validation split, which a run keeps so that its exports and galleries need no data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dbt_tf.data.examples import Labelled
from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Sounds
from dbt_tf.data.formats.images import Images
from dbt_tf.deploy.network import Predictor
from dbt_tf.recipes.recipe import FaceRecipe

MOST_ROWS, MOST_BYTES = 1000, 32 << 20

_MOST_EMBEDDINGS, _MOST_OF_A_PERSON = 4000, 8


def validation_sample(split: Labelled | None, predictor: Predictor) -> dict[str, Any]:
    """`labels`, with `pixels` or `samples` and `lengths`. Faces add more `embeddings`, with `people`."""
    if split is None or not isinstance(rows := split.rows, Images | Sounds):
        return {}
    recipe, order, found = predictor.recipe, np.random.default_rng(0).permutation(len(rows)), {}
    if isinstance(recipe, FaceRecipe):
        order = order[np.argsort(split.labels[order], kind="stable")]
        turns = np.arange(len(order)) - np.searchsorted(split.labels[order], split.labels[order])
        order = order[turns < _MOST_OF_A_PERSON][:_MOST_EMBEDDINGS]
        found = {"embeddings": predictor(rows.select(order))["outputs"], "people": split.labels[order]}
    if isinstance(rows, Images):
        order = order[: min(MOST_ROWS, max(1, MOST_BYTES // (3 * recipe.image_size**2)))]
        return found | {"labels": split.labels[order], "pixels": rows.load(order, recipe.image_size)}
    sizes = 2 * np.minimum(rows.lengths[order], most := recipe.longest_seconds * RATE)
    order = order[: min(MOST_ROWS, max(1, (np.cumsum(sizes) <= MOST_BYTES).sum()))]
    clips = [rows.read(index, count=most).round().clip(-FULL_SCALE, FULL_SCALE - 1) for index in order]
    lengths, samples = list(map(len, clips)), np.concatenate(clips).astype(np.int16)
    return {"labels": split.labels[order], "samples": samples, "lengths": lengths}


def raw_rows(sample: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
    """Each as an export takes it."""
    if "pixels" in sample:
        return iter(sample["pixels"])
    return iter(np.split(sample["samples"] / np.float32(FULL_SCALE), np.cumsum(sample["lengths"])[:-1]))
