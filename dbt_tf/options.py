"""What a trained model can be asked for. Imports no TensorFlow, so a wrong wish is refused at once."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbt_tf.data.layouts import Choices, find_layout
from dbt_tf.recipes.gate_scores import GATE_SCORES
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.keywords import (
    Inputs,
    LabelledArrays,
    PathLike,
    as_path,
    as_paths,
    path_of,
    require_existing,
    require_share,
)

if TYPE_CHECKING:
    pass


FALSE_MATCH_RATE = 0.01
FRAME_RATE = 1

_FACE_PROTOCOLS = ("pairs", "ijb", "ytf", "angles", "distractors")
_NEEDS = {"inside": "outside", "images": "pairs", "splits": "ytf", "gallery": "probes", "probes": "gallery"}


@dataclass(frozen=True)
class GateOptions:
    """How to set the gate. The fields are the flags of the same names."""

    keep: float | None = None
    calibration: Inputs | None = None
    gate_score: str | None = None
    early_exit: bool = False

    def __post_init__(self) -> None:
        require_share("--keep", self.keep)
        require_existing("--calibration", self.calibration)
        if self.gate_score not in (None, *GATE_SCORES):
            raise InputError(f"--gate-score {self.gate_score}: expected one of {', '.join(GATE_SCORES)}")

    @property
    def given(self) -> list[str]:
        """The flags that were given. Any of them asks for a gate."""
        return [_flag(name) for name, value in vars(self).items() if value is not None and value is not False]

    def titled(self, title: str) -> str:
        """Return a title that sets scores under these flags apart from those of the run's own gate."""
        values = {"--keep": f" {self.keep}", "--gate-score": f" {self.gate_score}"}
        flags = " ".join(flag + values.get(flag, "") for flag in self.given)
        return f"{title}, with {flags}" if flags else title


@dataclass(frozen=True)
class NamingOptions:
    """Whom a face run names, and from what similarity. The fields are the flags of the same names."""

    gallery: Path | None = None
    false_match_rate: float | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        require_existing("--gallery", self.gallery)
        require_share("--false-match-rate", self.false_match_rate)
        if self.threshold is not None and not -1 < self.threshold < 1:
            raise InputError(f"--threshold: expected a cosine between -1 and 1, not {self.threshold}")
        if self.threshold is not None and self.false_match_rate:
            raise InputError("--threshold and --false-match-rate: both set the threshold. Give one of them")

    @property
    def given(self) -> list[str]:
        return [_flag(name) for name, value in vars(self).items() if value is not None]


@dataclass(frozen=True)
class Tests:
    """What to evaluate a model on. The fields are the flags of the same names.

    Args:
        choices: How to read `labelled`.
        held_out: A face run's training data, to take the angles of the people that it set aside.
    """

    labelled: PathLike | LabelledArrays | None = None
    choices: Choices = field(default_factory=Choices)
    outside: Inputs | None = None
    inside: Inputs | None = None
    gate: GateOptions = field(default_factory=GateOptions)
    pairs: tuple[Path, ...] = ()
    images: Path | None = None
    ijb: Path | None = None
    ytf: Path | None = None
    splits: Path | None = None
    angles: Path | None = None
    distractors: Path | None = None
    gallery: Path | None = None
    probes: Path | None = None
    held_out: Path | None = None

    @classmethod
    def of(cls, **keywords: Any) -> Tests:
        """Return the tests from the keywords of `GatedModel.evaluate`, which are also the command's flags."""
        layout = {
            x: keywords.pop(x) for x in ("label_column", "path_column", "label_pattern", "ignore_tables")
        }
        gate = {x: keywords.pop(x) for x in ("keep", "calibration", "gate_score")}
        inputs = {x: keywords.pop(x) for x in ("labelled", "outside", "inside")}
        pairs = as_paths(keywords.pop("pairs"))
        folders = {name: as_path(path) for name, path in keywords.items()}
        return cls(choices=Choices.of(**layout), gate=GateOptions(**gate), pairs=pairs, **inputs, **folders)

    def __post_init__(self) -> None:
        for name, needed in _NEEDS.items():
            if self._has(name) and not self._has(needed):
                raise InputError(f"{_flag(name)} needs {_flag(needed)}")
        if self.gate.given and self.outside is None and self.labelled is None:
            raise InputError(f"{self.gate.given[0]} needs --outside or --labelled")
        if self.labelled is None:
            self.choices.refuse("no --labelled is given")
        if self.gallery and not self.distractors:
            raise InputError("--gallery needs --distractors")
        if self.distractors and not (self.ijb or self.gallery):
            raise InputError("--distractors needs --ijb, or --gallery and --probes")
        if not (self.on_faces or self._has("labelled") or self._has("outside")):
            flags = ", ".join(map(_flag, ("labelled", "outside", *_FACE_PROTOCOLS)))
            raise InputError(f"give something to score: {flags}")
        if self.pairs and bool(self.images) != any(path.suffix.lower() != ".bin" for path in self.pairs):
            raise InputError("a list of --pairs needs --images, and a .bin holds its own")
        if isinstance(self.labelled, str | os.PathLike):
            find_layout(path_of(self.labelled))
        for name, value in vars(self).items():
            for path in self.pairs if name == "pairs" else [value]:
                require_existing(_flag(name), None if name == "labelled" else path)

    @property
    def on_faces(self) -> bool:
        return any(map(self._has, (*_FACE_PROTOCOLS, "held_out")))

    def _has(self, name: str) -> bool:
        return bool(self.pairs) if name == "pairs" else getattr(self, name) is not None


def is_export(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and not path.is_dir()


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
