"""Inputs for a trained model: files, folders, packs, verification files, arrays and datasets."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from dbt_tf.data.folders import list_media
from dbt_tf.data.formats.arrays import Arrays
from dbt_tf.data.formats.audio import FULL_SCALE, Clips, long_sounds
from dbt_tf.data.formats.images import ImageFiles, Images, Pixels
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.data.names import FORMATS, IMAGE, MAX_PIXELS, SOUND, kind_of
from dbt_tf.data.noise.sets import INDEX, open_noise
from dbt_tf.data.screening import Screened, screen_images, screen_in_memory, screen_sounds
from dbt_tf.utils.errors import InputError, shortened
from dbt_tf.utils.keywords import Inputs, LabelledArrays, path_of
from dbt_tf.utils.progress import say, warn

if TYPE_CHECKING:
    import numpy as np
    import tensorflow as tf


ARRAYS = "arrays"
MAX_DATASET_BYTES = 4 << 30

_MOST_CHANNELS = 8  # a shorter row is a sample of each channel, and no sound
_LOUDEST = 2  # a decoder may overshoot


@dataclass(frozen=True)
class Intake:
    """The part of a recipe that says how its inputs are read.

    Args:
        kind: `IMAGE`, `SOUND`, `ARRAYS`, or None if it takes none of these.
        shape, dtype: Those of a batch of arrays.
    """

    kind: str | None
    white: int = 0
    cached_size: int | None = None
    longest_seconds: int = 0
    shape: Sequence[int | None] = ()
    dtype: str = "float32"


def open_inputs(inputs: Inputs, intake: Intake, tolerant: bool = False) -> Screened:
    """Read the inputs through, in the order given, and within a folder by path.

    Args:
        tolerant: Accepts any number of unreadable files, as long as one is readable.
    """
    if is_dataset(inputs):
        inputs, _ = gathered(inputs, intake)
    items = as_items(inputs)
    if not len(items):
        raise InputError("no inputs were given")
    if are_paths(items):
        paths = list(map(path_of, items))
        return open_files(list_files(paths, intake), intake, paths, tolerant)
    return screen_in_memory(open_arrays(items, intake), "the arrays")


def open_labelled(
    data: LabelledArrays, intake: Intake, class_names: list[str], what: str = "labelled"
) -> tuple[Screened, np.ndarray]:
    """Return the inputs of `(x, y)`, or of a dataset of those, with the numbers of their classes.

    A label may be a number, a one-hot row or a class's name. Rows with the label of noise are left out.
    """
    from dbt_tf.modeling.batch import NOISE_LABEL

    x, y = gathered(data, intake) if is_dataset(data) else _pair(data)
    if y is None:
        raise InputError(f"{what}: expected `(x, y)`, or a batched tf.data.Dataset of those")
    rows, labels = open_arrays(as_items(x), intake), _class_numbers(np.asarray(y), class_names, what)
    if len(rows) != len(labels):
        raise InputError(f"{what}: has {len(rows):,} inputs, but {len(labels):,} labels")
    labelled = np.flatnonzero(labels != NOISE_LABEL)
    if not len(labelled):
        raise InputError(f"{what}: has no labelled input")
    if len(labelled) < len(labels):
        warn(f"{what}: left out {len(labels) - len(labelled):,} rows of noise, whose label is {NOISE_LABEL}")
    return screen_in_memory(rows, f"the {what} arrays").select(labelled), labels[labelled]


def as_items(inputs: Inputs) -> Sequence | np.ndarray:
    """Return one path as a list, an array as it is, and anything else as the list of its items."""
    if isinstance(inputs, str | os.PathLike):
        return [inputs]
    if hasattr(inputs, "__array__") or hasattr(inputs, "__array_interface__"):  # the latter is Pillow's
        return np.atleast_1d(np.asarray(inputs))
    if not isinstance(inputs, Iterable):
        raise InputError(f"expected paths, arrays or a tf.data.Dataset. Received: {shortened(repr(inputs))}")
    return list(inputs)


def are_paths(items: Sequence | np.ndarray) -> bool:
    return all(isinstance(item, str | os.PathLike) for item in items)


def is_dataset(inputs: object) -> TypeGuard[tf.data.Dataset]:
    return hasattr(inputs, "element_spec") or hasattr(type(inputs), "num_batches")  # or a PyDataset


def gathered(dataset: tf.data.Dataset, intake: Intake) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the inputs of a dataset as one array, and its labels if it has any."""
    import tensorflow as tf

    from dbt_tf.modeling.batch import LABELLED, is_mixed
    from dbt_tf.modeling.py_datasets import from_py_dataset

    if not isinstance(dataset, tf.data.Dataset):
        dataset = from_py_dataset(dataset)
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("the dataset repeats for ever. Give it without repeat(), or with take()")
    first = dataset.element_spec[0] if isinstance(dataset.element_spec, tuple) else dataset.element_spec
    if (
        intake.kind == ARRAYS
        and isinstance(first, tf.TensorSpec)
        and first.shape.is_compatible_with(intake.shape[1:])
    ):
        dataset = dataset.batch(1)  # it gives single rows
    inputs: list[np.ndarray] = []
    labels: list[np.ndarray] = []
    size = 0
    for batch in dataset.as_numpy_iterator():
        x, *rest = batch if isinstance(batch, tuple) else (batch,)
        x = x[LABELLED] if is_mixed(x) else x
        x, *others = tf.nest.flatten(x)  # as from a dictionary with one name
        if others or not isinstance(x, np.ndarray) or not x.ndim:
            raise InputError("the dataset must give batches of one input: `x`, or `(x, y)`")
        inputs.append(x)
        labels += map(np.atleast_1d, rest[:1])
        size += x.nbytes
        if size > MAX_DATASET_BYTES:
            raise InputError(
                f"the dataset holds over {MAX_DATASET_BYTES >> 30} GiB. A few thousand inputs are enough: "
                "give dataset.take(n)"
            )
    if not inputs:
        raise InputError("the dataset is empty")
    if len({x.shape[1:] for x in inputs}) > 1:
        raise InputError("the dataset's batches differ in shape. Pad them all to one length")
    return np.concatenate(inputs), np.concatenate(labels) if labels else None


