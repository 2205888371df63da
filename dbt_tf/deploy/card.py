"""What `predict` must know of a model beside its graph. An ONNX export carries it as JSON."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt_tf import kinds
from dbt_tf.data.inputs import Intake
from dbt_tf.data.names import IMAGE, SOUND
from dbt_tf.kinds import Kind

if TYPE_CHECKING:
    from dbt_tf.runs.trained import Trained

KEY = "dbt-tf"  # among an ONNX file's metadata

_FORMAT = 1
_BYTES_AT_THE_END = 1 << 20


@dataclass(frozen=True)
class Card:
    """A model's inputs and names.

    Args:
        people: Those whom it can name.
        crop_sides: For a face network, the sides of the squares that are aligned crops, and not photos.
        windows: For sound, the fields of the `Windows` into which a recording is cut.
        hidden: The outputs that rows leave out.
        place_threshold: If its head scores each place, the score from which a place is part of an event.
        face_finder: The file of YuNet in Base64, if that finds its faces and not MTCNN.
        name_threshold: The similarity above which a face gets a name.
    """

    intake: Intake
    class_names: list[str] = field(default_factory=list)
    people: list[str] = field(default_factory=list)
    crop_sides: list[int] = field(default_factory=list)
    windows: dict[str, Any] | None = None
    hidden: list[str] = field(default_factory=list)
    place_threshold: float | None = None
    face_finder: str | None = None
    name_threshold: float = -1.0

    @property
    def kind(self) -> Kind:
        """For an export, which has no recipe: the kind of run whose inputs are answered as its own are."""
        if self.crop_sides:
            return kinds.FACES
        return {IMAGE: kinds.IMAGES, SOUND: kinds.SOUNDS}.get(str(self.intake.kind), kinds.ARRAYS)

    def as_json(self) -> str:
        return json.dumps({"format": _FORMAT, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> Card:
        """Raises ValueError, KeyError or TypeError for a text that `as_json` did not write."""
        found = json.loads(text)
        if found.pop("format") != _FORMAT:
            raise ValueError("another format")
        return cls(Intake(**found.pop("intake")), **found)


def seems_of_faces(path: Path) -> bool:
    """Return whether the card at the end of an ONNX file has `crop_sides`, without loading the model."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _BYTES_AT_THE_END))
        return re.search(rb'"crop_sides": \[\d', file.read()) is not None


def card_of(trained: Trained) -> Card:
    from dbt_tf.gating.feeds import feed_of  # an export is read without TensorFlow

    return Card(feed_of(trained.recipe).intake, list(trained.description.class_names))
