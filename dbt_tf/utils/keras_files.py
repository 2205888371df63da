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

# The options that Keras 3.16 writes and 3.13 lacks, each with the value that turns it off.
_LATER_OPTIONS = {
    "ignore_class": None,
    "input_axes": None,
    "label_smoothing": 0.0,
    "output_axes": None,
    "renorm": False,
    "renorm_clipping": None,
    "renorm_momentum": 0.99,
    "sliding_window": None,
    "use_gate": False,
}
_HAS_THEM = tuple(map(int, keras.__version__.split(".")[:2])) >= (3, 16)
_CONFIG = "config.json"
_MAX_BYTES = 4 << 30


def load_model(path: Path | str) -> keras.Model:
    """Load a `.keras` file without its optimiser, and without running any code from the file."""
    load = partial(keras.saving.load_model, compile=False, safe_mode=True)
    if _HAS_THEM:
        return load(path)
    with tempfile.TemporaryDirectory() as scratch:
        return load(_copy_without_later_options(path, Path(scratch, "model.keras")))


def without_later_options(config: Any) -> Any:
    """Return a serialised object without the options of Keras's classes that are off and that 3.13 lacks."""
    match config:
        case {"module": str(module), "config": dict(options)} if module.partition(".")[0] == "keras":
            kept = {
                name: value for name, value in options.items() if not _is_unused_later_option(name, value)
            }
            return config | {"config": without_later_options(kept)}
        case dict():
            return {key: without_later_options(x) for key, x in config.items()}
        case list():
            return list(map(without_later_options, config))
    return config


def _is_unused_later_option(name: str, value: object) -> bool:
    return name in _LATER_OPTIONS and value == _LATER_OPTIONS[name]


def _copy_without_later_options(path: Path | str, copy: Path) -> Path:
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy, "w") as new:
        if sum(member.file_size for member in old.infolist()) > _MAX_BYTES:
            raise InputError(f"it unpacks to over {_MAX_BYTES >> 30} GiB, which needs Keras 3.16")
        config = without_later_options(json.loads(old.read(_CONFIG)))
        new.writestr(_CONFIG, json.dumps(config))
        for name in set(old.namelist()) - {_CONFIG}:
            with old.open(name) as source, new.open(name, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target)
    return copy
