"""Finds a model's own training inputs among those that are to test or calibrate it."""

from typing import NamedTuple

import numpy as np

from dbt_tf.data.copies import have_copy_among
from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.screening import Screened, marks_of
from dbt_tf.runs.folder import HOW_TO_RESTORE
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say


class Overlap(NamedTuple):
    """Which inputs are copies, and if any is, a clause that says so."""

    mask: np.ndarray
    clause: str


def overlap(trained: Trained, inputs: Screened, kind: str = "training") -> Overlap:
    """Find the inputs that are copies of the model's `training` data, or of its `noise`."""
    known = trained.trained_on.get(kind, np.zeros(0, np.uint64))
    mask = np.isin(inputs.decoded_hashes, known)
    if kind == "training" and not isinstance(inputs.rows, Arrays):
        if "thumbnails" in trained.trained_on:
            _, thumbnails = marks_of(inputs.rows)
            mask |= have_copy_among(thumbnails, trained.trained_on["thumbnails"])
        else:
            say(
                f"{trained.folder.trained_on}: has no thumbnails, so a training file that was saved anew is "
                f"not recognised. {HOW_TO_RESTORE}"
            )
    if not mask.any():
        return Overlap(mask, "")
    is_sample = kind == "training" and len(known) < trained.description.counts["examples"]
    count = f"at least {mask.sum():,}" if is_sample else f"{mask.sum():,}"
    first = inputs.rows.name(mask.argmax())
    clause = f"{count} of {len(mask):,} files, such as {first}, are {kind} data of {trained}, or copies of it"
    return Overlap(mask, clause)


def unseen(trained: Trained, inputs: Screened, flag: str) -> tuple[np.ndarray, list[str]]:
    """Return the indices of the inputs that are no training data, and a warning if that leaves any out.

    A model scores its training data too high, so that must neither test it nor set its gate.
    """
    mask, clause = overlap(trained, inputs)
    if mask.all():
        raise InputError(f"{flag} {inputs.source}: {clause}. Give real inputs that it never trained on")
    warnings = [f"{flag} {inputs.source}: {clause}, and those are left out."] if clause else []
    return np.flatnonzero(~mask), warnings
