"""`--gallery` on a face run, and the preset `faces`, with made-up people and a stand-in for MTCNN."""

import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
from leaks import files_that_hold
from local_hub import local_hub
from made_up import TEMPLATE, crop, save
from made_up_videos import write_video
from matplotlib import font_manager
from PIL import Image

import dbt_tf
from dbt_tf.data.formats import image_files
from dbt_tf.data.formats.image_files import decode_stored
from dbt_tf.deploy.exporting.formats import FORMATS
from dbt_tf.faces.finding import Face
from dbt_tf.faces.gallery import Gallery
from dbt_tf.faces.mtcnn_finder import FaceFinder
from dbt_tf.reporting.charts import timeline

NOBODY = np.zeros((112, 112, 3))


@pytest.fixture(autouse=True)
def _crops_side_by_side(tmp_path, monkeypatch):
    """In a photo of crops side by side, each place that is not black has a face."""

    def sure(_, photos, least_score=0):
        return [
            [
                Face(np.array([left, 0, left + 112, 112]), np.add(TEMPLATE, (left, 0)))
                for left in range(0, photo.shape[1] if len(photo) == 112 else 0, 112)
                if photo[:, left : left + 112].any()
            ]
            for photo in photos
        ]

    monkeypatch.setattr(FaceFinder, "sure", sure)
    monkeypatch.chdir(tmp_path)


def photo(path, *faces):
    """Each face is a person's number, or None for an empty place. The path decides which shot it is."""
    shot = sum(str(path).encode())
    save(Path(path), np.hstack([NOBODY if person is None else crop(person, shot) for person in faces]))


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    """Gives the pixels of a made-up face, so that different people have a cosine near 0."""
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((112, 112, 3)),
            layers.Rescaling(1 / 127.5, -1),
            layers.AveragePooling2D(7),
            layers.Conv2D(3, 1, name="same"),
            layers.Flatten(),
            layers.Dense(768, kernel_initializer="identity"),
        ]
    )
    model.get_layer("same").set_weights([np.eye(3)[None, None], np.zeros(3)])
    model.save(path := tmp_path_factory.mktemp("embedder") / "embedder.keras")
    return path


@pytest.fixture
def train(embedder):
    return lambda data="people", out="run", **more: dbt_tf.train(
        data, out, preset="faces", backbone=embedder, settings={"face_finder": "mtcnn"}, **more
    )


def names(model, *faces, **options):
    photo("asked.png", *faces, None)
    return [row["person"] for row in model.predict("asked.png", **options)]


def test_each_face_gets_a_row_and_a_run_keeps_only_its_last_gallery(dbt, face_run):
    run = shutil.copytree(face_run, Path("run"))
    (run / "features").mkdir()
    np.savez(
        run / "features/0123456789abcdef.npz", format=1, faces=[1], embeddings=[[1.0]]
    )  # as b5f60da kept one
    save(Path("photos/empty.png"), np.hstack([NOBODY, NOBODY]))
    save(Path("photos/group.png"), np.hstack([crop(51, 0), NOBODY, crop(50, 0), crop(52, 0)]))
    save(Path("people/Ada/raw.png"), np.hstack([NOBODY, crop(50, 0)]))
    save(Path("people/=Bo/aligned.png"), crop(51, 0))
    save(Path("people/Cy/away.png"), np.hstack([NOBODY, NOBODY]))
    Path("people/Cy/dead.png").symlink_to("gone.png")
    command = f"predict {run} photos --gallery people --threshold 0.999 --keep 0.999 --gate-score knn"
    out, err = dbt(f"{command} --format json")
    rows = json.loads(out)
    assert [(row["file"], row["faces"], row["box"], row["person"]) for row in rows] == [
        ("photos/empty.png", 0, None, None),
        ("photos/group.png", 3, [0, 0, 112, 112], "=Bo"),
        ("photos/group.png", 3, [224, 0, 336, 112], "Ada"),
        ("photos/group.png", 3, [336, 0, 448, 112], "unknown"),
    ]
    assert "2 of 4 photo(s) are unreadable or show no face" in err
    assert "no face of Cy" in err
    assert "embedding" not in dbt(command).err

    save(Path("people/Cy/here.png"), crop(52, 0))
    shutil.rmtree("people/Ada")
    out, err = dbt(f"{command} --format csv")
    table = list(csv.DictReader(out.splitlines()))
    assert [(x["left"], x["person"]) for x in table] == [
        ("", ""),
        ("0", "'=Bo"),
        ("224", "unknown"),
        ("336", "Cy"),
    ]
    assert float(table[1]["embedding_15"]) == rows[1]["embedding"][15]
    assert "embedding 3 photo(s) of Cy" in err
    (kept,) = (run / "features").iterdir()
    assert Gallery.read(kept).names.tolist() == ["=Bo", "Cy"]


