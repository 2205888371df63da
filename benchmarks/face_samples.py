"""The samples of faces in two halves. One chooses settings and makes `sface.npz`, and one is scored."""

import csv
import functools
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

import dbt_tf
from benchmarks.bench import SFACE, YUNET, Bench, Row, files_in
from benchmarks.timing import PEERS

Photo = NDArray[np.uint8]

CHOOSING, SCORED = 0, 1
OURS, SCRIPT, UNKNOWN = "ours", "the script", "unknown"
LEAST_WIDTH = 32  # of a marked face that counts

_KNOWN_PEOPLE = 20
_LEAST_OVERLAP = 0.3


@dataclass(frozen=True)
class Half:
    """Half of the people, of the crowds and of the kinds of animal."""

    bench: Bench
    number: int

    @property
    def people(self) -> list[Path]:
        everyone = self.bench.classes("portraits")
        return everyone[self.number * len(everyone) // 2 :][: len(everyone) // 2]

    @property
    def crowds(self) -> dict[Path, np.ndarray]:
        """Each photo's marked boxes."""
        folder, boxes = self.bench.samples / "crowds", defaultdict(list)
        with (folder / "boxes.csv").open(encoding="utf-8") as table:
            for name, *box in list(csv.reader(table))[1:]:
                boxes[name].append(box)
        return {folder / name: np.array(boxes[name], float) for name in sorted(boxes)[self.number :: 2]}

    @property
    def animals(self) -> dict[str, list[Path]]:
        """Each kind's photos, of which some are in both sets."""
        found = {}
        for kind in self.bench.classes("animal_faces")[self.number :: 2]:
            files = files_in([kind, self.bench.samples / "false_faces" / kind.name])
            found[kind.name] = list({file.stem: file for file in files}.values())
        return found

    @property
    def known(self) -> list[Path]:
        """The people who are enrolled, from their first three frontal photos."""
        return self.people[:_KNOWN_PEOPLE]

    @functools.cached_property
    def run(self) -> Path:
        """A run of the preset `faces`, without noise."""
        run, samples = self.bench.out / f"recogniser-{self.number}", self.bench.samples
        settings = {"face_finder": str(samples / YUNET)}
        dbt_tf.train(self._gallery, run, preset="faces", backbone=samples / SFACE, settings=settings)
        return run

    @functools.cached_property
    def exported(self) -> Path:
        return dbt_tf.load(self.run).export(format="onnx").path

    @functools.cached_property
    def script(self) -> list[Path]:
        """The peer with its first arguments, once it has enrolled the same photos."""
        gallery, samples = self.bench.out / f"script-{self.number}.npz", self.bench.samples
        command = [PEERS / "name_faces.py", samples / YUNET, samples / SFACE, gallery]
        gallery.unlink(missing_ok=True)
        subprocess.run([sys.executable, *command, self._gallery], check=True, capture_output=True)
        return command

    def faces(self, files: Sequence[Path]) -> dict[str, list[list[Row]]]:
        """Return the rows of each file's faces, by our export and by the script."""
        done = subprocess.run([sys.executable, *self.script, *files], check=True, capture_output=True)
        ours = dbt_tf.load(self.exported).predict(files, find_faces=True)
        found = {OURS: ours, SCRIPT: [json.loads(line) for line in done.stdout.splitlines()]}
        return {
            who: [[row for row in rows if row["file"] == str(file) and row["box"]] for file in files]
            for who, rows in found.items()
        }

    @functools.cached_property
    def _gallery(self) -> Path:
        return self.bench.copy(f"people-{self.number}", files_in(self.known, "frontal_0[123]*"))


def matches(marked: ArrayLike, found: ArrayLike) -> np.ndarray:
    """Return whether each marked box, by row, is each found one."""
    ours, theirs = np.reshape(marked, (-1, 1, 4)), np.reshape(found, (1, -1, 4))
    sides = np.minimum(ours[..., 2:], theirs[..., 2:]) - np.maximum(ours[..., :2], theirs[..., :2])
    both, areas = sides.clip(0).prod(-1), [(x[..., 2:] - x[..., :2]).prod(-1) for x in (ours, theirs)]
    return both > _LEAST_OVERLAP * (areas[0] + areas[1] - both)


def blurred_by(photo: Photo, pixels: float) -> Photo:
    return np.asarray(cv2.GaussianBlur(photo, (0, 0), pixels), np.uint8)


def grey(photo: Photo) -> Photo:
    return np.asarray(cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), np.uint8)