def _pair(data: object) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    return (data[0], data[1]) if isinstance(data, tuple | list) and len(data) == 2 else (None, None)


def _class_numbers(y: np.ndarray, class_names: list[str], what: str) -> np.ndarray:
    """Without `class_names`, as for a model that gives embeddings, any whole number is a class."""
    from dbt_tf.data.own import places_among
    from dbt_tf.modeling.batch import NOISE_LABEL

    if y.ndim == 2 and y.shape[1] > 1:
        is_noise = (y == NOISE_LABEL).all(axis=1)
        if not np.allclose(y[~is_noise].sum(axis=1), 1, atol=0.01):
            raise InputError(
                f"{what}: some rows have several labels or none, but a gate needs one class for each"
            )
        y = np.where(is_noise, NOISE_LABEL, y.argmax(axis=1))
    y = y.reshape(-1) if y.ndim < 3 else y
    if y.dtype.kind in "OSU":
        names = [name.decode() if isinstance(name, bytes) else str(name) for name in y.tolist()]
        numbers = places_among(names, class_names)
        wrong = numbers < 0
    else:
        numbers = y.astype(np.int32)
        wrong = (numbers != y) | (numbers < NOISE_LABEL) | (numbers >= (len(class_names) or np.inf))
    if y.ndim != 1 or wrong.any():
        found = repr(y[wrong].tolist()[0]) if y.ndim == 1 else f"an array of shape {y.shape}"
        raise InputError(f"{what}: {found} is not one of the model's {len(class_names):,} classes")
    return numbers


def open_files(files: list[str], intake: Intake, given: list[Path], tolerant: bool) -> Screened:
    """Read the files through that `list_files` found for the paths `given`."""
    source = _source(given)
    screened: Screened
    if intake.kind == IMAGE:
        screened = screen_images(images_in(files, intake, given), intake.cached_size, source, tolerant)
    else:
        screened = screen_sounds(Path(), files, source, tolerant, intake.longest_seconds)
        for note in long_sounds(screened.rows, intake.longest_seconds):
            say(note)
    for note in screened.notes:
        say(note)
    return screened


def images_in(files: list[str], intake: Intake, given: list[Path]) -> Images:
    """Return the images that `list_files` found for the paths `given`, without reading any."""
    return (_packed(given[0]) if _is_pack(given) else ImageFiles(Path(), files)).with_white(intake.white)