def test_a_face_that_the_gate_refuses_is_never_named(face_run):
    for person in range(6):
        save(Path(f"people/{'abcdef'[person]}.png"), crop(50 + person, 0))
    rows = dbt_tf.load(shutil.copytree(face_run, "run")).predict(
        "people", gallery="people", threshold=0.99, keep=0.5
    )
    assert {row["accepted"] for row in rows} == {True, False}
    assert [row["person"] for row in rows] == [
        Path(x["file"]).stem if x["accepted"] else "unknown" for x in rows
    ]


def test_the_face_that_the_other_photos_show_is_enrolled_and_a_wrong_photo_is_not(train, capsys):
    photo("people/Ada/a.png", 9, 1)
    photo("people/Ada/b.png", 1, 8, 7)
    photo("people/Ada/wrong.png", 6)
    photo("people/Bo/a.png", 2)
    photo("people/Bob/a.png", 2, None)
    photo("people/Cy/couple.png", 3, 4)
    model = train()
    assert names(model, 1, 9, 8, 6) == ["Ada", "unknown", "unknown", "unknown"]
    assert model.people == ["Ada", "Bo", "Bob", "Cy"]
    for text in (capsys.readouterr().err, Path("run/report.html").read_text(encoding="utf-8")):
        assert "1 of 6 photo(s) seem to be of someone else, and are left out, such as Ada/wrong.png" in text
        assert "nothing shows that it is the right one, such as Cy/couple.png" in text
        assert "seem to be one person: Bo and Bob" in text
    assert np.count_nonzero(Gallery.read(Path("run/gallery.npz")).embeddings.any(axis=1)) == 5


def test_the_same_command_adds_and_removes_people_and_leaves_no_trace_of_those(train, capsys):
    for number, name in enumerate(["Ada", "Bo", "Cyrille"]):
        photo(f"people/{name}/a.png", number)
    assert names(train(), 0, 1, 2, 3) == ["Ada", "Bo", "Cyrille", "unknown"]
    gone = Gallery.read(Path("run/gallery.npz")).embeddings[2]
    shutil.rmtree("people/Cyrille")
    photo("people/Di/a.png", 3)
    capsys.readouterr()
    train()
    assert "embedding 1 photo(s) of Di" in capsys.readouterr().err
    assert names(dbt_tf.load("run"), 0, 1, 2, 3) == ["Ada", "Bo", "unknown", "Di"]
    for file in filter(Path.is_file, Path("run").rglob("*")):
        content = file.read_bytes()
        if file.suffix == ".npz":
            content = b"".join(array.tobytes() for array in np.load(file).values())
        assert not any(x in content for x in (gone.tobytes(), b"Cyrille", "Cyrille".encode("utf-32-le"))), (
            file
        )

    photo("others/Ed/a.png", 4)
    with pytest.raises(ValueError, match=r"holds other people \(Ada, Bo, Di\), who would be lost"):
        train("others")


