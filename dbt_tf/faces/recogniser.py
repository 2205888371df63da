"""Builds all that a run of the preset `faces` holds, and takes over what its folder already has."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from dbt_tf.data.copies import near_copies
from dbt_tf.data.examples import Labelled, places_in_class
from dbt_tf.data.formats.images import ImageFiles, Images, Pixels
from dbt_tf.data.layouts.entries import some
from dbt_tf.data.noise.sets import open_noise
from dbt_tf.data.pipeline.pictures import example
from dbt_tf.data.screening import marks_of, screen_images
from dbt_tf.evaluation.statistics import Score, share
from dbt_tf.faces.alignment import SIDE, smooth_warp
from dbt_tf.faces.enrolment import Enroller, gallery_warnings, unmeasured_warnings
from dbt_tf.faces.gallery import Albums, Gallery, Status
from dbt_tf.faces.head import FALSE_FACES, MOST_PHOTOS, FaceHead, carried_head, fit_face_head
from dbt_tf.faces.matching import SAME_PHOTO, alike_people, named_by_the_others
from dbt_tf.faces.naming import GalleryNamer
from dbt_tf.faces.networks import crop_sides_of, face_network, network_digest
from dbt_tf.faces.photos import Searcher
from dbt_tf.faces.report import ALIKE, ENROLLED, NAMED, NEAREST_NOISE, REFUSED, SECTIONS
from dbt_tf.faces.sface import SFACE_DIGEST, SFACE_TAIL, assumed_tail, carried
from dbt_tf.faces.yunet import read_yunet, require_working
from dbt_tf.gating.calibration import calibrated
from dbt_tf.gating.levels import LEVELS, levels_of
from dbt_tf.gating.network import Activations, Network
from dbt_tf.options import FALSE_MATCH_RATE, NamingOptions
from dbt_tf.recipes.own import PeopleRecipe
from dbt_tf.runs.folder import Description, RunFolder, results_of
from dbt_tf.runs.measurements import Named, ReportData
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say, warn
from dbt_tf.utils.threads import in_threads

_PHOTOS_FOR_PIXELS = 16
_LEAST_NOISE = 10  # photos
_MOST_SHOWN, _MOST_DOUBTS_SHOWN = 150, 24

Pictures = list[dict[str, str]]


def build_recogniser(
    recipe: PeopleRecipe, albums: Albums, noise_folders: Sequence[Path], folder: RunFolder
) -> tuple[Trained, bool]:
    """Return the recogniser, and whether a person of the folder's earlier run is gone."""
    began = time.monotonic()
    fingerprints = {"backbone": network_digest(recipe.backbone)}
    is_sface, tail = fingerprints["backbone"] == SFACE_DIGEST, assumed_tail(fingerprints["backbone"])
    folder.check_data(fingerprints, {})
    earlier = Trained.read(folder.path).with_networks() if folder.finished() else None
    before = Gallery(**earlier.gallery) if earlier and earlier.gallery else None
    noise = _open_noise(noise_folders) if noise_folders else None

    yunet = _yunet(recipe.face_finder, earlier) if recipe.has_yunet else None
    backbone = earlier.backbone if earlier else _open_network(recipe, albums, Searcher(yunet, [SIDE]))
    searcher = Searcher(yunet, crop_sides_of(backbone))
    recipe = replace(recipe, image_size=backbone.input_shape[1])
    enroller = Enroller(Network(recipe, 0, backbone), searcher, tail, fingerprints["backbone"])
    gallery = enroller.enrol(albums, before)
    known, removed = gallery.enrolled, before is not None and _check_changes(before, gallery, folder)
    marks = _marks(known, albums.root, before, earlier.trained_on if earlier else {})
    sample = known.select(_some_of_each(known, _MOST_SHOWN))
    crops = _crops(sample, albums.root)

    if noise is not None:
        fingerprints["noise"] = noise.fingerprint()
    head = _earlier_head(earlier, fingerprints)
    if head is None and noise is not None:
        known_faces = carried() if is_sface else None
        head = fit_face_head(backbone, recipe, list(crops.arrays), noise, searcher.finder, known_faces)
    elif head is None and is_sface:
        head = carried_head(backbone, carried())

    namer = GalleryNamer.of(gallery, tail, NamingOptions())
    pairs = alike_people(known.embeddings, known.numbers, SFACE_TAIL.cosine(FALSE_MATCH_RATE / len(known)))
    warnings = gallery_warnings(gallery)
    if pairs:
        names = some(f"{known.names[one]} and {known.names[other]}" for one, other, _ in pairs)
        warnings.append(f"{len(pairs):,} pair(s) of people seem to be one person: {names}.")
    if not is_sface:
        warnings += unmeasured_warnings(gallery)
    for warning in warnings:
        warn(warning)
    pictures = _pictures_of_doubts(gallery, pairs, albums.root) | {
        NEAREST_NOISE: head.nearest if head else []
    }
    pictures[ENROLLED] = _pictures(sample, crops, sample.people)

    scores = _gallery_scores(gallery, near_copies(marks["thumbnails"]), namer.threshold)
    if head and len(false_faces := head.record.unseen.get(FALSE_FACES, np.zeros(0))):
        scores[REFUSED] = share(false_faces < 0)
    counts = {"examples": len(known), "classes": len(known.names)}
    notes = [f"{namer.rule} At most {FALSE_MATCH_RATE:.0%} of strangers should reach it."]
    say(notes[0])
    trained = Trained(
        Description(albums.root.resolve().name, recipe, counts, [], fingerprints=fingerprints),
        backbone,
        head.detector if head else None,
        head.record if head else None,
        gallery=gallery.columns,
        face_finder=yunet,
        trained_on=marks,
        results=results_of(scores, warnings, steps=0, seconds=time.monotonic() - began, scored_on=""),
        report_data=ReportData(counts, notes, pictures=pictures),
    )
    return _with_gate(trained, sample, crops), removed


