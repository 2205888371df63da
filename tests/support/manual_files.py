"""The files that the manual's examples name, made from the samples."""

import shutil

import numpy as np
from made_up_videos import write_video
from PIL import Image

from benchmarks.bench import Bench, files_in, read_photo, resized

_PEOPLE = {"Ada": "person_040", "Bo": "person_041", "Cy": "person_042"}
_STRANGER = "person_050"


def copy(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, folder / file.name)


def animals(samples, folder):
    """Ten species are the classes, and the other nine are unknown."""
    bench = Bench(samples, folder)
    species = {x.name.removesuffix("Head").lower(): files_in([x]) for x in bench.classes("animal_faces")}
    for number, (name, files) in enumerate(species.items()):
        if number < 10:
            copy(files[:17], folder / "photos" / name)
            copy(files[17:], folder / "new_photos" / name)
        else:
            copy(files, folder / "other_animals" / name)
    for kind in bench.objects()[::2]:
        copy(files_in([kind]), folder / "background" / kind.name)
    (folder / "new").mkdir()
    chair = files_in([samples / "caltech101/chair"])[0]
    for name, file in {"cat": species["cat"][-1], "panda": species["panda"][0], "chair": chair}.items():
        Image.open(file).convert("RGB").save(folder / f"new/{name}.jpg", quality=95)


def birds(samples, folder):
    """One of the six recordings is new."""
    calls = samples / "bird_calls"
    copy((x for x in calls.iterdir() if x.stem != "piha9"), folder / "piha")
    copy(calls.glob("piha9.*"), folder / "new_recordings")
    shutil.copyfile(calls / "piha9.mp3", folder / "forest.mp3")


def people(samples, folder):
    """The party has two people who are enrolled, and a stranger."""
    portraits = samples / "portraits"
    for name, person in _PEOPLE.items():
        copy(portraits.glob(f"{person}/frontal_0[123]*"), folder / "people" / name)
        copy(portraits.glob(f"{person}/frontal_0[456]*"), folder / "new_people" / name)
    copy(portraits.glob(f"{_STRANGER}/frontal*"), folder / "new_people/unknown")
    files = [portraits / x / "frontal_04.jpg" for x in (_PEOPLE["Ada"], _STRANGER, _PEOPLE["Bo"])]
    ada, stranger, bo = (resized(read_photo(x), 192, 144) for x in files)

    def scene(*guests):
        row = np.hstack([np.full_like(ada, 128) if x is None else x for x in guests])
        return np.pad(row, ((48, 48), (32, 32), (0, 0)), constant_values=128)

    Image.fromarray(scene(ada, stranger, bo)).save(folder / "party.jpg", quality=95)
    shots = [(scene(ada, None, None), 3), (scene(ada, None, bo), 4), (scene(None, stranger, bo), 3)]
    write_video(folder / "party.mp4", shots, lossless=True)


def paper(samples, folder):
    """Small cuts stand in for the paper's data."""
    (folder / "faces_emore").symlink_to(samples / "faces_small")
    (folder / "caltech101").symlink_to(samples / "caltech101")


def noise(samples, folder):
    (folder / "noise").symlink_to(samples / "caltech101")
