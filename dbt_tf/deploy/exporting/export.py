"""Decides where an export goes, and puts it there only once it is whole and right."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dbt_tf.deploy.card import Card
from dbt_tf.deploy.exporting import PACKAGES, SUFFIXES
from dbt_tf.deploy.exporting.formats import write_checked
from dbt_tf.deploy.exporting.int8 import Change, write_int8
from dbt_tf.deploy.exporting.portable import portable
from dbt_tf.deploy.exporting.serving import Serving
from dbt_tf.gating.network import Network
from dbt_tf.runs.measurements import missing, place_of
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.environment import require_extra
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import (
    DRAFT,
    SAVED_MODEL_SIGNATURE,
    is_within,
    locked,
    require_replaceable,
    require_unlocked,
    walk,
)

_SAVED_MODEL = ("saved_model.pb", "fingerprint.pb", "variables/variables.", SAVED_MODEL_SIGNATURE)
_INPUTS = {
    "image": "uint8 RGB of (batch, height, width, 3)",
    "waveform": "float32 of (batch, samples), from -1 to 1 at 16 kHz",
}


@dataclass(frozen=True)
class Exported:
    """An export. Its text says what it takes and gives, and where its thresholds lie.

    Args:
        int8: What 8-bit weights changed, if it has those.
    """

    path: Path
    format: str
    outputs: list[str]
    threshold: float | None
    int8: Change | None
    _text: str

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__


def destination(trained: Trained, out: Path | None, kind: str | None, name: str) -> tuple[str, Path]:
    """Return the format and the path. A path that holds anything but an earlier export is refused.

    Args:
        name: That of the file in the run's folder, if there is no `out`.
    """
    suffix = out.suffix.lower() if out else ""
    implied = next((known for known, own in SUFFIXES.items() if own and own == suffix), None)
    kind = kind or implied or "savedmodel"
    if kind not in SUFFIXES:
        raise InputError(f"--format {kind}: expected one of {', '.join(SUFFIXES)}")
    if suffix in (".keras", ".h5"):
        raise InputError(f"--out {out}: is no export. A run's Keras model is its inference.keras")
    if implied not in (None, kind):
        raise InputError(f"--out {out}: its ending does not suit the format {kind}")
    require_extra(kind, *PACKAGES[kind])
    run = trained.home
    if out is None:
        if run is None:
            raise InputError("export: give a path, as this model has no folder of its own")
        out = run.exported / (name + SUFFIXES[kind])
    if kind != "savedmodel" and out.is_dir():
        example = out / f"model{SUFFIXES[kind]}"
        raise InputError(f"--out {out}: is a folder. Expected a file's name, such as {example}")
    in_own_folder = run is not None and is_within(out, run.exported)
    if kind == "savedmodel":
        _require_replaceable_folder(out, in_own_folder)
    elif not in_own_folder:
        require_replaceable(out)
    return kind, out


def export_model(
    trained: Trained, network: Network, card: Card, kind: str, out: Path, int8: bool
) -> Exported:
    if card.intake.kind is None:
        raise InputError(f"{trained}: takes neither images nor sound")
    serving, sample = Serving(portable(network), card=card), trained.validation_sample
    if int8 and kind == "savedmodel":
        raise InputError("--int8: SavedModel has no quantiser. Give an --out that ends in .onnx or .tflite")
    if int8 and sample is None:
        raise missing(trained.folder.validation_sample)
    if int8 and "labels" not in (sample or {}):
        raise InputError(f"--int8: {trained} had no validation split, on which to measure the loss")
    change = None
    with _drafting(out) as draft:
        outputs = write_checked(serving, kind, draft, sample or {})
        if int8 and sample:
            change = write_int8(serving, kind, draft, sample)

    signature, network = serving.signature, serving.network
    takes = _INPUTS.get(signature.name, f"{signature.dtype.name} of {signature.shape}")
    lines = [f"{kind}: {out}", f"input: {signature.name}, {takes}", f"outputs: {', '.join(outputs)}"]
    if network.head_threshold is not None:
        what = f"stopped at {place_of(trained.split)}" if network.exits_early else "refused as background"
        lines.append(f"{what}: head_score < {network.head_threshold:.5g}")
    if network.threshold is not None:
        lines.append(f"accepted: in_domain_score >= {network.threshold:.5g} ({network.gate})")
        lines[-1] += ", unless the input is blank, or its values are far larger than in training"
    if network.event_threshold is not None:
        lines.append(f"accepted_as_event: the same, from {network.event_threshold:.5g}")
    if namer := network.namer:
        lines.append(f"named: similarity > {namer.threshold:.5g}. Its input must be an aligned crop")
        lines.append(f"It holds the names and the embeddings of {namer}. Those are biometric data")
    if card.crop_sides and network.gate == "knn":
        lines.append("Its gate holds embeddings of the people that it trained on. Those are biometric data")
    if change:
        lines.append(str(change))
    return Exported(out, kind, outputs, network.threshold, change, "\n".join(lines))


def _require_replaceable_folder(out: Path, in_own_folder: bool) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"--out {out}: is a file, not a folder")
    files = sorted(walk(out))
    if others := [name for name in files if not name.startswith(_SAVED_MODEL)]:
        raise InputError(f"--out {out}: would be replaced, but holds other files, such as {others[0]}")
    if files and not in_own_folder and SAVED_MODEL_SIGNATURE not in files:
        raise InputError(
            f"--out {out}: holds a SavedModel that does not show that dbt-tf wrote it. Remove it, or choose "
            "another --out"
        )


@contextmanager
def _drafting(out: Path) -> Iterator[Path]:
    """Yield a path that replaces the file or folder `out`, unless an error comes first."""
    folder = out.parent / (DRAFT + out.name)
    require_unlocked(folder)
    shutil.rmtree(folder, ignore_errors=True)  # what a killed export left
    try:
        with locked(folder):
            yield folder / "model"
            if out.is_dir():
                shutil.move(out, folder / "replaced")
            (folder / "model").replace(out)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