def _yunet(name: str, earlier: Trained | None) -> bytes:
    """Return the run's own copy if that is whole, wherever its file has gone since."""
    if earlier is None or earlier.face_finder is None:
        return read_yunet(name)
    try:
        require_working(earlier.face_finder, earlier.folder.face_finder)
    except InputError:
        say(f"{earlier.folder.face_finder}: is damaged, and is replaced by {name}")
        return read_yunet(name)
    if Path(name).is_file() and read_yunet(name) != earlier.face_finder:
        raise InputError(f"face_finder={name}: is not the file that made {earlier}. Choose a new --out")
    return earlier.face_finder


def _earlier_head(earlier: Trained | None, fingerprints: dict[str, str]) -> FaceHead | None:
    """Return the head of the folder's run, if that is whole and had the same noise."""
    if not (earlier and earlier.detector and earlier.head and earlier.report_data):
        return None
    head = FaceHead(earlier.detector, earlier.head, earlier.report_data.pictures.get(NEAREST_NOISE, []))
    return head if earlier.description.fingerprints == fingerprints else None


def _with_gate(model: Trained, sample: Gallery, crops: Pixels) -> Trained:
    """Calibrate on some enrolled faces. They set no threshold, but show what is too empty to be a face."""
    pixels = np.stack(crops.arrays)
    seen = Activations({"features": sample.embeddings, LEVELS: np.asarray(levels_of(pixels))})
    model = calibrated(
        model,
        Labelled(seen, sample.numbers.astype(np.int32)),
        {"real": crops} if model.detector else {},
        None,
    )
    return replace(
        model, validation_sample={"pixels": pixels, "labels": sample.numbers, "names": sample.people}
    )


def _open_noise(folders: Sequence[Path]) -> Images:
    photos, most = open_noise(*folders).whole, MOST_PHOTOS
    if len(photos) > most:
        say(f"--noise: {most:,} of its {len(photos):,} photos are used")
        photos = photos.select(np.linspace(0, len(photos) - 1, most).astype(int))
    photos = screen_images(photos, None, "--noise").rows
    if len(photos) < _LEAST_NOISE:
        raise InputError(
            f"--noise: has {len(photos)} photo(s). A gate needs {_LEAST_NOISE}, and better hundreds"
        )
    return photos


