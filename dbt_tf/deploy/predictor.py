"""`predict`, for a run and for an exported file alike. It imports no TensorFlow."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pkgutil import resolve_name

from dbt_tf.deploy.card import Card
from dbt_tf.deploy.prediction import Answerer, Prediction, Row
from dbt_tf.kinds import Kind
from dbt_tf.options import GateOptions, NamingOptions
from dbt_tf.utils.errors import InputError, UnreadableFiles
from dbt_tf.utils.keywords import Inputs, PathLike, as_path, checked


class Predictor(ABC):
    """A model that turns files and arrays into rows."""

    @property
    def class_names(self) -> list[str]:
        """The labels that it can give. Empty for a model that gives embeddings."""
        return list(self._card.class_names)

    @property
    def people(self) -> list[str]:
        """The people whom it can name without being given a gallery."""
        return list(self._card.people)

    @checked
    def predict(
        self,
        inputs: Inputs,
        *,
        keep: float | None = None,
        calibration: Inputs | None = None,
        gate_score: str | None = None,
        early_exit: bool = False,
        find_faces: bool = False,
        embeddings: bool = False,
        gallery: PathLike | None = None,
        false_match_rate: float | None = None,
        threshold: float | None = None,
        draw: PathLike | None = None,
        frame_rate: float | None = None,
    ) -> list[Row]:
        """Return a dictionary for each input, with its answer and whether the gate accepts it.

        Args:
            inputs: Files and folders, or arrays. An image is upright uint8 RGB of shape (height, width, 3),
                and a sound is mono from -1 to 1 at 16 kHz. A model from `gate` takes a batch, as in `fit`.
            keep: The share of real inputs that the gate accepts. The default is 0.95.
            calibration: Real inputs that were never trained on, to set the gate by instead of the validation
                split.
            gate_score: `mahalanobis`, `react`, `knn`, `detector`, `softmax` or `energy`, instead of its own.
            early_exit: Saves time: what DBT's head refuses as background skips the later layers.
            find_faces: For a face run: searches even the images that have the size of an aligned crop.
            embeddings: For a face run: adds each face's unit `embedding`, by which strangers can be grouped.
            gallery: For a face run: a folder of photos for each person to name, instead of any of its own.
            false_match_rate: The share of strangers who get a name. The default is 0.01.
            threshold: The similarity above which a face gets a name, instead of one for that rate.
            draw: A folder that gets each recording's or video's timeline, photos with their faces named, and
                any other input with the places at which DBT's head looked.
            frame_rate: How many frames to take from each second of a video. The default is 1.

        Returns:
            Rows of `file`, `label` and `confidence` (or `embedding`), `in_domain_score` and `accepted`. A
            face run gives a row for each face, with its `box`, and any `person`, `similarity` and `nearest`.
            A recording or a video gives a row for each event, with its `start` and `end` in seconds.

        Raises:
            ValueError: For a wrong keyword or input. If some files are unreadable, or damaged part-way, the
                error's `rows` are those of all that could be read.

        Example:
            accepted = [row for row in model.predict("new_photos", keep=0.99) if row["accepted"]]
        """
        rows: list[Row] = []
        try:
            for row in self.stream(
                inputs,
                keep=keep,
                calibration=calibration,
                gate_score=gate_score,
                early_exit=early_exit,
                find_faces=find_faces,
                embeddings=embeddings,
                gallery=gallery,
                false_match_rate=false_match_rate,
                threshold=threshold,
                draw=draw,
                frame_rate=frame_rate,
            ):
                rows.append(row)
        except UnreadableFiles as error:
            error.rows = rows
            raise
        return rows

    @checked
    def stream(
        self,
        inputs: Inputs,
        *,
        keep: float | None = None,
        calibration: Inputs | None = None,
        gate_score: str | None = None,
        early_exit: bool = False,
        find_faces: bool = False,
        embeddings: bool = False,
        gallery: PathLike | None = None,
        false_match_rate: float | None = None,
        threshold: float | None = None,
        draw: PathLike | None = None,
        frame_rate: float | None = None,
    ) -> Iterator[Row]:
        """Yield the rows of `predict` as they are made. An error for unreadable files follows the last.

        Example:
            for row in model.stream("night.wav"):
                print(row["start"], row["label"])
        """
        if find_faces:
            self._require_face_run("--find-faces")
        if embeddings:
            self._require_face_run("--embeddings")
        if frame_rate is not None and not 0 < frame_rate < float("inf"):
            raise InputError(f"--frame-rate: expected a number above 0, not {frame_rate}")
        gate = GateOptions(keep, calibration, gate_score, early_exit)
        model, card = self._answerer(gate, NamingOptions(as_path(gallery), false_match_rate, threshold))
        card = replace(card, hidden=[]) if embeddings else card
        prediction: type[Prediction] = resolve_name(self._kind.prediction)
        return prediction(card, model, find_faces, as_path(draw), frame_rate).rows(inputs)

    @property
    @abstractmethod
    def _card(self) -> Card: ...

    @property
    def _kind(self) -> Kind:
        return self._card.kind

    @property
    @abstractmethod
    def _name(self) -> str:
        """What an error calls it."""

    @abstractmethod
    def _answerer(self, gate: GateOptions, naming: NamingOptions) -> tuple[Answerer, Card]:
        """Return the model under these options, and its card with the people whom it then names."""

    def _require_face_run(self, flag: str) -> None:
        if not self._card.crop_sides:
            raise InputError(f"{flag}: needs a face run, which {self._name} is not")
