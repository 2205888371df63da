"""Finds the files that a table names: by their path, its end, their bare name, or their stem."""

from __future__ import annotations

import filecmp
import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from dbt_tf.data.formats.lists import TextRow
from dbt_tf.data.layouts.entries import composed
from dbt_tf.data.layouts.tree import in_mask_folder, without_masks
from dbt_tf.data.names import SOUND, kind_of, shared_depth, splits_named
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import is_hidden

Parts = tuple[str, ...]
Locate = Callable[[str, TextRow, str], str | None]  # from a cell, its row and any split, to a path

_MAX_DEPTH = 4
_MAX_COMPARED = 20
_ADDRESS = re.compile(r"/data/local-files/\?d=(.*)|(\w+://[^?]*).*")
_UPLOAD = re.compile(r"/upload/(\d+/)?[0-9a-f]{8}-(?=[^/]+$)")  # Label Studio's mark on a file's name


class Finder:
    """Turns a table's cells into paths that are relative to `root`, or absolute.

    `media` lists the images and sounds to search. It is called only if a cell needs a search.
    """

    def __init__(self, root: Path, media: Callable[[], Iterable[str]]) -> None:
        self.root = root
        self._media = functools.cache(lambda: list(media()))
        self._by_suffix = functools.cache(self._index)
        self._spellings = functools.cache(_spellings)
        self.has_sound = functools.cache(lambda: SOUND in map(kind_of, self._media()))

    @classmethod
    def near(cls, table: Path) -> Finder:
        """Return a finder for the table's folder or, if that holds no image or sound, for its parent."""

        def media() -> list[str]:
            below = _media_below(table.parent, ".")
            above = _media_below(table.parent, "..") if all(map(in_mask_folder, below)) else []
            return without_masks(above or below)

        return cls(table.parent, media)

    def knows(self, cell: str) -> bool:
        """Return whether any image or sound has the cell's last component as its name or stem."""
        return any(self._ending_in(_parts(path)[-1:]) for path in {cell, original_path(cell)})

    def nearest(self, name: str, file: Path) -> str | None:
        """Return the image or sound of this name or stem whose folders are most like those of `file`."""
        own = set(file.relative_to(self.root).parent.parts)
        distances = {x: len(own ^ set(Path(x).parent.parts)) for x in self._ending_in((_folded(name),))}
        least = min(distances.values(), default=0)
        nearest = [path for path, distance in distances.items() if distance == least]
        if other := self._different_file(nearest):
            raise InputError(
                f"{file}: could label {nearest[0]} or {other}. Move it beside the right one alone"
            )
        return nearest[0] if nearest else None

    def only_sound_beside(self, file: Path) -> str | None:
        """Return the sound in the folder of `file`, if that has exactly one."""
        sounds = [x for x in file.parent.iterdir() if kind_of(x.name) == SOUND and not is_hidden(x.name)]
        return sounds[0].relative_to(self.root).as_posix() if len(sounds) == 1 else None

    def exactly(self, folder: Path, cell: str) -> str | None:
        """Return the file at this path, in any unambiguous letter case, as Windows or macOS would find it."""
        path = cell.replace("\\", "/")
        found = folder / path
        if not os.path.isfile(found):
            found = Path("/") if path.startswith("/") else folder
            for part in path.split("/"):
                matches = [part] if os.path.exists(found / part) else self._spellings(found)[_folded(part)]
                if len(matches) != 1:
                    return None
                found /= matches[0]
        if not os.path.isfile(found):
            return None
        return (found.relative_to(self.root) if found.is_relative_to(self.root) else found).as_posix()

    def way_to(self, folder: Path, cells: Sequence[str]) -> tuple[Locate, int]:
        """Return a function that finds these cells of a table in `folder`, and how many of them it finds.

        One rule serves a whole column, or a missing `cat/1.jpg` would be taken for `dog/1.jpg`. It may drop
        the folders that all paths start with, which are often those of another machine, and what a labelling
        tool has added to them.
        """
        as_typed, found = self._way_to(folder, cells)
        if (originals := list(map(original_path, cells))) != list(cells):
            locate, more = self._way_to(folder, originals)
            if more > found:
                return (lambda cell, row, split: locate(original_path(cell), row, split)), more
        return as_typed, found

    def _way_to(self, folder: Path, cells: Sequence[str]) -> tuple[Locate, int]:
        distinct = set(filter(None, cells))
        found = sum(bool(self.exactly(folder, cell)) for cell in distinct)
        if 2 * found > len(distinct):
            return (lambda cell, *_: self.exactly(folder, cell)), found
        paths = list(map(_parts, distinct))
        shared = shared_depth(path[:-1] for path in paths)
        counts = [sum(bool(self._ending_in(path[skip:])) for path in paths) for skip in range(shared + 1)]
        skip = next((n for n, count in enumerate(counts) if 2 * count > max(counts)), 0)
        return functools.partial(self._search, folder, skip), counts[skip]

    def _search(self, folder: Path, skip: int, cell: str, row: TextRow, split: str) -> str | None:
        """Return the file whose path ends as the cell does after `skip` folders. Ties must be copies."""
        if exact := self.exactly(folder, cell):
            return exact
        end = _parts(cell)[skip:]
        found = self._ending_in(end)
        if len(found) > 1:  # another cell may name its folder
            narrowed = (self._ending_in((_folded(other), *end)) for other in row.cells)
            found = next(filter(None, narrowed), found)
        ranks = {path: self._rank(folder, path, split) for path in found[: _MAX_COMPARED + 1]}
        best = [path for path, rank in ranks.items() if rank == max(ranks.values()) and rank[0] >= 0]
        if len(found) > _MAX_COMPARED:
            best = found
        if other := self._different_file(best):
            raise row.error(
                f"{cell} could be {best[0]} or {other}. Write the whole path, or move the table into the "
                "right folder"
            )
        return best[0] if best else None

    def _different_file(self, paths: list[str]) -> str | None:
        """Return one of the files that is no copy of the first, if there is one."""
        others = (x for x in paths[1:] if not filecmp.cmp(self.root / paths[0], self.root / x, shallow=False))
        return next(others, None)

    @functools.cached_property
    def _folder_splits(self) -> dict[str, str]:
        return splits_named({name for path in self._media() for name in path.split("/")[:-1]})

    def _rank(self, folder: Path, path: str, split: str) -> tuple[int, bool]:
        """Return a sort key that prefers a folder of the row's split, then one below the table's folder."""
        folders = path.split("/")[:-1]
        path_split = next(filter(None, map(self._folder_splits.get, reversed(folders))), None)
        if split == "train" and path_split == "test":
            fit = -1  # a training row never means a test file
        elif path_split == (split or "train"):
            fit = 1
        else:
            fit = 0
        return fit, (self.root / path).is_relative_to(folder)

    def _ending_in(self, end: Parts) -> list[str]:
        return self._by_suffix(len(end)).get(end, []) if end else []

    def _index(self, length: int) -> dict[Parts, list[str]]:
        """Return the paths by their last `length` components, with and without the extension."""
        index = defaultdict(list)
        for path in self._media():
            *folders, name = _parts(path)[-length:]
            for spelling in (name, name.rpartition(".")[0]):
                index[*folders, spelling].append(path)
        return index