def test_a_gallery_gives_the_name_that_was_meant_or_asks(train):
    photo("people/Zed/a.png", 9)
    model = train()
    cases = [
        ("alice", {"1.png": 1, "2.png": 1}, ["alice", "unknown"]),
        ("bea", {"IMG_0042.png": 1}, ["bea", "unknown"]),
        ("cleo", {"cleo_1.png": 1, "cleo_2.png": 1, "me.png": 1}, ["cleo", "unknown"]),
        ("Dora", {"2023/a.png": 1, "2024/a.png": 1}, ["Dora", "unknown"]),
        ("one", {"Ann/2023/a.png": 1}, ["Ann", "unknown"]),
        ("trips", {"Ann/Rome/a.png": 1, "Ann/Oslo/a.png": 1}, ["Ann", "unknown"]),
        ("years", {"Ann/2023/a.png": 1, "Bob/2024/a.png": 2}, ["Ann", "Bob"]),
        ("wrapped", {"lfw/Ann/a.png": 1, "lfw/Bob/a.png": 2}, ["Ann", "Bob"]),
        ("staff", {"1001.png": 1, "1002.png": 2}, ["1001", "1002"]),
        ("loose", {"ann.png": 1, "Bob/a.png": 2}, ["ann", "Bob"]),
        ("counted", {"1.png": 1, "2.png": 2}, "1, 2 are no names"),
        ("library", {"2023/a.png": 1, "2024/a.png": 2}, "2023, 2024 are no names"),
        ("split", {"train/Ann/a.png": 1, "test/Ann/a.png": 1}, "holds splits"),
    ]
    for folder, files, expected in cases:
        for path, person in files.items():
            photo(f"{folder}/{path}", person)
        if isinstance(expected, str):
            with pytest.raises(ValueError, match=expected):
                names(model, 1, gallery=folder)
        else:
            assert names(model, 1, 2, gallery=folder) == expected, folder


def test_drawings_have_the_boxes_and_replace_only_drawings_and_are_never_enrolled(train, capsys):
    photo("people/Ada/a.png", 1)
    photo("new/trip/a.png", None, 1)
    photo("new/b.png", 2, None)
    model = train()
    for _ in range(2):
        model.predict("new", draw="drawn")
    named, unknown = (np.array(Image.open(f"drawn/{name}.png.jpg"), int) for name in ("trip/a", "b"))
    assert named[20:60, 112:114].mean(axis=(0, 1)) == pytest.approx([0, 121, 90], abs=45)
    assert unknown[20:60, :2].mean(axis=(0, 1)) == pytest.approx([180, 80, 0], abs=45)
    assert named[:, :100].max() < 20
    assert np.abs(unknown - np.array(Image.open("new/b.png")))[8:-8, 8:100].mean() < 8  # no word covers it

    for _ in range(2):
        assert len(model.predict("people", draw="people/named")) == 1
    assert train().people == ["Ada"]
    assert "left out 1 drawing(s) from --draw, such as named/a.png.jpg" in capsys.readouterr().err

    for path in ("own.jpg", "new/own.jpg"):
        Image.new("RGB", (200, 112)).save(path)
    before = Path("own.jpg").read_bytes()
    for path, message in {"own.jpg": "would replace own.jpg", "new/own.jpg": "own.jpg: exists"}.items():
        with pytest.raises(ValueError, match=message):
            model.predict(path, draw=".")
    assert Path("own.jpg").read_bytes() == before


def test_a_name_that_no_font_has_is_warned_of_once(capsys, monkeypatch, recwarn):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    for _ in range(2):
        timeline("a.mp4", {"李明": [(0, 1)], "José": [(1, 2)]}, 2)
    assert capsys.readouterr().err.count("no installed font has the letters of") == 1
    assert not [x for x in recwarn if "Glyph" in str(x.message)]


def test_labelled_photos_are_scored_by_the_person_who_was_meant(train, capsys):
    for path, person in {"people/Ada/a.png": 1, "people/Bo/a.png": 2, "new/Cy/a.png": 3}.items():
        photo(path, person)
    for path, person in {"new/Ada/1.png": 1, "new/Ada/2.png": 1, "new/Robert/a.png": 2}.items():
        save(Path(path), np.hstack([crop(person, 0) * 0.7 + crop(9, 0) * 0.3, NOBODY]))
    model = train()
    scores = model.evaluate(labelled="new")
    assert (scores["labelled/known_named"], scores["labelled/strangers_named"]) == (1, 0.5)
    assert "no enrolled person's name, such as Bo in new/Robert/a.png" in capsys.readouterr().err
    Path("new/Cy").rename("new/unknown")
    scores = model.evaluate(labelled="new")
    assert (scores["labelled/known_named"], scores["labelled/strangers_named"]) == (1, 0.5)
    scores = model.evaluate(labelled="new/unknown")
    assert scores["labelled/strangers_named"] == 0
    scores = model.evaluate(labelled="new/Ada")
    assert scores["labelled/known_named"] == 1
    assert "labelled/strangers_named" not in scores
    with pytest.raises(ValueError, match=r"2 of 2 files.* are training data"):
        model.evaluate(labelled="people")


