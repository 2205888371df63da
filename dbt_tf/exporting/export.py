"""Exports a run, and keeps the result only if it answers as the run does."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from dbt_tf.data.formats.audio import FULL_SCALE, RATE, Clips
from dbt_tf.data.formats.images import resize
from dbt_tf.data.pipeline.framing import centre_crop
from dbt_tf.data.pipeline.spectrograms import front_end, whole_sounds
from dbt_tf.exporting.formats import FORMATS
from dbt_tf.exporting.serving import Serving
from dbt_tf.recipes.recipe import ImageRecipe
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.files import DRAFT
from dbt_tf.utils.progress import stderr_held_back

_TOLERANCE = 0.02


class Unexportable(InputError):
    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(f"--format {kind}: cannot hold this network. Try another format ({cause})")
        self.cause = cause


def export(serving: Serving, kind: str, out: Path) -> dict[str, Any]:
    """Returns the outputs for a made-up input, in `kind`'s own runtime."""
    raw, inputs = (np.repeat(row, 2, axis=0) for row in _trial(serving))  # see `utils.lone_rows`
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT, dir=out.parent) as folder:
        draft = Path(folder, "model")
        try:
            with stderr_held_back(shown_on_error=False):  # the converters log past any log level
                FORMATS[kind].write(serving, draft)
                found = FORMATS[kind].run(draft, serving.signature.name, raw)
        except OSError:
            raise
        except Exception as error:  # a converter raises anything for a layer that it lacks
            raise Unexportable(kind, f"{one_line(error):.400}") from error
        for name, expected in serving.answer(inputs).items():
            if expected.dtype.is_floating and not np.allclose(found[name], expected, _TOLERANCE, _TOLERANCE):
                gap = np.abs(found[name] - expected).max()
                raise Unexportable(kind, f"its {name} is off by {gap:.3g}, so nothing was written")
        if out.is_dir():
            shutil.move(out, Path(folder, "replaced"))
        draft.replace(out)
    return found


def _trial(serving: Serving) -> tuple[np.ndarray, np.ndarray]:
    """A raw batch, and what the run's own preprocessing makes of it."""
    recipe, rng = serving.predictor.recipe, np.random.default_rng(0)
    if isinstance(recipe, ImageRecipe):
        side = recipe.image_size * (24 if recipe.crop else 3)  # leaves no rounding in doubt
        image = resize(rng.integers(256, size=(5, 5, 3), dtype=np.uint8), side, side)
        pixels = resize(centre_crop(image) if recipe.crop else image, recipe.image_size, recipe.image_size)
        return image[None], pixels[None].astype(np.float32)
    waveform = rng.normal(0, np.geomspace(1e-3, 0.1, 2 * RATE)).astype(np.float32)
    (spectrogram,) = whole_sounds(Clips([waveform * FULL_SCALE]), front_end(recipe))
    return waveform[None], spectrogram.numpy()
