"""Stores one of each format, from made-up data, with what the code that stored it answered.

    PYTHONPATH=RELEASE:tests/support python tests/released/make.py tests/released/COMMIT.tar.xz

RELEASE is a checkout of a released commit. An archive is made once, and never again by later code. This
script is as it ran for the newest archive, and imports that release's names.
"""

import contextlib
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
import soundfile
import tiny_hub
from commands import run
from safetensors.numpy import load_file, save_file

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
    "recogniser": "dbt_tf train album --preset faces --backbone embedder.keras --noise walls "
    "--out recogniser",
    "listener": "dbt_tf train calls --backbone whisper --noise whine --out listener",
}
CUT_SHORT = {
    "cut_images": "experiments.cifar --data photos --noise noise --out cut_images --preset small-resnext "
    "--method dbt+background-class --set image_size=16 batch_size=4 learning_rate=0.01",
    "cut_sounds": "dbt_tf train voices --noise silence --out cut_sounds --backbone ear.keras "
    "--set split=1 batch_size=4 head_width=4 frames=65",
    "cut_groups": rf"dbt_tf train photos/train --group (\d)\.png --out cut_groups {TINY}",
    "cut_pack": f"{FACES} --data pack --out cut_pack {SMALL_FACES}",
    "cut_people": f"{FACES} --data people --out cut_people {SMALL_FACES}",
    "cut_speakers": "experiments.speaker --data voices --out cut_speakers --preset small "
    "--set batch_size=4 frames=65",
}
# Its best weights are those of step 2, and its checkpoint is that of step 3.
UNFINISHED = (
    f"dbt_tf train photos --noise noise --out unfinished {TINY} steps=6 evaluate_every=2 checkpoint_every=3"
)
ASKED = [
    "dbt_tf predict finished photos/test scenes --format json",
    "dbt_tf predict pretrained photos/test scenes --format json",
    "dbt_tf predict pretrained photos/test scenes --format json --early-exit",
    "dbt_tf predict face_run portraits --format json --gallery portraits/0 --gate-score softmax",
    "dbt_tf report comparison",
]
EXPORTS = {
    "recogniser.onnx": "recogniser",
    "listener.onnx": "listener",
    "early-exit.onnx": "pretrained --early-exit",
}
EVALUATED = {
    "recogniser": "dbt_tf evaluate recogniser --labelled visitors --angles album",
    "listener": "dbt_tf evaluate listener --labelled new_calls --outside whistles",
}
# What `predict` is given, for each model whose rows are kept.
PREDICTED = {
    "recogniser": ["visitors walls/0.png", "visitors --gallery guests"],
    "recogniser.onnx": ["visitors walls/0.png"],
    "listener": ["new_calls whine/60.flac", "new_calls whine/60.flac --early-exit", "night.flac"],
    "listener.onnx": ["new_calls whine/60.flac", "night.flac"],
    "early-exit.onnx": ["photos/test scenes"],
    "unfinished": ["photos/test scenes", "photos/test scenes --best"],
}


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
    coarsen(tiny_hub.write_dinov2(Path("dinov2")))
    coarsen(tiny_hub.write_whisper(Path("whisper")))
    for name, shape in {"tiny": (16, 16, 3), "ear": (257, None, 1)}.items():
        stack = [keras.layers.Conv2D(4, 3), keras.layers.BatchNormalization(), keras.layers.Conv2D(4, 3)]
        keras.Sequential([keras.Input(shape), *stack]).save(f"{name}.keras")


def write_people():
    """Aligned crops, in which nothing searches for faces. Visitor 8 is a stranger, but among the guests."""

    def shot_of(person, shot):
        """Shots that differ too little would count as copies."""
        light = made_up.texture([4, person, shot], 8, 8).repeat(14, 0).repeat(14, 1)
        return 0.7 * made_up.crop(person, shot) + 0.3 * light

    for person, shot in np.ndindex(6, 2):
        made_up.save(Path(f"album/person{person}/{shot}.png"), shot_of(person, shot))
    for person in (0, 1, 8):
        made_up.save(Path(f"visitors/person{person}/0.png"), shot_of(person, 2))
    for person in (1, 8):
        made_up.save(Path(f"guests/guest{person}/0.png"), shot_of(person, 3))
    for number in range(12):
        made_up.save(Path(f"walls/{number}.png"), np.full((112, 112, 3), 4 * number))
    stack = [
        keras.layers.Rescaling(1 / 127.5, -1),
        keras.layers.AveragePooling2D(14),
        keras.layers.Conv2D(8, 3, padding="same", activation="tanh"),
        keras.layers.Conv2D(4, 2, strides=2),
        keras.layers.Flatten(),
    ]
    keras.Sequential([keras.Input((112, 112, 3)), *stack]).save("embedder.keras")


def tone(hundreds, seconds=1.2, level=0.3):
    """Of so many hundred hertz. It repeats in every frame, so that the report's spectrograms are small."""
    return level * np.sin(2 * np.pi * 100 * hundreds * np.arange(round(16_000 * seconds)) / 16_000)


