"""Contact sheets: a sample of a noise set to look at, each patch captioned with its photo's folder."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from data_prep.mining.patches import HARD_NEGATIVE
from dbt_tf.data.formats.images import Images, encode, grid
from dbt_tf.utils.files import write_bytes

_COLUMNS, _TILE, _CAPTION = 16, 96, 14
_MOST_BACKGROUND, _MOST_HARD = 160, 1600


def write_contact_sheets(folder: Path, patches: Images) -> None:
    """Hard negatives get a longer sheet of their own: that is where a real face would hide."""
    with (folder / "manifest.csv").open(newline="", encoding="utf-8") as file:
        rows = [(row["kind"] == HARD_NEGATIVE, row["source"]) for row in csv.DictReader(file)]
    hard = np.array([is_hard for is_hard, _ in rows], bool)
    sheets = [("contact_sheet.png", ~hard, _MOST_BACKGROUND), ("hard_negatives.png", hard, _MOST_HARD)]
    for name, members, most in sheets:
        if not members.any():
            continue
        shown = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(members))[:most])
        captions = [Path(rows[index][1]).parent.name for index in shown]
        tiles = np.stack(list(map(_captioned, patches.load(shown, _TILE), captions)))
        write_bytes(folder / name, encode(grid(tiles, _COLUMNS), ".png"))


def _captioned(pixels: np.ndarray, caption: str) -> np.ndarray:
    tile = Image.fromarray(np.pad(pixels, [(0, _CAPTION), (0, 0), (0, 0)], constant_values=255))
    ImageDraw.Draw(tile).text((1, _TILE), caption, fill="black")
    return np.asarray(tile)
