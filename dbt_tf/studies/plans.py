"""Checks the arguments of `dbt_tf.study` before any trial runs, and makes its plan of them."""

import inspect
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from numbers import Integral
from os import PathLike, fspath
from typing import Any

import numpy as np

from dbt_tf.studies.folder import Plan
from dbt_tf.utils.errors import InputError, shortened

_ARM = re.compile(r"\w([\w .,=+-]{0,78}\w)?")
_LOWER = re.compile(r"loss|error|crossentropy|perplexity|r?mse|mae|mape|msle|eer|wer|ece")
_HIGHER = re.compile(r"acc|accuracy|auc|auroc|precision|recall|f1|fbeta|m?iou|dice|r2|psnr|ssim")
_DOUBTFUL = re.compile(r"at|false|fpr|fnr|far|neg|negative|drop|gap")

Arms = Mapping[str, Mapping[str, Any]]


def plan_of(
    trial: Callable[..., Any],
    arms: Arms,
    seeds: int | Iterable[int],
    metric: str,
    lower_is_better: bool | None,
    chance: float | None,
) -> Plan:
    if not (
        isinstance(arms, Mapping) and len(arms) > 1 and all(isinstance(x, Mapping) for x in arms.values())
    ):
        raise InputError(
            "arms: expected two or more names, each with a dictionary of arguments, and the baseline first. "
            f"Received: {shortened(repr(arms))}"
        )
    for name, arguments in arms.items():
        if (
            not (isinstance(name, str) and _ARM.fullmatch(name))
            or [*map(str.lower, map(str, arms))].count(name.lower()) > 1
        ):
            raise InputError(
                f"arms: {name!r} cannot name a folder of its own. Use letters and digits, with any of "
                "`_ .,=+-` between them"
            )
        try:
            inspect.signature(trial).bind(0, **arguments)
        except TypeError as error:
            raise InputError(f"arms: trial(seed, ...) cannot take the arm {name!r} ({error})") from error
    numbers = list(
        range(seeds) if isinstance(seeds, Integral) else seeds if isinstance(seeds, Iterable) else ()
    )
    if not all(isinstance(x, Integral) and x >= 0 for x in numbers) or not 1 < len(set(numbers)) == len(
        numbers
    ):
        raise InputError(
            f"seeds={seeds!r}: expected 2 or more, or a list of different seeds. A small gain takes 5"
        )
    if lower_is_better is None and not sign_of(metric):
        raise InputError(
            f"metric={metric!r}: its name does not show which way is better. Add lower_is_better="
        )
    is_lower = sign_of(metric) < 0 if lower_is_better is None else bool(lower_is_better)
    described = {name: _described(arguments, name) for name, arguments in arms.items()}
    return Plan(
        described, list(map(int, numbers)), metric, is_lower, None if chance is None else float(chance)
    )


def sign_of(metric: str) -> int:
    """Return 1 if the name shows that higher is better, -1 if it shows that lower is, and otherwise 0."""
    words = [x for x in re.split(r"[\W_]+", metric.lower()) if x != "score" and not x.isdecimal()]
    signs = [-1 if _LOWER.fullmatch(x) else 1 if _HIGHER.fullmatch(x) else 0 for x in words] or [0]
    return 0 if -signs[-1] in signs or any(map(_DOUBTFUL.fullmatch, words)) else signs[-1]


def is_joint_loss(metric: str, metrics: Collection[str]) -> bool:
    """Return whether this is a `DBTModel`'s loss, whose terms differ from arm to arm."""
    return metric.endswith("loss") and f"{metric.removesuffix('loss')}classification_loss" in metrics


def _described(value: Any, arm: str) -> Any:
    """Return an argument as JSON, by which a later call can tell whether it is the same."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value if not isinstance(value, float) or math.isfinite(value) else str(value)
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, Mapping):
        return {str(key): _described(x, arm) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [_described(x, arm) for x in value]
    if (inspect.isfunction(value) or inspect.isclass(value)) and "<" not in value.__qualname__:
        return f"{value.__module__}.{value.__qualname__}"
    if hasattr(value, "get_config") and not hasattr(value, "variables"):  # a loss or a schedule
        own = {key: x for key, x in vars(value).items() if not (key.startswith("_") or callable(x))}
        with suppress(NotImplementedError):  # a subclass may leave arguments out of its config, or have none
            own |= value.get_config()
        return {type(value).__name__: _described(own | {"name": None}, arm)}
    raise InputError(
        f"arms: {arm!r} holds {shortened(repr(value))}, which a later call could not recognise, or which "
        "would carry weights from seed to seed. Give a name or a number, and make the object within the trial"
    )
