"""The miner against the mtcnn package in its batch mode, with its default thresholds."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

import numpy as np
from mtcnn import MTCNN

from data_prep.mining.miner import mine
from data_prep.mining.patches import Settings
from data_prep.mining.sources import Sources
from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import encode
from dbt_tf.data.noise.sets import read_index
from dbt_tf.faces.finding import FaceFinder
from dbt_tf.training.devices import gpus
from dbt_tf.utils.errors import InputError
from experiments.benchmarks.measuring import Options, Row, seconds

_SIDE = 250
_PACKAGE_BATCH = 32
_SETTINGS = Settings(size=112, min_side=24, per_photo=4, seed=0)


def mining(options: Options) -> Iterator[Row]:
    if options.photos is None:
        yield Row.left_out("Mining", "give --photos")
        return
    folder, (chunk, rounds) = ImageFolder(options.photos), options.size((128, 7), (4, 1))
    photos = folder.load(np.arange(chunk * (1 + rounds)) % len(folder), _SIDE)
    finder, package = FaceFinder(), MTCNN(device="GPU:0" if gpus() else "CPU:0")
    ours: list[np.ndarray] = []
    theirs: list[np.ndarray] = []

    def find(part: np.ndarray) -> None:
        ours.extend(faces.possible for faces in finder(list(part)))

    def detect(part: np.ndarray) -> None:
        for batch in np.split(part.astype(np.float32), range(_PACKAGE_BATCH, len(part), _PACKAGE_BATCH)):
            table = package.detect_faces(
                list(batch), output_type="numpy", box_format="xyxy", fit_to_image=False
            )
            theirs.extend(table[table[:, 0] == row, 1:5] for row in range(len(batch)))

    times = [(seconds(partial(find, x)), seconds(partial(detect, x))) for x in np.split(photos, 1 + rounds)]
    our_times, their_times = zip(*times[1:], strict=True)
    yield Row.of_rates("Finding faces against mtcnn in batches", chunk, our_times, their_times, least=3)

    pairs = zip(ours[: len(folder)], theirs, strict=False)  # each photo once
    found = [_is_among(face, boxes) for boxes, faces in pairs for face in faces]
    work = "Its faces that we find, with an overlap of half the union"
    if found:
        yield Row(work, f"{sum(found):,}", f"{len(found):,}", [100 * np.mean(found)], "%", least=99)
    else:
        yield Row.left_out(work, "it found no face in --photos")

    rate = len(photos) / _mining_seconds(options.photos, len(photos), options.scratch, finder)
    minutes = 500_000 / _SETTINGS.per_photo / rate / 60
    yield Row(
        "Mining 500,000 patches, at this rate of photos", f"{rate:,.0f}/s", "", [minutes], " min", most=60
    )


def _mining_seconds(photos: Path, count: int, scratch: Path, finder: FaceFinder) -> float:
    """Return how long it takes to mine `count` of the photos, which repeat as needed."""
    folder = ImageFolder(photos)
    (source := scratch / f"photos-{count}").mkdir()
    for number in range(count):
        (source / f"{number}.jpg").write_bytes(encode(folder.load([number % len(folder)], _SIDE)[0]))
    sources = Sources([source], [], [])
    finder([folder.load([0], _SIDE)[0]])  # traces the networks

    def mine_all() -> None:
        # Some photos give fewer patches than they may, and the miner ends by saying so.
        with redirect_stdout(sys.stderr), suppress(InputError):
            mine(sources, _SETTINGS, count * _SETTINGS.per_photo, scratch / f"noise-{count}", finder)

    taken = seconds(mine_all)
    read_index(scratch / f"noise-{count}", "image")  # raises if the miner stopped for any other reason
    return taken


def _is_among(box: np.ndarray, boxes: np.ndarray) -> bool:
    shared = np.maximum(np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2]), 0).prod(axis=1)
    unions = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod() - shared
    return bool((shared >= unions / 2).any())
