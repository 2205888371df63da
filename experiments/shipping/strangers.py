"""The promise to name at most 1% of strangers, with SFace, for galleries of all sizes.

The people of `faces_small`'s pack give SFace's tail. Those of its `lfw.bin`, who are others, test it.
"""

import numpy as np

from dbt_tf.data.formats.pairs import Pairs, read_bin
from dbt_tf.evaluation.embeddings import unit
from dbt_tf.faces.alignment import SIDE
from dbt_tf.faces.matching import SFACE_TAIL, Tail, naming_threshold
from dbt_tf.faces.networks import face_network
from dbt_tf.faces.people import open_people
from dbt_tf.gating.runners import ImageRunner
from dbt_tf.options import FALSE_MATCH_RATE
from experiments.pretrained.trials import Trials
from experiments.shipping.exits import Figures
from experiments.shipping.recogniser import SFACE

_SIZES, _GALLERIES = (2, 20, 200, 1500), 100
_FIRST_PAIR = 3600  # of LFW's list that `lfw.bin` holds


def strangers(trials: Trials) -> Figures:
    pack, pairs = (
        open_people(trials.samples / "faces_small").train,
        read_bin(trials.samples / "faces_small/lfw.bin"),
    )
    network = face_network(str(trials.samples / SFACE), pack.rows.load([0], SIDE), frozen=True)
    embed = ImageRunner(network, SIDE)
    yield "SFace's tail", str(Tail.of(unit(embed(pack.rows)), pack.labels))

    faces, people = unit(embed(pairs.images)), _people(trials, pairs)
    firsts, rng = np.unique(people, return_index=True)[1], np.random.default_rng(0)
    for size in _SIZES:
        hits, named = [], []
        for _ in range(_GALLERIES):
            gallery = rng.choice(firsts, size, replace=False)
            threshold = naming_threshold(SFACE_TAIL, faces[gallery], np.arange(size), FALSE_MATCH_RATE)
            cosines = faces @ faces[gallery].T
            has_name, is_known = cosines.max(axis=1) > threshold, np.isin(people, people[gallery])
            is_right = has_name & (people[gallery][cosines.argmax(axis=1)] == people)
            hits += list(is_right[np.setdiff1d(np.flatnonzero(is_known), gallery)])
            named.append(has_name[~is_known].mean())
        yield (
            f"{size:,} people: strangers named",
            f"{np.mean(named):.2%}; {max(named):.2%} by the worst gallery",
        )
        yield f"{size:,} people: known people named", f"{np.mean(hits):.1%}"


def _people(trials: Trials, pairs: Pairs) -> np.ndarray:
    """Return each image's person. The file has no names, but keeps the order of the list's pairs."""
    lines = (trials.samples / "protocols/lfw_pairs.txt").read_text(encoding="ascii").splitlines()[1:]
    listed = [line.split() for line in lines[_FIRST_PAIR:]]
    names = np.empty(len(pairs.images), object)
    names[pairs.pairs[pairs.same]] = [(x[0], x[0]) for x in listed if len(x) == 3]
    names[pairs.pairs[~pairs.same]] = [(x[0], x[2]) for x in listed if len(x) == 4]
    return np.unique(names, return_inverse=True)[1]
