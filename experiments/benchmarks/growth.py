"""Time and peak memory as the input grows. Each measurement is a process of its own."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from dbt_tf.data.formats.images import encode
from dbt_tf.data.formats.recordio import Pack, write_pack
from experiments.benchmarks.measuring import Options, Row, isolated, peak_gigabytes, seconds

_MS1MV2 = 5_822_653
_AT_ONCE = 100_000


def large_pack(options: Options) -> Iterator[Row]:
    path, count = options.scratch / "train.rec", options.size(_MS1MV2, 1000)
    _write_copies(path, encode(np.zeros((1, 1, 3), np.uint8), ".png"), count)
    taken, memory = isolated(_with_memory, partial(seconds, partial(Pack, path)))
    yield Row(f"Opening a pack of {count:,} records", "", "", [taken], " s", most=10)
    yield Row("Its peak memory", "", "", [memory], " GB", most=1)


def ijb_growth(options: Options) -> Iterator[Row]:
    crops = options.size(46_937, 400)
    (short, small), (long, large) = (isolated(_with_memory, partial(_score, n)) for n in (crops, 10 * crops))
    yield Row.of_times(f"IJB scoring, by crops: {10 * crops:,} against {crops:,}", [long], [short], most=10)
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


def _score(crops: int) -> float:
    from experiments.benchmarks.ijb import CROPS, made_up, our_way

    return seconds(partial(our_way, made_up(crops / CROPS)))
