"""Declares typed settings that check themselves, and can be read from and shown as `key=value`."""

import dataclasses
import difflib
import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import UnionType
from typing import Any, NamedTuple, Self

from dbt_tf.utils.errors import InputError, shortened

Verbatim = str  # the type of a setting whose letter case matters

_FLAGS = ("method", "seed")  # settings that have a command-line flag of their own


def setting(default: Any, expected: str, valid: Callable[[Any], bool] = lambda _: True) -> Any:
    """Declare a field that `valid` checks. `expected` describes its values in error messages.

    This and the functions below return `Any`, as they stand in for a default of the field's own type.
    """
    return dataclasses.field(default=default, metadata={"expected": expected, "valid": valid})


def choice(*choices: str) -> Any:
    """Declare a field that takes one of `choices`. The first is the default."""
    return setting(choices[0], " or ".join(choices), lambda value: value in choices)


def switch(default: bool) -> Any:
    return setting(default, "true or false")


def whole(default: int, least: int) -> Any:
    return setting(default, f"a whole number from {least} up", lambda value: least <= value < 2**31)


def number(default: float, *, below: float = math.inf, zero: bool = True) -> Any:
    """Declare a field for a positive number under `below`. `zero` says whether 0 is allowed too."""
    expected = "a number from 0" if zero else "a number above 0"
    if below < math.inf:
        expected += f" and below {below:g}"
    return setting(default, expected, lambda value: 0 <= value < below and (zero or value > 0))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A base for settings, whose subclasses declare their fields with the functions above."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if not field.metadata["valid"](value):
                shown = " ".join(_show(value).split())
                raise InputError(f"{field.name}={shortened(shown)}: expected {field.metadata['expected']}")

    def as_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(dataclasses.asdict(self)))

    def in_use(self) -> dict[str, Any]:
        """Return the settings that have an effect, as JSON."""
        unused = self.unused()
        return {key: value for key, value in Settings.as_json(self).items() if key not in unused}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """Return the settings that `as_json` gave. Missing ones take their defaults."""
        json_types = {field.name: _TYPES[str(field.type)].json_type for field in dataclasses.fields(cls)}
        for key, value in values.items():
            items = value if isinstance(value, list) else ()
            if not isinstance(value, json_types[key]) or not all(isinstance(item, int) for item in items):
                raise InputError(f"damaged (its {key} is {shortened(repr(value))})")
        return cls(**{key: tuple(x) if isinstance(x, list) else x for key, x in values.items()})

    def settings(self) -> Iterator[str]:
        """Yield each setting that `--set` can change, as `key=value`."""
        hidden = {*_FLAGS, *self.unused()}
        return (
            f"{key}={_show(value)}" for key, value in dataclasses.asdict(self).items() if key not in hidden
        )

    def unused(self) -> dict[str, str]:
        """Return the settings that have no effect given the others, each with the reason."""
        return {}

    def parse(self, assignments: list[str]) -> dict[str, Any]:
        """Return the values that `key=value` texts assign, converted to the settings' types."""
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
                changes[key] = _TYPES[str(fields[key].type)].parse(text)
            except (ValueError, KeyError, ZeroDivisionError) as error:
                raise InputError(
                    f"--set {assignment}: expected {fields[key].metadata['expected']}"
                ) from error
        return changes


def _fraction(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    return float(numerator) / float(denominator) if slash else float(text)


class _Type(NamedTuple):
    json_type: type | UnionType
    parse: Callable[[str], object]


# The keys are the fields' annotations, as text.
_TYPES = {
    "bool": _Type(bool, lambda text: {"true": True, "false": False, "1": True, "0": False}[text.lower()]),
    "float": _Type(float | int, _fraction),
    "int": _Type(int, int),
    "int | str": _Type(int | str, lambda text: int(text) if text.removeprefix("-").isdecimal() else text),
    "str": _Type(str, str.lower),
    "Verbatim": _Type(str, str),
    "tuple[int, ...]": _Type(
        list, lambda text: tuple(map(int, text.strip("[]()").replace(",", " ").split()))
    ),
}


def _show(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
