"""Cuts runs short on data that the first release read otherwise than we do. Use as `../make.py`."""

import json
import os
import runpy
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import keras
import made_up
import numpy as np
import soundfile
from keras import layers

TINY = "--set split=1 batch_size=4 head_width=4 steps=4 checkpoint_every=2"
RUNS = {
    "gif": f"photos --noise scenes --backbone tiny.keras {TINY}",
    "is_valid": f"list.csv --backbone tiny.keras {TINY}",
    "frozen": f"list.csv --backbone frozen.keras {TINY}",
    "narrow": f"narrow_voices --noise hiss --backbone ear.keras {TINY} frames=65",
    "inverted": f"voices --noise hiss --backbone ear.keras {TINY} frames=65",
}


def write_inputs():
    photos = made_up.write_classes(Path("photos"), [("", 5)])
    rows = [f"{x},{x.parent.name},{x.stem == '0'}" for x in sorted(photos.rglob("*.png"))]
    Path("list.csv").write_text("\n".join(["path,label,is_valid", *rows]))
    for folder in (photos / "class0", made_up.write_noise(Path("scenes"), 4)):
        made_up.save(folder / "stray.gif", made_up.texture(len(folder.name)))
    takes = {f"s{s}/{take}.flac": s for s in range(2) for take in range(4)}
    made_up.write_sounds(Path("narrow_voices"), takes, seconds=0.7, rate=8000)
    made_up.write_sounds(Path("voices"), takes, seconds=0.7)
    soundfile.write("voices/s0/inverted.flac", np.outer(made_up.voice(0, 9, 0.7), [1, -0.9]), 16_000)
    made_up.write_sounds(Path("hiss"), {f"{take}.flac": 9 for take in range(3)}, seconds=0.7)
    for name, shape in {"tiny": (16, 16, 3), "frozen": (16, 16, 3), "ear": (257, None, 1)}.items():
        stack = [layers.Conv2D(4, 3, trainable=name != "frozen"), layers.Conv2D(4, 3)]
        keras.Sequential([keras.Input(shape), *stack]).save(f"{name}.keras")


if __name__ == "__main__":
    archive, shared = Path(sys.argv[1]).resolve(), runpy.run_path(Path(__file__).parents[1] / "make.py")
    os.chdir(folder := tempfile.mkdtemp())
    write_inputs()
    commands = {name: f"dbt_tf train --out {name} {flags}" for name, flags in RUNS.items()}
    weights = {name: shared["cut_short"](name, command) for name, command in commands.items()}
    Path("record.json").write_text(json.dumps({"commands": commands, "weights": weights}, indent=1))
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(".", filter=shared["kept"])
    shutil.rmtree(folder)
