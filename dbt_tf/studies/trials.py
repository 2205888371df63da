"""Runs the trials that a study's folder lacks."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np

from dbt_tf.studies.folder import Outcome, Plan, StudyFolder
from dbt_tf.studies.plans import Arms, is_joint_loss
from dbt_tf.utils.errors import InputError, shortened
from dbt_tf.utils.progress import say, warn

_COLUMNS = ("arm", "seed", "seconds")  # of a study's rows


def run_trials(trial: Callable[..., Any], arms: Arms, plan: Plan, folder: StudyFolder) -> None:
    """The arms take turns, so that a study that is cut short has whole pairs."""
    planned = [(arm, seed) for seed in plan.seeds for arm in arms]
    for number, (arm, seed) in enumerate(planned, start=1):
        outcome = folder.outcome(arm, seed)
        if outcome is None:
            say(f"trial {number} of {len(planned)}: {arm}, seed {seed}")
            _start_afresh(seed)
            began = time.monotonic()
            returned = trial(seed, **_copied(arms[arm]))
            outcome = Outcome(_metrics(returned, plan.metric), round(time.monotonic() - began, 3))
            folder.keep(arm, seed, outcome)
        if plan.metric not in outcome.metrics:
            raise InputError(
                f"metric={plan.metric!r}: the arm {arm!r} gave only {', '.join(outcome.metrics)}. Its result "
                "is stored, so call again with one of those"
            )
        if is_joint_loss(plan.metric, outcome.metrics):
            raise InputError(
                f"metric={plan.metric!r}: holds DBT's detection loss too, so it cannot compare the arms. "
                "Take the classification_loss"
            )


def _copied(value: Any) -> Any:
    """Return new lists and dictionaries, as a trial may change those that it gets."""
    if isinstance(value, Mapping):
        return {key: _copied(x) for key, x in value.items()}
    return type(value)(map(_copied, value)) if type(value) in (list, tuple) else value


def _start_afresh(seed: int) -> None:
    """Free the last trial's models. Keras would forget the user's precision and distribution too."""
    policy, distribution = keras.config.dtype_policy(), keras.distribution.distribution()
    keras.utils.clear_session()
    keras.config.set_dtype_policy(policy)
    keras.distribution.set_distribution(distribution)
    keras.utils.set_random_seed(seed)


def _metrics(returned: object, metric: str) -> dict[str, float]:
    named, metrics = returned if isinstance(returned, Mapping) else {metric: returned}, {}
    for name, value in named.items():
        try:
            number = float(np.asarray(keras.ops.convert_to_numpy(value)).item())
        except (TypeError, ValueError, RuntimeError):
            warn(f"trial: its {name} is no single number, and is left out")
        else:
            metrics[f"trial_{name}" if name in _COLUMNS and name != metric else str(name)] = number
    if not metrics:
        raise InputError(
            "trial: must return a number, or a dictionary of numbers, as `evaluate(..., return_dict=True)` "
            f"does. Received: {shortened(repr(returned))}"
        )
    return metrics