def write_tones():
    """Low and high calls, with a faint whine as their noise, and a recording that has one call of each."""
    sounds = {f"calls/low/{x}.flac": tone(x) for x in range(3, 13)}
    sounds |= {f"calls/high/{x}.flac": tone(x) for x in range(25, 35)}
    sounds |= {f"whine/{x}.flac": tone(x, level=0.001) for x in range(60, 66)}
    sounds |= {"new_calls/low/0.flac": tone(7.5), "new_calls/high/0.flac": tone(29.5)}
    sounds |= {f"whistles/{x}.flac": tone(x) for x in (50, 70)}
    pause = tone(62, seconds=3, level=0.001)
    sounds["night.flac"] = np.concatenate([pause, tone(29.5, seconds=4), pause, tone(7.5, seconds=4), pause])
    for name, samples in sounds.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(name, samples, 16_000)


def coarsen(model):
    """Random weights of a few values compress well."""
    file = model / "model.safetensors"
    save_file({name: np.round(64 * x) / 64 for name, x in load_file(file).items()}, file)


def interrupt(command):
    """Presses Ctrl-C just after the first checkpoint."""
    checkpoints = importlib.import_module("dbt_tf.runs.checkpoints")
    save = checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with mock.patch.object(checkpoints, "save", save_and_stop), contextlib.suppress(SystemExit):
        run(command)


def cut_short(name, command):
    """Leaves the folder as a kill after the first checkpoint would. Returns the unbroken run's weights."""
    run(command)
    first, last = sorted(Path(name).glob("checkpoints/*"))
    with np.load(last) as arrays:
        norms = {key: float(np.linalg.norm(arrays[key])) for key in arrays if key != "progress"}
    for path in list(Path(name).rglob("*.*")):
        if path != first and path.name not in ("recipe.json", "examples.npz", "origin.json"):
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


def save_gated():
    """Returns its rows for real inputs and for noise, without and with the early exit."""
    x, y = networks.rows([0, 1, 2, 3, -1] * 40)
    real = np.flatnonzero(y != -1)
    model = networks.dbt(head_width=4)
    model.compile(keras.optimizers.Adam(0.01), networks.cross_entropy())
    model.fit(x, y, epochs=5, verbose=0)
    train, validation = ((x[half], y[half]) for half in np.split(real, 2))
    dbt_tf.gate(model, train=train, validation=validation, class_names=list("abcd")).save("gated")
    np.save("arrays.npy", x[:10])
    return [dbt_tf.load("gated").predict(x[:10], early_exit=early) for early in (False, True)]


def make_origins_relative():
    """Absolute paths would name this machine's folders, and lead nowhere on any other."""
    for origin in Path().rglob("origin.json"):
        origin.write_text(origin.read_text().replace(str(Path.cwd()), "."))


def kept(member):
    """Without the owner, the logs that name the host, and the large pictures that no code reads."""
    if member.name.endswith(("tensorboard", ".html", "contact_sheet.png", "figure-7.png")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(archive):
    keras.utils.set_random_seed(0)
    write_inputs()
    write_people()
    write_tones()
    finder = importlib.import_module("dbt_tf.deploy.faces.finder")
    face = finder.Face(np.array([0, 0, 112, 112]), np.array(made_up.TEMPLATE))
    with mock.patch.object(finder.FaceFinder, "sure", lambda _, photos, *__: [[face]] * len(photos)):
        for command in MADE.values():
            run(command)
    run(UNFINISHED)
    unbroken = json.loads(run("dbt_tf predict unfinished photos/test --format json"))
    shutil.rmtree("unfinished")
    interrupt(UNFINISHED)
    for file, flags in EXPORTS.items():
        run(f"dbt_tf export {flags} --out {file}")
    cut = {name: f"{command} steps=4 checkpoint_every=2" for name, command in CUT_SHORT.items()}
    for trial, accuracy in zip(
        plan.REPLICATE.named("*/speakers/*/seed-[01]"), (0.5, 0.6, 0.7, 0.9), strict=True
    ):
        ledger.append(Path("scores.jsonl"), trial, {"test/accuracy": accuracy}, training_seconds=1.0)
    record = {
        "commands": MADE | cut | {"unfinished": UNFINISHED},
        "printed": {command: run(command) for command in ASKED},
        "weights": {name: cut_short(name, command) for name, command in cut.items()},
        "models": save_models(),
        "evaluated": {name: (command, run(command)) for name, command in EVALUATED.items()},
        "rows": {
            model: {x: json.loads(run(f"dbt_tf predict {model} {x} --format json")) for x in arguments}
            for model, arguments in PREDICTED.items()
        },
        "unbroken": unbroken,
        "gated": save_gated(),
    }
    make_origins_relative()
    Path("record.json").write_text(json.dumps(record, indent=1))
    with tarfile.open(archive, "w:xz", preset=9) as tar:
        tar.add(".", filter=kept)


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    os.chdir(folder := tempfile.mkdtemp())
    with networks.narrowed():
        main(archive)
    shutil.rmtree(folder)