def open_arrays(arrays: Sequence | np.ndarray, intake: Intake) -> Pixels | Clips | Arrays:
    """Return arrays as inputs for this intake. A wrong shape, type or range is refused."""
    if intake.kind == IMAGE:
        images = _each(arrays, rank=3)
        for number, image in enumerate(images):
            if image.dtype != np.uint8 or image.shape[2:] != (3,) or not 0 < image.size <= 3 * MAX_PIXELS:
                raise _wrong_array(number, image, "uint8 RGB of shape (height, width, 3)")
        return Pixels(images)
    if intake.kind == SOUND:
        sounds = _each(arrays, rank=1)
        for number, sound in enumerate(sounds):
            is_mono = sound.dtype.kind == "f" and sound.ndim == 1 and len(sound) > _MOST_CHANNELS
            if not (is_mono and np.abs(sound).max() <= _LOUDEST):
                raise _wrong_array(number, sound, "mono floats from -1 to 1, at 16 kHz")
        return Clips([np.float32(FULL_SCALE) * sound.astype(np.float32) for sound in sounds])
    if intake.kind != ARRAYS:
        raise InputError("this run takes neither images nor sound")
    if not isinstance(arrays, np.ndarray) and len(set(map(np.shape, arrays))) > 1:
        raise InputError("the inputs differ in shape. Give one batch of inputs, without labels")
    return Arrays(_batch_for(intake, np.asarray(arrays)))


def _each(arrays: Sequence | np.ndarray, rank: int) -> list[np.ndarray]:
    """Return one array, or several in a list or along a first axis, as a list."""
    is_single = isinstance(arrays, np.ndarray) and arrays.ndim <= rank
    return [np.asarray(row) for row in ([arrays] if is_single else arrays)]


def _batch_for(intake: Intake, values: np.ndarray) -> np.ndarray:
    """Return a batch in the model's type. As in Keras, a last axis of one may be left out."""
    shape = tuple(intake.shape)
    if values.ndim == len(shape) - 1 and shape[-1] == 1 and values.shape[-1] != 1:
        values = values[..., None]
    fits = values.ndim == len(shape) and all(x in (None, y) for x, y in zip(shape, values.shape, strict=True))
    if values.dtype.kind not in "biuf" or not fits:
        raise InputError(
            f"the model takes a batch of shape {shape}. Received: {values.dtype} of {values.shape}"
        )
    if not np.isfinite(values).all():
        raise InputError("the inputs hold values that are not finite")
    return values.astype(intake.dtype, copy=False)


def _wrong_array(number: int, array: np.ndarray, expected: str) -> InputError:
    return InputError(f"array {number}: has {array.dtype} of shape {array.shape}. Expected {expected}")


def _source(paths: Sequence[Path]) -> str:
    return str(paths[0]) if len(paths) == 1 else f"{paths[0]} and so on"


def _is_pack(paths: Sequence[Path]) -> bool:
    """Return whether the paths are one verification file, pack or set of noise."""
    path = paths[0]
    is_bin = path.suffix.lower() == ".bin" and path.is_file()
    return len(paths) == 1 and (is_bin or (path / "train.rec").exists() or (path / INDEX).exists())


def _packed(path: Path) -> Images:
    if path.is_file():
        from dbt_tf.data.formats.pairs import read_bin

        return read_bin(path).images
    return Pack(path / "train.rec") if (path / "train.rec").exists() else open_noise(path).whole


def list_files(paths: Sequence[Path], intake: Intake, with_videos: bool = False) -> list[str]:
    """Return these files, and those that the model takes in these folders. A pack stands for its images."""
    files, kind = [], intake.kind
    if kind is None or kind == ARRAYS:
        raise InputError(
            f"{_source(paths)}: this model takes neither image nor sound files, but arrays, as in `fit`"
        )
    if kind == IMAGE and _is_pack(paths):
        return [str(paths[0])]
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if path.is_dir():
            names = list_media(path, kind, with_videos)
            files += [(path / name).as_posix() for name in names]
        elif kind_of(path.name) in (kind, None):
            files.append(str(path))
        else:
            raise InputError(f"{path}: this model takes {kind} files ({FORMATS[kind]})")
    return files
