"""DBT's head for a frozen face network: it tells faces from a finder's false positives and from background.

SFace carries a head. A user's noise adds a second one, and a face must pass both.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import keras
import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

from dbt_tf.data.formats.images import Images, Pixels, resize
from dbt_tf.data.pipeline.pictures import example
from dbt_tf.faces.alignment import SIDE, TEMPLATE, is_crop, smooth_warp, warp
from dbt_tf.faces.finding import Finder, shrunk
from dbt_tf.faces.sface import HEAD_SPLIT, Carried
from dbt_tf.gating.feeds import runner
from dbt_tf.gating.linear_heads import costs_by_split, linear_scores, regression
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.split import split_at_depth, split_model
from dbt_tf.recipes.own import PeopleRecipe
from dbt_tf.runs.measurements import Head
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.keras_internals import Tensor
from dbt_tf.utils.progress import with_progress
from dbt_tf.utils.threads import in_threads

MOST_PHOTOS = 2000
FALSE_FACES = "false_faces"  # their key in `Head.unseen`

# Without varied real faces, earlier layers take a profile or a blurred face for background.
_DEPTH = 0.9
_INVERSE_REGULARISATION = 30
# The faces to come are more varied than those at hand, so one is refused only at odds of 7 to 1 against it.
_LENIENCY = 2.0
_NEAR_MISS = 0.3  # below a finder's least score. Such boxes teach the head too
_MINED_SIDE = 640
_MOST_WITH_PEOPLE = 0.2  # the share of the noise's photos
_REAL_ROWS, _STAND_INS, _LEAST_PATCHES = 600, 2000, 200
_SMALLEST_SIDE = 20
_LANDMARK_ERROR = 3.0  # in pixels
_FOLDS = 5
_EXAMPLES = 12

Crop = NDArray[np.uint8]


class _Mined(NamedTuple):
    """A crop of noise, with the number of its photo, and the finder's score or else 0 for a patch."""

    crop: Crop
    photo: int
    score: float


class FaceHead(NamedTuple):
    """A `detector` that accepts a face from 0 up, and pictures of the noise that looks most real to it."""

    detector: keras.Model
    record: Head
    nearest: list[dict[str, str]]


def carried_head(backbone: keras.Model, carried: Carried) -> FaceHead:
    return _face_head(backbone, HEAD_SPLIT, [carried.head], {}, [])


def fit_face_head(
    backbone: keras.Model,
    recipe: PeopleRecipe,
    faces: list[Crop],
    noise: Images,
    finder: Finder,
    carried: Carried | None,
) -> FaceHead:
    """Fit a head on aligned `faces`, and on what the finder sees in the photos of `noise`."""
    rng = np.random.default_rng(recipe.seed)
    crops, photos, scores = zip(*_mine(noise, finder, recipe.seed), strict=True)
    photo, score = np.array(photos), np.array(scores)
    with_people = np.unique(photo[score >= finder.person_score])
    if len(with_people) > max(1, _MOST_WITH_PEOPLE * len(noise)):
        raise InputError(
            f"--noise: {len(with_people):,} of {len(noise):,} photos seem to show people, such as "
            f"{noise.name(with_people[0])}. The head would learn to refuse them. Give photos without people"
        )
    split = HEAD_SPLIT if carried else split_at_depth(flatten(backbone), _DEPTH)
    rows_of = pooling(backbone, recipe, split)
    varied = [degraded(faces[row % len(faces)], rng) for row in range(_REAL_ROWS - len(faces))]
    real, false = rows_of(Pixels([*faces, *varied])), rows_of(Pixels(crops))
    if carried:
        real = np.concatenate([real, carried.stand_ins(_STAND_INS, rng)])

    # A fold is a stretch of the photos, so that it meets folders that its head did not.
    folds, unseen = photo * _FOLDS // len(noise), np.zeros(len(false))
    for fold in np.unique(folds):
        unseen[folds == fold] = linear_scores(fit(real, false[folds != fold]), false[folds == fold])
    # What a head takes for a face at better than even odds is most likely a bystander.
    heads = [fit(real, false[unseen < max(_LENIENCY, np.median(unseen))])]
    if carried:
        heads.append(carried.head)
        unseen = np.minimum(unseen, linear_scores(carried.head, false))

    nearest = [
        example(Pixels(crops), row, "accepted" if unseen[row] >= 0 else "refused", noise.name(photo[row]))
        for row in np.argsort(-unseen)[:_EXAMPLES]
    ]
    by_kind = {"noise": unseen, FALSE_FACES: unseen[score >= finder.least_score]}
    return _face_head(backbone, split, heads, by_kind, nearest)


