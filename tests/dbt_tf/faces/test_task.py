import shutil
from dataclasses import replace

import keras
import numpy as np
import pytest
from made_up import EACH, PEOPLE, TINY, face, save, write_noise
from tasks import task_of

from dbt_tf.utils.errors import InputError


def people_in(images):
    return {(int(images.name(index).split()[-1]) - 1) // EACH for index in range(len(images))}


def test_whole_people_are_held_out_and_the_seed_has_no_say(faces, noise):
    task, other = (task_of(replace(TINY, seed=seed), faces, noise) for seed in (0, 1))
    trained, held_out = people_in(task.data.train.rows), people_in(task.data.validation.rows)
    assert (len(trained), len(held_out), trained | held_out) == (14, 10, set(range(PEOPLE)))
    assert (
        people_in(task.benchmarks["validation"].images) == held_out == people_in(other.data.validation.rows)
    )
    assert set(task.data.train.labels) == set(range(14))


def test_a_folder_per_person_gives_the_packs_batches_and_every_bin_is_scored(faces, noise, tmp_path):
    for person, shot in np.ndindex(PEOPLE, EACH):
        save(tmp_path / f"{person:02d}" / f"{shot}.png", face(person, shot))
    for name in ("AgeDB_30.BIN", "cfp_fp.bin"):
        shutil.copy(faces / "lfw.bin", tmp_path / name)
    folder, pack = task_of(TINY, tmp_path, noise), task_of(TINY, faces, noise)
    np.testing.assert_equal(*(list(t.labelled_batches(range(3)).as_numpy_iterator()) for t in (folder, pack)))
    assert list(folder.benchmarks) == ["validation", "agedb_30", "cfp_fp"]


def test_an_embedding_is_the_sum_over_an_image_and_its_mirror(faces, noise):
    task = task_of(TINY, faces, noise)
    pixels = task.data.validation.rows.load(range(40), 16).astype(float)
    found = task.feed(keras.layers.Flatten())(task.data.validation.rows, add_mirror=True)
    np.testing.assert_array_equal(found, (pixels + pixels[:, :, ::-1]).reshape(40, -1))


def test_each_noise_folder_trains_and_has_its_last_images_held_out(faces, noise, tmp_path):
    opened = task_of(TINY, faces, noise, write_noise(tmp_path, count=20)).noise
    held_out = [opened.held_out.name(index) for index in range(len(opened.held_out))]
    assert held_out == [str(noise / "038.png"), str(noise / "039.png"), str(tmp_path / "019.png")]
    assert len(opened.train) == 57


def test_too_few_people_to_hold_out(faces, noise):
    with pytest.raises(InputError, match=r"validation_share=0\.99: needs 24 people"):
        task_of(replace(TINY, validation_share=0.99), faces, noise)
