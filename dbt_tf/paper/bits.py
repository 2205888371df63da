"""The toy problem of Fig. 7: words of three bits in white Gaussian noise. It has no files."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbt_tf.data.examples import TRAIN, VALIDATION, Examples
from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.layouts import Choices
from dbt_tf.data.reading import Reader
from dbt_tf.recipes.recipe import ToyRecipe

WORDS = np.array(list(itertools.product((-1, 1), repeat=3)), np.float32)

_EACH = 250
LABELS = np.arange(len(WORDS), dtype=np.int32).repeat(_EACH)


class Drawn(NamedTuple):
    """Two sets of noisy words, each with the classes `LABELS`, and noise without any word."""

    enrolled: np.ndarray
    validation: np.ndarray
    noise: np.ndarray


def draw(deviation: float) -> Drawn:
    """Return the same rows each time."""
    draws = np.random.default_rng(0).normal(0, deviation, (3, len(LABELS), 3))
    enrolled, validation = (WORDS[LABELS] + draws[:2]).astype(np.float32)
    return Drawn(enrolled, validation, draws[2, :_EACH].astype(np.float32))


class BitsReader(Reader):
    recipe: ToyRecipe

    @staticmethod
    def listed(source: Path, choices: Choices) -> Examples[Arrays]:
        """Return each word once to train on, and many times to validate on, all without noise."""
        labels = np.concatenate([np.arange(len(WORDS), dtype=np.int32), LABELS])
        splits = np.repeat(np.array([TRAIN, VALIDATION], np.uint8), [len(WORDS), len(LABELS)])
        return Examples(Path(), Arrays(WORDS[labels]), labels, splits)

    def checked(self, examples: Examples) -> Examples[Arrays]:
        return replace(
            examples, inputs=Arrays(np.concatenate([WORDS, draw(self.recipe.deviation).validation]))
        )