def _open_network(recipe: PeopleRecipe, albums: Albums, searcher: Searcher) -> keras.Model:
    """Return the frozen network. Some of the user's faces help to work out its range of pixels."""
    paths = albums.paths
    tried = ImageFiles(albums.root, paths[:: max(1, len(paths) // _PHOTOS_FOR_PIXELS)])
    faces = [crop for photo in searcher.each(tried) for crop in photo.crops]
    if not faces:
        raise InputError(f"{albums.root}: no face was found in the {len(tried)} photo(s) that were tried")
    network = face_network(recipe.backbone, np.stack(faces), recipe.pixels, frozen=True)
    if network.input_shape[1] != network.input_shape[2]:
        raise InputError(f"{recipe.backbone}: takes {network.input_shape}, but aligned faces are square")
    return network


def _check_changes(before: Gallery, now: Gallery, folder: RunFolder) -> bool:
    """Refuse another gallery altogether. Say whom this one no longer has, and return whether anyone left."""
    was_renamed = (before.enrolled.embeddings[:1] @ now.embeddings.T).max() > SAME_PHOTO
    if not (was_renamed or np.isin(before.people, now.people).any()):
        raise InputError(
            f"--out {folder.path}: holds other people ({some(before.names, 3)}), who would be lost. To add "
            "people, put their folders beside those. Or choose a new --out"
        )
    if (removed := np.setdiff1d(before.names, now.names)).size:
        say(f"removing {some(removed)}. Exports and copies outside the run still hold their embeddings")
    return bool(removed.size)


def _marks(known: Gallery, root: Path, earlier: Gallery | None, stored: Named) -> Named:
    """Return the hash and the thumbnail of each enrolled photo. Only those of new albums are decoded."""
    marks = {}
    if earlier and "thumbnails" in stored:
        before = earlier.enrolled
        values = zip(stored["training"], stored["thumbnails"], strict=True)
        marks = dict(zip(zip(before.albums, before.files, strict=True), values, strict=True))
    photos = list(zip(known.albums, known.files, strict=True))
    if new := [photo for photo in photos if photo not in marks]:
        found = marks_of(ImageFiles(root, [file for _, file in new]))
        marks |= zip(new, zip(*found, strict=True), strict=True)
    hashes, thumbnails = zip(*(marks[photo] for photo in photos), strict=True)
    return {"training": np.array(hashes), "thumbnails": np.stack(thumbnails)}


def _some_of_each(gallery: Gallery, most: int) -> np.ndarray:
    """Return up to `most` rows in their order. The people take turns, so that few are left out."""
    turns = places_in_class(gallery.people)
    return np.sort(np.argsort(turns, kind="stable")[:most])


def _crops(gallery: Gallery, root: Path) -> Pixels:
    photos = ImageFiles(root, gallery.files.tolist())
    crops = in_threads(
        lambda row: smooth_warp(photos.decode(row), gallery.landmarks[row]), range(len(photos))
    )
    return Pixels(list(crops))


def _pictures(gallery: Gallery, crops: Pixels, captions: Sequence[str] | np.ndarray) -> Pictures:
    return [example(crops, row, str(x), str(gallery.files[row])) for row, x in enumerate(captions)]


def _pictures_of_doubts(
    gallery: Gallery, pairs: list[tuple[int, int, float]], root: Path
) -> dict[str, Pictures]:
    pictures = {}
    for verdict, section in SECTIONS.items():
        rows = gallery.select(np.flatnonzero(gallery.verdicts == verdict)[:_MOST_DOUBTS_SHOWN])
        pictures[section] = _pictures(rows, _crops(rows, root), rows.people)
    known, pairs = gallery.enrolled, pairs[: _MOST_DOUBTS_SHOWN // 2]
    rows = known.select(np.searchsorted(known.numbers, [x for pair in pairs for x in pair[:2]]))
    captions = [f"{person} ({pairs[row // 2][2]:.2f})" for row, person in enumerate(rows.people)]
    return pictures | {ALIKE: _pictures(rows, _crops(rows, root), captions)}


def _gallery_scores(gallery: Gallery, copies: np.ndarray, threshold: float) -> dict[str, Score]:
    """Score each photo against the others. One that seemed to be of someone else counts as a miss.

    Args:
        copies: For each enrolled photo, the first that it is a copy of. Only that one counts.
    """
    counts = gallery.verdicts != Status.NO_FACE
    counts[gallery.verdicts <= Status.DOUBTFUL] = copies == np.arange(len(copies))
    scored = gallery.select(counts)
    hits = named_by_the_others(scored.embeddings, scored.numbers, threshold)
    return {NAMED: share(hits)} if len(hits) else {}
