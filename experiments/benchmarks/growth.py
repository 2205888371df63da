"""Time and peak memory as the input grows. Each measurement is a process of its own."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from dbt_tf.data.formats.images import encode
from dbt_tf.data.formats.recordio import Pack, write_pack
from dbt_tf.utils.environment import start_tensorflow
from experiments.benchmarks.measuring import Options, Row, isolated, peak_gigabytes, seconds

_MS1MV2 = 5_822_653
_AT_ONCE = 100_000


def large_pack(options: Options) -> Iterator[Row]:
    path, count = options.scratch / "train.rec", options.size(_MS1MV2, 1000)
    _write_copies(path, encode(np.zeros((1, 1, 3), np.uint8), ".png"), count)
    taken, memory = isolated(_with_memory, partial(seconds, partial(Pack, path)))
    yield Row(f"Opening a pack of {count:,} records", "", "", [taken], " s", most=10)
    yield Row("Its peak memory", "", "", [memory], " GB", most=1)


def growth(options: Options) -> Iterator[Row]:
    jobs: dict[str, tuple[Callable[[int], float], int]] = {
        "Opening a pack and reading an epoch": (partial(_read, options.scratch), options.size(51_200, 256)),
        "IJB scoring, by crops": (_score, options.size(46_937, 400)),
    }
    if options.photos:
        jobs["Mining, by photos"] = partial(_mine, options.photos, options.scratch), options.size(200, 1)
    else:
        yield Row.left_out("Growth of mining", "give --photos")
    for name, (job, count) in jobs.items():
        (short, small), (long, large) = (isolated(_with_memory, partial(job, n)) for n in (count, 10 * count))
        yield Row.of_times(f"{name}: {10 * count:,} against {count:,}", [long], [short], most=10)
        yield Row("Its peak memory", f"{large:.2f} GB", f"{small:.2f} GB", [large / small], most=10)


def _with_memory(timed: Callable[[], float]) -> tuple[float, float]:
    return timed(), peak_gigabytes()


def _write_copies(path: Path, image: bytes, count: int) -> None:
    write_pack(path, [(0, image)])
    record = path.read_bytes()
    with path.open("wb") as pack, path.with_suffix(".idx").open("w", encoding="ascii") as index:
        for start in range(0, count, _AT_ONCE):
            keys = range(start, min(start + _AT_ONCE, count))
            pack.write(record * len(keys))
            index.writelines(f"{key}\t{key * len(record)}\n" for key in keys)


def _read(scratch: Path, count: int) -> float:
    start_tensorflow()
    from dbt_tf.data.pipeline.augment import Augmentation
    from dbt_tf.data.pipeline.streams import Stream, training_batches

    _write_copies(path := scratch / f"{count}.rec", encode(np.zeros((8, 8, 3), np.uint8)), count)
    options = Stream(range(count // 256), rows=256, seed=0), 8, Augmentation(flip=True)
    return seconds(lambda: sum(1 for _ in training_batches(Pack(path), None, *options)))


def _score(crops: int) -> float:
    from experiments.benchmarks.ijb import CROPS, made_up, our_way

    return seconds(partial(our_way, made_up(crops / CROPS)))


def _mine(photos: Path, scratch: Path, count: int) -> float:
    start_tensorflow()
    from experiments.benchmarks.mining import mining_seconds

    return mining_seconds(photos, count, scratch)
