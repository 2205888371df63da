"""Compares MTCNN's landmarks with published ones."""

from pathlib import Path

import numpy as np

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.lists import NUMBER, Names, read_rows

_FAR_OFF = 0.5  # of the distance between the eyes


def read_landmarks(path: Path, photos: ImageFolder) -> dict[int, np.ndarray]:
    """Five points for some photos, by their numbers."""
    names, landmarks = Names(photos.paths, photos.root), {}
    for row in read_rows(path, rf"\S+( {NUMBER}){{10}}", "a photo's path, and x1 y1 to x5 y5"):
        points = np.array(row.cells[1:], float).reshape(5, 2)
        if (index := names.find(row.cells[0], row)) in landmarks:
            raise row.error(f"{row.cells[0]} is listed twice")
        if (points[0] == points[1]).all():
            raise row.error("the eyes coincide")
        landmarks[index] = points
    return landmarks


def comparison(ours: np.ndarray, reference: dict[int, np.ndarray], photos: ImageFolder) -> list[str]:
    """Lines to print. A photo's error is the mean distance over its five points."""
    compared = [index for index in reference if not np.isnan(ours[index]).any()]
    lines = [f"landmarks compared in {len(compared):,} of the {len(reference):,} listed photos"]
    if not compared:
        return lines
    theirs = np.array([reference[index] for index in compared])
    pixels = np.linalg.norm(ours[compared] - theirs, axis=2).mean(axis=1)
    shares = pixels / np.linalg.norm(theirs[:, 0] - theirs[:, 1], axis=1)
    lines.append(
        f"  median error {np.median(pixels):.2f} pixels, {np.median(shares):.1%} of the eye distance"
    )
    lines.append(f"  mean error {pixels.mean():.2f} pixels, {shares.mean():.1%} of the eye distance")
    if far_off := int((shares > _FAR_OFF).sum()):
        worst = photos.paths[compared[shares.argmax()]]
        lines.append(f"  {far_off:,} off by over half the eye distance; the worst is {worst}")
    return lines
