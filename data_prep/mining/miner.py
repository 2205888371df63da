"""The mining loop: photos from a `tf.data` pipeline, through MTCNN, into shards."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from data_prep.mining.patches import (
    BACKGROUND,
    HARD_NEGATIVE,
    Settings,
    background_squares,
    cut,
    detection_squares,
)
from data_prep.mining.sources import People, Sources
from data_prep.mining.store import Patch, Store
from dbt_tf.data.formats.images import encode, resize
from dbt_tf.data.pipeline.python_calls import reader_errors
from dbt_tf.faces.mtcnn_finder import FaceFinder, Faces, Photo, read_photos
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import progress_bar, say

_SHARD_PATCHES = 1000

FindFaces = Callable[[list[np.ndarray]], list[Faces]]


def mine(
    sources: Sources, settings: Settings, count: int, out: Path, find_faces: FindFaces | None = None
) -> None:
    """Fill `out` with `count` patches, going on from what it holds."""
    store = Store(out, {**asdict(settings), "sources": sources.fingerprint_with_people()})
    if len(store) > count:
        raise InputError(f"--count {count}: {out} already holds {len(store):,} patches. Choose a new folder")
    if store.photos:
        say(f"resuming with {len(store):,} patches from {store.photos:,} photos")
    elif (most := len(sources) * settings.per_photo) < count:
        say(f"{len(sources):,} photos give at most {most:,} background patches, fewer than --count {count:,}")
    if len(store) < count:
        say(f"mining {count - len(store):,} patches from up to {len(sources) - store.photos:,} photos")
        with reader_errors(), progress_bar("mining", count, len(store), "patch") as bar:
            for _ in _fill(store, sources, settings, count, find_faces or FaceFinder()):
                bar.set_postfix_str(f"{store.photos:,}/{len(sources):,} photos", refresh=False)
                bar.update(len(store) - bar.n)
    store.commit(finished=True)

    for reason, photos in store.left_out.items():
        say(f"{photos:,} photo(s) gave no patch: {reason}")
    if len(store):
        _summarise(store, settings.size)
    if len(store) < count:
        kept = "Those are saved and can be used. " if len(store) else ""
        raise InputError(
            f"--count {count}: the sources gave only {len(store):,} patches. {kept}"
            "For more, add sources, raise --per-photo or lower --min-side"
        )


def _fill(
    store: Store, sources: Sources, settings: Settings, count: int, find_faces: FindFaces
) -> Iterator[None]:
    """Add patches to the store until it has `count`. Yields after each chunk of photos."""
    for chunk in read_photos(sources, sources.order(settings.seed)[store.photos :]):
        found = iter(find_faces([photo.pixels for photo in chunk if photo.pixels.size]))
        for photo in chunk:
            store.photos += 1
            if not photo.pixels.size:
                say(f"{sources.name(photo.index)}: left out (not a readable image)")
                store.left_out["not a readable image"] += 1
                continue
            faces = next(found)
            if sources.people_in(photo.index) is People.ALWAYS and not len(faces.sure):
                store.left_out["MTCNN missed the face that every image of a pack has"] += 1
            elif patches := _patches(photo, faces, sources, settings):
                store.pending += patches[: count - len(store)]
            else:
                store.left_out[f"every square of {settings.min_side} pixels is blank or touches a face"] += 1
            if len(store) == count:
                return
        if len(store.pending) >= _SHARD_PATCHES:
            store.commit()
        yield


def _patches(photo: Photo, faces: Faces, sources: Sources, settings: Settings) -> list[Patch]:
    rng = np.random.default_rng([settings.seed, photo.index])
    squares = [(BACKGROUND, x) for x in background_squares(photo.pixels, faces.possible, settings, rng)]
    if sources.people_in(photo.index) is People.NEVER:
        squares[:0] = [(HARD_NEGATIVE, x) for x in detection_squares(photo.pixels, faces.sure, settings)]
    return [
        Patch(
            encode(resize(cut(photo.pixels, square), settings.size, settings.size)),
            kind,
            sources.name(photo.index),
            *(int(length * photo.shrunk_by) for length in square),
        )
        for kind, square in squares
    ]


def _summarise(store: Store, size: int) -> None:
    sides = store.sides()
    hard = store.patches[HARD_NEGATIVE]
    print(f"{len(store):,} patches ({hard:,} hard negatives) from {store.photos:,} photos")
    print(f"{np.mean(sides < size):.0%} were enlarged; the median side was {np.median(sides):.0f} pixels")
    print("look at:", *sorted(store.folder.glob("*.png")))
    if hard:
        print("If a hard negative is a person, --exclude the folder in its caption and mine into a new --out")
