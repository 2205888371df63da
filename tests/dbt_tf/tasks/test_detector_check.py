"""The check is given detectors whose rule is known."""

import numpy as np
import pytest
import tensorflow as tf
from made_up import TINY, save, texture

from dbt_tf.tasks.detector_check import check_detector
from dbt_tf.tasks.faces import FaceTask


def by_sharpness(images):
    return tf.reduce_max(tf.abs(images[:, 1:] - images[:, :-1]), axis=[1, 2, 3])[:, None] - 110


def by_content(images):
    return tf.reduce_mean(images, axis=[1, 2, 3])[:, None] - 70


def by_nothing(images):
    return tf.ones([tf.shape(images)[0], 1])


@pytest.mark.parametrize(
    ("rule", "rejected", "warning"),
    [
        (by_sharpness, [0, 1, 1], "leans on blur"),
        (by_content, [0, 0, 1], None),
        (by_nothing, [0, 0, 0], "says little"),
    ],
)
def test_a_detector_is_judged_on_real_images_blurred_like_the_noise(faces, tmp_path, rule, rejected, warning):
    for number in range(40):
        save(tmp_path / f"{number}.png", texture(number, 4, 4) // 4)  # dark, and enlarged four times
    task = FaceTask.open(TINY, faces, tmp_path)
    scores, warnings = check_detector(
        {name: task.feed(rule)(rows)[:, 0] for name, rows in task.probes().items()}
    )
    assert [scores[f"detector/{x}_rejected"].value for x in ("real", "blurred_real", "noise")] == rejected
    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_blur_that_moves_real_images_below_the_gate_alone_gets_the_warning():
    real = np.linspace(5, 6, 100)
    (warning,) = check_detector({"real": real, "blurred_real": real - 0.5, "noise": -real})[1]
    assert "its gate rejects 54% of real images" in warning
