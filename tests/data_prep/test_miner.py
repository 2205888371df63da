"""The miner with a stand-in for MTCNN, to which a face is a pure red square."""

import csv

import numpy as np
import pytest
from made_up import chunk, encoded, record, save, texture, write_chunks
from PIL import Image

from data_prep.mining import miner
from data_prep.mining.patches import Settings
from data_prep.mining.sources import Sources
from dbt_tf.data.noise.sets import open_noise
from dbt_tf.faces.mtcnn_finder import Faces
from dbt_tf.utils.errors import InputError


def photo(seed, face=True, zoom=1):
    pixels = texture(seed, 8, 10).repeat(8, 0).repeat(8, 1) * [0, 1, 1]
    pixels[20:44, 30:54] = [255, 0, 0] if face else pixels[20:44, 30:54]
    return pixels.repeat(zoom, 0).repeat(zoom, 1)


def find_red(photos):
    places = [np.argwhere(pixels[..., 0] > 0)[:, ::-1] for pixels in photos]
    found = [np.array([[*xy.min(0), *xy.max(0) + 1]]) if len(xy) else np.zeros((0, 4)) for xy in places]
    return [Faces(boxes, boxes) for boxes in found]


def mine(out, count, folders, no_people=(), exclude=(), find=find_red, seed=0, size=24):
    sources = Sources(list(folders), list(no_people), list(exclude))
    miner.mine(sources, Settings(size, min_side=12, per_photo=2, seed=seed), count, out, find)
    return manifest(out)


def manifest(out):
    with (out / "manifest.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def patches(out):
    images = open_noise(out).train.whole
    return np.stack([images.decode(index) for index in range(len(images))])


def files(out):
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.fixture
def photos(tmp_path):
    for number in range(12):
        save(
            tmp_path / "photos" / ("Faces_easy", "cats, etc", "dogs")[number % 3] / f"{number}.png",
            photo(number),
        )
    return tmp_path / "photos"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "noise"


def test_the_manifest_says_where_each_patch_came_from_even_in_a_large_photo(photos, out):
    save(photos / "large.png", photo(99, zoom=16))
    rows = mine(out, 26, [photos])
    assert len(rows) == 26
    for row, patch in zip(rows, patches(out), strict=True):
        left, top, side = (int(row[key]) for key in ("left", "top", "side"))
        source = Image.open(row["source"]).crop((left, top, left + side, top + side))
        assert np.asarray(source)[..., 0].max() == 0
        assert np.abs(np.asarray(source.resize((24, 24), Image.BOX), float) - patch).mean() < 15
        assert float(row["scale"]) == pytest.approx(24 / side, abs=1e-3)
    opened = open_noise(out)
    assert opened.source_sides.tolist() == [int(row["side"]) for row in rows[: len(opened.train)]]
    assert Image.open(out / "contact_sheet.png").size == (16 * 98, 2 * 112)


def test_detections_are_kept_only_where_the_user_rules_people_out(photos, out):
    rows = mine(out, 20, [photos], no_people=[photos / "dogs"], exclude=["faces*"])
    hard = np.array([row["kind"] == "hard_negative" for row in rows])
    assert [row["source"].split("/")[-2] for row in np.array(rows)[hard]] == ["dogs"] * 4
    np.testing.assert_array_equal(patches(out)[..., 0].mean(axis=(1, 2)) > 200, hard)
    assert not any("Faces" in row["source"] for row in rows)
    assert Image.open(out / "hard_negatives.png").size == (16 * 98, 112)


def test_a_doubtful_face_is_avoided_but_is_no_hard_negative(photos, out):
    def doubtful(batch):
        return [Faces(faces.possible, np.zeros((0, 4))) for faces in find_red(batch)]

    mine(out, 24, [], no_people=[photos], find=doubtful)
    assert patches(out)[..., 0].mean(axis=(1, 2)).max() < 20


def test_in_a_pack_an_image_whose_face_was_missed_is_left_out(tmp_path, out, capsys):
    images = [encoded(photo(0)), encoded(photo(1, face=False)), b"not an image"]
    write_chunks(tmp_path / "pack" / "train.rec", {key: chunk(record(0, x)) for key, x in enumerate(images)})
    with pytest.raises(InputError, match=r"--count 5: the sources gave only 2 patches\. Those are saved"):
        mine(out, 5, [tmp_path / "pack"])
    assert {row["source"].split("/")[-1] for row in manifest(out)} == {"train.rec record 0"}
    assert len(patches(out)) == 2
    said = capsys.readouterr().err
    assert "1 photo(s) gave no patch: MTCNN missed" in said
    assert "train.rec record 2: left out" in said


def test_an_interrupted_run_resumes_to_the_same_files(photos, out, tmp_path, monkeypatch):
    monkeypatch.setattr("dbt_tf.faces.mtcnn_finder._CHUNK", 2)
    monkeypatch.setattr(miner, "_SHARD_PATCHES", 8)
    seen = []

    def interrupted(batch):
        seen.extend(batch)
        if len(seen) == 8:
            raise KeyboardInterrupt
        return find_red(batch)

    with pytest.raises(KeyboardInterrupt):
        mine(out, 23, [photos], find=interrupted)
    with pytest.raises(InputError, match="unfinished"):
        open_noise(out)
    mine(out, 23, [photos], find=interrupted)
    assert len(seen) == 8 + 8  # the first shard's four photos were not searched again
    mine(tmp_path / "unbroken", 23, [photos])
    assert files(out) == files(tmp_path / "unbroken")


def test_the_seed_decides_and_a_higher_count_adds(photos, out, tmp_path):
    first = mine(out, 6, [photos])
    assert mine(tmp_path / "other", 6, [photos], seed=1) != first
    assert mine(out, 10, [photos]) == mine(tmp_path / "at once", 10, [photos])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"size": 32}, "made with --size 24"),
        ({"exclude": ["dogs"]}, "made with other photos"),
        ({"count": 2}, "already holds 4"),
        ({"exclude": ["Fases*"]}, "matches nothing"),
    ],
)
def test_a_set_is_not_mixed_with_another(photos, out, changes, message):
    mine(out, 4, [photos])
    before = files(out)
    with pytest.raises(InputError, match=message):
        mine(out, **{"count": 8, "folders": [photos], **changes})
    assert files(out) == before


def test_a_source_within_another_is_refused(photos):
    with pytest.raises(InputError, match="dogs: is given twice"):
        Sources([photos, photos / "dogs"], [], [])