@pytest.mark.parametrize("exported", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_video_says_who_appears_when(train, exported):
    photo("people/Ada/a.png", 1)
    photo("people/Bo/a.png", 2)
    scenes = [(1, None), (1, 2), (None, 2), (None, None), (3, None)]
    frames = [np.hstack([NOBODY if x is None else crop(x, 5) for x in scene]) for scene in scenes]
    write_video(
        Path("party.avi"), [(frame.clip(0, 255).astype(np.uint8), 2.4) for frame in frames], lossless=True
    )
    model = dbt_tf.load(train().export("model.onnx").path) if exported else train()
    rows = model.predict(["people/Bo", "party.avi"], draw="drawn")
    expected = [("Bo", None, None), ("Ada", 0, 5), ("Bo", 3, 8), ("unknown", 10, 12)]
    assert [(row["person"], row["start"], row["end"]) for row in rows] == expected
    assert {" ".join(row) for row in rows} == {"file start end faces box person similarity accepted nearest"}
    assert sorted(path.name for path in Path("drawn").rglob("*.*")) == ["a.png.jpg", "party.avi.png"]


@pytest.mark.slow
@pytest.mark.parametrize("out", ["model.onnx", "model.tflite", "model"])
def test_an_export_names_people_and_says_that_it_holds_them(train, out):
    photo("people/Ada/a.png", 1)
    photo("people/Zoë/a.png", 2)
    exported = train().export(out, int8=out != "model")
    assert {"person", "similarity", "accepted"} <= set(exported.outputs)
    assert "holds the names and the embeddings of 2 photo(s) of 2 people" in str(exported)
    answers = FORMATS[exported.format].open(Path(out), "image")(np.uint8([crop(x, 0) for x in (2, 3, 1)]))
    assert [x.decode() if isinstance(x, bytes) else x for x in answers["person"]] == ["Zoë", "unknown", "Ada"]
    assert out == "model" or exported.int8.after.accuracy == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method dbt", "--method: would have no effect"),
        ("--set steps=3", "--set steps: would have no effect"),
        ("--group x", "--group: would have no effect"),
        ("--backbone resnet8", "expected sface, an .onnx file or a .keras file"),
        ("--backbone gone.onnx", "gone.onnx: no such file"),
        ("--set face_finder=retina", "expected yunet, mtcnn or an .onnx file"),
        ("--set face_finder=gone.onnx", "gone.onnx: no such file"),
        ("--set face_finder=text.onnx", "text.onnx: is no YuNet that OpenCV can run"),
        ("--noise people/Ada", "has 1 photo(s). A gate needs 10"),
        ("--noise crowd", "12 of 12 photos seem to show people"),
    ],
)
def test_wrong_flags_are_refused_and_leave_no_run(dbt, embedder, flags, message):
    photo("people/Ada/a.png", 1)
    photo("people/Bo/a.png", 2)
    for number in range(12):
        photo(f"crowd/{number}.png", number, None)
    Path("text.onnx").write_text("a page that says 404")
    flags += "" if "face_finder" in flags else " --set face_finder=mtcnn"
    backbone = "" if "backbone" in flags else f"--backbone {embedder}"
    assert message in dbt(f"train people --preset faces --out run {backbone} {flags}", fails=2).err
    assert not Path("run").exists()


def test_a_removed_person_leaves_no_byte_in_the_run(train, tmp_path):
    for number, name in enumerate(["Ada", "Bobby Tables", "Cy"]):
        photo(f"people/{name}/a.png", number, None)
    photo("new/Bobby Tables/b.png", None, 1)
    photo("new/Someone/b.png", None, 1)
    model = train(tmp_path / "people")
    model.predict("new", gallery="people")
    model.evaluate(labelled="new")
    model.export(format="onnx")
    Path("run/exported/notes.txt").write_text("not ours")
    embedding = Gallery.read(Path("run/gallery.npz")).embeddings[1].tobytes()
    places = {name.partition("/")[0] for name in files_that_hold(Path("run"), "Bobby Tables")}
    assert places >= {"gallery.npz", "features", "evaluations", "exported"}
    assert "gallery.npz" in files_that_hold(Path("run"), embedding)

    shutil.rmtree("people/Bobby Tables")
    assert train(tmp_path / "people").people == ["Ada", "Cy"]
    model.evaluate(labelled="new")  # the former model is still in memory, but no longer owns the folder
    model.predict("new", gallery="new")
    for secret in ("Bobby Tables", embedding, str(tmp_path.parent)):
        assert files_that_hold(Path("run"), secret) == []
    assert Path("run/exported/notes.txt").exists()


