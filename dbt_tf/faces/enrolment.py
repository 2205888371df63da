"""Turns a folder of people's photos into a gallery. Only people whose photos are new are embedded.

Of a group photo, it takes the face that the person's other photos show, or else the largest. A photo that is
unlike the others, when those agree, is left out. A loose photo is a person of its own name. If the names are
numbered, as in `alice/1.jpg`, and the faces show one person, the enclosing folder gives the name.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbt_tf.data.formats.images import ImageFiles
from dbt_tf.data.layouts.entries import some
from dbt_tf.evaluation.embeddings import unit
from dbt_tf.faces.gallery import Albums, Gallery, Status, list_albums
from dbt_tf.faces.matching import Tail
from dbt_tf.faces.networks import crop_sides_of
from dbt_tf.faces.photos import Searcher, in_batches
from dbt_tf.faces.yunet import require_working
from dbt_tf.gating.network import Network
from dbt_tf.recipes.own import PeopleRecipe
from dbt_tf.runs.measurements import keep_arrays, missing
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest, file_digest
from dbt_tf.utils.progress import say, warn, with_progress

# The shares of pairs of strangers that would pass for one person: within an album, and across all albums.
_SAME_PERSON, _ALL_ONE_PERSON = 0.01, 0.001
_PHOTOS_TO_COMPARE = 8
_MOST_CANDIDATES = 500

_PROBLEMS = {
    Status.NO_FACE: "are unreadable or show no face, and are left out",
    Status.SOMEONE_ELSE: "seem to be of someone else, and are left out",
    Status.DOUBTFUL: "give their largest or commonest face, as nothing shows that it is the right one",
}

_ENOUGH_PEOPLE = 20  # for a gallery's own pairs to set the threshold alone


class _Faces(NamedTuple):
    """All the faces in one photo, with each one's share of their area."""

    embeddings: NDArray[np.float32]
    landmarks: NDArray[np.floating]
    shares: NDArray[np.floating]


