"""Finds a model's own training inputs among those that are to test or calibrate it."""

from typing import NamedTuple

import numpy as np

from dbt_tf.data.screening import Screened
from dbt_tf.runs.folder import HOW_TO_RESTORE
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say, warn


class Overlap(NamedTuple):
    """Which inputs are copies, and if any is, a clause that says so."""

    mask: np.ndarray
    clause: str


def overlap(trained: Trained, inputs: Screened, kind: str = "training") -> Overlap:
    """Find the inputs that are copies of the model's `training` data, or of its `noise`."""
    if not trained.trained_on and kind == "training":
        say(f"{trained.folder.trained_on}: missing, so training files are not recognised. {HOW_TO_RESTORE}")
    known = trained.trained_on.get(kind, np.zeros(0, np.uint64))
    mask = np.isin(inputs.decoded_hashes, known)
    if not mask.any():
        return Overlap(mask, "")
    is_sample = kind == "training" and len(known) < trained.description.counts["examples"]
    count = f"at least {mask.sum():,}" if is_sample else f"{mask.sum():,}"
    first = inputs.rows.name(mask.argmax())
    return Overlap(mask, f"{count} of {len(mask):,} files, such as {first}, are {kind} data of {trained}")


def without_training_data(trained: Trained, inputs: Screened, flag: str) -> Screened:
    """Return the other inputs. A gate scores its training data too high, which must not set or test it."""
    mask, clause = overlap(trained, inputs)
    if mask.all():
        raise InputError(f"{flag} {inputs.source}: {clause}. Give real inputs that it never trained on")
    if clause:
        warn(f"{flag} {inputs.source}: {clause}, and those are left out")
    return inputs.select(np.flatnonzero(~mask))
