"""Recognises how users name their data. Imports no library, so that commands can check a flag at once."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

ALIGNED = "aligned.json"  # what data_prep.align leaves beside its crops
ALIGNED_FORMAT = 1
MAX_PIXELS = 100_000_000
TFDS = "tfds:"

IMAGE, SOUND = "image", "sound"
FORMATS = {
    IMAGE: "JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP, TIFF, PPM",
    SOUND: "WAV, FLAC, MP3, M4A, Ogg, Opus, AIFF, AU",
}
_ENDINGS = {
    IMAGE: "avif bmp gif heic heif jfif jpeg jpg pgm png ppm tif tiff webp",
    SOUND: "aac aif aiff au flac m4a mp3 oga ogg opus wav",
}
_VIDEO_ENDINGS = (".3gp", ".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv")
_KINDS = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings.split()}

SPLIT_NAMES = {
    "train": "train",
    "test": "test",
    **dict.fromkeys(("validation", "val", "valid", "dev"), "validation"),
}
SPLITS = {**SPLIT_NAMES, "training": "train", "testing": "test"}
_SPLIT_WORDS = {**SPLITS, **dict.fromkeys(("eval", "evaluate", "evaluation", "holdout"), "test")}
_SPLIT_WORD = re.compile(f"({'|'.join(_SPLIT_WORDS)})(?:val|set|data|images)?")
_STORAGE = """annotations audio augmented batch clips color colour data dataset files fold grayscale images
img imgs jpeg jpg masks original part png processed raw resized segmented shard thumbnails wav wavs"""
STORAGE_WORDS = frozenset(_STORAGE.split())  # say how files are stored, and seldom what they show
_BESIDE_A_SPLIT = STORAGE_WORDS | {"image", "label", "labels", "list", "metadata", "set", "split"}


def is_tfds(data: Path) -> bool:
    """Return whether `data` is `tfds:NAME`, or the folder of a prepared TFDS dataset."""
    return str(data).startswith(TFDS) or (data / "dataset_info.json").exists()


def kind_of(path: str) -> str | None:
    """Return `IMAGE` or `SOUND` by the file's extension, or None for any other file."""
    _, dot, ending = path.rpartition(".")
    return _KINDS.get(ending.lower()) if dot else None


def is_video(path: str) -> bool:
    """Return whether the file's extension is a video's. Only `predict` reads those, so they are no kind."""
    return path.lower().endswith(_VIDEO_ENDINGS)


def shared_depth(folders: Iterable[Sequence[str]]) -> int:
    """Return how many leading components all these paths have in common."""
    return len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))


def words(name: str) -> list[str]:
    """Return the lower-case words of a name such as `seg_train`, `Training Data` or `TrainImages2`."""
    without_camel_case = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+", without_camel_case.lower())


def split_in(name: str) -> str | None:
    """Return the split that a name such as `seg_train` mentions, or None unless there is exactly one."""
    matches = map(_SPLIT_WORD.fullmatch, words(name))
    found = {_SPLIT_WORDS[match[1]] for match in matches if match}
    return found.pop() if len(found) == 1 else None


def splits_named(names: Iterable[str]) -> dict[str, str]:
    """Return the split of each name that is a split's, unlike `bullet_train` and `test_tube`.

    Such a name has no other subject, as `val` or `Training Images`, or shares its subject with the name of
    another split, as `seg_train` does with `seg_test`.
    """
    by_subject: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in names:
        if split := split_in(name):
            subject = (word for word in words(name) if word not in _BESIDE_A_SPLIT and not split_in(word))
            by_subject[tuple(subject)][name] = split
    found = {}
    for subject_words, splits in by_subject.items():
        if not subject_words or len(set(splits.values())) > 1:
            found.update(splits)
    return found


def is_storage(name: str) -> bool:
    """Return whether a folder's name says only how its files are stored, as `JPEGImages` or `train_img`."""
    found = words(name)
    return bool(found) and all(word in STORAGE_WORDS or word == "image" or split_in(word) for word in found)
