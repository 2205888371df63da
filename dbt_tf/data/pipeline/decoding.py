"""Turns the indices of a training batch into pixels, by the quickest of two ways that agree.

Aligned faces and mined noise are JPEGs at the model's size, which TensorFlow decodes without Python. Other
images go through `Images.load`, and only once if they all fit in memory.
"""

import re
import struct
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from io import FileIO
from operator import itemgetter

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.images import Cached, Images
from dbt_tf.data.pipeline.python_calls import call_reader

_MOST_OPEN_FILES = 32  # for each batch that is being read


def decoder(images: Images, size: int) -> Callable[[tf.Tensor], tf.Tensor]:
    """Return a function for `Dataset.map`, which does `images.load` for a tensor of indices."""
    if images.packed and (plain := _plain_jpeg(size)).match(images.read(0)):
        return lambda indices: _decode_jpegs(images, indices, size, plain)
    if Cached.fits(images, size):
        images = Cached.of(images, size)
    return lambda indices: call_reader(lambda chosen: images.load(chosen, size), [indices], tf.uint8)


def _plain_jpeg(size: int) -> re.Pattern[bytes]:
    """Match a whole, square colour JPEG as libjpeg writes it: with no EXIF block that could turn it."""
    start, tables = rb"\xff\xd8\xff\xe0\x00\x10.{14}", rb"(?:\xff\xdb\x00\x43.{65}){1,3}"
    frame = re.escape(b"\xff\xc0\x00\x11\x08" + struct.pack(">HH", size, size) + b"\x03")
    return re.compile(start + tables + frame + rb".*+(?<=\xff\xd9)", re.DOTALL)


def _decode_jpegs(images: Images, indices: tf.Tensor, size: int, plain: re.Pattern[bytes]) -> tf.Tensor:
    def read(chosen: np.ndarray) -> np.ndarray:
        return np.array(list(filter(plain.match, _read(images.extents(chosen)))), object)

    def decode(jpeg: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.io.decode_jpeg(jpeg, 3, dct_method="INTEGER_ACCURATE"), [size, size, 3])

    jpegs = tf.ensure_shape(call_reader(read, [indices], tf.string), [None])
    rows = tf.size(indices, tf.int64)
    # Only a dataset can catch an error. With an element for each record, it would take half as long again.
    decode_all = partial(tf.map_fn, decode, fn_output_signature=tf.uint8)
    whole = tf.data.Dataset.from_tensors(jpegs).map(decode_all).ignore_errors()
    nothing = tf.data.Dataset.from_tensors(tf.zeros([0, size, size, 3], tf.uint8))
    pixels = whole.concatenate(nothing).take(1).get_single_element()
    # A batch with a record of another kind goes the general way, which reads that record or names it.
    return tf.cond(
        tf.shape(pixels, tf.int64)[0] == rows,
        lambda: pixels,
        lambda: call_reader(lambda x: images.load(x, size), [indices], tf.uint8),
    )


def _read(extents: np.ndarray) -> list[bytes]:
    """Return the bytes of each extent. TensorFlow cannot read at an offset, and `map` runs no Python."""
    records: list[bytes] = []
    for first in range(0, len(extents), _MOST_OPEN_FILES):
        paths, starts, lengths = zip(*extents[first : first + _MOST_OPEN_FILES].tolist(), strict=True)
        with ExitStack() as stack:
            opened = {path: stack.enter_context(FileIO(path)) for path in set(paths)}
            files = list(map(opened.__getitem__, paths))
            seeks, reads = map(FileIO.seek, files, starts), map(FileIO.read, files, lengths)
            records += map(itemgetter(1), zip(seeks, reads, strict=True))  # in turns: Windows has no `pread`
    return records
