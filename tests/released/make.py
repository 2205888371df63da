"""Stores one of each format, from made-up data, with what the code that stored it answered.

    PYTHONPATH=RELEASE:tests/support python tests/released/make.py tests/released/COMMIT.tar.xz

RELEASE is a checkout of a released commit. An archive is made once, and never again by later code. This
script is as it ran for the newest archive, and imports that release's names.
"""

import importlib
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import keras
import made_up
import networks
import numpy as np
import tiny_hub
from commands import run

import dbt_tf
from experiments.study import ledger, plan

TINY = "--backbone tiny.keras --set split=1 batch_size=4 head_width=4"
FACES = "experiments.face_ms1mv2 --noise noise --preset small"
SMALL_FACES = "--set image_size=16 embedding_size=16 batch_size=8 learning_rate=0.01 validation_share=0.4"
MADE = {
    "noise": "data_prep.background scenes --out noise --count 24 --size 16 --min-side 8",
    "silence": "data_prep.silence voices --out silence",
    "aligned": "data_prep.align portraits --out aligned",
    "finished": f"dbt_tf train photos --noise noise --outside scenes --out finished {TINY} steps=30",
    "comparison": f"dbt_tf compare photos --out comparison --seeds 2 --methods dbt {TINY} steps=3",
    "toy": "experiments.toy --out toy --seeds 1 --set steps=5",
    "pretrained": "dbt_tf train photos --backbone dinov2 --noise noise --out pretrained --set image_size=42",
    "face_run": f"{FACES} --data pack --out face_run {SMALL_FACES} steps=4",
}
CUT_SHORT = {
    "cut_images": "experiments.cifar --data photos --noise noise --out cut_images --preset small-resnext "
    "--method dbt+background-class --set image_size=16 batch_size=4 learning_rate=0.01",
    "cut_sounds": "dbt_tf train voices --noise silence --out cut_sounds --backbone ear.keras "
    "--set split=1 batch_size=4 head_width=4 frames=65",
    "cut_groups": rf"dbt_tf train photos/train --group (\d)\.png --out cut_groups {TINY}",
    "cut_fraction": "experiments.cifar --data photos --noise scenes --out cut_fraction "
    "--preset small-resnext --set image_size=16 batch_size=4 learning_rate=0.01 fraction=1/2",
    "cut_pack": f"{FACES} --data pack --out cut_pack {SMALL_FACES}",
    "cut_people": f"{FACES} --data people --out cut_people {SMALL_FACES}",
    "cut_speakers": "experiments.speaker --data voices --out cut_speakers --preset small "
    "--set batch_size=4 frames=65",
}
ASKED = [
    "dbt_tf predict finished photos/test scenes --format json",
    "dbt_tf predict pretrained photos/test scenes --format json",
    "dbt_tf predict pretrained photos/test scenes --format json --early-exit",
    "dbt_tf predict face_run portraits --format json --gallery portraits/0 --gate-score softmax",
    "dbt_tf report comparison",
]


def write_inputs():
    made_up.write_classes(Path("photos"), [("train", 10), ("test", 2)])
    made_up.write_sounds(Path("voices"), {f"s{s}/{take}.flac": s for s in range(2) for take in range(7)})
    for number in range(12):
        made_up.save(
            Path(f"scenes/{number}.png"), made_up.texture([3, number], 8, 8).repeat(4, 0).repeat(4, 1)
        )
    for person, shot in np.ndindex(2, 2):
        made_up.save(Path(f"portraits/{person}/{shot}.png"), made_up.crop(person, shot))
    for person, shot in np.ndindex(13, 2):
        made_up.save(Path(f"people/{person}/{shot}.png"), made_up.face(person, shot))
    made_up.write_faces(Path("pack"))
    tiny_hub.write_dinov2(Path("dinov2"))
    for name, shape in {"tiny": (16, 16, 3), "ear": (257, None, 1)}.items():
        stack = [keras.layers.Conv2D(4, 3), keras.layers.BatchNormalization(), keras.layers.Conv2D(4, 3)]
        keras.Sequential([keras.Input(shape), *stack]).save(f"{name}.keras")


def cut_short(name, command):
    """Leaves the folder as a kill after the first checkpoint would. Returns the unbroken run's weights."""
    run(command)
    first, last = sorted(Path(name).glob("checkpoints/*"))
    with np.load(last) as arrays:
        norms = {key: float(np.linalg.norm(arrays[key])) for key in arrays if key != "progress"}
    for path in list(Path(name).rglob("*.*")):
        if path not in (first, Path(name, "recipe.json")):
            path.unlink()
    return norms


def save_models():
    x, y = networks.rows([0, -1, 3, 1, -1, 2])
    on_sphere = {
        "classifier": dbt_tf.heads.CosineClassifier(5),
        "detection_loss": dbt_tf.losses.Hyperspherical(scale=3, m2=0.2),
        "background_class": True,
    }
    answers = {}
    for name, options, loss in [
        ("exposed.keras", {"exposure_weight": 0.5}, networks.cross_entropy()),
        ("sphere.keras", on_sphere, dbt_tf.losses.CombinedMargin(8, m3=0.1)),
    ]:
        model = dbt_tf.DBTModel(networks.backbone(True, True), split=2, head_width=4, **options)
        model.compile(keras.optimizers.SGD(0.01, momentum=0.9), loss, metrics=["accuracy"])
        model.fit(x, y, verbose=0)
        model.save(name)
        model.train_on_batch(x, y)
        answers[name] = np.hstack([model(x), model.detector_model()(x)]).tolist()
    return answers


def kept(member):
    """Without the owner, the logs that name the host, and the large pictures that no code reads."""
    if member.name.endswith(("tensorboard", ".html", "contact_sheet.png", "figure-7.png")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(archive):
    keras.utils.set_random_seed(0)
    write_inputs()
    finder = importlib.import_module("dbt_tf.inference.faces.finder")
    face = finder.Face(np.array([0, 0, 112, 112]), np.array(made_up.TEMPLATE))
    with mock.patch.object(finder.FaceFinder, "sure", lambda _, photos: [[face]] * len(photos)):
        for command in MADE.values():
            run(command)
    cut = {name: f"{command} steps=4 checkpoint_every=2" for name, command in CUT_SHORT.items()}
    for trial, accuracy in zip(
        plan.REPLICATE.named("*/speakers/*/seed-[01]"), (0.5, 0.6, 0.7, 0.9), strict=True
    ):
        ledger.append(Path("scores.jsonl"), trial, {"test/accuracy": accuracy}, training_seconds=1.0)
    record = {
        "commands": MADE | cut,
        "printed": {command: run(command) for command in ASKED},
        "weights": {name: cut_short(name, command) for name, command in cut.items()},
        "models": save_models(),
    }
    Path("record.json").write_text(json.dumps(record, indent=1))
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(".", filter=kept)


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    os.chdir(folder := tempfile.mkdtemp())
    with networks.narrowed():
        main(archive)
    shutil.rmtree(folder)
