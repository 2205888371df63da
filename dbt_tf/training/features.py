"""What a backbone that does not change gives for each file. A run's folder keeps that, to save time."""

import functools
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from dbt_tf.data.examples import Rows
from dbt_tf.gating.feeds import feed_of
from dbt_tf.gating.levels import LEVELS
from dbt_tf.gating.linear_heads import LinearHead
from dbt_tf.gating.network import Activations, Tensors
from dbt_tf.gating.runners import Runner, joined
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.split import cut_at, early_splits, functional_graph
from dbt_tf.runs.folder import RunFolder
from dbt_tf.runs.measurements import Named, kept_features
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import with_progress

_MOST_SPLITS = 6
_ROWS_IN_A_FILE = 256


class Features:
    """Gives each file's last `features`, its levels, and its mean at each of the `splits`.

    Attributes:
        classifier: The backbone's last layer, which takes the `features`.
        splits: The places at which DBT's head may be fitted.
    """

    _activations: tuple[str, ...] = ("features", LEVELS)

    def __init__(self, task: Task, backbone: keras.Model, folder: RunFolder | None = None) -> None:
        self.task, self.backbone, self.folder = task, backbone, folder
        recipe, graph = task.recipe, flatten(functional_graph(backbone))
        top = None if recipe.embeds else graph.last_dense()  # an embedding can be given only a head
        self.classifier = top.operation if top else keras.layers.Identity()
        self.splits: list[int | str] = []
        if recipe.detects:
            others = early_splits(graph, _MOST_SPLITS) if recipe.moves_head else []
            self.splits = list(dict.fromkeys([*others, recipe.split]))
        taps = {at(split): cut_at(graph, split)[0] for split in self.splits}
        self._taps: dict[str, Any] = {"features": top.inputs[0] if top else graph.outputs, **taps}
        self._graph = graph

    def of(self, rows: Rows, kind: str, names: Collection[str], most: float = math.inf) -> Named:
        """Return the named values for the rows, or for about `most` evenly spaced ones.

        Args:
            kind: What to call the rows while they pass.
        """
        if self.folder is None:  # nothing is kept, so the other rows need not pass
            rows = rows.select(np.arange(len(rows))[spaced(len(rows), most)])
        wanted, parts = np.zeros(len(rows), bool), []
        wanted[spaced(len(rows), most)] = True
        for seen in self._parts(rows, kind):
            in_part, wanted = np.split(wanted, [len(seen["features"])])
            parts.append({name: seen[name][in_part] for name in names})
        return joined(parts)

    def activations(self, rows: Rows, kind: str, head: LinearHead | None = None) -> Activations:
        """Return what the network would give for the rows, with its classifier as it is now, and any head."""
        early = [at(head.record.split)] if head else []
        seen = self.of(rows, kind, [*self._activations, *early])
        seen["outputs"] = np.asarray(self.classifier(seen["features"]))
        if head:
            seen["detection"] = head.scores(seen.pop(early[0]))
        return Activations(seen)

    def kept(self, compute: Callable[[], Named], *inputs: str) -> Named:
        """Return what the backbone gives for the inputs of these fingerprints, from the folder if it can."""
        if self.folder is None:
            return compute()
        network = repr(replace(self.task.recipe, gate_score="auto"))
        fingerprint = digest(*inputs, self.task.fingerprints.get("backbone", ""), network, LEVELS)
        return kept_features(self.folder, fingerprint, compute)

    def _parts(self, rows: Rows, kind: str) -> Iterator[Named]:
        parts = np.array_split(np.arange(len(rows)), math.ceil(len(rows) / _ROWS_IN_A_FILE))
        title = f"passing {len(rows):,} {kind.replace('_', '-')} files through"
        return map(self._part, with_progress(map(rows.select, parts), len(parts), title))

    def _part(self, rows: Rows) -> Named:
        if self.folder is None:
            return self._runner(rows)
        return self.kept(functools.partial(self._runner, rows), rows.fingerprint())

    @functools.cached_property
    def _runner(self) -> Runner:
        trunk = self._graph.until(self._taps)

        def passed(inputs: tf.Tensor, levels: tf.Tensor) -> Tensors:
            tapped = tf.nest.map_structure(lambda x: ops.cast(x, "float32"), trunk([inputs], training=False))
            return self._reduced(tapped) | {LEVELS: levels}

        return feed_of(self.task.recipe).runner(passed)

    def _reduced(self, tapped: Tensors) -> Tensors:
        return {name: ops.mean(x, axis=tuple(range(1, x.ndim - 1))) for name, x in tapped.items()}


def at(split: int | str) -> str:
    """Return the name of the mean at a split."""
    return f"at {split}"


def spaced(count: int, most: float) -> slice:
    """Return the slice that takes up to `most` evenly spaced rows."""
    return slice(None, None, max(1, math.ceil(count / most)))
