"""Every setting of a run. This module imports no TensorFlow, so a wrong setting is refused at once."""

from __future__ import annotations

import dataclasses
import difflib
import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from dbt_tf.errors import InputError

METHODS = ("dbt", "baseline", "background-class", "dbt+background-class")
_FLAGS = ("method", "seed")


def _setting(default: Any, expected: str, valid: Callable[[Any], bool] = lambda _: True) -> Any:
    return dataclasses.field(default=default, metadata={"expected": expected, "valid": valid})


def _choice(*choices: str) -> Any:
    return _setting(choices[0], " or ".join(choices), lambda value: value in choices)


def _whole(default: int, least: int) -> Any:
    return _setting(default, f"a whole number from {least} up", lambda value: least <= value < 2**31)


def _number(default: float, *, below: float = math.inf, zero: bool = True) -> Any:
    expected = f"a number {'from' if zero else 'above'} 0" + (
        f" and below {below:g}" if below < math.inf else ""
    )
    return _setting(default, expected, lambda value: 0 <= value < below and (zero or value > 0))


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings that every run has. `docs/experiments.md` explains each."""

    method: str = _choice(*METHODS)
    seed: int = _whole(0, least=0)

    backbone: str = _setting("resnet20", "a backbone's name")
    image_size: int = _setting(32, "a whole number from 8 to 1024", lambda value: 8 <= value <= 1024)

    split: int | str = _setting(3, "a number of layers or a layer's name")
    head_width: int = _whole(32, least=2)
    noise_ratio: float = _number(0.5, below=100, zero=False)
    noise_path: str = _choice("joint", "separate", "masked")
    classification_weight: float = _number(1.0)
    class_loss_over: str = _choice("labelled", "all")

    batch_size: int = _whole(128, least=2)
    steps: int = _whole(1000, least=1)
    learning_rate: float = _number(0.1, zero=False)
    decay_at: tuple[int, ...] = _setting(
        (), "rising step numbers, as in 800,900", lambda steps: [0, *steps] == sorted([0, *steps])
    )
    warmup_steps: int = _whole(0, least=0)
    momentum: float = _number(0.9, below=1)
    weight_decay: float = _number(5e-4)

    flip: bool = _setting(True, "true or false")
    shift: int = _whole(0, least=0)
    jitter: float = _number(0.0, below=1)
    blur: float = _number(0.0, below=1)

    validation_share: float = _number(0.0, below=1)
    log_every: int = _whole(100, least=1)
    evaluate_every: int = _whole(1000, least=1)
    checkpoint_every: int = _whole(1000, least=1)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if not field.metadata["valid"](value := getattr(self, field.name)):
                raise InputError(f"{field.name}={_show(value)}: expected {field.metadata['expected']}")

    @property
    def detects(self) -> bool:
        return self.method.startswith("dbt")

    @property
    def background_class(self) -> bool:
        return self.method.endswith("background-class")

    @property
    def uses_noise(self) -> bool:
        return self.method != "baseline"

    def as_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(dataclasses.asdict(self)))

    def settings(self) -> Iterator[str]:
        """What `--set` can change, as it would be typed."""
        return (
            f"{key}={_show(value)}" for key, value in dataclasses.asdict(self).items() if key not in _FLAGS
        )

    def parse(self, assignments: list[str]) -> dict[str, Any]:
        """Turns `key=value` texts into values of the settings' types."""
        fields = {field.name: field for field in dataclasses.fields(self) if field.name not in _FLAGS}
        changes: dict[str, Any] = {}
        for assignment in assignments:
            key, equals, text = (part.strip() for part in assignment.partition("="))
            key = key.lower().replace("-", "_")
            if not equals:
                raise InputError(f"--set {assignment}: expected key=value")
            if "=" in text:
                raise InputError(f"--set {assignment}: put a space between settings")
            if key in _FLAGS:
                raise InputError(f"--set {assignment}: use the flag --{key}")
            if key not in fields:
                close = difflib.get_close_matches(key, fields, n=1, cutoff=0.7)
                hint = f"Did you mean {close[0]}?" if close else "--help lists them"
                raise InputError(f"--set {assignment}: unknown setting {key!r}. {hint}")
            if key in changes:
                raise InputError(f"--set {assignment}: {key} is set twice")
            try:
                changes[key] = _PARSERS[str(fields[key].type)](text)
            except (ValueError, KeyError) as error:
                raise InputError(
                    f"--set {assignment}: expected {fields[key].metadata['expected']}"
                ) from error
        return changes

    def resolve(self, changes: Mapping[str, Any], earlier: Mapping[str, Any] | None = None) -> Self:
        """Applies `changes`. A new run's schedule is scaled to `steps`; a resumed one keeps `earlier`'s."""
        if earlier is None:
            factor = changes.get("steps", self.steps) / self.steps
            decay_at = [max(1, round(step * factor)) for step in self.decay_at]
            earlier = {"decay_at": decay_at, "warmup_steps": max(0, round(self.warmup_steps * factor))}
        schedule = {"decay_at": tuple(earlier["decay_at"]), "warmup_steps": earlier["warmup_steps"]}
        return dataclasses.replace(self, **{**schedule, **changes})


@dataclass(frozen=True, kw_only=True)
class FaceRecipe(Recipe):
    """Adds the embedding and the margin losses. L_MC and Eq. 3 share the scale and the margins."""

    embedding_size: int = _whole(512, least=2)
    dropout: float = _number(0.4, below=1)
    scale: float = _number(64.0, zero=False)
    m1: float = _number(1.0, zero=False)
    m2: float = _number(0.5, below=math.pi)
    m3: float = _number(0.0)
    monotonic_margin: bool = _setting(True, "true or false")
    detection_loss: str = _choice("hyperspherical", "binary_crossentropy")
    prototype_term: str = _choice("opposite", "as_printed")


_PARSERS: dict[str, Callable[[str], Any]] = {
    "bool": lambda text: {"true": True, "false": False, "1": True, "0": False}[text.lower()],
    "float": float,
    "int": int,
    "int | str": lambda text: int(text) if text.removeprefix("-").isdecimal() else text,
    "str": str.lower,
    "tuple[int, ...]": lambda text: tuple(map(int, text.strip("[]()").replace(",", " ").split())),
}


def _show(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
