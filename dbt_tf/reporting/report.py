"""`report.html`: one self-contained page for a run, or for paired runs side by side."""

from __future__ import annotations

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from dbt_tf.data.images import encode
from dbt_tf.files import write_bytes
from dbt_tf.progress import duration
from dbt_tf.reporting import figures
from dbt_tf.reporting.statistics import Score
from dbt_tf.training.recipe import Recipe


@dataclass(frozen=True)
class Outcome:
    """What a finished run has to show."""

    recipe: Recipe
    counts: dict[str, int]
    scores: dict[str, Score]
    warnings: list[str]
    curves: dict[str, list[list[float]]]
    seconds: float
    samples: dict[str, np.ndarray]

    def results(self) -> dict[str, Any]:
        """The content of `results.json`."""
        return {
            "metrics": {name: score.value for name, score in self.scores.items()},
            "intervals": {name: score.interval for name, score in self.scores.items() if score.interval},
            "warnings": self.warnings,
            "steps": self.recipe.steps,
            "training_seconds": round(self.seconds, 1),
        }


def write_report(path: Path, title: str, runs: list[Outcome]) -> None:
    """`runs` differ in their method alone."""
    scored = list(dict.fromkeys(name for run in runs for name, score in run.scores.items() if score.interval))
    detector = [name for name in scored if name.startswith("detector/")]
    headline = [name for name in scored if name not in detector]
    logged = dict.fromkeys(name for run in runs for name in run.curves if name.startswith("train/"))
    curves = {
        name: figures.curve(name, {run.recipe.method: run.curves[name] for run in runs if name in run.curves})
        for name in [*headline, *logged]
    }
    samples = {name: figures.grid(images, columns=8) for run in runs for name, images in run.samples.items()}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dbt_tf.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("report.html.jinja").render(
        title=title,
        runs=runs,
        headline=headline,
        detector=detector,
        curves={name: _data_url("image/svg+xml", svg) for name, svg in curves.items()},
        samples={name: _data_url("image/png", encode(pixels, ".png")) for name, pixels in samples.items()},
        duration=duration,
    )
    write_bytes(path, page.encode())


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
