"""Known people, and which of them a face is."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

from dbt_tf.data.faces.alignment import SIDE
from dbt_tf.data.folders import ImageFiles, list_media
from dbt_tf.data.formats.images import Images
from dbt_tf.data.layouts.entries import composed, some
from dbt_tf.data.names import IMAGE, shared_depth
from dbt_tf.deploy.faces.found import faces_in
from dbt_tf.deploy.inputs import open_inputs
from dbt_tf.evaluation.features import cosines, unit
from dbt_tf.evaluation.gate import enough_for, threshold
from dbt_tf.runs.finished import Run
from dbt_tf.runs.measurements import kept_features, read_validation_sample
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import walk
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say

UNKNOWN = "unknown"

_LEAST_ABOVE = 3  # pairs of strangers that must lie above a threshold, for it to mean much


class Gallery:
    """A unit embedding for each photo, with its person. `strangers` are cosines of different people."""

    def __init__(self, people: list[str], embeddings: np.ndarray, strangers: np.ndarray) -> None:
        self._people, self._embeddings, self._strangers = people, embeddings, strangers
        self.threshold = functools.cache(self._threshold)

    @classmethod
    def open(cls, run: Run, path: Path) -> Gallery:
        """The embeddings are kept in the run's folder, until a photo changes."""
        held_out = read_validation_sample(run.folder, "embeddings", "people")
        embeddings, numbers = unit(held_out["embeddings"]), held_out["people"]
        strangers = (embeddings @ embeddings.T)[numbers[:, None] < numbers]

        files = list(map(Path, list_media(path, IMAGE))) if path.is_dir() else [path]
        people = _people(files, path)
        mark = digest(run.weights_mark, "gallery", ImageFiles(Path(), list(map(str, files))).fingerprint())
        found = kept_features(run.folder, mark, lambda: _embedded(run, files))
        for wrong, problem in (
            (found["faces"] == 0, "are unreadable or show no face, and are left out"),
            (found["faces"] > 1, "show several faces, of which the largest is taken"),
        ):
            if wrong.any():
                say(f"warning: {wrong.sum():,} gallery photo(s) {problem}, such as {files[wrong.argmax()]}")
        if not (kept := np.flatnonzero(found["faces"])).size:
            raise InputError(f"--gallery {path}: no face was found in it")
        if lost := sorted(set(people) - {people[index] for index in kept}):
            say(f"warning: the gallery has no face of {some(lost)}")
        return cls([people[index] for index in kept], found["embeddings"][kept], strangers)

    def identify(self, embeddings: np.ndarray, rate: float) -> dict[str, Any]:
        """The `person` of the nearest photo if that is near enough, and its cosine, the `similarity`."""
        parts = [(x.argmax(axis=1), x.max(axis=1)) for _, x in cosines(embeddings, self._embeddings)]
        nearest, similarities = map(np.concatenate, zip(*parts, strict=True))
        named = similarities > self.threshold(rate)
        people = [self._people[index] if ok else UNKNOWN for index, ok in zip(nearest, named, strict=True)]
        return {"person": people, "similarity": similarities}

    def _threshold(self, rate: float) -> float:
        """A stranger meets every photo, so each gets its share of the rate."""
        photos, pairs = len(self._people), len(self._strangers)
        limit = -threshold(-self._strangers, keep := 1 - rate / photos)
        say(
            f"The gallery has {photos:,} photo(s) of {len(set(self._people)):,} people. A name takes a "
            f"similarity above {limit:.3f}, which at most {100 * rate:g}% of strangers should reach."
        )
        if pairs < (needed := _LEAST_ABOVE * enough_for(keep)):
            say(
                f"warning: that rate needs {needed:,} pairs of validation people, and the run has {pairs:,}. "
                f"They vouch only for a --false-match-rate of {min(1, _LEAST_ABOVE * photos / pairs):.2g}"
            )
        return limit


def state_of(path: Path) -> tuple[tuple[Path, int, int], ...]:
    """Changes whenever a gallery's files do, and is quick to take."""
    files = [path / name for name in sorted(walk(path))] if path.is_dir() else [path]
    return tuple((file, (state := file.stat()).st_size, state.st_mtime_ns) for file in files)


def _people(files: list[Path], root: Path) -> list[str]:
    """A photo's person is its folder's name, or if it lies loose, its own."""
    paths = [file.relative_to(root).parts or (file.name,) for file in files]
    depth = shared_depth(path[:-2] for path in paths)
    people = [composed(x[depth] if len(x) > depth + 1 else Path(x[-1]).stem) for x in paths]
    if UNKNOWN in people:
        raise InputError(
            f"--gallery {root}: has a person called {UNKNOWN}, as strangers are. Rename or move it"
        )
    return people


def _embedded(run: Run, files: list[Path]) -> dict[str, np.ndarray]:
    """Each file's count of `faces`, and the embedding of the largest. An aligned crop is its own face."""
    say(f"embedding the gallery's {len(files):,} photo(s), once")
    photos: Images = open_inputs(files, run.recipe, tolerant=True).rows
    numbers, predictor = {str(file): number for number, file in enumerate(files)}, run.predictor()
    places = np.array([numbers[photos.name(index)] for index in range(len(photos))])
    faces, embeddings = np.zeros(len(files), int), np.zeros((len(files), predictor.feature_size), np.float32)
    sides = {(side, side) for side in (SIDE, predictor.recipe.image_size)}
    aligned = np.array([photos.decode(index).shape[:2] in sides for index in range(len(photos))])
    if aligned.any():
        faces[places[aligned]] = 1
        embeddings[places[aligned]] = predictor(photos.select(np.flatnonzero(aligned)))["outputs"]
    for found in faces_in(photos.select(np.flatnonzero(~aligned))) if not aligned.all() else ():
        outputs = iter(predictor(found.crops)["outputs"])
        for photo, boxes in found.boxes.items():
            own = [((right - left) * (bottom - top), next(outputs)) for left, top, right, bottom in boxes]
            faces[place := places[~aligned][photo]] = len(own)
            if own:
                embeddings[place] = max(own, key=lambda face: face[0])[1]
    return {"faces": faces, "embeddings": unit(embeddings)}