def original_path(cell: str) -> str:
    """Return the path in an address such as `https://host/a%201.jpg?key=2`, or a file's before its upload."""
    if address := _ADDRESS.fullmatch(cell):
        cell = unquote(address[1] or address[2] or "")
    return _UPLOAD.sub("/", cell)


def is_media(cell: str) -> bool:
    """Return whether a cell is the name or the address of an image or a sound, by its ending."""
    return bool(kind_of(cell) or kind_of(original_path(cell)))


def _folded(name: str) -> str:
    return composed(name).casefold()


def _parts(path: str) -> Parts:
    return tuple(part for part in _folded(path).replace("\\", "/").split("/") if part not in ("", "."))


def _spellings(folder: Path) -> dict[str, list[str]]:
    """Return the names in `folder`, grouped by their case-folded form."""
    found = defaultdict(list)
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        found[_folded(name)].append(name)
    return found


def _media_below(root: Path, start: str) -> list[str]:
    """Return the images and sounds below `start`, which is "." or "..", relative to `root`."""
    if (root / start).resolve() in (Path.home(), Path(root.resolve().anchor)) and start == "..":
        return []
    found = []
    for folder, subfolders, files in os.walk(root / start, followlinks=True):
        here = Path(folder).relative_to(root)
        at_limit = len(here.relative_to(start).parts) == _MAX_DEPTH
        subfolders[:] = [] if at_limit else [name for name in subfolders if not is_hidden(f"{name}/")]
        found += [(here / name).as_posix() for name in files if kind_of(name) and not is_hidden(name)]
    return sorted(found)
