"""What `predict --draw` writes: a timeline of a file's events, or an input with the places of its subject."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from dbt_tf.data.formats.audio import Sounds
from dbt_tf.data.formats.images import Images
from dbt_tf.reporting.rows import Value, answer_of
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import SIGNATURE, is_signed, is_within, replacing, require_replaceable, write_bytes
from dbt_tf.utils.progress import say

_SPECTROGRAM_HEIGHT = 336


def without_drawings(files: list[str], folder: Path) -> list[str]:
    """Leave out the earlier drawings, if their folder lies among the inputs."""
    own = {file for file in files if is_within(Path(file), folder) and is_signed(Path(file))}
    if own and len(own) < len(files):
        say(f"--draw {folder}: left its {len(own):,} earlier drawing(s) out of the inputs")
        return [file for file in files if file not in own]
    return files


def drawing_paths(names: Sequence[str], timed: Collection[str], folder: Path) -> dict[str, Path]:
    """Return where each file's drawing goes. A place that holds anything but an earlier one is refused.

    Args:
        timed: The names of the files that get a timeline.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--draw {folder}: is a file, not a folder")
    files = [Path(os.path.abspath(name)) for name in names]
    root, paths = os.path.commonpath([file.parent for file in files]), {}
    sources: dict[Path, Path] = {}
    for name, file in zip(names, files, strict=True):
        own, ending = str(file.relative_to(root)), ".png" if name in timed else ".jpg"
        paths[name] = path = folder / (own if own.lower().endswith(ending) else own + ending)
        if path.resolve() == file.resolve():
            raise InputError(f"--draw {folder}: would replace {name} by its drawing. Choose another folder")
        if sources.setdefault(path, file) != file:
            raise InputError(f"--draw {folder}: {name} and {sources[path]} would share a drawing. Rename one")
        require_replaceable(path, flag="--draw")
    return paths


def draw_timeline(
    rows: Sequence[Mapping[str, Value]], seconds: float, path: Path, curve: np.ndarray | None = None
) -> None:
    """Write a picture of one file's events, as `predict` gave them, and of any `curve` of (second, score)."""
    from dbt_tf.reporting.charts import timeline  # Matplotlib is slow to import

    spans = defaultdict(list)
    for row in rows:
        if (answer := answer_of(row)) is not None:
            spans[answer].append((float(str(row["start"])), float(str(row["end"]))))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, timeline(Path(str(rows[0]["file"])).name, dict(sorted(spans.items())), seconds, curve))


def draw_places(inputs: Images | Sounds, index: int, scores: np.ndarray, path: Path) -> None:
    """Write an image under the map of the head's scores, or a spectrogram under their curve."""
    from dbt_tf.data.pipeline.pictures import with_curve, with_map  # SciPy is slow to import

    if isinstance(inputs, Images):
        pixels = with_map(inputs.decode(index), scores)
    else:
        pixels = with_curve(inputs.read(index), scores, _SPECTROGRAM_HEIGHT)
    write_drawing(Image.fromarray(pixels), path)


def write_drawing(image: Image.Image, path: Path) -> None:
    """Write a JPEG that a later drawing may replace."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        image.save(draft, "JPEG", quality=90, comment=b"Drawn " + SIGNATURE)
