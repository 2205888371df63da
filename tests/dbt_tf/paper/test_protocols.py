"""The protocols on trees in their data sets' layouts, with a few pixels as the embedding."""

import shutil

import keras
import numpy as np
import pytest
from made_up import crop, save, texture, write_ijb, write_ytf

from dbt_tf.data.folders import ImageFolder
from dbt_tf.gating.runners import ImageRunner
from dbt_tf.paper import distractors
from dbt_tf.paper.ijb import IJB
from dbt_tf.paper.protocols import YTF, IJBVerification
from dbt_tf.paper.receptive_fields import strongest_fields
from dbt_tf.paper.ytf import open_videos
from dbt_tf.utils.errors import InputError

PIXELS = ImageRunner(lambda x: keras.ops.reshape(x[:, 14::28, 14::28] - 128, (-1, 48)), size=112, rows=5)


def embedded(person, shot):
    pixels = crop(person, shot).astype(np.uint8) - 128.0
    return (pixels + pixels[:, ::-1])[14::28, 14::28].ravel()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize("name", ["ijbb", "ijbc"])
def test_ijb_faces_are_warped_and_pooled_by_medium_and_score(name, tmp_path):
    ijb = IJB(write_ijb(tmp_path, name))
    expected = embedded(1, 3) + (0.75 * embedded(1, 4) + 0.5 * embedded(1, 5)) / 2
    pooled = ijb.pool(PIXELS.batches(ijb.faces, add_mirror=True))
    np.testing.assert_allclose(pooled[3], expected / np.linalg.norm(expected), atol=1e-6)
    assert ijb.gallery_and_probes() == ({0: 7, 2: 8, 4: 9, 6: 10}, {1: 7, 3: 8, 5: 9, 7: 10})


def test_ijb_verification_counts_a_mislabelled_pair_as_a_miss(tmp_path):
    edit(write_ijb(tmp_path) / "meta/ijbb_template_pair_label.txt", "100 101 1", "100 101 1\n100 102 1")
    evaluation = IJBVerification(tmp_path).evaluate(PIXELS)
    assert evaluation.metrics["ijbb/tar_at_far_1e-4"] == 4 / 5
    assert evaluation.notes["ijbb/tar_at_far_1e-4"] == "FAR reached 0.00e+00: 0 of 12 impostor pairs"


def test_a_clean_pair_list_is_read_at_once_and_gives_what_a_saved_again_one_does(tmp_path, monkeypatch):
    ijb, path = IJB(write_ijb(tmp_path)), tmp_path / "meta/ijbb_template_pair_label.txt"
    with monkeypatch.context() as patch:
        patch.setattr(ijb, "_rows", None)
        clean = ijb.pairs()
    path.write_text("first,second,same\n" + path.read_text().replace(" ", ","))
    np.testing.assert_equal(ijb.pairs(), clean)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("template_pair_label.txt", "100 103", "100 999", "line 2: template 999 has no image"),
        ("template_pair_label.txt", "100 103 0", "100 103 2", "line 2: expected two templates, and 0 or 1"),
        ("template_pair_label.txt", "100 103 0", "100 103", "line 2: expected two templates, and 0 or 1"),
        ("name_5pts_score.txt", "2.png", "3.png", r"line 2: expected 2\.png"),
        ("face_tid_mid.txt", "24.png 107 1071\n", "", r"line 24: 24\.png has no row"),
        ("1N_probe_mixed.csv", "101,7", "101,8", "template 101 has another subject"),
        ("1N_probe_mixed.csv", "101,7", "100,70", "subject 70 is in no gallery"),
    ],
)
def test_broken_ijb_lists_are_named(file, old, new, message, tmp_path):
    edit(write_ijb(tmp_path) / "meta" / f"ijbb_{file}", old, new)
    with pytest.raises(InputError, match=message):
        (distractors.ijb_lineup if "1N" in file else IJBVerification)(tmp_path)