def _face_head(
    backbone: keras.Model,
    split: str,
    heads: list[np.ndarray],
    unseen: dict[str, np.ndarray],
    nearest: list[dict[str, str]],
) -> FaceHead:
    early = split_model(backbone, split).pef.graph.run([backbone.input])[0]
    dense, weights = layers.Dense(len(heads), name="detection_head"), np.hstack(heads)
    least = ops.min(dense(pooled(early)), axis=1, keepdims=True)
    dense.set_weights([weights[:-1], weights[-1]])
    costs = costs_by_split(backbone, np.zeros((2, *backbone.input_shape[1:]), np.float32))(split)
    return FaceHead(keras.Model(backbone.input, least, name="detector"), Head(split, costs, unseen), nearest)


def pooled(features: Tensor) -> Tensor:
    """Return the mean and the deviation of each channel."""
    places = ops.reshape(features, (-1, math.prod(features.shape[1:-1]), features.shape[-1]))
    return ops.concatenate([ops.mean(places, axis=1), ops.std(places, axis=1)], axis=1)


def pooling(backbone: keras.Model, recipe: PeopleRecipe, split: str) -> Callable[[Images], np.ndarray]:
    """Return a function from crops to the rows that a head at `split` scores."""
    early = split_model(backbone, split).pef
    return runner(recipe, lambda batch: pooled(early([batch], training=False)[0]))


def fit(real: np.ndarray, false: np.ndarray) -> np.ndarray:
    """Return a lenient head's kernel, with its bias as the last row."""
    is_real = np.repeat([True, False], [len(real), len(false)])
    weights, _ = regression(np.concatenate([real, false]), is_real, True, _INVERSE_REGULARISATION)
    weights[-1] += _LENIENCY
    return weights


def _mine(noise: Images, finder: Finder, seed: int) -> Iterator[_Mined]:
    """Yield patches of each photo, and all that the finder nearly takes for a face on each of its sides."""

    def in_photo(index: int) -> list[_Mined]:
        photo, _ = shrunk(noise.decode(index), _MINED_SIDE)
        if is_crop(photo, [SIDE]):
            return [_Mined(photo, index, 0)]
        rng = np.random.default_rng([seed, index])
        found = [_Mined(_patch(photo, rng), index, 0) for _ in range(math.ceil(_LEAST_PATCHES / len(noise)))]
        for turned in (np.ascontiguousarray(np.rot90(photo, turns)) for turns in range(4)):
            faces = finder.upright(turned, finder.least_score - _NEAR_MISS)
            found += [_Mined(smooth_warp(turned, face.landmarks), index, face.score) for face in faces]
        return found

    for found in with_progress(in_threads(in_photo, range(len(noise))), len(noise), "mining false faces"):
        yield from found


def _patch(photo: Crop, rng: np.random.Generator) -> Crop:
    """Return a random square, resampled as a face is."""
    side = min(photo.shape[:2]) * rng.uniform(0.25, 1)
    corner = rng.random(2) * np.subtract(photo.shape[1::-1], side)
    return smooth_warp(photo, TEMPLATE * side / SIDE + corner)


def degraded(face: np.ndarray, rng: np.random.Generator) -> Crop:
    """Return the face as a worse photo would give it: misaligned, small, and perhaps mirrored or grey."""
    face = warp(face, TEMPLATE + rng.normal(0, _LANDMARK_ERROR, TEMPLATE.shape))
    if rng.random() < 1 / 2:
        face = cv2.flip(face, 1)
    if rng.random() < 1 / 3:
        face = cv2.cvtColor(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    side = round(math.exp(rng.uniform(math.log(_SMALLEST_SIDE), math.log(SIDE))))
    return resize(resize(face, side, side), SIDE, SIDE)
