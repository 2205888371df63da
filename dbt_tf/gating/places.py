"""Our extension of DBT: a linear head that scores every place, and stays in the network to weight its mean.

A place is a moment of a sound, or a patch of an image. The paper's head scores their mean, and is dropped.

    tokens after a block -> a logit for each place -> scores -> weights of the mean -> classifier
                                                        |-> the highest: is anything real here?
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import layers, ops

from dbt_tf.backbones.blocks import PLACE_WEIGHTS
from dbt_tf.gating.linear_heads import linear_scores, regression
from dbt_tf.modeling.graph import Graph, flatten
from dbt_tf.modeling.split import cut_at, functional_graph, split_model
from dbt_tf.utils.keras_internals import Tensor

PLACE_HEAD, PLACE_SCORES = "place_head", "place_scores"  # the names of their layers

PLACES_IN_A_FIT = 4000  # of each side
REAL_PLACE = 0.0  # the score from which a place can be part of an event

_INVERSE_REGULARISATION = 10
_HALF_WEIGHT_SCORE = 3.0  # so that a place must be clearly real to count in full
_LEAST_WEIGHT = 1e-6  # so that an input without any real place gets its plain mean
_EMPTY_SCORE = -10.0  # of padding, of digital silence, and of a token that is no patch
_EMPTY_WEIGHT = 1e-4  # an amplitude below the least step of 16 bits
_LEAST_HARD_PLACES = 8  # of each input of noise
_PLACES_IN_A_SECOND, _MOST_SMOOTHED_PLACES = 50, 25


class Looking(NamedTuple):
    """How a head looks at one medium.

    Args:
        smoothing: The number of neighbouring places that share their logits.
        refits: For each further fit, how many of each real input's best places count as real. A sound needs
            none, as its amplitude shows where to start.
        is_deep: Whether the head follows the middle block, unless a `split` is given.
        must_gain: Whether the plain mean stays, unless the folds show a gain.
        equal_votes: Whether a faint neighbour counts as much as a loud one, which would widen each event.
    """

    smoothing: int
    refits: tuple[int, ...]
    is_deep: bool
    must_gain: bool
    equal_votes: bool = False


AT_SOUNDS = Looking(smoothing=5, refits=(), is_deep=False, must_gain=False)  # clean folds cannot see its gain
AT_IMAGES = Looking(smoothing=1, refits=(32, 8, 4, 2), is_deep=True, must_gain=True)


def in_scenes(seconds: float, of_clips: bool) -> Looking:
    """Smooth over half a usual sound, so that long calls stay whole and short ones stay apart.

    A clip may be mostly pause, so its length shows only whether the usual smoothing is too much.
    """
    most = AT_SOUNDS.smoothing if of_clips else _MOST_SMOOTHED_PLACES
    places = min(int(seconds / 2 * _PLACES_IN_A_SECOND), most)
    return AT_SOUNDS._replace(smoothing=places | 1, equal_votes=True)  # odd, to have a middle


def place_scores(logits: Tensor, weights: Tensor, looking: Looking) -> Tensor:
    """Return each place's mean logit among its neighbours, under the network's own weights of the places.

    All three are of shape (batch, places, 1).
    """
    empty = ops.sign(weights) * _EMPTY_WEIGHT + _LEAST_WEIGHT**2  # padding has no vote
    votes, total = weights * logits + empty * _EMPTY_SCORE, weights + empty
    if looking.equal_votes:
        votes, total = votes / total * empty, empty
    if looking.smoothing > 1:
        votes, total = (ops.average_pool(x, looking.smoothing, 1, "same") for x in (votes, total))
    return ops.where(weights > 0, votes / total, _EMPTY_SCORE)


def with_head(backbone: keras.Model, split: int | str, looking: Looking) -> keras.Model:
    """Return the network with an unfitted head at `split`, which weights its mean. It shares the layers."""
    model = functional_graph(backbone)
    graph = flatten(model)
    top = graph.after(cut_at(graph, PLACE_WEIGHTS)[0], graph.outputs)
    needed = [cut_at(graph, split)[0], *top.inputs]
    tokens, weights, *others = Graph(graph.inputs, graph.calls_behind(needed), needed).run([model.input])
    logits = layers.Dense(1, kernel_initializer="zeros", name=PLACE_HEAD)(tokens)
    scores = layers.Identity(name=PLACE_SCORES)(place_scores(logits, weights, looking))
    outputs = top.run([weights * (ops.sigmoid(scores - _HALF_WEIGHT_SCORE) + _LEAST_WEIGHT), *others])
    return keras.Model(model.input, outputs, name=backbone.name)


def detector_of(network: keras.Model) -> keras.Model:
    """Return a model from the input of a network `with_head` to the score of its best place."""
    scores, *_ = split_model(network, PLACE_SCORES).pef.graph.run([network.input])
    return keras.Model(network.input, layers.GlobalMaxPooling1D(name="best_place")(scores), name="detector")


def fit_on_places(
    reals: Sequence[np.ndarray], noises: Sequence[np.ndarray], *, refits: Sequence[int], seed: int
) -> np.ndarray:
    """Return a head's kernel, with its bias as a last row.

    Most places of a real image may be background. So each refit takes only those that the last head found
    best, and sets them against the places of the noise that it found best too.

    Args:
        reals: For each kind of real input, tokens in shape (inputs, places, width). The kinds count alike.
        noises: The same for each kind of noise.
    """
    rng = np.random.default_rng(seed)
    count = PLACES_IN_A_FIT // 2 if refits else PLACES_IN_A_FIT

    def some(kinds: Sequence[np.ndarray], most: int) -> list[np.ndarray]:
        """Return up to `most` tokens of each kind."""
        flats = (tokens.reshape(-1, tokens.shape[-1]) for tokens in kinds)
        return [flat[rng.permutation(len(flat))[:most]] for flat in flats]

    def fitted(positives: list[np.ndarray], negatives: list[np.ndarray]) -> np.ndarray:
        rows = np.concatenate([*positives, *negatives], dtype=np.float32)
        is_real = np.arange(len(rows)) < sum(map(len, positives))
        return regression(rows, is_real, True, _INVERSE_REGULARISATION)[0]

    usual_noise = some(noises, count // len(noises))
    head = fitted(some(reals, count // len(reals)), usual_noise)
    for best in refits:
        best_real = [_best(tokens, head, best) for tokens in reals]
        hard_noise = [_best(tokens, head, max(best, _LEAST_HARD_PLACES)) for tokens in noises]
        head = fitted(some(best_real, count // len(reals)), usual_noise + some(hard_noise, count))
    return head


def _best(tokens: np.ndarray, head: np.ndarray, count: int) -> np.ndarray:
    """Return the tokens of each input's best places."""
    head = head.astype(np.float32)
    return np.stack([own[np.argsort(-linear_scores(head, own))[:count]] for own in tokens])
