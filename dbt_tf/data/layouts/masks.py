"""Tells segmentation masks, which many downloads bring along, from the images that they belong to."""

import re
from collections.abc import Sequence

from dbt_tf.data.names import CONTAINERS, words

_FOLDER = re.compile(r"(^|/)(masks|trimaps|segmentation[^/]*|ground.?truth)/", re.IGNORECASE)
_NAME = re.compile(r"([^/]+)[ _-](mask|segmentation)(_\d)?\.(png|bmp|tiff?|gif)$", re.IGNORECASE)


def in_mask_folder(path: str) -> bool:
    return bool(_FOLDER.search(path))


def without_masks(paths: Sequence[str]) -> list[str]:
    """A name alone is not enough, as masks can be a class. It must also have an image of its own."""
    images = [path for path in paths if not in_mask_folder(path) and not _NAME.search(path)]
    if len(images) == len(paths):
        return images
    stems = set(map(_stem, images))
    stored = {_stem(path) for path in images if not CONTAINERS.isdisjoint(words(path.rpartition("/")[0]))}

    def is_mask(path: str) -> bool:
        named = _NAME.search(path)
        return named[1] in stems if named else in_mask_folder(path) and _stem(path) in stored

    return [path for path in paths if not is_mask(path)]


def _stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]
