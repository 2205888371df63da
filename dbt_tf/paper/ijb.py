"""IJB-B and IJB-C in InsightFace's layout, `loose_crop/` and `meta/`, and verification as it does it.

Mirrored embeddings are added, weighted by their norm and the face detector's score, averaged for each medium
and summed for each template. The ROC point nearest to each false accept rate is reported, and may exceed it.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.lists import NUMBER, Names, TextRow, read_rows, read_whole_numbers
from dbt_tf.evaluation.embeddings import centres, media_weights
from dbt_tf.faces.alignment import Warped
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say

_GALLERIES = {"ijbb": ("S1", "S2"), "ijbc": ("G1", "G2")}
_ID = r"\d{1,15}"

_CELLS_AT_ONCE = 1 << 22
_PAIRS_AT_ONCE = 512
_CELLS_PER_GATHER = 40  # what a pair's own product costs, in cells of a matrix product


class IJB:
    """Holds the aligned faces and their templates, which are numbered in the order of their first rows."""

    def __init__(self, root: Path) -> None:
        self.root = root
        found = [name for name in _GALLERIES if any(root.glob(f"meta/{name}_*"))]
        if len(found) != 1:
            raise InputError(
                f"{root}: expected loose_crop/ and meta/, with the files of either ijbb_ or ijbc_"
            )
        self.name = found[0]
        faces = list(self._rows("face_tid_mid.txt", rf"\S+ {_ID} {_ID}", "an image, a template and a medium"))
        points = self._read_landmarks(faces)
        say(f"{root}: checking {len(faces):,} crops")
        crops = ImageFolder(root / "loose_crop")
        names = Names(crops.paths, crops.root)
        listed = np.array([names.find(row.cells[0], row) for row in faces])
        self.faces = Warped(crops, listed, points[:, :10].reshape(-1, 5, 2))

        self._index_of_id: dict[int, int] = {}
        self.templates = np.array(
            [self._index_of_id.setdefault(int(row.cells[1]), len(self._index_of_id)) for row in faces]
        )
        media = np.array([int(row.cells[2]) for row in faces])
        self._weights = points[:, 10] * media_weights(self.templates, media)

    def pool(self, embeddings: Iterable[np.ndarray]) -> np.ndarray:
        """Return each template's feature from batches of raw embeddings. A larger norm counts for more."""
        return centres(embeddings, self.templates, self._weights)

    def fingerprint(self) -> str:
        return digest(self.faces.fingerprint(), self.templates.astype("<i8"), self._weights.astype("<f4"))

    def pairs(self) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """Return the 1:1 protocol: rows of two templates, and whether each row shows one person."""
        say(f"{self.root}: reading the pairs")
        if (table := self._read_pairs_fast()) is None:
            rows = self._rows("template_pair_label.txt", rf"{_ID} {_ID} [01]", "two templates, and 0 or 1")
            numbered = (
                (self._template_index(row, 0), self._template_index(row, 1), row.cells[2] == "1")
                for row in rows
            )
            table = np.fromiter(numbered, np.dtype((np.int32, 3)))
        if table[:, 2].all() or not table[:, 2].any():
            raise InputError(f"{self._path('template_pair_label.txt')}: needs genuine and impostor pairs")
        return table[:, :2], table[:, 2] == 1

    def gallery_and_probes(self) -> tuple[dict[int, int], dict[int, int]]:
        """Return the 1:N protocol: each template's subject, in the merged galleries and in the probes."""
        gallery = self._read_subjects([f"1N_gallery_{part}.csv" for part in _GALLERIES[self.name]])
        probes = self._read_subjects(["1N_probe_mixed.csv"])
        if absent := set(probes.values()) - set(gallery.values()):
            raise InputError(f"{self._path('1N_probe_mixed.csv')}: subject {min(absent)} is in no gallery")
        return gallery, probes

    def _read_pairs_fast(self) -> NDArray[np.int32] | None:
        """Return the table of pairs quickly, or None if the file must be read row by row."""
        table = read_whole_numbers(self._path("template_pair_label.txt"), columns=3)
        if table is None or table[:, 2].max() > 1:
            return None
        known = np.fromiter(self._index_of_id, np.int64)
        order = np.argsort(known)
        for ids in table.T[:2]:
            found = order[np.searchsorted(known[order], ids).clip(max=len(known) - 1)]
            if (known[found] != ids).any():
                return None
            ids[:] = found
        return table

    def _read_landmarks(self, faces: list[TextRow]) -> np.ndarray:
        """Return each face's ten landmark coordinates and its detector score."""
        rows = self._rows(
            "name_5pts_score.txt", rf"\S+( {NUMBER}){{11}}", "an image, five points and a score"
        )
        points = []
        for face in faces:
            if (row := next(rows, None)) is None:
                raise face.error(f"{face.cells[0]} has no row in {self._path('name_5pts_score.txt')}")
            if row.cells[0].lower() != face.cells[0].lower():
                raise row.error(f"expected {face.cells[0]}, as in line {face.line} of {face.path.name}")
            values = np.array(row.cells[1:], float)
            if not np.ptp(values[:10].reshape(5, 2), axis=0).any():
                raise row.error("its five points coincide")
            points.append(values)
        if (row := next(rows, None)) is not None:
            raise row.error(f"{row.cells[0]} has no row in {faces[0].path}")
        return np.array(points)

    def _read_subjects(self, files: list[str]) -> dict[int, int]:
        subjects: dict[int, int] = {}
        for file in files:
            for row in self._rows(file, rf"{_ID} {_ID}( .*)?", "a template and a subject"):
                subject = int(row.cells[1])
                if subjects.setdefault(self._template_index(row, 0), subject) != subject:
                    raise row.error(f"template {row.cells[0]} has another subject in an earlier row")
        return subjects

    def _template_index(self, row: TextRow, column: int) -> int:
        index = self._index_of_id.get(int(row.cells[column]))
        if index is None:
            raise row.error(f"template {row.cells[column]} has no image in {self.name}_face_tid_mid.txt")
        return index

    def _path(self, file: str) -> Path:
        return self.root / "meta" / f"{self.name}_{file}"

    def _rows(self, file: str, form: str, expected: str) -> Iterator[TextRow]:
        return read_rows(self._path(file), form, expected)


