"""The preset `faces` against a script of OpenCV's calls, on the half of the samples that chose nothing."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import dbt_tf
from benchmarks.bench import YUNET, Bench, Figures, counted, files_in, read_photo, resized
from benchmarks.face_samples import LEAST_WIDTH, OURS, SCORED, UNKNOWN, Half, Photo, blurred_by, grey, matches
from benchmarks.peers.name_faces import SAME_PERSON
from benchmarks.timing import in_turns, run_command, run_python, usage_ratio
from dbt_tf.data.examples import places_in_class
from dbt_tf.faces.alignment import smooth_warp
from dbt_tf.faces.matching import naming_threshold
from dbt_tf.faces.people import list_people
from dbt_tf.faces.photos import finder_of
from dbt_tf.faces.sface import SFACE_DIGEST, assumed_tail

_FACE_SHARE = 0.7  # of a portrait's width
_LARGE_PHOTO = (3000, 4000)
_GALLERIES, _ENROLLED = 100, 3


def faces(bench: Bench) -> Figures:
    half = Half(bench, SCORED)
    for figures in (in_crowds, of_animals, in_portraits, in_a_large_photo):
        yield from ((name, counted(hits)) for name, hits in figures(half).items())


def in_crowds(half: Half) -> dict[str, list[bool]]:
    """Everyone in a crowd is a stranger. A box that matches no marked face, of any size, is false."""
    figures: dict[str, list[bool]] = {}
    for who, photos in half.faces(list(half.crowds)).items():
        found, kept, false, named = [], [], [], []
        for marked, rows in zip(half.crowds.values(), photos, strict=True):
            hits, accepted = (
                matches(marked, [x["box"] for x in rows]),
                np.array([x["accepted"] for x in rows], bool),
            )
            large = hits[marked[:, 2] - marked[:, 0] >= LEAST_WIDTH]
            found += large.any(axis=1).tolist()
            kept += [(own & accepted).any() for own in large if own.any()]
            false += [not own.any() for own in hits.T[accepted]]
            named += [row["person"] != UNKNOWN for row in rows]
        own = {"found": found, "kept": kept, "accepted boxes that are false": false, "named": named}
        figures |= {f"crowds, {who}: {name}": hits for name, hits in own.items()}
    return figures


def of_animals(half: Half) -> dict[str, list[bool]]:
    photos = half.faces([file for files in half.animals.values() for file in files])
    return {
        f"animals, {who}: refused": [not x["accepted"] for own in rows for x in own]
        for who, rows in photos.items()
    }


def in_portraits(half: Half) -> dict[str, list[bool]]:
    frontal = files_in(half.known, "frontal_0[456]*") + files_in(half.people[len(half.known) :], "frontal*")
    changes: dict[str, Callable[[Photo], Photo]] = {
        "36 pixels wide": partial(_with_face_of, width=36),
        "grey": grey,
        "blurred": lambda photo: blurred_by(photo, photo.shape[1] * _FACE_SHARE / 40),
        "on their side": np.rot90,
    }
    sets = {"frontal": frontal, "profile": files_in(half.people, "profile*")}
    for title, change in changes.items():
        sets[title] = [
            _saved(change(read_photo(x)), half.bench.out / title / x.parent.name / x.name) for x in frontal
        ]
    figures, known = {}, {person.name for person in half.known}
    for title, files in sets.items():
        found, people = half.faces(files), [file.parent.name for file in files]
        figures[f"{title}, {OURS}: kept"] = [any(x["accepted"] for x in rows) for rows in found[OURS] if rows]
        found[f"{OURS} at {SAME_PERSON}"] = [
            [{"person": x["nearest"]} for x in rows if x["similarity"] > SAME_PERSON] for rows in found[OURS]
        ]
        for who, photos in found.items():
            named = list(
                zip(people, ({x["person"] for x in rows} - {UNKNOWN} for rows in photos), strict=True)
            )
            figures[f"{title}, {who}: known people named"] = [x in names for x, names in named if x in known]
            figures[f"{title}, {who}: strangers named"] = [
                bool(names) for x, names in named if x not in known
            ]
    return figures


def in_a_large_photo(half: Half) -> dict[str, list[bool]]:
    """Lay a face of each known person, 45 pixels wide, on 12 megapixels of an enlarged object."""
    photo = resized(read_photo(files_in(half.bench.objects())[0]), *_LARGE_PHOTO)
    for number, person in enumerate(half.known):
        face = _with_face_of(read_photo(person / "frontal_04.jpg"), width=45)
        top, left = 200 + number // 5 * 690, 100 + number % 5 * 830 + number * 7
        photo[top : top + face.shape[0], left : left + face.shape[1]] = face
    return {
        f"12 megapixels, {who}: named": [x.name in {row["person"] for row in rows} for x in half.known]
        for who, (rows,) in half.faces([_saved(photo, half.bench.out / "large.jpg")]).items()
    }


def strangers(bench: Bench) -> Figures:
    """Test the threshold on galleries with three crops of each person. All other people are strangers."""
    half, news = Half(bench, SCORED), list_people(bench.samples / "faces_small")
    rows = np.flatnonzero((news.labels % 2 == SCORED) & (places_in_class(news.labels) < 2 * _ENROLLED))
    sets = {"portraits": frontal_crops(half), "LFW": (list(news.inputs.load(rows, 112)), news.labels[rows])}
    model = dbt_tf.load(half.exported)
    for name, (crops, people) in sets.items():
        for title, (threshold, false, known) in in_galleries(model, crops, people).items():
            yield f"{name}, {title}", f"{false:.2%} of strangers and {known:.0%} of known, at {threshold:.3f}"


def frontal_crops(half: Half) -> tuple[list[Photo], np.ndarray]:
    """Return the aligned face of each frontal portrait, and its person."""
    finder, files = finder_of((half.bench.samples / YUNET).read_bytes()), files_in(half.people, "frontal*")
    crops = [
        smooth_warp(x, max(finder(x), key=lambda face: face.area).landmarks) for x in map(read_photo, files)
    ]
    return crops, np.array([file.parent.name for file in files])


def in_galleries(model: dbt_tf.GatedModel, crops: list[Photo], people: np.ndarray) -> dict[str, np.ndarray]:
    """Return, for each kind of gallery, the mean threshold and the shares of strangers and of known named."""
    changes: dict[str, Callable[[Photo], Photo]] = {
        "sharp": np.asarray,
        "grey": grey,
        "blurred by 2 pixels": partial(blurred_by, pixels=2),
        "grey and blurred by 4": lambda crop: grey(blurred_by(crop, 4)),
    }
    figures = {}
    for title, change in changes.items():
        rows, rng = model.predict(list(map(change, crops)), embeddings=True), np.random.default_rng(0)
        embeddings = np.array([row["embedding"] for row in rows])
        for size, is_split in ((1, False), (6, False), (6, True), (15, False)):
            drawn = (rng.choice(np.unique(people), size, replace=False) for _ in range(_GALLERIES))
            each = [_in_a_gallery(embeddings, people, known, is_split) for known in drawn]
            figures[f"{title}, {size} people{', one in two folders' * is_split}"] = np.nanmean(each, axis=0)
    return figures


def _in_a_gallery(
    embeddings: np.ndarray, people: np.ndarray, known: np.ndarray, is_split: bool
) -> tuple[float, float, float]:
    is_known = np.isin(people, known)
    is_enrolled = is_known & (places_in_class(people) < _ENROLLED)
    numbers = np.unique(people[is_enrolled], return_inverse=True)[1]
    if is_split:
        numbers[0] = len(known)
    threshold = naming_threshold(assumed_tail(SFACE_DIGEST), embeddings[is_enrolled], numbers, 0.01).value
    cosines = embeddings @ embeddings[is_enrolled].T
    is_named, is_right = (
        cosines.max(axis=1) > threshold,
        people[is_enrolled][cosines.argmax(axis=1)] == people,
    )
    hits = (is_named & is_right)[is_known & ~is_enrolled]
    return threshold, is_named[~is_known].mean(), hits.mean() if len(hits) else np.nan


def naming_speed(bench: Bench) -> Figures:
    """Time whole processes, from the export and by the script."""
    half, news = Half(bench, SCORED), files_in(bench.classes("lfw_photos/images"))
    in_a_large_photo(half)
    jobs: dict[str, Sequence[Path]] = {
        "1,000 photos of 250 pixels": news,
        "38 crowds": list(half.crowds),
        "10 photos of 12 megapixels": [bench.out / "large.jpg"] * 10,
        "one photo": news[:1],
    }
    for title, files in jobs.items():
        some = files[:2] if bench.quick else files
        works = {
            "ours": partial(run_command, "predict", half.exported, *some, "--format=json"),
            "peer": partial(run_python, *half.script, *some),
        }
        usage = in_turns(works, 1 if bench.quick else 5)
        yield title, usage_ratio(usage["ours"], usage["peer"])


def _saved(photo: Photo, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(photo).save(path, quality=95)
    return path


def _with_face_of(photo: Photo, width: int) -> Photo:
    factor = width / (_FACE_SHARE * photo.shape[1])
    return resized(photo, round(photo.shape[0] * factor), round(photo.shape[1] * factor))
