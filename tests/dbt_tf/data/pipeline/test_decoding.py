import sys
import threading

import numpy as np
import pytest
import tensorflow as tf
from made_up import MAGIC, chunk, encoded, record, texture, write_chunks
from PIL import Image

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import Chain, Images
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.data.pipeline import streams
from dbt_tf.data.pipeline.python_calls import reader_errors
from dbt_tf.utils.errors import InputError


def jpeg(seed, side=16, **options):
    return encoded(texture(seed, side, side), "JPEG", **options)


def pack(path, images):
    return Pack(
        write_chunks(path, {n: chunk(record([n, 7] if n % 2 else n, x)) for n, x in enumerate(images)})
    )


def decoded(images, indices, size=16):
    with reader_errors():
        batches = tf.data.Dataset.from_tensors(np.array(indices, np.int64)).map(streams.decoder(images, size))
        return batches.get_single_element().numpy()


def test_tensorflow_gives_opencvs_pixels_from_more_shards_than_are_opened_at_once(tmp_path, monkeypatch):
    shards = [pack(tmp_path / f"{n}.rec", [jpeg([n, k], subsampling=k) for k in range(3)]) for n in range(40)]
    images, chosen = (
        Chain(shards).select(np.arange(120)[::-1]),
        np.random.default_rng(0).integers(120, size=90),
    )
    expected = images.load(chosen, 16)
    monkeypatch.setattr(Images, "load", None)
    np.testing.assert_array_equal(decoded(images, chosen), expected)


def turned():
    (exif := Image.Exif())[0x0112] = 6
    return jpeg(1, exif=exif)


@pytest.mark.parametrize(
    "odd", [turned(), jpeg(1, side=24), encoded(texture(1)), jpeg(1, progressive=True)], ids=len
)
def test_a_record_of_another_kind_is_read_as_ever(tmp_path, odd):
    images = pack(tmp_path / "a.rec", [jpeg(0), odd])
    for chosen in ([0, 1, 0], [1]):
        np.testing.assert_array_equal(decoded(images, chosen), images.load(chosen, 16))


def test_a_record_in_pieces_is_read_whole(tmp_path):
    data = record(1, jpeg(1, comment=b"x" * 4 + MAGIC))
    first, last = data.split(MAGIC)
    images = Pack(
        write_chunks(tmp_path / "a.rec", {0: chunk(record(0, jpeg(0))), 1: chunk(first, 1) + chunk(last, 3)})
    )
    np.testing.assert_array_equal(decoded(images, [1, 0]), images.load([1, 0], 16))


@pytest.mark.parametrize("bad", [jpeg(1)[:-90], jpeg(1)[:200] + b"\xff\xd9"], ids=["cut short", "no scan"])
def test_a_damaged_record_is_named(tmp_path, bad):
    with pytest.raises(InputError, match=r"a\.rec record 1: not a readable image"):
        decoded(pack(tmp_path / "a.rec", [jpeg(0), bad]), [0, 1])


def test_the_python_that_runs_does_not_grow_with_the_batch(tmp_path, monkeypatch):
    images, counts = pack(tmp_path / "a.rec", [jpeg(0)] * 32), []
    real, calls = tf.numpy_function, threading.local()

    def counted(function, *args, **options):
        def run(*values):
            calls.count = 0
            sys.setprofile(lambda *_: setattr(calls, "count", calls.count + 1))
            result = function(*values)
            sys.setprofile(None)
            counts.append(calls.count)
            return result

        return real(run, *args, **options)

    monkeypatch.setattr(tf, "numpy_function", counted)
    for rows in (2, 32):
        decoded(images, range(rows))
    assert len(counts) == 2
    assert counts[0] == counts[1]


@pytest.mark.parametrize(("room", "reads"), [(40 * 8 * 8 * 3, 3), (40 * 8 * 8 * 3 - 1, 5)])
def test_images_that_fit_in_memory_are_decoded_once(noise, monkeypatch, room, reads):
    images, seen = ImageFolder(noise), []
    expected, read = images.load([3, 9], 8), images.read
    monkeypatch.setattr("dbt_tf.data.formats.images.MAX_CACHED_BYTES", room)
    monkeypatch.setattr(images, "read", lambda index: seen.append(index) or read(index))
    decode = streams.decoder(images, 8)
    decode(np.array([9, 3, 5]))
    np.testing.assert_array_equal(decode(np.array([3, 9])), expected)
    assert len(seen) == reads
