"""A finished run's answer for each input, for `dbt-tf predict` and for Python alike."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from dbt_tf.data.faces.alignment import SIDE
from dbt_tf.deploy.faces.found import faces_in
from dbt_tf.deploy.faces.gallery import Gallery, state_of
from dbt_tf.deploy.inputs import open_arrays, open_inputs
from dbt_tf.deploy.options import FALSE_MATCH_RATE, Options
from dbt_tf.deploy.scoring.gate import Calibration
from dbt_tf.deploy.thresholds import Stages, gated
from dbt_tf.evaluation.features import unit
from dbt_tf.runs.finished import Run
from dbt_tf.runs.measurements import place_of
from dbt_tf.utils.environment import require_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say

Place = str | os.PathLike[str]
Row = dict[str, Any]

_KEPT = 4  # networks and galleries in memory


def load(run: Place) -> TrainedModel:
    """Opens the folder of a finished run."""
    require_tensorflow()
    return TrainedModel(Run(Path(run)))


class TrainedModel:
    """It loads its network and any gallery at the first prediction, and keeps them for the next."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._stages = functools.lru_cache(_KEPT)(self._open_stages)
        self._gallery = functools.lru_cache(_KEPT)(lambda path, _state: Gallery.open(run, path))

    def __repr__(self) -> str:
        return f"dbt_tf.load({str(self._run.path)!r})"

    def predict(
        self,
        inputs: Place | np.ndarray | Iterable[Place] | Iterable[np.ndarray],
        *,
        keep: float | None = None,
        calibration: Place | None = None,
        gate_score: str | None = None,
        early_exit: bool = False,
        find_faces: bool = False,
        gallery: Place | None = None,
        false_match_rate: float | None = None,
    ) -> list[Row]:
        """The rows of `dbt-tf predict --format json`, whose flags the keywords are.

        Args:
            inputs: One or more files or folders; or one or more arrays. An image is upright uint8 RGB of
                shape (height, width, 3). A sound is mono, from -1 to 1, at 16 kHz.

        Raises:
            ValueError: For a wrong keyword or input, such as an unreadable file.
        """
        real, known = (None if x is None else Path(x) for x in (calibration, gallery))
        options = Options(keep, real, gate_score, early_exit, find_faces, known, false_match_rate)
        options.check(self._run)
        items: Any = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        if not isinstance(items, np.ndarray) and not (items := list(items)):
            return []
        if not all(isinstance(item, str | os.PathLike) for item in items):
            return self._rows(open_arrays(items, self._run.recipe), options)
        rows, unreadable = self.rows_for(list(map(Path, items)), options)
        if unreadable:
            raise InputError(f"{len(unreadable):,} file(s) cannot be read, such as {unreadable[0]}")
        return rows

    def rows_for(self, paths: list[Path], options: Options) -> tuple[list[Row], list[str]]:
        """For the command, and not public. Also gives the reason for each file that is left out."""
        inputs = open_inputs(paths, self._run.recipe, tolerant=True)
        return self._rows(inputs.rows, options), inputs.unreadable

    def _rows(self, inputs: Any, options: Options) -> list[Row]:
        stages = self._stages(replace(options, find_faces=False, gallery=None, false_match_rate=None))
        answer = functools.partial(self._columns, stages, options)
        if options.find_faces:
            return list(_by_face(inputs, answer))
        if self._run.embeds:
            _warn_if_unaligned(inputs)
        return _as_rows({"file": list(map(inputs.name, range(len(inputs)))), **answer(inputs)})

    def _open_stages(self, options: Options) -> Stages:
        """A gate that was not asked for, and that the run cannot give, is left out."""
        run = self._run
        calibration = Calibration.of(run, options)
        if options.need_gate:
            return gated(run, calibration, options.early_exit)
        if not run.recipe.detects and run.recipe.gate_score == "auto":
            return Stages(run.predictor())
        try:
            gate = run.gate()
        except InputError as error:
            say(f"there is no in-domain score: {error}")
            return Stages(run.predictor())
        if calibration.possible(run):
            return gated(run, calibration, early_exit=False)
        say(f"{run.path}: had no validation split, so its gate has no threshold without --calibration")
        return Stages(run.predictor([gate]), gate)

    def _columns(self, stages: Stages, options: Options, inputs: Any) -> dict[str, Any]:
        run, (predictor, gate, threshold) = self._run, stages
        answers = predictor(inputs, [gate] if gate else [], ["outputs", "passed"][: 1 + options.early_exit])
        outputs, columns = answers["outputs"], dict[str, Any]()
        if options.gallery:
            gallery = self._gallery(options.gallery, state_of(options.gallery))
            columns |= gallery.identify(unit(outputs), options.false_match_rate or FALSE_MATCH_RATE)
        if not run.embeds:
            columns["label"] = [run.class_names[index] for index in outputs.argmax(axis=1)]
            columns["confidence"] = softmax(outputs, axis=1).max(axis=1)
        if gate:
            columns["in_domain_score"] = answers[gate]
        if gate and threshold is not None:
            columns["accepted"] = decided = answers[gate] >= threshold
        embedding = {"embedding": unit(outputs)} if run.embeds else {}
        if not options.early_exit:
            return columns | embedding
        passed, place = answers["passed"], place_of(predictor.split or "")
        columns = {
            name: [value if went_on else None for value, went_on in zip(values, passed, strict=True)]
            for name, values in {**columns, "stopped_at": passed, **embedding}.items()
        }
        return columns | {"accepted": passed & decided, "stopped_at": [None if x else place for x in passed]}


def _by_face(photos: Any, answer: Any) -> Iterator[Row]:
    """A photo without a face gets a row, with the same columns as the others."""
    for found in faces_in(photos):
        rows = iter(answers := _as_rows(answer(found.crops)))
        for photo, boxes in found.boxes.items():
            start = {"file": photos.name(photo), "faces": len(boxes)}
            yield from ({**start, "box": box, **next(rows)} for box in boxes)
            if not boxes:
                refused = {"accepted": False} if "accepted" in answers[0] else {}
                yield {**start, "box": None, **dict.fromkeys(answers[0]), **refused}


def _as_rows(columns: dict[str, Any]) -> list[Row]:
    return [dict(zip(columns, map(_plain, row), strict=True)) for row in zip(*columns.values(), strict=True)]


def _plain(value: Any) -> Any:
    if isinstance(value, np.floating | np.ndarray):
        return np.round(np.asarray(value, float), 6).tolist()
    return bool(value) if isinstance(value, np.bool) else value


def _warn_if_unaligned(faces: Any) -> None:
    height, width, _ = faces.decode(0).shape
    if (height, width) != (SIDE, SIDE):
        say(
            f"warning: {faces.name(0)} is {width}x{height}, but a face run expects aligned {SIDE}x{SIDE} "
            "crops. For ordinary photos, add --find-faces"
        )