def pair_scores(features: NDArray[np.floating], pairs: NDArray[np.integer]) -> NDArray[np.floating]:
    """Return the dot product of each pair of rows of `features`.

    With millions of pairs among thousands of rows, it is cheaper to compute all products and pick from them.
    """
    left, left_index = _used_rows(features, pairs[:, 0])
    right, right_index = _used_rows(features, pairs[:, 1])
    if len(left) * len(right) > _CELLS_PER_GATHER * len(pairs):
        pieces = np.split(pairs, range(_PAIRS_AT_ONCE, len(pairs), _PAIRS_AT_ONCE))
        return np.concatenate([np.vecdot(features[piece[:, 0]], features[piece[:, 1]]) for piece in pieces])

    # Multiply one block of left rows at a time, and pick the scores of the pairs that fall in it.
    block_rows = min(len(left), max(1, _CELLS_AT_ONCE // len(right)))
    block_of_pair, row_in_block = np.divmod(left_index, block_rows)
    block_ends = np.cumsum(np.bincount(block_of_pair))
    pairs_by_block = np.split(np.argsort(block_of_pair, kind="stable"), block_ends[:-1])
    scores = np.empty(len(pairs), features.dtype)
    for start, members in zip(range(0, len(left), block_rows), pairs_by_block, strict=True):
        block = left[start : start + block_rows]
        scores[members] = (block @ right.T)[row_in_block[members], right_index[members]]
    return scores


def tar_at_far(
    scores: NDArray[np.floating], genuine: NDArray[np.bool_], targets: Sequence[float]
) -> list[tuple[float, float]]:
    """Return the (TAR, FAR) of the ROC point whose FAR is nearest each target, and so may exceed it.

    Of equally near points, the one with the higher TAR counts.
    """
    fars, tars = _roc_curve(scores, genuine)
    fars, tars = fars[::-1], tars[::-1]  # `argmin` takes the first of equals
    points = (np.abs(fars - target).argmin() for target in targets)
    return [(float(tars[point]), float(fars[point])) for point in points]


def _used_rows(
    features: NDArray[np.floating], indices: NDArray[np.integer]
) -> tuple[NDArray[np.floating], NDArray[np.integer]]:
    """Return the rows of `features` that `indices` name, and `indices` renumbered to point into those.

    This shrinks the matrix of all products, as the two sides of IJB's pairs share no rows.
    """
    used = np.zeros(len(features), bool)
    used[indices] = True
    # The smallest type, because NumPy sorts 16-bit numbers in linear time.
    renumbered = (np.cumsum(used) - 1).astype(np.min_scalar_type(used.sum()))
    return features[used], renumbered.take(indices)


def _roc_curve(
    scores: NDArray[np.floating], genuine: NDArray[np.bool_]
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return the FARs and TARs of scikit-learn's `roc_curve`, whose `argsort` takes ten times as long."""
    thresholds, counts = np.unique(scores, return_counts=True)
    genuine_ranks = np.searchsorted(thresholds, scores[genuine.astype(bool)])
    # The genuine and impostor pairs that each threshold newly accepts, from the highest down.
    true_accepts = np.bincount(genuine_ranks, minlength=len(thresholds))[::-1]
    false_accepts = counts[::-1] - true_accepts
    is_corner = np.append((np.diff(false_accepts) != 0) | (np.diff(true_accepts) != 0), True)
    is_corner[0] = True
    fars = np.append(0, np.cumsum(false_accepts)[is_corner]) / false_accepts.sum()
    tars = np.append(0, np.cumsum(true_accepts)[is_corner]) / true_accepts.sum()
    return fars, tars
