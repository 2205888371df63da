"""How users name their data. Imports nothing, so that commands can check a flag at once."""

TFDS = "tfds:"
SPLIT_NAMES = {
    "train": "train",
    "test": "test",
    **dict.fromkeys(("validation", "val", "valid", "dev"), "validation"),
}
