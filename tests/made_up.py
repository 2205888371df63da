"""Small data sets in users' layouts, written without the code under test."""

import io
import pickle
import struct
from dataclasses import replace

import numpy as np
from PIL import Image

from experiments.face_ms1mv2 import SMALL

MAGIC = bytes.fromhex("0a23d7ce")
PEOPLE, EACH = 24, 4
TINY = replace(
    SMALL,
    image_size=16,
    embedding_size=16,
    batch_size=8,
    steps=4,
    learning_rate=0.01,
    decay_at=(3,),
    warmup_steps=0,
    validation_share=0.4,
    log_every=2,
    evaluate_every=100,
    checkpoint_every=2,
)


def encoded(pixels, kind="PNG", **options):
    Image.fromarray(np.asarray(pixels, np.uint8)).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, np.uint8)).save(path)


def texture(seed, height=16, width=16):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def face(person, shot):
    """Blocks of colour that belong to the person, with a little grain that belongs to the shot."""
    return 0.9 * texture([1, person], 4, 4).repeat(4, 0).repeat(4, 1) + 0.1 * texture([2, person, shot])


def chunk(data, flag=0):
    return MAGIC + struct.pack("<I", flag << 29 | len(data)) + data + bytes(-len(data) % 4)


def record(label, image=b""):
    """`label` is a number, or a list for a label array."""
    if isinstance(label, list):
        return struct.pack(f"<IfQQ{len(label)}f", len(label), 0, 0, 0, *label) + image
    return struct.pack("<IfQQ", 0, label, 0, 0) + image


def write_chunks(path, chunks_by_key):
    path.parent.mkdir(parents=True, exist_ok=True)
    offsets = np.cumsum([0, *map(len, chunks_by_key.values())])
    path.write_bytes(b"".join(chunks_by_key.values()))
    path.with_suffix(".idx").write_text("".join(map("{}\t{}\n".format, chunks_by_key, offsets)))
    return path


def write_faces(folder):
    """As InsightFace does: the images, then the header under key 0, then a record for each person."""
    images = PEOPLE * EACH
    records = {1 + n: record(n // EACH, encoded(face(*divmod(n, EACH)))) for n in range(images)}
    records[0] = record([images + 1, images + 1 + PEOPLE])
    records |= {images + 1 + p: record([1 + p * EACH, 1 + (p + 1) * EACH]) for p in range(PEOPLE)}
    write_chunks(folder / "train.rec", {key: chunk(data) for key, data in records.items()})

    same = [True, False] * 10
    shots = [face(100 + n + 50 * (shot and not s), shot) for n, s in enumerate(same) for shot in (0, 1)]
    (folder / "lfw.bin").write_bytes(pickle.dumps((list(map(encoded, shots)), same)))
    return folder


def write_noise(folder, count=40):
    for number in range(count):
        save(folder / f"{number:03d}.png", texture([3, number], 20, 24))
    return folder
