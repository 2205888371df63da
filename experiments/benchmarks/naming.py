"""Naming the faces in photos, against a script of mtcnn and onnxruntime, and a growing gallery."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from experiments.benchmarks.measuring import Options, Row, isolated, peak_gigabytes, seconds

_PACKAGE_BATCH = 32


def naming(options: Options) -> Iterator[Row]:
    """Each time is that of a process of its own, with its imports and the loading of its networks."""
    if options.photos is None or options.sface is None:
        yield Row.left_out("Naming faces", "give --photos and --sface")
        return
    photos = sorted(options.photos.rglob("*.jpg"))[: options.size(1000, 20)]
    few, many = (_enrolling(options, photos[:count]) for count in (len(photos) // 10, len(photos)))
    yield Row.of_times(f"Enrolling {len(photos):,} photos against a tenth of them", [many], [few], most=10)
    ours = seconds(lambda: isolated(_predict, options.scratch / f"run-{len(photos)}", photos))
    peer = seconds(lambda: isolated(_script, options.sface, photos))
    yield Row.of_times(f"Naming the faces in {len(photos):,} photos", [ours], [peer], most=0.5)

    size = options.size(100_000, 1000)
    (short, small), (long, large) = (isolated(_search, count) for count in (size // 10, size))
    yield Row.of_times(
        f"A threshold and 12,800 searches in {size:,} embeddings against a tenth", [long], [short], most=10
    )
    yield Row("Its peak memory", f"{large:.2f} GB", f"{small:.2f} GB", [large / small], most=2)


def _enrolling(options: Options, photos: list[Path]) -> float:
    people = options.scratch / f"people-{len(photos)}"
    for photo in photos:
        (people / photo.parent.name).mkdir(parents=True, exist_ok=True)
        (people / photo.parent.name / photo.name).write_bytes(photo.read_bytes())
    return seconds(lambda: isolated(_train, people, options.scratch / f"run-{len(photos)}", options.sface))


def _train(people: Path, run: Path, sface: Path) -> None:
    import dbt_tf

    dbt_tf.train(people, run, preset="faces", backbone=sface)


def _predict(run: Path, photos: list[Path]) -> None:
    import dbt_tf

    dbt_tf.load(run).predict(photos)


def _script(sface: Path, photos: list[Path]) -> None:
    """Do what a user would write, with the package in its quicker batch mode."""
    import onnxruntime
    from PIL import Image

    from dbt_tf.faces.alignment import warp
    from dbt_tf.utils.environment import start_tensorflow

    start_tensorflow()
    from mtcnn import MTCNN

    onnxruntime.set_default_logger_severity(3)
    detector, session = MTCNN(), onnxruntime.InferenceSession(sface)
    gallery = np.ones((128, len(photos)), np.float32)
    for start in range(0, len(photos), _PACKAGE_BATCH):
        batch = [np.array(Image.open(x).convert("RGB")) for x in photos[start : start + _PACKAGE_BATCH]]
        for photo, faces in zip(batch, detector.detect_faces(batch), strict=True):
            for face in faces:
                crop = warp(photo, np.array(list(face["keypoints"].values()), float))
                (embedding,) = session.run(None, {"data": crop.transpose(2, 0, 1)[None].astype(np.float32)})
                np.argmax(embedding @ gallery)


def _search(size: int) -> tuple[float, float]:
    from dbt_tf.utils.environment import start_tensorflow

    start_tensorflow()
    import tensorflow as tf

    from dbt_tf.evaluation.embeddings import unit
    from dbt_tf.faces.matching import SFACE_TAIL, naming_threshold
    from dbt_tf.gating.network import Namer

    embeddings = unit(np.random.default_rng(0).standard_normal((size, 128), np.float32))
    people = np.arange(size, dtype=np.int32)

    def search() -> None:
        threshold = naming_threshold(SFACE_TAIL, embeddings, people, 0.01)
        namer = Namer(list(map(str, range(size + 1))), people, embeddings.astype(np.float32), threshold)
        name = tf.function(functools.partial(namer, accepted=None), autograph=False)
        for _ in range(100):
            name(tf.constant(embeddings[:128]))

    return seconds(search), peak_gigabytes()