def test_an_absent_crop_or_video_is_named(tmp_path):
    (write_ijb(tmp_path / "ijb") / "loose_crop" / "5.png").unlink()
    with pytest.raises(InputError, match=r"line 5: 5\.png is not in"):
        IJB(tmp_path / "ijb")
    shutil.rmtree(write_ytf(tmp_path / "ytf") / "P_0" / "3")
    with pytest.raises(InputError, match="line 2: P_0/3 is not in"):
        YTF(tmp_path / "ytf")


def test_ytf_reads_the_corrected_label_and_refuses_a_cut_list(tmp_path):
    splits = write_ytf(tmp_path) / "splits.txt"
    assert YTF(tmp_path).evaluate(PIXELS).metrics == {"ytf/accuracy": 1}
    edit(splits, "P_1/3, 0", "P_1/3, 0, 1")
    assert open_videos(tmp_path, splits).same.tolist() == [True, True] + [True, False] * 9
    splits.write_text("\n".join(splits.read_text().splitlines()[:11]))
    with pytest.raises(InputError, match="its 10 pairs are not splits 1 to 10"):
        YTF(tmp_path)


def test_ytfs_published_list_names_3226_videos(samples, tmp_path):
    splits = samples / "protocols" / "ytf_splits_no_header.txt"
    for video in {name for line in splits.read_text().splitlines() for name in line.split(", ")[2:4]}:
        save(tmp_path / video / "0.png", np.zeros((1, 1)))
    videos = open_videos(tmp_path, splits)
    assert (videos.frames.classes, len(videos.pairs), videos.same.sum()) == (3226, 5000, 2500)


def test_a_distractor_that_is_a_probes_twin_takes_that_probe_alone(tmp_path):
    for person in range(3):
        save(tmp_path / f"gallery/{person}/0.png", crop(person, 0))
    for person, shot in [(0, 1), (2, 1), (2, 2)]:
        save(tmp_path / f"probes/{person}/{shot}.png", crop(person, shot))
    save(tmp_path / "animals/a.png", texture(0, 50, 50))
    save(tmp_path / "animals/b.png", crop(0, 1))
    lineup = distractors.folder_lineup(tmp_path / "gallery", tmp_path / "probes")
    evaluation = distractors.Distractors(lineup, tmp_path / "animals").evaluate(PIXELS)
    assert evaluation.details == {"right": [True] * 3, "distractor": [1, -1, -1]}
    assert evaluation.metrics == {"distractors/rank1": 2 / 3, "distractors/rank1_without": 1}
    assert distractors.hits_on_hard_subset(evaluation, evaluation).tolist() == [False]

    shutil.copy(tmp_path / "gallery/2/0.png", tmp_path / "probes/2")
    with pytest.raises(InputError, match="both in the gallery and a probe"):
        distractors.folder_lineup(tmp_path / "gallery", tmp_path / "probes")
    with pytest.raises(InputError, match="gallery/1: has no folder of its name"):
        distractors.folder_lineup(tmp_path / "probes", tmp_path / "gallery")


def test_the_receptive_field_of_a_known_filter_lies_on_what_it_detects(tmp_path):
    kernel = np.zeros((3, 3, 3, 2))
    kernel[..., 0, 0] = kernel[..., 1, 1] = 1  # a red square, and a green one
    layers = [keras.layers.Conv2D(2, 3, use_bias=False), keras.layers.Flatten(), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((12, 12, 3)), *layers])
    layers[0].set_weights([kernel])
    for number, (left, top, colour) in enumerate(
        [(1, 1, [90, 0, 0]), (7, 2, [0, 200, 0]), (3, 8, [150, 0, 0])]
    ):
        pixels = np.zeros((12, 12, 3))
        pixels[top : top + 3, left : left + 3] = colour
        save(tmp_path / f"{number}.png", pixels)
    fields = strongest_fields(model, 1, ImageFolder(tmp_path), count=10)
    assert fields == [(1, 1, (7, 2, 10, 5)), (2, 0, (3, 8, 6, 11))]
