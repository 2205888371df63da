"""IJB-C's 1:1 protocol from embeddings, at its real size, on made-up values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from dbt_tf.evaluation.embeddings import centres, media_weights, unit
from dbt_tf.paper.ijb import pair_scores, tar_at_far
from experiments.benchmarks.measuring import Options, Row, peak_gigabytes, seconds

CROPS = 469_375

_FARS = [10.0**-power for power in range(6, 0, -1)]
_WIDTH = 512


class Protocol(NamedTuple):
    embeddings: np.ndarray
    templates: np.ndarray
    media: np.ndarray
    pairs: np.ndarray
    genuine: np.ndarray


def made_up(share: float = 1.0) -> Protocol:
    """Return random data with this share of IJB-C's crops, templates and pairs."""
    crops, people, probes, pairs = (round(share * n) for n in (CROPS, 3_531, 19_593, 15_658_489))
    rng = np.random.default_rng(0)
    person = np.append(np.arange(people), rng.integers(people, size=probes))
    templates = np.sort(
        np.append(np.arange(len(person)), rng.integers(len(person), size=crops - len(person)))
    )
    looks = 0.15 * rng.standard_normal((people, _WIDTH), np.float32)
    embeddings = rng.standard_normal((crops, _WIDTH), np.float32)
    for start in range(0, crops, 10_000):
        embeddings[start : start + 10_000] += looks[person[templates[start : start + 10_000]]]
    table = rng.integers([0, people], [people, len(person)], (pairs, 2), np.int32)
    table[:probes] = np.column_stack([person[people:], np.arange(people, len(person))])
    genuine = person[table[:, 0]] == person[table[:, 1]]
    return Protocol(embeddings, templates, rng.integers(4, size=crops), table, genuine)


def our_way(data: Protocol) -> list[float]:
    batches = np.split(data.embeddings, range(128, len(data.embeddings), 128))
    features = centres(batches, data.templates, media_weights(data.templates, data.media))
    return [tar for tar, _ in tar_at_far(pair_scores(features, data.pairs), data.genuine, _FARS)]


def usual_way(data: Protocol) -> list[float]:
    """Return the TARs by a loop over the templates, 100,000 pairs at a time, and scikit-learn's ROC."""
    features = np.zeros((data.templates.max() + 1, _WIDTH))
    for template in range(len(features)):
        rows = np.flatnonzero(data.templates == template)
        embeddings, media = data.embeddings[rows], data.media[rows]
        features[template] = sum(embeddings[media == medium].mean(axis=0) for medium in np.unique(media))
    features, pieces = unit(features), np.split(data.pairs, range(100_000, len(data.pairs), 100_000))
    scores = np.concatenate([np.einsum("pd,pd->p", features[x[:, 0]], features[x[:, 1]]) for x in pieces])
    fars, tars = (rates[::-1] for rates in roc_curve(data.genuine, scores)[:2])
    return [float(tars[np.abs(fars - far).argmin()]) for far in _FARS]


def ijb(options: Options) -> Iterator[Row]:
    """Time the slow peer once, between two runs of ours, of which the slower counts."""
    data = made_up(options.size(1.0, 0.003))
    found: dict[str, list[float]] = {}
    first = seconds(lambda: found.update(ours=our_way(data)))
    memory = peak_gigabytes()
    peer = seconds(lambda: found.update(peer=usual_way(data)))
    ours = max(first, seconds(lambda: our_way(data)))
    yield Row(
        "IJB-C scoring against the usual NumPy way", f"{ours:.1f} s", f"{peer:.1f} s", [peer / ours], least=5
    )
    gap = 100 * np.abs(np.subtract(found["ours"], found["peer"])).max()
    our_tar, their_tar = (f"{100 * found[who][0]:.3f}%" for who in ("ours", "peer"))
    yield Row(
        "Their TARs at 1e-6, and the widest gap at six FARs", our_tar, their_tar, [gap], " points", most=0
    )
    yield Row("Its peak memory, with the embeddings", "", "", [memory], " GB", most=4)
