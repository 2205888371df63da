"""Draws contact sheets: samples of a noise set to look at, each patch captioned with its photo's folder."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from data_prep.mining.patches import HARD_NEGATIVE
from dbt_tf.data.formats.images import Images, encode, grid
from dbt_tf.utils.files import write_bytes

_COLUMNS = 16
_TILE_SIDE = 96
_CAPTION_HEIGHT = 14
_MAX_BACKGROUND = 160
_MAX_HARD = 1600


def write_contact_sheets(folder: Path, patches: Images) -> None:
    """Write a sheet of background patches, and a longer one of hard negatives, where a face could hide."""
    with (folder / "manifest.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    hard = np.array([row["kind"] == HARD_NEGATIVE for row in rows], bool)
    sheets = [("contact_sheet.png", ~hard, _MAX_BACKGROUND), ("hard_negatives.png", hard, _MAX_HARD)]
    for name, members, limit in sheets:
        if not members.any():
            continue
        shown = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(members))[:limit])
        captions = [Path(rows[index]["source"]).parent.name for index in shown]
        tiles = np.stack(list(map(_captioned, patches.load(shown, _TILE_SIDE), captions)))
        write_bytes(folder / name, encode(grid(tiles, _COLUMNS), ".png"))


def _captioned(pixels: np.ndarray, caption: str) -> np.ndarray:
    tile = Image.fromarray(np.pad(pixels, [(0, _CAPTION_HEIGHT), (0, 0), (0, 0)], constant_values=255))
    ImageDraw.Draw(tile).text((1, _TILE_SIDE), caption, fill="black")
    return np.asarray(tile)
