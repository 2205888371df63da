"""What a run measures as it finishes and keeps for later: its gate, features, and its report's data."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dbt_tf.evaluation.early_exit import Costs
from dbt_tf.evaluation.gate import KEEP, threshold
from dbt_tf.runs.folder import HOW_TO_RESTORE, RunFolder
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import replacing
from dbt_tf.utils.storage import read_json, reading_arrays, write_json

GATE_FORMAT = FEATURES_FORMAT = REPORT_FORMAT = TRAINED_ON_FORMAT = SAMPLE_FORMAT = 1
_SAMPLES = "samples/"

Probes = dict[str, dict[str, np.ndarray]]  # by the kind of input, each score of `GATE_SCORES`


@dataclass(frozen=True)
class Head:
    """The shipped detector as an early exit.

    Args:
        unseen: A linear head's scores on all `real` rows and `noise`, each from a fit without that row.
        tried: For each `split`, the share of noise `stopped`, and the expected `time`.
        made_noise: Whether its noise was made from the training images.
    """

    split: int | str
    costs: Costs
    unseen: dict[str, np.ndarray]
    tried: list[dict[str, Any]]
    made_noise: bool = False


def place_of(split: int | str) -> str:
    return split if isinstance(split, str) else f"layer {split}"


def write_head(folder: RunFolder, head: Head) -> None:
    unseen = {kind: scores.tolist() for kind, scores in head.unseen.items()}
    write_json(folder.head, GATE_FORMAT, vars(head) | {"unseen": unseen})


def read_head(folder: RunFolder) -> Head | None:
    """None for a run of the first release, whose head is at its recipe's split."""
    if not folder.head.exists():
        return None
    found = read_json(folder.head, GATE_FORMAT, split=int | str, costs=list, unseen=dict, tried=list)
    unseen = {kind: np.array(scores) for kind, scores in found["unseen"].items()}
    return Head(found["split"], Costs(*found["costs"]), unseen, found["tried"], bool(found.get("made_noise")))


def write_gate(folder: RunFolder, probes: Probes, gate: str, validated: bool) -> None:
    """`validated` says that the real probes were not trained on, without which they calibrate nothing."""
    limit = threshold(probes["real"][gate], KEEP) if validated else None
    lists = {name: {kind: x.tolist() for kind, x in scores.items()} for name, scores in probes.items()}
    write_json(
        folder.gate,
        GATE_FORMAT,
        {"score": gate, "keep": KEEP, "threshold": limit, "validated": validated, "probes": lists},
    )


def read_gate(folder: RunFolder) -> tuple[Probes, bool]:
    """The probes, and whether they are `validated`."""
    found = read_json(_present(folder.gate), GATE_FORMAT, probes=dict, validated=bool)
    probes = {
        name: {kind: np.array(x) for kind, x in scores.items()} for name, scores in found["probes"].items()
    }
    return probes, found["validated"]


def write_gate_data(folder: RunFolder, fitted: dict[str, dict[str, np.ndarray]]) -> None:
    arrays: dict[str, Any] = {
        f"{score}/{name}": x for score, own in fitted.items() for name, x in own.items()
    }
    with replacing(folder.gate_data) as draft:
        np.savez(draft, format=GATE_FORMAT, **arrays)


def read_gate_data(folder: RunFolder, score: str) -> dict[str, np.ndarray]:
    with reading_arrays(_present(folder.gate_data), GATE_FORMAT, HOW_TO_RESTORE) as arrays:
        return {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(f"{score}/")}


def write_trained_on(folder: RunFolder, arrays: dict[str, Any]) -> None:
    with replacing(folder.trained_on) as draft:
        np.savez(draft, format=TRAINED_ON_FORMAT, **arrays)


def read_trained_on(folder: RunFolder) -> dict[str, np.ndarray]:
    """Empty for a run of the first release."""
    if not folder.trained_on.exists():
        return {}
    with reading_arrays(folder.trained_on, TRAINED_ON_FORMAT, HOW_TO_RESTORE) as arrays:
        return dict(arrays)


def write_validation_sample(folder: RunFolder, arrays: dict[str, Any]) -> None:
    with replacing(folder.validation_sample) as draft:
        np.savez(draft, format=SAMPLE_FORMAT, **arrays)


def read_validation_sample(folder: RunFolder, *names: str) -> dict[str, np.ndarray]:
    """These arrays, or all. Empty if the run had no validation split."""
    with reading_arrays(_present(folder.validation_sample), SAMPLE_FORMAT, HOW_TO_RESTORE) as arrays:
        return {key: arrays[key] for key in arrays if key != "format" and key in (names or arrays)}


def kept_features(
    folder: RunFolder, fingerprint: str, compute: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    """A frozen backbone's outputs for some rows: from the folder, or else computed and kept there."""
    if (path := folder.features / f"{fingerprint}.npz").exists():
        with reading_arrays(path, FEATURES_FORMAT, "Delete it, and run the command again") as arrays:
            return {key: arrays[key] for key in arrays if key != "format"}
    folder.features.mkdir(exist_ok=True)
    with replacing(path) as draft:
        np.savez(draft, format=FEATURES_FORMAT, **(computed := compute()))
    return computed


def write_report_data(folder: RunFolder, content: dict[str, Any], samples: dict[str, np.ndarray]) -> None:
    pictures: dict[str, Any] = {_SAMPLES + name: rows for name, rows in samples.items()}
    with replacing(folder.report_data) as draft:
        np.savez_compressed(draft, format=REPORT_FORMAT, content=json.dumps(content), **pictures)


def read_report_data(folder: RunFolder) -> dict[str, Any]:
    """The content, with the `samples` among it."""
    with reading_arrays(_present(folder.report_data), REPORT_FORMAT, HOW_TO_RESTORE) as arrays:
        samples = {key.removeprefix(_SAMPLES): arrays[key] for key in arrays if key.startswith(_SAMPLES)}
        return {**json.loads(str(arrays["content"])), "samples": samples}


def _present(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path}: missing. {HOW_TO_RESTORE}")
    return path
