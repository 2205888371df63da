"""The paper's face batches, from a shuffled pack and a sharded noise set."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np

from dbt_tf.faces.task import FaceTask
from dbt_tf.modeling.batch import noise_rows
from dbt_tf.training import assembly
from experiments.benchmarks import samples
from experiments.benchmarks.measuring import Options, Row, interleaved
from experiments.face_ms1mv2 import PAPER

_EPOCHS = 3  # in a round, so that the start of the pipeline weighs little


def face_input(options: Options) -> Iterator[Row]:
    rows, steps, rounds = options.size((PAPER.batch_size, 40, 7), (8, 2, 1))
    recipe, count = replace(PAPER, batch_size=rows), steps * (rows + noise_rows(rows, PAPER.noise_ratio))
    data = samples.write_faces(options.scratch / "data", count, recipe.image_size)
    task = FaceTask.open(
        recipe, data, samples.write_noise(options.scratch / "noise", count // 3, recipe.image_size)
    )
    batches = assembly.replica_batches(task, range(_EPOCHS * steps), replicas=1)
    jpegs = [np.frombuffer(task.data.train.rows.read(index), np.uint8) for index in range(count)]
    cores = os.cpu_count() or 1

    def decode_share(first: int) -> None:
        for jpeg in _EPOCHS * jpegs[first::cores]:
            cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)

    with ThreadPoolExecutor(cores) as pool:
        # Each round starts the pipeline anew and drains it, so nothing is prefetched in the peer's time.
        works = {
            "ours": lambda: sum(1 for _ in batches),
            "peer": lambda: list(pool.map(decode_share, range(cores))),
        }
        times = interleaved(works, rounds)
    work = "Face batches with noise against OpenCV's JPEG decoding alone, on all cores"
    yield Row.of_rates(work, _EPOCHS * count, times["ours"], times["peer"], least=0.6)
