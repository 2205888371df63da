"""Some of the validation split, which a model keeps so that its exports and galleries need no data."""

from collections.abc import Iterator

import numpy as np

from dbt_tf.data.examples import Labelled, places_in_class
from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Sounds
from dbt_tf.data.formats.images import Images
from dbt_tf.deploy.network import Network
from dbt_tf.recipes.recipe import FaceRecipe, ImageRecipe, SpeakerRecipe

MOST_ROWS, MOST_BYTES = 1000, 32 << 20

_MOST_EMBEDDINGS, _MOST_OF_A_PERSON = 4000, 8

Sample = dict[str, np.ndarray]


def validation_sample(split: Labelled | None, network: Network, train: Labelled | None = None) -> Sample:
    """Return `labels`, with `pixels`, with `samples` and `lengths`, or with `inputs`.

    For faces, it also has more `embeddings`, with their `people`, which show how alike strangers look.
    Without a validation split it has only those, of the people in `train`.
    """
    recipe, sample = network.recipe, {}
    if isinstance(recipe, FaceRecipe) and (people := split or train):
        order = _few_of_each(people.labels)
        embeddings = network.measure(people.rows.select(order), "outputs")["outputs"]
        sample = {"embeddings": embeddings, "people": people.labels[order]}
    if split is None:
        return sample
    rows = split.rows
    order = _few_of_each(split.labels) if sample else np.random.default_rng(0).permutation(len(rows))

    if isinstance(recipe, ImageRecipe) and isinstance(rows, Images):
        order = _within_limits(order, np.full(len(order), 3 * recipe.image_size**2))
        sample["pixels"] = rows.load(order, recipe.image_size)
    elif isinstance(recipe, SpeakerRecipe) and isinstance(rows, Sounds):
        most = recipe.longest_seconds * RATE
        order = _within_limits(order, 2 * np.minimum(rows.lengths[order], most))
        clips = [rows.read(index, count=most).round().clip(-FULL_SCALE, FULL_SCALE - 1) for index in order]
        sample["samples"] = np.concatenate(clips).astype(np.int16)
        sample["lengths"] = np.array([len(clip) for clip in clips])
    elif isinstance(rows, Arrays):
        order = _within_limits(order, np.full(len(order), rows.values[0].nbytes))
        sample["inputs"] = rows.values[order]
    return sample | {"labels": split.labels[order]}


def raw_rows(sample: Sample) -> Iterator[np.ndarray]:
    """Yield each of a sample's inputs, as an export takes it."""
    if "samples" in sample:
        return iter(np.split(sample["samples"] / np.float32(FULL_SCALE), np.cumsum(sample["lengths"])[:-1]))
    return iter(sample.get("pixels", sample.get("inputs", ())))


def _few_of_each(people: np.ndarray) -> np.ndarray:
    order = np.random.default_rng(0).permutation(len(people))
    order = order[np.argsort(people[order], kind="stable")]
    turns = places_in_class(people[order])
    return order[turns < _MOST_OF_A_PERSON][:_MOST_EMBEDDINGS]


def _within_limits(order: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the first rows that fit in a sample, and at least one."""
    return order[: min(MOST_ROWS, max(1, np.count_nonzero(np.cumsum(sizes) <= MOST_BYTES)))]
