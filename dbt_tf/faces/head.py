"""DBT's head for a frozen face network: it tells faces from MTCNN's false positives and from background."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import keras
import numpy as np
from numpy.typing import NDArray

from dbt_tf.data.formats.images import Images, Pixels, resize
from dbt_tf.data.pipeline.pictures import example
from dbt_tf.data.pipeline.python_calls import reader_errors
from dbt_tf.faces.alignment import SIDE, TEMPLATE, is_crop, smooth_warp, warp
from dbt_tf.faces.finding import SURE_SCORE, UPRIGHT_SCORE, read_photos, shared_finder
from dbt_tf.gating.feeds import runner
from dbt_tf.gating.linear_heads import LinearHead, costs_by_split, linear_scores, regression
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.split import cut_at, split_at_depth
from dbt_tf.recipes.own import PeopleRecipe
from dbt_tf.runs.measurements import Head
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import progress_bar

MOST_PHOTOS = 2000
FALSE_FACES = "false_faces"  # their key in `Head.unseen`

# Earlier layers take a profile or a blurred face for background, unless the gallery has such faces too.
_DEPTH = 0.9
_INVERSE_REGULARISATION = 10
# The faces to come are more varied than a gallery's, so a face is refused only at odds of 7 to 1 against it.
_LENIENCY = 2.0
_LEAST_SCORE = 0.5  # of MTCNN for a false face. Its near misses teach the head too
_MOST_WITH_PEOPLE = 0.2  # the share of the noise's photos
_REAL_ROWS, _LEAST_PATCHES = 600, 200
_SMALLEST_SIDE = 20
_LANDMARK_ERROR = 3.0  # in pixels
_FOLDS = 5
_EXAMPLES = 12

Crop = NDArray[np.uint8]


class _Mined(NamedTuple):
    """A crop of noise, with the number of its photo, and MTCNN's score or else 0 for a patch."""

    crop: Crop
    photo: int
    score: float


class FaceHead(NamedTuple):
    """A head that accepts a face from 0 up, and pictures of the noise that looks most real to it."""

    linear: LinearHead
    nearest: list[dict[str, str]]


def fit_face_head(backbone: keras.Model, recipe: PeopleRecipe, faces: list[Crop], noise: Images) -> FaceHead:
    """Fit the head on aligned `faces`, and on what MTCNN finds in the photos of `noise`."""
    rng = np.random.default_rng(recipe.seed)
    crops, photos, scores = zip(*_mine(noise, rng), strict=True)
    photo, mtcnn_score = np.array(photos), np.array(scores)
    with_people = np.unique(photo[mtcnn_score >= UPRIGHT_SCORE])
    if len(with_people) > max(1, _MOST_WITH_PEOPLE * len(noise)):
        raise InputError(
            f"--noise: {len(with_people):,} of {len(noise):,} photos seem to show people, such as "
            f"{noise.name(with_people[0])}. The head would learn to refuse them. Give photos without people"
        )
    varied = [_degraded(faces[row % len(faces)], rng) for row in range(_REAL_ROWS - len(faces))]

    graph = flatten(backbone)
    split = split_at_depth(graph, _DEPTH)
    early = graph.until(cut_at(graph, split)[0])

    def mean_features(batch: keras.KerasTensor) -> keras.KerasTensor:
        features = early([batch], training=False)
        return keras.ops.mean(features, axis=tuple(range(1, features.ndim - 1)))

    means = runner(recipe, mean_features)
    real, false = means(Pixels([*faces, *varied])), means(Pixels(crops))

    # A fold is a stretch of the photos, so that it meets folders that its head did not.
    folds, unseen = photo * _FOLDS // len(noise), np.zeros(len(false))
    for fold in np.unique(folds):
        weights = _fit(real, false[folds != fold])
        unseen[folds == fold] = linear_scores(weights, false[folds == fold])
    # What a head takes for a face at better than even odds is most likely a bystander.
    weights = _fit(real, false[unseen < max(_LENIENCY, np.median(unseen))])

    costs = costs_by_split(backbone, np.zeros((2, *backbone.input_shape[1:]), np.float32))(split)
    record = Head(split, costs, {"noise": unseen, FALSE_FACES: unseen[mtcnn_score >= SURE_SCORE]})
    nearest = [
        example(Pixels(crops), row, "accepted" if unseen[row] >= 0 else "refused", noise.name(photo[row]))
        for row in np.argsort(-unseen)[:_EXAMPLES]
    ]
    return FaceHead(LinearHead(record, weights), nearest)


def _fit(real: np.ndarray, false: np.ndarray) -> np.ndarray:
    is_real = np.repeat([True, False], [len(real), len(false)])
    weights, _ = regression(np.concatenate([real, false]), is_real, True, _INVERSE_REGULARISATION)
    weights[-1] += _LENIENCY
    return weights


def _mine(noise: Images, rng: np.random.Generator) -> Iterator[_Mined]:
    """Yield patches of each photo, and all that MTCNN takes for a face in it, whichever way up it lies."""
    patches = math.ceil(_LEAST_PATCHES / len(noise))
    with reader_errors(), progress_bar("mining false faces", len(noise)) as bar:
        for chunk in read_photos(noise, np.arange(len(noise))):
            yield from (_Mined(x.pixels, x.index, 0) for x in chunk if is_crop(x.pixels, [SIDE]))
            raw = [photo for photo in chunk if not is_crop(photo.pixels, [SIDE])]
            yield from (_Mined(_patch(x.pixels, rng), x.index, 0) for x in raw for _ in range(patches))
            for turns in range(4):
                turned = [np.ascontiguousarray(np.rot90(photo.pixels, turns)) for photo in raw]
                found = shared_finder().sure(turned, _LEAST_SCORE)
                for photo, pixels, faces in zip(raw, turned, found, strict=True):
                    yield from (_Mined(smooth_warp(pixels, x.landmarks), photo.index, x.score) for x in faces)
            bar.update(len(chunk))


def _patch(photo: Crop, rng: np.random.Generator) -> Crop:
    """Return a random square, resampled as a face is."""
    side = min(photo.shape[:2]) * rng.uniform(0.25, 1)
    corner = rng.random(2) * np.subtract(photo.shape[1::-1], side)
    return smooth_warp(photo, TEMPLATE * side / SIDE + corner)


def _degraded(face: np.ndarray, rng: np.random.Generator) -> Crop:
    """Return the face as a worse photo would give it: misaligned, small, and perhaps mirrored or grey."""
    face = warp(face, TEMPLATE + rng.normal(0, _LANDMARK_ERROR, TEMPLATE.shape))
    if rng.random() < 1 / 2:
        face = cv2.flip(face, 1)
    if rng.random() < 1 / 3:
        face = cv2.cvtColor(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    side = round(math.exp(rng.uniform(math.log(_SMALLEST_SIDE), math.log(SIDE))))
    return resize(resize(face, side, side), SIDE, SIDE)