def test_a_second_training_is_refused_while_the_first_embeds(train, monkeypatch):
    photo("people/Ada/a.png", 1, None)
    photo("others/Bo/a.png", 2, None)
    sure, errors = FaceFinder.sure, []

    def sure_while_another_starts(*arguments):
        monkeypatch.setattr(FaceFinder, "sure", sure)
        with ThreadPoolExecutor(1) as pool:
            errors.append(pool.submit(train, "others").exception())
        return sure(*arguments)

    monkeypatch.setattr(FaceFinder, "sure", sure_while_another_starts)
    assert train().people == dbt_tf.load("run").people == ["Ada"]
    assert "another process is working in it" in str(errors[0])


def test_smaller_copies_of_enrolled_photos_are_left_out_of_the_scores(train, capsys):
    for person in range(4):
        save(Path(f"people/{'abcd'[person]}/1.png"), crop(person, 0))
        save(Path(f"new/{'abcd'[person]}/copy.png"), crop(person, 0)[::7, ::7])
    photo("new/a/new.png", 0, None)
    assert train().evaluate(labelled="new")["labelled/known_named"] == 1
    assert "4 of 5 files" in capsys.readouterr().err


def test_a_blank_placeholder_is_neither_enrolled_nor_named(train, capsys):
    photo("people/Ada/a.png", 1, None)
    save(Path("people/Bo/placeholder.png"), np.full((112, 112, 3), (200, 210, 230)))
    save(Path("white.png"), np.full((112, 112, 3), 255))
    model = train()
    assert model.people == ["Ada"]
    assert "no face of Bo" in capsys.readouterr().err
    (row,) = model.predict("white.png", threshold=-0.99)
    assert (row["person"], row["accepted"]) == ("unknown", False)


def test_a_row_says_who_a_stranger_was_nearest_to_and_can_carry_its_embedding(dbt, train):
    photo("people/Ada/a.png", 1)
    photo("people/Bo/a.png", 2)
    for name in "ab":
        save(Path(f"new/{name}.png"), np.hstack([0.3 * crop(2, 0) + 0.7 * crop(7, ord(name)), NOBODY]))
    row, _ = train().predict("new", threshold=0.9)
    assert (row["person"], row["nearest"], "embedding" in row) == ("unknown", "Bo", False)
    one, other = json.loads(dbt("predict run new --embeddings --format json").out)
    assert np.dot(one["embedding"], one["embedding"]) == pytest.approx(1, abs=1e-4)
    assert np.dot(one["embedding"], other["embedding"]) > 0.5


def test_each_photo_is_decoded_once_and_an_unreadable_one_is_named(train, monkeypatch):
    photo("people/Ada/a.png", 1)
    photo("new/a.png", 1, None)
    Path("new/b.png").write_bytes(Path("new/a.png").read_bytes()[:100])
    photo("new/c.png", None, 2)
    model, decoded = train(), []
    monkeypatch.setattr(image_files, "decode_stored", lambda x: decoded.append(x) or decode_stored(x))
    with pytest.raises(ValueError, match=r"new/b\.png") as error:
        model.predict("new", draw="drawn")
    assert [row["person"] for row in error.value.rows] == ["Ada", "unknown"]
    assert len(decoded) == len(set(decoded)) == 3
    model.predict([np.zeros((112, 224, 3), np.uint8)])
    assert len(decoded) == 3


def test_a_run_keeps_its_finder_and_one_without_a_hub_is_told_both_ways_out(train, embedder, tmp_path):
    photo("people/Ada/a.png", 1, None)
    train()
    with local_hub(tmp_path / "cache"):
        assert dbt_tf.train("people", "run", backbone=embedder).people == ["Ada"]
        with pytest.raises(ValueError, match=r"face_finder=FILE.*face_finder=mtcnn"):
            dbt_tf.train("people", "new_run", preset="faces", backbone=embedder)
