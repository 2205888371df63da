"""Opens a model on an older Keras than saved it. Keras writes every option, and refuses any that it lacks."""

import json
import shutil
import tempfile
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import keras

from dbt_tf.utils.errors import InputError

# What Keras 3.13 lacks of 3.16, with the values that turn each option off.
_LATER_OPTIONS = {
    **dict.fromkeys(["input_axes", "output_axes", "renorm_clipping", "sliding_window", "ignore_class"]),
    **{"renorm": False, "renorm_momentum": 0.99, "use_gate": False, "label_smoothing": 0.0},
}
_HAS_THEM = tuple(map(int, keras.__version__.split(".")[:2])) >= (3, 16)
_CONFIG, _MAX_BYTES = "config.json", 4 << 30


def load_model(path: Path | str) -> keras.Model:
    """Without its optimiser. It runs no code from the file."""
    load = partial(keras.saving.load_model, compile=False, safe_mode=True)
    if _HAS_THEM:
        return load(path)
    with tempfile.TemporaryDirectory() as scratch:
        return load(_rewritten(path, Path(scratch, "model.keras")))


def without_later_options(config: Any) -> Any:
    """A serialised object, less the options of Keras's own classes that are off and that 3.13 lacks."""
    match config:
        case {"module": str(module), "config": dict(options)} if module.partition(".")[0] == "keras":
            kept = {name: x for name, x in options.items() if _LATER_OPTIONS.get(name, ...) != x}
            return config | {"config": without_later_options(kept)}
        case dict():
            return {key: without_later_options(x) for key, x in config.items()}
        case list():
            return list(map(without_later_options, config))
    return config


def _rewritten(path: Path | str, copy: Path) -> Path:
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy, "w") as new:
        if sum(member.file_size for member in old.infolist()) > _MAX_BYTES:
            raise InputError(f"it unpacks to over {_MAX_BYTES >> 30} GiB, which needs Keras 3.16")
        new.writestr(_CONFIG, json.dumps(without_later_options(json.loads(old.read(_CONFIG)))))
        for name in set(old.namelist()) - {_CONFIG}:
            with old.open(name) as source, new.open(name, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target)
    return copy
