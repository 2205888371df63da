"""Which of a gallery's people a face is."""

from __future__ import annotations

import base64
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dbt_tf.deploy.card import Card, card_of
from dbt_tf.evaluation.embeddings import unit
from dbt_tf.faces.enrolment import open_gallery, searcher_of
from dbt_tf.faces.gallery import Gallery
from dbt_tf.faces.matching import UNKNOWN, Tail, naming_threshold
from dbt_tf.faces.sface import SFACE_TAIL, assumed_tail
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
        cause: A clause that says what set it.
    """

    names: list[str]
    numbers: NDArray[np.int32]
    embeddings: NDArray[np.float32]
    threshold: float
    cause: str

    @classmethod
    def of(cls, gallery: Gallery, tail: Tail, options: NamingOptions) -> GalleryNamer:
        known, threshold, cause = gallery.enrolled, options.threshold, "--threshold"
        if threshold is None:
            rate = options.false_match_rate or FALSE_MATCH_RATE
            threshold, cause = naming_threshold(tail, known.embeddings, known.numbers, rate)
        names = [*known.names.tolist(), UNKNOWN]
        return cls(names, known.numbers.astype(np.int32), known.embeddings, threshold, cause)

    def __str__(self) -> str:
        people = "1 person" if len(self.names) == 2 else f"{len(self.names) - 1:,} people"
        return f"{len(self.numbers):,} photo(s) of {people}"

    @property
    def rule(self) -> str:
        return f"A face is named if its similarity exceeds {self.threshold:.3f}. That is set by {self.cause}."

    def __call__(self, embedding: tf.Tensor, accepted: tf.Tensor) -> dict[str, tf.Tensor]:
        """Return the `person` and the `nearest`, as places in `names`. A refused face is near to nobody."""
        cosines = tf.matmul(embedding, self.embeddings.T)
        similarity = tf.reduce_max(cosines, axis=1)
        nearest = tf.gather(self.numbers, tf.argmax(cosines, axis=1, output_type=tf.int32))
        nearest = tf.where(accepted, nearest, len(self.names) - 1)
        person = tf.where(similarity > self.threshold, nearest, len(self.names) - 1)
        return {"person": person, "nearest": nearest, "similarity": similarity, "accepted": accepted}


def tail_of(trained: Trained) -> Tail:
    """Return how alike a network finds different people: as its run measured, or else as SFace does."""
    sample = trained.validation_sample or {}
    if "embeddings" not in sample or len(np.unique(sample["people"])) < 3:
        # Any other run has changed the weights that it started from.
        return assumed_tail(trained.description.fingerprints["backbone"]) if trained.gallery else SFACE_TAIL
    measured = Tail.of(unit(sample["embeddings"]), sample["people"])
    if trained.recipe.validation_share:
        return measured
    # A network keeps the people that it trained on further apart.
    return Tail(max(measured.start, SFACE_TAIL.start), max(measured.scale, SFACE_TAIL.scale))


def namer_for(trained: Trained, naming: NamingOptions) -> GalleryNamer:
    """Return what names the people of `--gallery`, or else the run's own."""
    tail = tail_of(trained)
    gallery = open_gallery(trained, naming.gallery, tail) if naming.gallery else Gallery.of(trained)
    namer = GalleryNamer.of(gallery, tail, naming)
    if naming.given:
        say(f"The gallery has {namer}. {namer.rule}")
    return namer


def card_with_faces(trained: Trained) -> Card:
    searcher = searcher_of(trained)
    finder = base64.b64encode(searcher.yunet).decode() if searcher.yunet else None
    card = replace(card_of(trained), crop_sides=list(searcher.crop_sides), face_finder=finder)
    if not trained.recipe.has_gallery:
        return card
    people = Gallery.of(trained).enrolled.names.tolist() if trained.gallery else []
    return replace(card, people=people, hidden=["embedding"])
