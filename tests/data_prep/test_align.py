import csv
import shutil

import numpy as np
import pytest
from made_up import TEMPLATE, crop, save
from PIL import Image

from data_prep import align
from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.pairs import read_bin
from dbt_tf.faces.finding import Face
from dbt_tf.faces.mtcnn_finder import FaceFinder
from dbt_tf.utils.errors import InputError

FACE = Face(np.array([40, 30, 110, 115]), np.add(TEMPLATE, (20, 10)))


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """Faces at (20, 10) in black photos, and a finder that knows it. P0's second photo is all black."""

    def sure(_, photos):
        return [[FACE] * bool(photo.any()) for photo in photos]

    monkeypatch.setattr(FaceFinder, "__init__", lambda _: None)
    monkeypatch.setattr(FaceFinder, "sure", sure)
    monkeypatch.chdir(tmp_path)
    for person, shot in np.ndindex(10, 2):
        pixels = np.pad(crop(person, shot), [(10, 8), (20, 4), (0, 0)]) * ((person, shot) != (0, 1))
        save(tmp_path / f"lfw/P{person}/P{person}_000{shot + 1}.png", pixels)
    (tmp_path / "pairs.txt").write_text(
        "10 1\n" + "".join(f"P{p} 1 2\nP{p} 1 P{(p + 1) % 10} 1\n" for p in range(10))
    )
    return tmp_path


def test_a_pair_without_a_face_stops_the_bin_until_it_is_kept(photos, capsys):
    flags = ["lfw", "--out=crops", "--pairs=pairs.txt", "--bin=crops/lfw.bin"]
    with pytest.raises(SystemExit):
        align.main(flags)
    printed = capsys.readouterr()
    assert "19 of 20 photos aligned" in printed.out
    assert "no face was found, such as P0/P0_0002.png" in printed.err
    assert not (photos / "crops/lfw.bin").exists()

    align.main([*flags, "--keep-missed"])
    assert "resuming after 20 of 20" in capsys.readouterr().err
    pairs = read_bin(photos / "crops/lfw.bin")
    assert pairs.same.tolist() == [True, False] * 10
    for index, expected in zip(pairs.pairs[7], [crop(3, 0), crop(4, 0)], strict=True):
        assert np.abs(pairs.images.decode(index) - expected).mean() < 5  # JPEG

    (photos / "crops/lfw.bin").write_bytes(b"the user's own")
    with pytest.raises(SystemExit):
        align.main([*flags, "--keep-missed"])
    assert (photos / "crops/lfw.bin").read_bytes() == b"the user's own"


def test_an_interrupted_alignment_ends_as_an_unbroken_one(photos, monkeypatch):
    align.main(["lfw", "--out=whole"])
    calls, real = iter(range(2, -9, -1)), FaceFinder.sure

    def interrupted(*args):
        if not next(calls):
            raise KeyboardInterrupt
        return real(*args)

    monkeypatch.setattr("dbt_tf.faces.mtcnn_finder._CHUNK", 6)
    monkeypatch.setattr(FaceFinder, "sure", interrupted)
    with pytest.raises(SystemExit, match="130"):
        align.main(["lfw", "--out=broken"])
    align.main(["lfw", "--out=broken"])
    whole, broken = ({p.name: p.read_bytes() for p in (photos / x).rglob("*.*")} for x in ("whole", "broken"))
    assert (broken, next(calls)) == (whole, -3)


def test_a_protocol_refuses_a_folder_that_lacks_crops_until_they_are_made(photos, capsys):
    align.main(["lfw", "--out=crops"])
    (deleted := photos / "crops/P3/P3_0001.jpg").rename(photos / "kept.jpg")
    assert len(ImageFolder(photos / "crops")) == 18
    assert "only 18 of the 20 photos" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"only 18 of the 20 photos.*--keep-missed"):
        ImageFolder(photos / "crops", whole=True)

    align.main(["lfw", "--out=crops", "--keep-missed"])
    assert "1 deleted crop(s) again, such as P3/P3_0001.jpg" in capsys.readouterr().err
    assert deleted.read_bytes() == (photos / "kept.jpg").read_bytes()
    assert len(ImageFolder(photos / "crops", whole=True)) == 20


def test_a_missed_frame_is_cropped_where_ytf_labels_it_at_any_depth(photos, monkeypatch):
    monkeypatch.setattr(FaceFinder, "sure", lambda *_: [[]])
    save(photos / "ytf/frames/Ada/0/0.1.png", np.pad(np.full((50, 50, 3), 200), [(50, 0), (150, 0), (0, 0)]))
    (photos / "ytf/frames/Ada.labeled_faces.txt").write_text("Ada\\0\\0.1.png,0,190,75,40,40,0.0,1\n")
    align.main(["ytf", "--out=crops", "--keep-missed"])
    assert np.min(Image.open(photos / "crops/frames/Ada/0/0.1.jpg")) == 200


