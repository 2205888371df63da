"""MXNet's RecordIO, the format of InsightFace's training packs and of our noise shards.

A record is one or more chunks: a magic word, a word with a continuation flag and a length, then the data,
padded to four bytes. The data starts with a label header; the encoded image follows.
"""

import functools
import struct
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import numpy as np

from dbt_tf.data.formats.images import EXTENT, Images
from dbt_tf.utils.environment import muted
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.files import replacing, require_size
from dbt_tf.utils.fingerprints import digest, file_digest
from dbt_tf.utils.progress import say

MAX_RECORD_BYTES = 64 << 20
MAX_INDEX_BYTES = 2 << 30

_LARGEST_LABEL = 1 << 24  # float32 skips whole numbers above
_MAGIC = 0xCED7230A
_CHUNK = struct.Struct("<II")
_HEADER = struct.Struct("<IfQQ")  # the length of the label array, the scalar label, two ids
_LENGTH_BITS = 29
_LENGTH_MASK = (1 << _LENGTH_BITS) - 1
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
# The part of the file that is mapped at a time while scanning, which bounds the memory in use.
_WINDOW = 64 << 20
_QUICK_TO_SCAN = 100_000


class Pack(Images):
    """The images of a `.rec` file, in key order. Memory holds only the place and the label of each.

    Opening checks the framing of every record, so a truncated pack is refused before training.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._size = path.stat().st_size
        keys, offsets = self._read_index()
        if len(keys) > _QUICK_TO_SCAN:
            say(f"{path}: checking {len(keys):,} records")
        labels, image_bytes, leads = self._scan(keys, offsets)
        chosen = np.argsort(keys, kind="stable")
        if keys[chosen[0]] == 0 and image_bytes[chosen[0]] == 0:
            chosen = self._images_under_header(keys, chosen, images_end=labels[chosen[0]])
        self._keys = keys.astype(np.min_scalar_type(keys.max()))[chosen]  # only messages need them
        self._offsets, self.labels = offsets[chosen], labels[chosen]
        self.image_bytes, self._leads = image_bytes[chosen], leads[chosen]
        if (empty := np.flatnonzero(self.image_bytes == 0)).size:
            raise InputError(f"{self.name(empty[0])}: holds no image")
        with np.errstate(invalid="ignore"):
            whole = (
                (self.labels >= 0) & (self.labels <= _LARGEST_LABEL) & (self.labels == np.floor(self.labels))
            )
        if (odd := np.flatnonzero(~whole)).size:
            raise InputError(f"{self.name(odd[0])}: its label, {self.labels[odd[0]]}, is not a class number")

    def __len__(self) -> int:
        return len(self._keys)

    def read(self, index: int) -> bytes:
        record, _ = self._record(self._keys[index], self._offsets[index])
        return record[_HEADER.size + 4 * _HEADER.unpack_from(record)[0] :]

    @property
    def packed(self) -> bool:
        return True

    def extents(self, indices: np.ndarray) -> np.ndarray:
        found, leads = np.empty(len(indices), EXTENT), self._leads[indices]
        found["path"], found["start"] = str(self.path), self._offsets[indices] + leads
        found["length"] = self.image_bytes[indices] * (leads > 0)
        return found

    def name(self, index: int) -> str:
        return f"{self.path} record {self._keys[index]}"

    def fingerprint(self) -> str:
        outline = digest(self.labels.astype("<f4"), self.image_bytes.astype("<i4"))
        return digest(outline, self._content)

    @functools.cached_property
    def _content(self) -> str:
        if len(self) > _QUICK_TO_SCAN:
            say(f"{self.path}: fingerprinting {self._size / 1e9:.1f} GB")
        return digest(file_digest(self.path), self._offsets.astype("<i8"))

    def _read_index(self) -> tuple[np.ndarray, np.ndarray]:
        path = self.path.with_suffix(".idx")
        if not path.is_file():
            raise InputError(f"{path}: missing. A pack needs this index beside {self.path.name}")
        require_size(path, MAX_INDEX_BYTES)
        try:
            with muted("numpy"):  # an empty file, which is reported below
                table = np.loadtxt(path, dtype=np.int64, ndmin=2, comments=None, encoding="utf-8-sig")
        except ValueError as error:
            raise InputError(
                f"{path}: each line must be a key, a tab and a byte offset ({one_line(error)})"
            ) from error
        if table.shape[1] != 2 or table.min() < 0:
            raise InputError(f"{path}: empty, or its lines are not a key, a tab and a byte offset")
        keys, offsets = table[np.argsort(table[:, 1], kind="stable")].T
        if (repeats := np.flatnonzero(np.diff(in_order := np.sort(keys)) == 0)).size:
            raise InputError(f"{path}: key {in_order[repeats[0]]} is listed twice")
        if offsets[-1] > self._size - _CHUNK.size:
            raise InputError(
                f"{self.path}: truncated. It has {self._size:,} bytes, but {path.name} lists a record at "
                f"byte {offsets[-1]:,}"
            )
        return keys, offsets

    def _scan(self, keys: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each record's first label, its image's size, and the bytes before that (0 if in pieces).

        `offsets` are sorted.
        """
        labels, (image_bytes, leads) = np.empty(len(keys), np.float32), np.empty((2, len(keys)), np.int32)
        room, extents = np.diff(offsets, append=self._size), np.empty(len(keys), np.int64)
        edges = np.flatnonzero(np.diff(offsets // _WINDOW, prepend=-1, append=-1))
        for start, stop in pairwise(edges):
            words = self._leading_words(offsets[start:stop])
            length, label_count = words[:, 1].astype(np.int64), words[:, 2].astype(np.int64)
            sizes = length - _HEADER.size - 4 * label_count
            labels[start:stop] = np.where(label_count > 0, words[:, 8], words[:, 3]).view("<f4")
            image_bytes[start:stop], leads[start:stop] = sizes, _CHUNK.size + length - sizes
            extents[start:stop] = _CHUNK.size + length + -length % 4
            # A continuation flag makes `length` huge, so records in several chunks are read in full, as
            # are damaged ones, which then say what is wrong with them.
            fits = length <= np.minimum(room[start:stop] - _CHUNK.size, MAX_RECORD_BYTES)
            for at in start + np.flatnonzero(~((words[:, 0] == _MAGIC) & fits & (sizes >= 0))):
                labels[at], image_bytes[at], extents[at] = self._describe(keys[at], offsets[at], room[at])
                leads[at] = 0
        self._check_coverage(end=offsets[-1] + extents[-1], listed=extents.sum())
        return labels, image_bytes, leads

    def _check_coverage(self, end: int, listed: int) -> None:
        index = self.path.with_suffix(".idx")
        if end < self._size:
            raise InputError(f"{index}: truncated. It ends at byte {end:,} of the pack's {self._size:,}")
        if listed < end:
            say(f"{index}: does not list {end - listed:,} of the pack's {end:,} bytes, so they are left out")

    def _leading_words(self, offsets: np.ndarray) -> np.ndarray:
        """Return nine 32-bit words from each offset: the chunk's two, the header's six, and a label."""
        length = min(offsets[-1] + 36, self._size) - offsets[0]
        window = np.memmap(self.path, np.uint8, "r", offset=int(offsets[0]), shape=(int(length),))
        positions = (offsets - offsets[0])[:, None] + np.arange(36)
        return np.asarray(window.take(positions, mode="clip")).view("<u4")

    def _describe(self, key: int, offset: int, room: int) -> tuple[float, int, int]:
        """Return a record's first label, the size of its image, and the bytes that it takes in the file."""
        record, end = self._record(key, offset)
        if end > offset + room:
            raise self._damaged(key, "runs into the next one")
        if len(record) < _HEADER.size:
            raise self._damaged(key, "is shorter than its header")
        label_count, label, *_ = _HEADER.unpack_from(record)
        if (image_bytes := len(record) - _HEADER.size - 4 * label_count) < 0:
            raise self._damaged(key, "is shorter than its labels")
        if label_count:
            (label,) = struct.unpack_from("<f", record, _HEADER.size)
        return label, image_bytes, end - offset

    def _record(self, key: int, offset: int) -> tuple[bytes, int]:
        """Return the reassembled record, and the offset after it."""
        parts: list[bytes] = []
        end = int(offset)
        with self.path.open("rb", buffering=0) as file:
            while True:
                file.seek(end)
                magic, word = _CHUNK.unpack(file.read(_CHUNK.size).ljust(_CHUNK.size, b"\0"))
                flag, length = word >> _LENGTH_BITS, word & _LENGTH_MASK
                if magic != _MAGIC or flag not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
                    raise self._damaged(key, f"has no RecordIO chunk at byte {end:,}")
                if end - offset + length > MAX_RECORD_BYTES:
                    raise self._damaged(key, f"claims {length:,} bytes; the limit is {MAX_RECORD_BYTES:,}")
                if end + _CHUNK.size + length > self._size:
                    raise InputError(f"{self.path}: truncated in record {key}")
                parts.append(file.read(length))
                end += _CHUNK.size + length + -length % 4
                if flag in (_WHOLE, _LAST):
                    # The writer cut the record wherever it held the magic word, and dropped that word.
                    return struct.pack("<I", _MAGIC).join(parts), end

    def _images_under_header(self, keys: np.ndarray, by_key: np.ndarray, images_end: float) -> np.ndarray:
        """Return which records are images: by the header record, keys from 1 to below its first label."""
        chosen = by_key[1:][keys[by_key[1:]] < images_end]
        if len(chosen) != images_end - 1 or not len(chosen):
            raise InputError(
                f"{self.path}: its header announces {images_end - 1:,.0f} images, but the index lists "
                f"{len(chosen):,}"
            )
        return chosen

    def _damaged(self, key: int, problem: str) -> InputError:
        return InputError(
            f"{self.path}: record {key} {problem}. The file is damaged, or the index is not its own"
        )


def write_pack(path: Path, records: Iterable[tuple[float, bytes]]) -> None:
    """Write (label, encoded image) pairs to `path` and its index, without a header record."""
    with (
        replacing(path.with_suffix(".idx")) as index_path,
        replacing(path) as pack_path,
        index_path.open("w", encoding="ascii") as index,
        pack_path.open("wb") as pack,
    ):
        for key, (label, image) in enumerate(records):
            index.write(f"{key}\t{pack.tell()}\n")
            pack.write(_chunks(_HEADER.pack(0, label, key, 0) + image))


def _chunks(record: bytes) -> bytes:
    cuts = 4 * np.flatnonzero(np.frombuffer(record, "<u4", len(record) // 4) == _MAGIC)
    parts = [record[start:stop] for start, stop in zip([0, *(cuts + 4)], [*cuts, len(record)], strict=True)]
    flags = [_FIRST, *[_MIDDLE] * (len(parts) - 2), _LAST] if cuts.size else [_WHOLE]
    return b"".join(
        _CHUNK.pack(_MAGIC, flag << _LENGTH_BITS | len(part)) + part + bytes(-len(part) % 4)
        for flag, part in zip(flags, parts, strict=True)
    )
