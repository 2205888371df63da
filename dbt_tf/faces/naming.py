"""Which of a gallery's people a face is."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dbt_tf.deploy.card import Card, card_of
from dbt_tf.evaluation.embeddings import unit
from dbt_tf.faces.enrolment import open_gallery
from dbt_tf.faces.gallery import UNKNOWN, Gallery
from dbt_tf.faces.matching import SFACE_TAIL, Tail, naming_threshold
from dbt_tf.faces.networks import crop_sides_of
from dbt_tf.options import FALSE_MATCH_RATE, NamingOptions
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.progress import say


@dataclass(frozen=True, eq=False)
class GalleryNamer:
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
    def of(cls, gallery: Gallery, tail: Tail, options: NamingOptions) -> GalleryNamer:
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


def namer_for(trained: Trained, naming: NamingOptions) -> GalleryNamer:
    """Return what names the people of `--gallery`, or else the run's own."""
    tail = tail_of(trained)
    gallery = open_gallery(trained, naming.gallery, tail) if naming.gallery else Gallery.of(trained)
    namer = GalleryNamer.of(gallery, tail, naming)
    if naming.given:
        say(f"The gallery has {namer}. A name takes a similarity above {namer.threshold:.3f}.")
    return namer


def card_with_faces(trained: Trained) -> Card:
    card = replace(card_of(trained), crop_sides=crop_sides_of(trained.backbone))
    if not trained.recipe.has_gallery:
        return card
    people = Gallery.of(trained).enrolled.names.tolist() if trained.gallery else []
    return replace(card, people=people, hidden=["embedding"])
