"""Which of a gallery's people a face is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dbt_tf.data.faces.albums import UNKNOWN
from dbt_tf.deploy.options import FALSE_MATCH_RATE, NamingOptions
from dbt_tf.evaluation.features import unit
from dbt_tf.evaluation.strangers import SFACE_TAIL, Tail, naming_threshold
from dbt_tf.runs.gallery import Gallery
from dbt_tf.runs.trained import Trained

_ENOUGH_PEOPLE = 20  # for a gallery's own pairs to set the threshold alone


@dataclass(frozen=True, eq=False)
class Namer:
    """The last step of a face network's graph.

    Args:
        names: Those of the people, followed by `UNKNOWN`.
        numbers: The place in `names` of each of the gallery's `embeddings`.
        threshold: The similarity above which a face gets a name.
    """

    names: list[str]
    numbers: NDArray[np.int32]
    embeddings: NDArray[np.float32]
    threshold: float

    @classmethod
    def of(cls, gallery: Gallery, tail: Tail, options: NamingOptions) -> Namer:
        known, threshold = gallery.enrolled, options.threshold
        if threshold is None:
            rate = options.false_match_rate or FALSE_MATCH_RATE
            threshold = naming_threshold(tail, known.embeddings, known.numbers, rate)
        return cls(
            [*known.names.tolist(), UNKNOWN], known.numbers.astype(np.int32), known.embeddings, threshold
        )

    def __str__(self) -> str:
        people = "1 person" if len(self.names) == 2 else f"{len(self.names) - 1:,} people"
        return f"{len(self.numbers):,} photo(s) of {people}"

    def __call__(self, embedding: tf.Tensor, accepted: tf.Tensor) -> dict[str, tf.Tensor]:
        """Return the `person`, as a place in `names`. A face that was not `accepted` gets no name."""
        cosines = tf.matmul(embedding, self.embeddings.T)
        similarity = tf.reduce_max(cosines, axis=1)
        nearest = tf.gather(self.numbers, tf.argmax(cosines, axis=1, output_type=tf.int32))
        person = tf.where(accepted & (similarity > self.threshold), nearest, len(self.names) - 1)
        return {"person": person, "similarity": similarity, "accepted": accepted}


def tail_of(trained: Trained) -> Tail:
    """Return how alike a network finds different people: as its run measured, or else as SFace does."""
    sample = trained.validation_sample or {}
    if "embeddings" not in sample or len(np.unique(sample["people"])) < 3:
        return SFACE_TAIL
    measured = Tail.of(unit(sample["embeddings"]), sample["people"])
    if trained.recipe.validation_share:
        return measured
    # A network keeps the people that it trained on further apart.
    return Tail(*map(max, measured, SFACE_TAIL))


def unmeasured_warnings(gallery: Gallery) -> list[str]:
    """For a network whose tail is only assumed, return a warning if the gallery cannot make up for that."""
    if len(gallery.enrolled.names) >= _ENOUGH_PEOPLE:
        return []
    return [
        f"With under {_ENOUGH_PEOPLE} people, the threshold assumes that this network tells strangers apart "
        "as well as SFace does. If it is weaker, more of them get a name: give a --threshold of your own."
    ]
