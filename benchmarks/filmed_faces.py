"""Faces in a video that is made of portraits, so that it is known who is seen when.

Each person has one shot, in which they drift across a background, turn to the side, and blur. The next shot
puts someone else in the same place. No real footage is measured.
"""

from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

import dbt_tf
from benchmarks.bench import Bench, Figures, counted, files_in, read_photo, resized
from benchmarks.face_samples import OURS, SCORED, SCRIPT, UNKNOWN, Half

_HEIGHT, _WIDTH, _FACE = 360, 640, 140
# A second each: the photo, and the pixels by which it is smeared.
_SHOT = [
    ("frontal_04", 1),
    ("frontal_04", 25),
    ("frontal_05", 25),
    ("profile_01", 1),
    ("profile_02", 9),
    ("frontal_06", 1),
]


def filmed_faces(bench: Bench) -> Figures:
    yield from ((name, counted(hits)) for name, hits in in_a_video(Half(bench, SCORED)).items())


def in_a_video(half: Half) -> dict[str, np.ndarray]:
    """The script names each second's frame alone."""
    people = [half.people[x] for x in np.random.default_rng(0).permutation(len(half.people))]
    video, frames = _filmed(half, people)
    rows = [x for x in dbt_tf.load(half.exported).predict(video) if x["person"]]
    spans = [(range(round(float(str(x["start"]))), round(float(str(x["end"])))), x["person"]) for x in rows]
    names = {
        OURS: [{person for span, person in spans if second in span} for second in range(len(frames))],
        SCRIPT: [{row["person"] for row in own} for own in half.faces(frames)[SCRIPT]],
    }
    shown, figures = np.repeat([x.name for x in people], len(_SHOT)), {}
    is_known = np.isin(shown, [x.name for x in half.known])
    for who, seconds in names.items():
        is_right = np.array([person in own for person, own in zip(shown, seconds, strict=True)])
        is_wrong = np.array(
            [bool(own - {person, UNKNOWN}) for person, own in zip(shown, seconds, strict=True)]
        )
        figures[f"{who}: seconds of known people named"] = is_right[is_known]
        figures[f"{who}: seconds with a wrong name"] = is_wrong
    rows_in_shots = np.bincount([span.start // len(_SHOT) for span, _ in spans], minlength=len(people))
    return figures | {f"{OURS}: shots with one row": rows_in_shots == 1}


def _filmed(half: Half, people: list[Path]) -> tuple[Path, list[Path]]:
    """Write the video, and each of its frames."""
    (folder := half.bench.out / f"film-{half.number}").mkdir(exist_ok=True)
    scenes, files = files_in(half.bench.objects(), "*")[half.number :: 13], []
    with av.open(str(folder / "film.avi"), "w") as container:
        stream = container.add_stream("ffv1", rate=1)
        stream.height, stream.width, stream.pix_fmt = _HEIGHT, _WIDTH, "bgr0"
        for number, frame in enumerate(x for shot in map(_shot, people, scenes) for x in shot):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            files.append(folder / f"{number}.png")
            Image.fromarray(frame).save(files[-1])
        container.mux(stream.encode())
    return folder / "film.avi", files


def _shot(person: Path, scene: Path) -> Iterator[np.ndarray]:
    for second, (name, smear) in enumerate(_SHOT):
        frame, left = resized(read_photo(scene), _HEIGHT, _WIDTH), 230 + 20 * min(second, len(_SHOT) - second)
        frame[100 : 100 + _FACE, left : left + _FACE] = resized(
            read_photo(person / f"{name}.jpg"), _FACE, _FACE
        )
        yield cv2.blur(frame, (smear, 1))
