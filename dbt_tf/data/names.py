"""How users name their data. Imports no library, so that commands can check a flag at once."""

from pathlib import Path

ALIGNED, ALIGNED_FORMAT = "aligned.json", 1  # what data_prep.align leaves beside its crops
IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
MAX_PIXELS = 100_000_000
TFDS = "tfds:"
SPLIT_NAMES = {
    "train": "train",
    "test": "test",
    **dict.fromkeys(("validation", "val", "valid", "dev"), "validation"),
}


def is_tfds(data: Path) -> bool:
    """True for `tfds:NAME`, and for the folder of a prepared set."""
    return str(data).startswith(TFDS) or (data / "dataset_info.json").exists()
