"""Linear heads on a frozen backbone: the whole of the preset `pretrained`, and the start of `finetune`."""

import functools
import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from dbt_tf.deploy.network import Arrays, Predictor
from dbt_tf.deploy.runners import joined, runner
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.model import DBTModel
from dbt_tf.modeling.split import cut_at, early_splits, functional_graph
from dbt_tf.runs.folder import RunFolder
from dbt_tf.runs.measurements import kept_features
from dbt_tf.training.head import LinearHead, cheapest_head
from dbt_tf.training.regression import regression
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say, with_progress

MOST_ROWS = 5000  # of each kind, for DBT's head

_MOST_SPLITS = 6
_ROWS_IN_A_FILE = 256
_TRAINED_HEAD_LOOSENESS = 10  # a looser head's sure mistakes would drown the classes' gradient


class Probe(Predictor):
    """Each file passes through the backbone once. What that gives is kept in any `folder`."""

    def __init__(self, task: Task, model: DBTModel, folder: RunFolder | None) -> None:
        super().__init__(recipe := task.recipe, task.classes, model.backbone)
        self._task, self._model, self._folder = task, model, folder
        graph = flatten(functional_graph(model.backbone))
        top = graph.last_dense()
        assert top is not None
        self._classifier, self._splits = top.operation, list[Any]()
        if recipe.detects:
            others = early_splits(graph, _MOST_SPLITS) if recipe.choose_split else []
            self._splits = others if recipe.split in others else [*others, recipe.split]
        taps = {f"at {split}": cut_at(graph, split)[0] for split in self._splits}
        trunk = graph.until({"features": top.inputs[0], **taps})

        def means(inputs: Any) -> Arrays:
            seen = {name: keras.ops.cast(x, "float32") for name, x in trunk([inputs], training=False).items()}
            return {name: keras.ops.mean(x, axis=tuple(range(1, x.ndim - 1))) for name, x in seen.items()}

        self._means = runner(recipe, means)

    def fit(self) -> dict[str, float]:
        """Sets the weights of the classifier, and of any detector that is to train on. Returns the logs."""
        task, train, early = self._task, self._task.data.train, f"at {self.recipe.split}"
        detector = None if self.recipe.frozen else self._model.detector
        real = self._gathered(train.rows, "training", ["features", early][: 1 + (detector is not None)])
        weights, accuracy = regression(real["features"], train.labels, self.recipe.balance)
        _set(self._classifier, weights * [-0.5, 0.5] if weights.shape[1] == 1 else weights)
        if detector is None:
            return {"accuracy": accuracy}
        assert task.noise is not None
        chosen = self._some(len(task.noise.train), len(train.labels))
        rows = [self._gathered(task.noise.train.select(chosen), "noise", [early])[early], real[early]]
        is_real = np.repeat([False, True], list(map(len, rows)))
        weights, detected = regression(np.concatenate(rows), is_real, True, _TRAINED_HEAD_LOOSENESS)
        _set(detector.head.layers[-1], weights)
        return {"accuracy": accuracy, "detection_accuracy": detected}

    @functools.cached_property
    def head(self) -> LinearHead:
        """The one that ships."""
        data, noise, names = self._task.data, self._task.noise, [f"at {split}" for split in self._splits]
        assert noise is not None
        if max(len(noise.train), len(data.train.rows)) > MOST_ROWS:
            say(f"The head is fitted on at most {MOST_ROWS:,} training files, and as much noise.")
        pools = {
            "real": data.train.rows,
            "noise": noise.train.select(self._some(len(noise.train), MOST_ROWS)),
            "validation": data.validation_rows,
            "held_out": noise.held_out,
        }
        seen = {x: self._gathered(rows, x, names, MOST_ROWS) for x, rows in pools.items() if len(rows)}
        means = {split: {kind: x[f"at {split}"] for kind, x in seen.items()} for split in self._splits}
        return cheapest_head(self._task, self.backbone, means)

    def seen_in(self, rows: Any) -> Iterator[Arrays]:
        for seen in self._kept(rows, "further"):
            found = {"features": seen["features"], "outputs": np.asarray(self._classifier(seen["features"]))}
            if self._splits:
                found["detection"] = self.head.scores(seen[f"at {self.head.record.split}"])
            yield found

    def _some(self, count: int, most: int) -> np.ndarray:
        return np.sort(np.random.default_rng(self.recipe.seed).permutation(count)[:most])

    def _gathered(self, rows: Any, kind: str, names: Collection[str], most: float = math.inf) -> Arrays:
        step = max(1, math.ceil(len(rows) / most))
        return joined(
            [{name: seen[name][::step].copy() for name in names} for seen in self._kept(rows, kind)]
        )

    def _kept(self, rows: Any, kind: str) -> Iterator[Arrays]:
        network = repr(replace(self.recipe, gate_score="auto"))
        weights = self._task.fingerprints.get("backbone", "")
        parts = np.array_split(np.arange(len(rows)), math.ceil(len(rows) / _ROWS_IN_A_FILE))
        title = f"passing {len(rows):,} {kind.replace('_', '-')} files through"
        for part in with_progress(map(rows.select, parts), len(parts), title):
            compute = functools.partial(self._means, part)
            if self._folder is None:
                yield compute()
            else:
                yield kept_features(self._folder, digest(part.fingerprint(), weights, network), compute)


def _set(layer: keras.Layer, weights: np.ndarray) -> None:
    weights = np.pad(weights, [(0, 0), (0, layer.units - weights.shape[1])])  # a background class starts at 0
    layer.set_weights([weights[:-1], weights[-1]])
