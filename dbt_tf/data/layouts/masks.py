"""Tells segmentation masks, which many downloads bring along, from the images that they belong to."""

import re
from collections.abc import Sequence

from dbt_tf.data.names import CONTAINERS, words

_FOLDER = re.compile(r"(^|/)(masks|trimaps|segmentation[^/]*|ground.?truth)/", re.IGNORECASE)
_NAME = re.compile(r"([^/]+)[ _-](mask|segmentation)(_\d)?\.(png|bmp|tiff?|gif)$", re.IGNORECASE)


def in_mask_folder(path: str) -> bool:
    return bool(_FOLDER.search(path))


def without_masks(paths: Sequence[str]) -> list[str]:
    """Return the paths, less the masks. As masks can be a class, one counts only if its image is there."""
    images = [path for path in paths if not in_mask_folder(path) and not _NAME.search(path)]
    if len(images) == len(paths):
        return images
    stems = set(map(_stem, images))
    stems_in_containers = {
        _stem(path) for path in images if not CONTAINERS.isdisjoint(words(path.rpartition("/")[0]))
    }

    def is_mask(path: str) -> bool:
        if match := _NAME.search(path):
            return match[1] in stems
        return in_mask_folder(path) and _stem(path) in stems_in_containers

    return [path for path in paths if not is_mask(path)]


def _stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]