@dataclass(frozen=True)
class Enroller:
    """A face network that fills galleries.

    Args:
        tail: How alike it finds different people.
        mark: A text that changes with its weights.
    """

    network: Network
    searcher: Searcher
    tail: Tail
    mark: str

    def enrol(self, albums: Albums, earlier: Gallery | None = None) -> Gallery:
        """Return the gallery of these albums. It takes over from `earlier` those that have not changed."""
        albums = self._with_meant_names(albums)
        listed = with_progress(albums.photos.items(), len(albums.photos), "checking for new photos")
        digests = {name: self._digest(name, albums.root, paths) for name, paths in listed}
        parts = [earlier.select(np.isin(earlier.albums, list(digests.values())))] if earlier else []
        kept = set(parts[0].people) if parts else set()
        new = {name: paths for name, paths in albums.photos.items() if name not in kept}
        if new:
            paths = [path for own in new.values() for path in own]
            say(f"embedding {len(paths):,} photo(s) of {some(new, 3)}")
            faces = self._faces(albums.root, paths)
            parts += [
                self._album(x, own, digests[x], list(islice(faces, len(own)))) for x, own in new.items()
            ]
            next(faces, None)  # at its end, the search says what it decided in reading the photos
        gallery = Gallery.joined(parts)
        if not len(gallery.enrolled):
            first = albums.root / gallery.files[0]
            raise InputError(f"no face was found in any of the {len(gallery):,} photo(s), such as {first}")
        return gallery

    def _with_meant_names(self, albums: Albums) -> Albums:
        """Tell one person's numbered photos or folders from numbered people, by a few of the faces."""
        if albums.owner is None:
            return albums
        firsts = [paths[0] for paths in albums.photos.values()]
        firsts = firsts[:: max(1, len(firsts) // _PHOTOS_TO_COMPARE)]
        photos = [faces for faces in self._faces(albums.root, firsts) if len(faces.shares)]
        verdicts = choose_faces(photos, self.tail.cosine(_ALL_ONE_PERSON))[1] if photos else []
        names = some(albums.photos, 3)
        if 2 * verdicts.count(Status.SURE) > len(verdicts) and (albums.nameless or len(verdicts) > 1):
            say(f"{albums.root}: {names} show one person, who is named {albums.owner} after the folder")
            return albums.as_one()
        if albums.nameless:
            raise InputError(
                f"{albums.root}: {names} are no names, and do not seem to show one person. Give a folder "
                "that has a folder for each person, with that person's name"
            )
        return albums

    def _digest(self, name: str, root: Path, paths: list[str]) -> str:
        contents = (file_digest(root / path) if _is_readable(root / path) else "" for path in paths)
        return digest("\0".join([self.mark, name, *paths, *contents]))

    def _faces(self, root: Path, paths: list[str]) -> Iterator[_Faces]:
        """Yield the faces of each photo in turn."""
        for batch, aligned in in_batches(self.searcher.each(ImageFiles(root, paths))):
            seen = self.network.measure(aligned, "outputs", "in_range")
            crops = zip(unit(seen["outputs"]), seen["in_range"], strict=True)
            for faces in (photo.faces for photo in batch):
                # An image of a crop's size is taken for a face, but it may be a blank placeholder.
                shown = [(face, x) for face, (x, in_range) in zip(faces, crops, strict=False) if in_range]
                areas = np.array([face.area for face, _ in shown])
                landmarks = np.array([face.landmarks for face, _ in shown])
                yield _Faces(np.array([x for _, x in shown]), landmarks, areas / sum(areas))

    def _album(self, name: str, paths: list[str], mark: str, photos: list[_Faces]) -> Gallery:
        count = len(paths)
        verdicts = np.full(count, Status.NO_FACE, np.uint8)
        landmarks = np.zeros((count, 5, 2), np.float32)
        embeddings = np.zeros((count, self.network.feature_size), np.float32)
        if rows := [row for row, faces in enumerate(photos) if len(faces.shares)]:
            chosen = choose_faces([photos[row] for row in rows], self.tail.cosine(_SAME_PERSON))
            for row, face, verdict in zip(rows, *chosen, strict=True):
                verdicts[row], landmarks[row] = verdict, photos[row].landmarks[face]
                if verdict != Status.SOMEONE_ELSE:
                    embeddings[row] = photos[row].embeddings[face]
        return Gallery(
            np.full(count, name), np.array(paths), np.full(count, mark), verdicts, landmarks, embeddings
        )


def choose_faces(photos: list[_Faces], alike: float) -> tuple[list[int], list[Status]]:
    """Return which face in each of a person's photos is theirs, and how sure that is.

    It is the face that most of the photos show. Where that leaves a tie, it is the larger one.

    Args:
        alike: The cosine above which two faces are of one person.
    """
    embeddings = np.concatenate([photo.embeddings for photo in photos])
    shares = np.concatenate([photo.shares for photo in photos])
    starts = np.cumsum([0, *(len(photo.shares) for photo in photos[:-1])])
    candidates = np.argsort(-shares, kind="stable")[:_MOST_CANDIDATES]
    matches = embeddings[candidates] @ embeddings.T > alike
    matches[np.arange(len(candidates)), candidates] = True
    photos_showing = np.logical_or.reduceat(matches, starts, axis=1).sum(axis=1)
    best = np.lexsort((matches @ shares, photos_showing))[-1]
    has_rival = (photos_showing == photos_showing[best])[~matches[best, candidates]].any()
    verdict = Status.DOUBTFUL if has_rival else Status.SURE
    if photos_showing[best] == 1:
        return [int(photo.shares.argmax()) for photo in photos], [verdict] * len(photos)

    centre = unit(embeddings[matches[best]].sum(axis=0, keepdims=True))[0]
    cosines = [photo.embeddings @ centre for photo in photos]
    verdicts = [verdict if own.max() > alike else Status.SOMEONE_ELSE for own in cosines]
    return [int(own.argmax()) for own in cosines], verdicts


def gallery_warnings(gallery: Gallery) -> list[str]:
    """Return a sentence for each kind of photo that was left out or is in doubt."""
    sentences = []
    for verdict, problem in _PROBLEMS.items():
        if (files := gallery.files[gallery.verdicts == verdict]).size:
            sentences.append(f"{files.size:,} of {len(gallery):,} photo(s) {problem}, such as {files[0]}.")
    if (lost := np.setdiff1d(gallery.names, gallery.enrolled.names)).size:
        sentences.append(f"The gallery has no face of {some(lost)}.")
    return sentences


def searcher_of(trained: Trained) -> Searcher:
    if trained.face_finder is not None:
        require_working(trained.face_finder, trained.folder.face_finder)
    elif isinstance(trained.recipe, PeopleRecipe) and trained.recipe.has_yunet:
        raise missing(trained.folder.face_finder)
    return Searcher(trained.face_finder, crop_sides_of(trained.backbone))


def open_gallery(trained: Trained, path: Path, tail: Tail) -> Gallery:
    """Return the gallery of `--gallery`. The run's folder keeps the last such folder's, and no other."""
    home = trained.home if path.is_dir() else None
    enroller = Enroller(Network.of(trained), searcher_of(trained), tail, trained.weights_digest)
    earlier = Gallery.read(home.last_gallery) if home else None
    gallery = enroller.enrol(list_albums(path), earlier)
    sentences = gallery_warnings(gallery)
    if not (trained.recipe.has_gallery or trained.validation_sample):
        sentences += unmeasured_warnings(gallery)
    for sentence in sentences:
        warn(f"--gallery {path}: {sentence}")
    is_new = not (earlier and np.array_equal(earlier.albums, gallery.albums))
    if home and is_new and trained.home:  # which may have changed hands in the meantime
        shutil.rmtree(home.features, ignore_errors=True)  # a face run keeps only galleries there
        keep_arrays(home.last_gallery, gallery.columns)
    return gallery


def _is_readable(file: Path) -> bool:
    return file.is_file() and os.access(file, os.R_OK)


def unmeasured_warnings(gallery: Gallery) -> list[str]:
    """For a network whose tail is only assumed, return a warning if the gallery cannot make up for that."""
    if len(gallery.enrolled.names) >= _ENOUGH_PEOPLE:
        return []
    return [
        f"With under {_ENOUGH_PEOPLE} people, the threshold assumes that this network tells strangers apart "
        "as well as SFace does. If it is weaker, more of them get a name: give a --threshold of your own."
    ]
