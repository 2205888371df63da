"""Known people, and which of them a face is."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np

from dbt_tf.data.faces.alignment import SIDE
from dbt_tf.data.folders import list_media
from dbt_tf.data.formats.images import ImageFiles, Images
from dbt_tf.data.layouts.entries import composed, some
from dbt_tf.data.names import IMAGE, shared_depth
from dbt_tf.deploy.faces.found import faces_in
from dbt_tf.deploy.inputs import open_inputs
from dbt_tf.deploy.network import Arrays, Network
from dbt_tf.deploy.rows import rounded
from dbt_tf.evaluation.features import cosines, unit
from dbt_tf.evaluation.gate import enough_for, threshold
from dbt_tf.runs.finished import kept_features
from dbt_tf.runs.measurements import missing
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say, warn

UNKNOWN = "unknown"

_LEAST_ABOVE = 3  # pairs of strangers that must lie above a threshold, for it to mean much


class Gallery:
    """A unit embedding for each photo, with its person. `strangers` are cosines of different people."""

    def __init__(self, people: list[str], embeddings: np.ndarray, strangers: np.ndarray) -> None:
        self._people, self._embeddings, self._strangers = people, embeddings, strangers
        self.threshold = functools.cache(self._threshold)

    @classmethod
    def open(cls, trained: Trained, path: Path) -> Gallery:
        """Embed a folder's photos, or one photo. A run's folder keeps the result until a photo changes."""
        if trained.validation_sample is None:
            raise missing(trained.folder.validation_sample)
        embeddings, numbers = (
            unit(trained.validation_sample["embeddings"]),
            trained.validation_sample["people"],
        )
        strangers = (embeddings @ embeddings.T)[numbers[:, None] < numbers]

        files = [path / name for name in list_media(path, IMAGE)] if path.is_dir() else [path]
        people = _people(files, path)
        if run := trained.current_run:
            photos = ImageFiles(Path(), list(map(str, files)))
            fingerprint = digest(str(run.weights_mark), "gallery", photos.fingerprint())
            found = kept_features(run.folder, fingerprint, lambda: _embedded(trained, files))
        else:
            found = _embedded(trained, files)
        for wrong, problem in (
            (found["faces"] == 0, "are unreadable or show no face, and are left out"),
            (found["faces"] > 1, "show several faces, of which the largest is taken"),
        ):
            if wrong.any():
                warn(f"{wrong.sum():,} gallery photo(s) {problem}, such as {files[wrong.argmax()]}")
        if not (kept := np.flatnonzero(found["faces"])).size:
            raise InputError(f"--gallery {path}: no face was found in it")
        if lost := sorted(set(people) - {people[index] for index in kept}):
            warn(f"the gallery has no face of {some(lost)}")
        return cls([people[index] for index in kept], found["embeddings"][kept], strangers)

    def identify(self, embeddings: np.ndarray, rate: float) -> dict[str, list]:
        """Return the `person` of the nearest photo if that is near enough, and the cosine as `similarity`."""
        parts = [(x.argmax(axis=1), x.max(axis=1)) for _, x in cosines(embeddings, self._embeddings)]
        nearest, similarities = map(np.concatenate, zip(*parts, strict=True))
        named = similarities > self.threshold(rate)
        people = [self._people[index] if ok else UNKNOWN for index, ok in zip(nearest, named, strict=True)]
        return {"person": people, "similarity": rounded(similarities)}

    def _threshold(self, rate: float) -> float:
        """Return the least cosine for a name. A stranger meets every photo, so they share the rate."""
        photos, pairs = len(self._people), len(self._strangers)
        keep = 1 - rate / photos
        limit = -threshold(-self._strangers, keep)
        say(
            f"The gallery has {photos:,} photo(s) of {len(set(self._people)):,} people. A name takes a "
            f"similarity above {limit:.3f}, which at most {100 * rate:g}% of strangers should reach."
        )
        if pairs < (needed := _LEAST_ABOVE * enough_for(keep)):
            warn(
                f"that rate needs {needed:,} pairs of validation people, and the run has {pairs:,}. "
                f"They vouch only for a --false-match-rate of {min(1, _LEAST_ABOVE * photos / pairs):.2g}"
            )
        return limit


def _people(files: list[Path], root: Path) -> list[str]:
    """Return each photo's person: its folder's name, or if it lies loose, its own."""
    paths = [file.relative_to(root).parts or (file.name,) for file in files]
    depth = shared_depth(path[:-2] for path in paths)
    people = [composed(x[depth] if len(x) > depth + 1 else Path(x[-1]).stem) for x in paths]
    if UNKNOWN in people:
        raise InputError(
            f"--gallery {root}: has a person called {UNKNOWN}, as strangers are. Rename or move it"
        )
    return people


def _embedded(trained: Trained, files: list[Path]) -> Arrays:
    """Return each file's count of `faces`, and the largest's embedding. An aligned crop is its own face."""
    say(f"embedding the gallery's {len(files):,} photo(s), once")
    opened, network = open_inputs(files, trained.recipe, tolerant=True), Network.of(trained)
    photos: Images = opened.rows
    faces, embeddings = np.zeros(len(files), int), np.zeros((len(files), network.feature_size), np.float32)
    crop_shapes = {(SIDE, SIDE, 3), tuple(trained.backbone.inputs[0].shape[1:])}
    is_crop = np.array([photos.decode(index).shape in crop_shapes for index in range(len(photos))])
    crops, raw = np.flatnonzero(is_crop), np.flatnonzero(~is_crop)
    if len(crops):
        faces[opened.kept[crops]] = 1
        embeddings[opened.kept[crops]] = network.answers(photos.select(crops))["embedding"]
    for found in faces_in(photos.select(raw)) if len(raw) else ():
        outputs = iter(network.answers(found.crops)["embedding"])
        for photo, boxes in found.boxes.items():
            own = [((right - left) * (bottom - top), next(outputs)) for left, top, right, bottom in boxes]
            file = opened.kept[raw[photo]]
            faces[file] = len(own)
            if own:
                _, embeddings[file] = max(own, key=lambda face: face[0])
    return {"faces": faces, "embeddings": embeddings}
