"""Exports a run, and keeps the result only if it answers as the run does."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Clips
from dbt_tf.data.formats.images import resize
from dbt_tf.data.pipeline.framing import centre_crop
from dbt_tf.data.pipeline.spectrograms import front_end, whole_sounds
from dbt_tf.deploy.exporting.formats import FORMATS, Runtime
from dbt_tf.deploy.exporting.serving import Serving
from dbt_tf.deploy.sample import raw_rows
from dbt_tf.recipes.recipe import ImageRecipe
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.files import DRAFT
from dbt_tf.utils.progress import stderr_held_back

_TOLERANCE = 0.02
_REAL_TRIALS = 3


class Unexportable(InputError):
    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(f"--format {kind}: cannot hold this network. Try another format ({cause})")
        self.cause = cause


def export(serving: Serving, kind: str, out: Path, sample: dict[str, np.ndarray] | None = None) -> list[str]:
    """Returns the outputs' names. An early exit needs a `sample` of real inputs to try its later layers."""
    with drafting(out) as draft:
        runtime = written(serving, kind, draft)
        for row in (_made_up(serving), *islice(raw_rows(sample) if sample else (), _REAL_TRIALS)):
            raw, inputs = (np.repeat(x, 2, axis=0) for x in _prepared(row, serving))  # see `utils.lone_rows`
            with _converting(kind):
                found = runtime(raw)
            _compare(found, serving.answer(serving.predictor.activations(tf.constant(inputs))), kind)
    return sorted(found)


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """A path that replaces the file or folder `out`, unless an error comes first."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT, dir=out.parent) as folder:
        yield (draft := Path(folder, "model"))
        if out.is_dir():
            shutil.move(out, Path(folder, "replaced"))
        draft.replace(out)


def written(serving: Serving, kind: str, path: Path) -> Runtime:
    """Writes it, and opens it in `kind`'s own runtime."""
    with _converting(kind):
        FORMATS[kind].write(serving, path)
        return FORMATS[kind].open(path, serving.signature.name)


@contextmanager
def _converting(kind: str) -> Iterator[None]:
    try:
        with stderr_held_back(shown_on_error=False):  # the converters log past any log level
            yield
    except OSError:
        raise
    except Exception as error:  # a converter raises anything for a layer that it lacks
        raise Unexportable(kind, f"{one_line(error):.400}") from error


def _compare(found: dict[str, Any], expected: dict[str, Any], kind: str) -> None:
    if "stopped_at" in found and bool(found["stopped_at"][0]) != bool(expected["stopped_at"].numpy()[0]):
        expected = {"head_score": expected["head_score"]}  # it lies on the threshold, if that agrees
    for name, values in expected.items():
        if values.dtype.is_floating and not np.allclose(found[name], values, _TOLERANCE, _TOLERANCE):
            gap = np.abs(found[name] - values).max()
            raise Unexportable(kind, f"its {name} is off by {gap:.3g}, so nothing was written")


def _made_up(serving: Serving) -> np.ndarray:
    recipe, rng = serving.predictor.recipe, np.random.default_rng(0)
    if isinstance(recipe, ImageRecipe):
        side = recipe.image_size * (24 if recipe.crop else 3)  # leaves no rounding in doubt
        return resize(rng.integers(256, size=(5, 5, 3), dtype=np.uint8), side, side)
    return rng.normal(0, np.geomspace(1e-3, 0.1, 2 * RATE)).astype(np.float32)


def _prepared(row: np.ndarray, serving: Serving) -> tuple[np.ndarray, np.ndarray]:
    """As a batch, and as what the run's own preprocessing makes of that."""
    if isinstance(recipe := serving.predictor.recipe, ImageRecipe):
        pixels = resize(centre_crop(row) if recipe.crop else row, recipe.image_size, recipe.image_size)
        return row[None], pixels[None].astype(np.float32)
    (spectrogram,) = whole_sounds(Clips([row * FULL_SCALE]), front_end(recipe))
    return row[None], spectrogram.numpy()
