"""Finds a run's own training files among those that are to test or calibrate it."""

import numpy as np

from dbt_tf.deploy.inputs import Inputs
from dbt_tf.runs.finished import Run
from dbt_tf.runs.folder import HOW_TO_RESTORE
from dbt_tf.runs.measurements import read_trained_on
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say


def seen(run: Run, inputs: Inputs, kind: str = "training") -> tuple[np.ndarray, str]:
    """A mask of the copies of its `training` files or its `noise`, and if there are any, a clause on them."""
    if not (record := read_trained_on(run.folder)) and kind == "training":
        say(f"{run.folder.trained_on}: missing, so training files are not recognised. {HOW_TO_RESTORE}")
    mask = np.isin(inputs.marks, marks := record.get(kind, np.zeros(0, np.uint64)))
    if not mask.any():
        return mask, ""
    partial = kind == "training" and len(marks) < run.description["examples"]
    return mask, (
        f"{'at least ' * partial}{mask.sum():,} of {len(mask):,} files, such as "
        f"{inputs.rows.name(mask.argmax())}, are {kind} data of {run.path}"
    )


def unseen(run: Run, inputs: Inputs, flag: str) -> Inputs:
    """A gate scores its own training files too high, so they must not set or test it."""
    mask, clause = seen(run, inputs)
    if mask.all():
        raise InputError(f"{flag} {inputs.source}: {clause}. Give real inputs that it never trained on")
    if clause:
        say(f"warning: {flag} {inputs.source}: {clause}, and those are left out")
    return inputs.select(np.flatnonzero(~mask)) if clause else inputs
