"""Makes `dbt_tf/faces/sface.npz` from the half of the samples that is never scored.

    python -m benchmarks.fit_sface SAMPLES

Its real faces are from WIDER FACE (Yang, Luo, Loy and Tang, 2016), CFP (Sengupta, Chen, Castillo, Patel,
Chellappa and Jacobs, 2016) and LFW (Huang, Ramesh, Berg and Learned-Miller, 2007). Its false ones are from
LHI-Animal-Faces (Si and Zhu).
"""

import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.bench import SFACE, YUNET, Bench, counted, files_in, read_photo, resized
from benchmarks.face_samples import CHOOSING, LEAST_WIDTH, Half, blurred_by, grey, matches
from dbt_tf.data.formats.images import Pixels
from dbt_tf.evaluation.embeddings import unit
from dbt_tf.faces import head, sface
from dbt_tf.faces.alignment import smooth_warp
from dbt_tf.faces.finding import Finder
from dbt_tf.faces.networks import face_network
from dbt_tf.faces.photos import finder_of
from dbt_tf.gating.feeds import runner
from dbt_tf.gating.linear_heads import linear_scores
from dbt_tf.recipes.own import PeopleRecipe

_FOLDS = 5
_NEAR_MISS = 0.3
_ANIMAL_SIDES = (0, 64, 100, 220)  # 0 is its own. The finder sees other faces at each
_KEPT = 0.97  # of the faces in crowds, out of fold
_AXES, _BLUR_AXES = 32, 24
_GREY_SHARE = 2 / 3  # of the blurred faces
_SHARP_STRETCH = 0.9  # the square of what the blur's axes give for sharp faces


class Crop(NamedTuple):
    """`group` keeps a photo, a person or a kind of animal in one fold. A `counted` crop would get a row."""

    pixels: np.ndarray
    kind: str
    group: int
    counted: bool = True


def main(samples: str) -> None:
    bench, rng = Bench(Path(samples), Path()), np.random.default_rng(0)
    half, finder = Half(bench, CHOOSING), finder_of((bench.samples / YUNET).read_bytes())
    crops = [*_real_faces(half, finder), *_false_faces(half, finder)]
    crops += [x._replace(pixels=cv2.flip(x.pixels, 1)) for x in crops]
    crops += [
        x._replace(pixels=head.degraded(x.pixels, rng), counted=False) for x in crops if x.kind != "animal"
    ]
    pixels, kind, group, is_counted = map(np.array, zip(*crops, strict=True))

    backbone, recipe = (
        face_network(str(bench.samples / SFACE), pixels[:1], frozen=True),
        PeopleRecipe(image_size=112),
    )
    rows, is_real = head.pooling(backbone, recipe, sface.HEAD_SPLIT)(Pixels(list(pixels))), kind != "animal"
    unseen = np.zeros(len(rows))
    for is_out in (group % _FOLDS == fold for fold in range(_FOLDS)):
        unseen[is_out] = linear_scores(
            head.fit(rows[is_real & ~is_out], rows[~is_real & ~is_out]), rows[is_out]
        )
    least = np.quantile(unseen[is_counted & (kind == "crowd")], 1 - _KEPT)
    for name in np.unique(kind):
        print(f"accepted out of fold, {name}:", counted(unseen[is_counted & (kind == name)] >= least))
    weights = head.fit(rows[is_real], rows[~is_real])
    weights[-1] -= least

    embed = runner(recipe, lambda batch: backbone(batch, training=False))
    sharp = list(pixels[is_counted & np.isin(kind, ["news", "frontal"])])
    blurred = [blurred_by(face, rng.uniform(3, 4.5)) for face in sharp]
    blurred = [grey(face) if rng.random() < _GREY_SHARE else face for face in blurred]
    blur_axes = _blur_axes(*(unit(embed(Pixels(faces))) for faces in (sharp, blurred)))
    carried = sface.Carried(weights, *_summary(rows[is_real]), blur_axes)
    np.savez(
        sface.FILE, allow_pickle=False, **{x: y.astype(np.float32) for x, y in carried._asdict().items()}
    )


def _real_faces(half: Half, finder: Finder) -> Iterator[Crop]:
    for number, (file, marked) in enumerate(half.crowds.items()):
        photo = read_photo(file)
        for face in finder.upright(photo, finder.least_score - 0.2):
            for left, _, right, _ in marked[matches(marked, face.box)[:, 0]][:1]:
                kind = "crowd" if right - left >= LEAST_WIDTH else "small"
                yield Crop(smooth_warp(photo, face.landmarks), kind, number, face.score >= finder.least_score)
    in_news = half.bench.classes("lfw_photos/images")[CHOOSING::2]
    for number, person in enumerate([*half.people, *in_news]):
        for file in files_in([person])[: 1 if person in in_news else None]:
            face = max(finder(photo := read_photo(file)), key=lambda face: face.area)
            kind = "news" if person in in_news else file.name.partition("_")[0]
            yield Crop(smooth_warp(photo, face.landmarks), kind, number)


def _false_faces(half: Half, finder: Finder) -> Iterator[Crop]:
    for number, files in enumerate(half.animals.values()):
        for photo in map(read_photo, files):
            for side, turns in product(_ANIMAL_SIDES, range(4)):
                seen = np.ascontiguousarray(np.rot90(resized(photo, side, side) if side else photo, turns))
                for face in finder.upright(seen, _NEAR_MISS):
                    is_counted = not side and face.score >= finder.least_score
                    yield Crop(smooth_warp(seen, face.landmarks), "animal", number, is_counted)


def _summary(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean, deviation = rows.mean(axis=0), rows.std(axis=0) + 1e-6
    _, lengths, directions = np.linalg.svd((rows - mean) / deviation, full_matrices=False)
    axes = (lengths[:, None] * directions)[:_AXES] * deviation / np.sqrt(len(rows))
    return mean, axes, np.sqrt((rows.var(axis=0) - np.square(axes).sum(axis=0)).clip(0))


def _blur_axes(sharp: np.ndarray, blurred: np.ndarray) -> np.ndarray:
    """Return the directions in which blur adds most to the embeddings' squares, each weighted by that."""
    gains, directions = np.linalg.eigh(blurred.T @ blurred - sharp.T @ sharp)
    axes = directions[:, -_BLUR_AXES:] * np.sqrt(gains[-_BLUR_AXES:])
    return axes * np.sqrt(_SHARP_STRETCH / np.square(sharp @ axes).sum(axis=1).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
