"""Small data sets in users' layouts, written without the code under test."""

import io
import pickle
import struct
from dataclasses import replace

import av
import numpy as np
import soundfile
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
    check_head=False,
    log_every=2,
    evaluate_every=100,
    checkpoint_every=2,
)


def encoded(pixels, kind="PNG", **options):
    Image.fromarray(np.asarray(pixels, np.uint8)).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def saved_again(pixels, scale, quality):
    """Return an image as it is after being resized and stored as a JPEG."""
    image = Image.fromarray(pixels)
    resized = image.resize((max(1, round(scale * image.width)), max(1, round(scale * image.height))))
    resized.save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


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


def voice(speaker, take, seconds=1.5, rate=16_000):
    """A tone that belongs to the speaker, with half a second of faint hiss in the middle."""
    time = np.arange(round(seconds * rate)) / rate
    tone = 0.3 * np.sin(2 * np.pi * (300 + 500 * speaker) * time + take) * (abs(time - seconds / 2) > 0.25)
    return tone + np.random.default_rng([speaker, take]).normal(0, 3e-4, len(time))


def write_sounds(root, paths, **options):
    """`paths` maps a file to its speaker's number."""
    for take, (path, speaker) in enumerate(paths.items()):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / path, voice(speaker, take, **options), options.get("rate", 16_000))
    return root


def write_with_ffmpeg(path, samples, codec, rate=16_000, container=None, **options):
    with av.open(path, "w", container_options=container) as file:
        stream = file.add_stream(codec, rate, options, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.float32(samples)[None], "flt", "mono")
        frame.rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode()])
    return path


def write_speakers(root):
    return write_sounds(root, {f"s{s}/{take}.wav": s for s in range(3) for take in range(6)})


def write_classes(root, splits=(("train", 10), ("test", 4))):
    for number, (split, each) in enumerate(splits):
        for label, shot in np.ndindex(3, each):
            save(root / split / f"class{label}" / f"{shot}.png", face(label, 100 * number + shot))
    return root


def crop(person, shot):
    """As `face`, at the size of an aligned crop."""
    return face(person, shot).repeat(7, 0).repeat(7, 1)


TEMPLATE = [
    (38.2946, 51.6963),
    (73.5318, 51.5014),
    (56.0252, 71.7366),
    (41.5493, 92.3655),
    (70.7299, 92.2041),
]


def write_ijb(root, name="ijbb", people=4):
    """Each person has a gallery template, 100 + 2p, and a probe, 101 + 2p, of a photo and two video frames.

    A loose crop is `crop` with a margin of its own width.
    """
    faces, points, galleries, probes = [], [], [[], []], []
    for number, (person, side, shot) in enumerate(np.ndindex(people, 2, 3), start=1):
        template, margin = 100 + 2 * person + side, number % 5
        loose = np.pad(crop(person, 3 * side + shot), [(margin, 1), (2 * margin, 1), (0, 0)])
        save(root / "loose_crop" / f"{number}.png", loose)
        faces.append(f"{number}.png {template} {10 * template + min(shot, 1)}")
        coordinates = " ".join(f"{x + 2 * margin:.4f} {y + margin:.4f}" for x, y in TEMPLATE)
        points.append(f"{number}.png {coordinates} {1 - shot / 4}")
        (probes if side else galleries[person % 2]).append(f"{template},{person + 7},img/{number}.jpg")
    header, part = "TEMPLATE_ID,SUBJECT_ID,FILENAME", "S" if name == "ijbb" else "G"
    files = {
        "face_tid_mid.txt": faces,
        "name_5pts_score.txt": points,
        "template_pair_label.txt": [
            f"{100 + 2 * a} {101 + 2 * b} {int(a == b)}" for a, b in np.ndindex(people, people)
        ],
        f"1N_gallery_{part}1.csv": [header, *galleries[0]],
        f"1N_gallery_{part}2.csv": [header, *galleries[1]],
        "1N_probe_mixed.csv": [header, *probes],
    }
    (root / "meta").mkdir()
    for file, lines in files.items():
        (root / "meta" / f"{name}_{file}").write_text("\n".join(lines) + "\n")
    return root


def write_ytf(root):
    """Ten people with videos 0 and 3, and a same and a different pair in each split."""
    lines = ["split number, pair number in split, first name, second name, is same"]
    for person in range(10):
        for video, frame in np.ndindex(2, 2):
            save(
                root / f"P_{person}/{3 * video}/{3 * video}.{frame + 9}.png", crop(person, 2 * video + frame)
            )
        lines.append(f"{person + 1}, 1, P_{person}/0, P_{person}/3, 1")
        lines.append(f"{person + 1}, 2, P_{person}/0, P_{(person + 1) % 10}/3, 0")
    (root / "splits.txt").write_text("\n".join(lines) + "\n")
    return root


def tree(root, paths, texts=()):
    """Files that hold their own path, and files that hold `texts`."""
    for path, text in ({path: path for path in paths.split()} | dict(texts)).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, encoding="utf-8")
    return root
