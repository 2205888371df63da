"""How users name their data. Imports nothing, so that commands can check a flag at once."""

ALIGNED, ALIGNED_FORMAT = "aligned.json", 1  # what data_prep.align leaves beside its crops
TFDS = "tfds:"
SPLIT_NAMES = {
    "train": "train",
    "test": "test",
    **dict.fromkeys(("validation", "val", "valid", "dev"), "validation"),
}