def test_a_larger_face_than_the_one_taken_is_reported_also_after_resuming(photos, monkeypatch, capsys):
    tiny = Face(np.array([60, 55, 76, 75]), FACE.landmarks)
    monkeypatch.setattr(
        FaceFinder, "sure", lambda _, x: [[FACE, tiny][: 1 + (n == 5)] for n in range(len(x))]
    )
    for _ in range(2):
        align.main(["lfw", "--out=crops"])
        said = capsys.readouterr().out
        assert "1 have a larger face than the central one that was taken, such as P2/P2_0002.png" in said
    assert (photos / "crops/outsized.csv").read_text().split() == ["photo", f"{photos}/lfw/P2/P2_0002.png"]


def test_other_photos_are_refused(photos, capsys):
    align.main(["lfw", "--out=crops"])
    with pytest.raises(SystemExit):
        align.main(["lfw/P1", "--out=crops"])
    assert "holds the crops of other photos" in capsys.readouterr().err


def test_photos_that_differ_only_in_their_ending_each_get_a_crop(photos):
    crops = {
        "a.gif": "a.gif.jpg.jpg",
        "a.gif.png": "a.gif.jpg",
        "a.jpg": "a.jpg",
        "a.png": "a.png.jpg",
        "b.png": "b.jpg",
    }
    for number, name in enumerate(crops, start=1):
        save(photos / "cows" / name, np.full((130, 140, 3), 40 * number))
    align.main(["cows", "--out=crops"])
    found = {path.name: np.mean(Image.open(path)) for path in (photos / "crops").glob("*.jpg")}
    assert found == pytest.approx({name: 40 * n for n, name in enumerate(crops.values(), start=1)}, abs=2)


def published(samples):
    lines = (samples / "lfw_photos" / "landmarks.txt").read_text().splitlines()
    return {name: np.array(numbers, float) for name, *numbers in map(str.split, lines)}


def found(out):
    with (out / "landmarks.csv").open() as file:
        return [np.array(row[1:], float) for row in list(csv.reader(file))[1:]]


def test_mtcnn_finds_the_published_landmarks_also_in_a_large_photo(samples, tmp_path, capsys):
    lines = []
    for number, (name, points) in enumerate(list(published(samples).items())[::100]):
        scale = 1 if number else 6
        photo = Image.open(samples / "lfw_photos/images" / name).resize((250 * scale,) * 2)
        save(tmp_path / f"photos/{number}.png", photo)
        lines.append(" ".join([f"{number}.png", *map(str, scale * points)]))
    (tmp_path / "published.txt").write_text("\n".join(lines))
    align.main(f"{tmp_path}/photos --out {tmp_path}/crops --compare {tmp_path}/published.txt".split())
    ours, theirs = np.array(found(tmp_path / "crops")), np.array([line.split()[1:] for line in lines], float)
    errors = np.hypot(*(ours - theirs).reshape(-1, 5, 2).T).mean(axis=0)
    assert errors[0] / 6 < 2.5
    assert np.median(errors[1:]) < 2.5
    assert f"median error {np.median(errors):.2f} pixels" in capsys.readouterr().out

    shutil.rmtree(tmp_path / "photos")
    save(
        tmp_path / "photos/0.png", np.pad(Image.open(tmp_path / "crops/0.jpg"), [(40, 40), (40, 40), (0, 0)])
    )
    align.main(f"{tmp_path}/photos --out {tmp_path}/again".split())
    assert np.abs(found(tmp_path / "again")[0] - 40 - np.ravel(TEMPLATE)).mean() < 3


def test_of_three_faces_the_central_one_is_taken_or_the_one_that_ytf_labels(samples, tmp_path):
    three = np.hstack(
        [Image.open(samples / "lfw_photos/images" / name) for name in list(published(samples))[:3]]
    )
    for frame in (1, 2):
        save(tmp_path / f"frames/Ada/0/0.{frame}.png", three)
    (tmp_path / "frames/Ada.labeled_faces.txt").write_text("Ada\\0\\0.2.png,0,625,125,100,100,0.0,1\n")
    align.main(f"{tmp_path}/frames --out {tmp_path}/crops".split())
    assert [points[4] for points in found(tmp_path / "crops")] == pytest.approx(
        [375, 625], abs=12
    )  # the nose
