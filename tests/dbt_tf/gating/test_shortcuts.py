"""The check is given detectors whose rule is known."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from made_up import TINY, save, texture
from tasks import task_of

from dbt_tf.gating.shortcuts import idle_warnings, rejections, shortcuts


def check_detector(logits):
    return rejections(logits), [*shortcuts(logits).values(), *idle_warnings(logits)]


def by_sharpness(images):
    return tf.reduce_max(tf.abs(images[:, 1:] - images[:, :-1]), axis=[1, 2, 3])[:, None] - 110


def by_content(images):
    return tf.reduce_mean(images, axis=[1, 2, 3])[:, None] - 70


def by_nothing(images):
    return tf.ones([tf.shape(images)[0], 1])


@pytest.mark.parametrize(
    ("rule", "rejected", "warning"),
    [
        (by_sharpness, [0, 1, 1], "relies on blur"),
        (by_content, [0, 0, 1], None),
        (by_nothing, [0, 0, 0], "says little"),
    ],
)
def test_a_detector_is_judged_on_real_images_blurred_like_the_noise(faces, tmp_path, rule, rejected, warning):
    for number in range(40):
        save(tmp_path / f"{number}.png", texture(number, 4, 4) // 4)  # dark, and enlarged four times
    task = task_of(TINY, faces, tmp_path)
    scores, warnings = check_detector(
        {name: task.feed(rule)(rows)[:, 0] for name, rows in task.gate_inputs().items()}
    )
    assert [scores[f"detector/{x}_rejected"].value for x in ("real", "blurred_real", "noise")] == rejected
    assert [warning in text for text in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("rule", "rejected", "warned"),
    [(lambda x: -by_sharpness(x) - 60, [1, 0], True), (lambda x: -by_content(x), [1, 1], False)],
)
def test_a_detector_is_judged_on_noise_shrunk_to_the_size_of_small_real_images(
    tmp_path, rule, rejected, warned
):
    for number in range(40):
        save(tmp_path / "real" / f"{number % 2}" / f"{number}.png", texture(number, 4, 4) // 8)
        save(tmp_path / "noise" / f"{number}.png", texture(number))
    for name in ("y", "z"):  # the held-out end, which is too soft to show anything
        save(tmp_path / "noise" / f"{name}.png", np.full_like(texture(0), 200))
    task = task_of(replace(TINY, validation_share=0), tmp_path / "real", tmp_path / "noise")
    scores, warnings = check_detector(
        {name: task.feed(rule)(x)[:, 0] for name, x in task.gate_inputs().items()}
    )
    assert [scores[f"detector/{x}training_noise_rejected"].value for x in ("", "shrunk_")] == rejected
    assert any("relies on sharpness" in text for text in warnings) == warned


def test_real_images_that_the_run_shrinks_too_need_no_such_test(faces, noise):
    assert "shrunk_training_noise" in task_of(TINY, faces, noise).gate_inputs()
    assert "shrunk_training_noise" not in task_of(replace(TINY, image_size=8), faces, noise).gate_inputs()


def test_blur_that_moves_real_images_below_the_gate_alone_gets_the_warning():
    real = np.linspace(5, 6, 100)
    (warning,) = check_detector({"real": real, "blurred_real": real - 0.5, "noise": -real})[1]
    assert "its gate rejects 54% of real images" in warning
