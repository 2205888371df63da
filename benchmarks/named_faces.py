"""The preset `faces` against a script of OpenCV's calls, on the half of the samples that chose nothing."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import dbt_tf
from benchmarks.bench import Bench, Figures, counted, files_in, read_photo, resized
from benchmarks.face_samples import LEAST_WIDTH, OURS, SCORED, UNKNOWN, Half, matches
from benchmarks.peers.name_faces import SAME_PERSON
from benchmarks.timing import in_turns, run_command, run_python, usage_ratio
from dbt_tf.faces.matching import naming_threshold
from dbt_tf.faces.people import list_people
from dbt_tf.faces.sface import SFACE_DIGEST, assumed_tail

Photo = NDArray[np.uint8]

_FACE_SHARE = 0.7  # of a portrait's width
_LARGE_PHOTO = (3000, 4000)
_GALLERIES = 100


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
        "grey": _grey,
        "blurred": lambda photo: _blurred(photo, photo.shape[1] * _FACE_SHARE / 40),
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
    """Test the threshold on galleries of LFW's people, with three crops each. The others are strangers."""
    model, people = dbt_tf.load(Half(bench, SCORED).exported), list_people(bench.samples / "faces_small")
    rows = np.concatenate(
        [np.flatnonzero(people.labels == x)[:3] for x in np.unique(people.labels)[SCORED::2]]
    )
    labels, crops = people.labels[rows], people.inputs.load(rows, 112)
    changes: dict[str, Callable[[Photo], Photo]] = {
        "sharp": np.asarray,
        "grey": _grey,
        "blurred by 2 pixels": partial(_blurred, pixels=2),
        "grey and blurred by 4": lambda crop: _grey(_blurred(crop, 4)),
    }
    for title, change in changes.items():
        embeddings = np.array(
            [x["embedding"] for x in model.predict(list(map(change, crops)), embeddings=True)]
        )
        for size, is_split in ((1, False), (6, False), (6, True), (50, False)):
            threshold, share = _strangers_named(embeddings, labels, size, is_split)
            yield (
                f"{title}, {size} people{', one in two folders' * is_split}",
                f"{share:.2%} at {threshold:.3f}",
            )


def _strangers_named(embeddings: np.ndarray, labels: np.ndarray, size: int, is_split: bool) -> np.ndarray:
    """Return the mean threshold of some galleries, and the mean share of strangers who pass it."""
    rng, found = np.random.default_rng(0), []
    for _ in range(_GALLERIES):
        is_known = np.isin(labels, rng.choice(np.unique(labels), size, replace=False))
        numbers = np.unique(labels[is_known], return_inverse=True)[1]
        numbers[0] = size if is_split else numbers[0]
        least = naming_threshold(assumed_tail(SFACE_DIGEST), embeddings[is_known], numbers, 0.01).value
        found.append((least, np.mean((embeddings[~is_known] @ embeddings[is_known].T).max(axis=1) > least)))
    return np.mean(found, axis=0)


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


def _blurred(photo: Photo, pixels: float) -> Photo:
    return np.asarray(cv2.GaussianBlur(photo, (0, 0), pixels), np.uint8)


def _grey(photo: Photo) -> Photo:
    return np.asarray(cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), np.uint8)
