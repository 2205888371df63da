"""Measures the search for near copies: what it merges in folders of images, what it finds, and its time.

    python -m experiments.benchmarks.copies animal_faces caltech101 lfw_photos cifar10

Every merged pair is named, as a real folder may hold real copies.
"""

import io
import time
from pathlib import Path

import numpy as np
from PIL import Image

from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.data.copies import near_copies, thumbnail
from dbt_tf.data.folders import ImageFolder

_COPIED = 200
_SCALES_AND_QUALITIES = ((2, 75), (1, 75), (1, 30), (0.75, 75), (0.5, 75), (0.5, 30), (0.25, 60))


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("experiments.benchmarks.copies", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    for folder in parser.parse_args(argv).folders:
        images = ImageFolder(folder)
        thumbnails = np.stack([thumbnail(images.decode(row)) for row in range(len(images))])
        start = time.perf_counter()
        originals = near_copies(thumbnails)
        merged = np.flatnonzero(originals != np.arange(len(images)))
        print(f"{folder}: {len(merged):,} of {len(images):,} merged, in {time.perf_counter() - start:.1f} s")
        for row in merged:
            print(f"  {images.paths[row]} with {images.paths[originals[row]]}")
        copied = np.random.default_rng(0).permutation(len(images))[:_COPIED]
        for scale, quality in _SCALES_AND_QUALITIES:
            copies = [thumbnail(saved_again(images.decode(row), scale, quality)) for row in copied]
            numbers = near_copies(np.concatenate([thumbnails, copies]))
            found = np.mean(numbers[copied] == numbers[len(images) :])
            print(f"  at {scale} times the size and JPEG quality {quality}: {found:.1%} of copies found")


def saved_again(pixels: np.ndarray, scale: float, quality: int) -> np.ndarray:
    image = Image.fromarray(pixels)
    resized = image.resize((max(1, round(scale * image.width)), max(1, round(scale * image.height))))
    resized.save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


if __name__ == "__main__":
    main()
