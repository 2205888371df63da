"""Each reader that we wrote, with a sound file to damage. It may refuse that only in one line."""

import json
import pickle

import numpy as np
from made_up import (
    TINY,
    chunk,
    encoded,
    record,
    save,
    texture,
    voice,
    write_chunks,
    write_ijb,
    write_with_ffmpeg,
    write_ytf,
)

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import ImageFiles
from dbt_tf.data.formats.pairs import read_bin
from dbt_tf.data.layouts import list_data
from dbt_tf.data.noise.sets import open_noise
from dbt_tf.data.screening import screen_images, screen_sounds
from dbt_tf.faces.pairs import read_pair_list
from dbt_tf.faces.people import open_people
from dbt_tf.paper.ijb import IJB
from dbt_tf.paper.ytf import open_videos
from dbt_tf.runs.folder import FORMAT, RunFolder
from dbt_tf.utils.errors import InputError

IMAGE = encoded(texture(0, 2, 2))


def pack(root, suffix=".rec"):
    records = {0: record([5, 7]), **{1 + n: record(n // 2, IMAGE) for n in range(4)}, 5: record([1, 3])}
    path = write_chunks(root / "train.rec", {key: chunk(data) for key, data in records.items()})

    def read():
        images = open_people(root).inputs
        images.load(range(len(images)), 8)

    return path.with_suffix(suffix), read


def verification(root, arrays=False):
    images, same = [bytes(bytearray(IMAGE))] * 20, [True, False] * 5
    content = ([np.frombuffer(IMAGE, np.uint8).copy()] * 20, np.array(same)) if arrays else (images, same)
    (path := root / "lfw.bin").write_bytes(pickle.dumps(content, 2 if arrays else 4))
    return path, lambda: read_bin(path)


def pair_list(root):
    for name in ("a/a_0001", "a/a_0002", "b/b_0001"):
        save(root / f"photos/{name}.png", texture(0))
    (path := root / "pairs.txt").write_text("10\t1\n" + "a\t1\t2\na\t1\tb\t1\n" * 10)
    photos = ImageFolder(root / "photos")
    return path, lambda: read_pair_list(path, photos)


def ijb(root, name):
    write_ijb(root, people=2)
    return root / f"meta/ijbb_{name}.txt", lambda: IJB(root).pairs()


def ytf(root):
    return (path := write_ytf(root) / "splits.txt"), lambda: open_videos(root, path)


def table(root):
    for name in ("a/1.jpg", "b/2 2.png"):
        save(root / name, texture(0))
    (path := root / "list.csv").write_text('path,label,split\na/1.jpg,cat,train\n"b/2 2.png",dog,val\n')
    return path, lambda: list_data(path)


def json_lines(root):
    table(root)
    rows = [{"file_name": "a/1.jpg", "label": "cat"}, {"file_name": "b/2 2.png", "label": ["dog"]}]
    (path := root / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path, lambda: list_data(path)


def image(root, name, kind):
    (path := root / name).write_bytes(encoded(texture(0, 4, 4), kind))
    return path, lambda: screen_images(ImageFiles(root, [name]), 4, root)


def sound(root, name, codec):
    path = write_with_ffmpeg(root / name, voice(0, 0, 0.6), codec)
    return path, lambda: screen_sounds(root, [name], root)


def noise_manifest(root):
    write_chunks(root / "shards/00000.rec", {0: chunk(record(40, IMAGE))})
    (path := root / "noise.json").write_text('{"format": 1, "kind": "image", "finished": true, "shards": 1}')
    return path, lambda: open_noise(root)


def recipe(root, version=FORMAT):
    (root / "results.json").touch()
    content = {"format": version, "recipe": TINY.as_json(), "examples": 56, "fingerprints": {"data": "0"}}
    content |= {"kind": TINY.kind} if version > 1 else {}
    (path := root / "recipe.json").write_text(json.dumps(content))
    folder = RunFolder(root)
    return path, lambda: folder.check_recipe(TINY.resolve({}, 56, folder.earlier().recipe))


READERS = {
    "rec": pack,
    "idx": lambda root: pack(root, ".idx"),
    "bin": verification,
    "bin_of_arrays": lambda root: verification(root, arrays=True),
    "pairs": pair_list,
    "ijb_templates": lambda root: ijb(root, "face_tid_mid"),
    "ijb_landmarks": lambda root: ijb(root, "name_5pts_score"),
    "ijb_pairs": lambda root: ijb(root, "template_pair_label"),
    "ytf": ytf,
    "csv": table,
    "jsonl": json_lines,
    "gif": lambda root: image(root, "a.gif", "GIF"),
    "avif": lambda root: image(root, "a.avif", "AVIF"),
    "heic": lambda root: image(root, "a.heic", "HEIF"),
    "tiff": lambda root: image(root, "a.tif", "TIFF"),
    "m4a": lambda root: sound(root, "a.m4a", "aac"),
    "noise": noise_manifest,
    "recipe": recipe,
    "recipe_of_format_1": lambda root: recipe(root, 1),
}


def refusal(path, read, content):
    """The message, or None if `content` was taken."""
    path.write_bytes(content)
    try:
        read()
    except InputError as error:
        message = str(error)
    except FileNotFoundError as error:  # commands show this as one line too
        message = error.filename
    else:
        return None
    assert "\n" not in message, message
    assert len(message) < 2000, message
    assert str(path.parent.parent if path.parent.name == "meta" else path.parent) in message, message
    return message
