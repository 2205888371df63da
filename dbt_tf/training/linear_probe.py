"""Linear heads on a frozen backbone: the whole of the preset `pretrained`, and the start of `finetune`."""

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from dbt_tf.data.examples import Rows
from dbt_tf.deploy.levels import LEVELS
from dbt_tf.deploy.network import Arrays, Network
from dbt_tf.deploy.runners import joined, runner_with_levels
from dbt_tf.evaluation.shortcuts import REAL_KINDS
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.model import DBTModel
from dbt_tf.modeling.split import cut_at, early_splits, functional_graph
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.recipes.own import OwnRecipe
from dbt_tf.runs.finished import kept_features
from dbt_tf.runs.folder import RunFolder
from dbt_tf.training.cross_validation import out_of_fold
from dbt_tf.training.head import LinearHead, cheapest_head
from dbt_tf.training.regression import classifier_weights, regression
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.progress import say, with_progress

MOST_ROWS = 5000  # of each kind, for DBT's head

_FOLDS = 5
_MOST_ALTERED = 500
_MOST_SPLITS = 6
_ROWS_IN_A_FILE = 256
_TRAINED_HEAD_C = 10  # with less regularisation, its sure mistakes would drown the classes' gradient


class LinearProbe(Network):
    """A network whose backbone each file passes through once. What that gives is kept in any `folder`."""

    recipe: OwnRecipe

    def __init__(self, task: Task, model: DBTModel, folder: RunFolder | None) -> None:
        super().__init__(task.recipe, task.classes, model.backbone)
        recipe = self.recipe
        self._task, self._model, self._folder = task, model, folder
        graph = flatten(functional_graph(model.backbone))
        top = None if recipe.embeds else graph.last_dense()  # an embedding can be given only a head
        self._classifier = top.operation if top else keras.layers.Identity()
        self._splits: list[int | str] = []
        if recipe.detects:
            others = early_splits(graph, _MOST_SPLITS) if not recipe.fits_probe or recipe.choose_split else []
            self._splits = list(dict.fromkeys([*others, recipe.split]))
        taps = {f"at {split}": cut_at(graph, split)[0] for split in self._splits}
        trunk = graph.until({"features": top.inputs[0] if top else graph.outputs, **taps})

        def means(inputs: tf.Tensor, levels: tf.Tensor) -> dict[str, tf.Tensor]:
            seen = {name: keras.ops.cast(x, "float32") for name, x in trunk([inputs], training=False).items()}
            found = {name: keras.ops.mean(x, axis=tuple(range(1, x.ndim - 1))) for name, x in seen.items()}
            return found | {LEVELS: levels}

        self._means = runner_with_levels(recipe, means)
        self.head: LinearHead | None = None

    def fit(self) -> dict[str, float]:
        """Set the weights of the classifier, and of any detector that is to train on. Return the logs."""
        task, train, early = self._task, self._task.data.train, f"at {self.recipe.split}"
        detector = None if self.recipe.frozen else self._model.detector
        real = self._gathered(
            train.rows, "training", ["features"] if detector is None else ["features", early]
        )
        weights, accuracy = classifier_weights(real["features"], train.labels, self.recipe.balance)
        _set(self._classifier, weights)
        if detector is None:
            return {"accuracy": accuracy}
        assert task.noise is not None
        chosen = self._some(len(task.noise.train), len(train.labels))
        rows = [self._gathered(task.noise.train.select(chosen), "noise", [early])[early], real[early]]
        is_real = np.repeat([False, True], list(map(len, rows)))
        weights, detected = regression(np.concatenate(rows), is_real, True, _TRAINED_HEAD_C)
        _set(detector.head.layers[-1], weights)
        return {"accuracy": accuracy, "detection_accuracy": detected}

    def fit_head(self, without_shortcuts: bool = False) -> LinearHead:
        """Fit DBT's head at the split where it has the lowest expected cost for each input.

        Args:
            without_shortcuts: Also fits on real inputs made like the noise, and on noise made like those.
        """
        task, names = self._task, [f"at {split}" for split in self._splits]
        real, noise = task.data.train.rows, task.noise
        assert noise is not None
        if max(len(noise.train), len(real)) > MOST_ROWS:
            say(f"The head is fitted on at most {MOST_ROWS:,} training files, and as much noise.")
        pools = {
            "real": real,
            "noise": noise.train.select(self._some(len(noise.train), MOST_ROWS)),
            "validation": task.data.validation.rows if task.data.validation else None,
            "held_out": noise.held_out,
        }
        folds = self._head_folds(len(real), min(len(noise.train), MOST_ROWS))
        if without_shortcuts:
            chosen = self._some(len(real), _MOST_ALTERED)
            for kind, rows in task.shortcut_tests(real.select(chosen)).items():
                if kind in REAL_KINDS:
                    pools[kind], folds[kind] = rows, folds["real"][chosen]
                else:  # `detections` takes the other half
                    pools[kind] = half = rows.select(np.arange(0, len(rows), 2))
                    folds[kind] = np.full(len(half), -1)
        folds["real"] = folds["real"][_spaced(len(real), MOST_ROWS)]
        seen = {kind: self._gathered(rows, kind, names, MOST_ROWS) for kind, rows in pools.items() if rows}
        means = {split: {kind: x[f"at {split}"] for kind, x in seen.items()} for split in self._splits}
        self.head = cheapest_head(task, self.backbone, means, folds)
        return self.head

    def accuracy_in(self, folds: np.ndarray) -> float:
        """Return the share of the rows in these folds that a classifier fitted on the others gets right."""
        train, hits = self._task.data.train, []
        features = self._gathered(train.rows, "training", ["features"])["features"]
        for fold in np.unique(folds[folds >= 0]):
            held_out = folds == fold
            weights, _ = classifier_weights(features[~held_out], train.labels[~held_out], self.recipe.balance)
            logits = features[held_out] @ weights[:-1] + weights[-1]
            hits.append(logits.argmax(axis=1) == train.labels[held_out])
        return float(np.concatenate(hits).mean())

    def out_of_fold(self) -> Arrays:
        """Return the `logits` and the gate scores of the task's validation rows, which it also trains on."""
        train, folds = self._task.data.train, self._task.folds
        assert folds is not None
        features = self._gathered(train.rows, "training", ["features"])["features"]
        found = out_of_fold(self, features, train.labels, folds, self.recipe.balance)
        if self.head:
            found[DETECTOR] = self.detections("real", train.rows)
        return found

    def detections(self, kind: str, rows: Rows) -> np.ndarray:
        """Return the head's scores on a kind of the task's `gate_inputs`, but on no row that it learnt."""
        assert self.head is not None
        unseen, folds = self.head.record.unseen, self._task.folds
        if folds is not None and kind == "real":
            scores = self.measure(rows, DETECTOR)[DETECTOR]
            scores[_spaced(len(scores), MOST_ROWS)] = unseen[kind]
            return scores[folds >= 0]
        if folds is not None and kind in REAL_KINDS and kind in unseen:
            return unseen[kind]
        if kind not in (*REAL_KINDS, "noise"):
            rows = rows.select(np.arange(1, len(rows), 2))
        return self.measure(rows, DETECTOR)[DETECTOR]

    def activations_of(self, rows: Rows) -> Iterator[Arrays]:
        for seen in self._kept(rows, "further"):
            found = {"features": seen["features"], "outputs": np.asarray(self._classifier(seen["features"]))}
            found[LEVELS] = seen[LEVELS]
            if self.head:
                found["detection"] = self.head.scores(seen[f"at {self.head.record.split}"])
            yield found

    def _measure_some(self, rows: Rows, chosen: np.ndarray, names: Sequence[str]) -> Arrays:
        return {name: x[chosen] for name, x in self.measure(rows, *names).items()}  # as all the rows are kept

    def _head_folds(self, real: int, noise: int) -> dict[str, np.ndarray]:
        """Return the folds of so many real rows and rows of noise.

        The noise is cut into stretches, so that a fold meets folders and recordings that its head did not.
        """
        if (count := min(_FOLDS, real, noise)) < 2:
            raise InputError(
                "--noise: has one file to train on. A head needs two, and is better for hundreds"
            )
        own = np.arange(real) if self._task.folds is None else self._task.folds
        return {"real": own % count, "noise": np.arange(noise) * count // noise}

    def _some(self, count: int, most: int) -> np.ndarray:
        return np.sort(np.random.default_rng(self.recipe.seed).permutation(count)[:most])

    def _gathered(self, rows: Rows, kind: str, names: Collection[str], most: float = math.inf) -> Arrays:
        """Return these values for the rows, or for about `most` evenly spaced ones."""
        if self._folder is None:  # nothing is kept, so the other rows need not pass
            rows = rows.select(np.arange(len(rows))[_spaced(len(rows), most)])
        wanted, parts = np.zeros(len(rows), bool), []
        wanted[_spaced(len(rows), most)] = True
        for seen in self._kept(rows, kind):
            in_part, wanted = np.split(wanted, [len(seen["features"])])
            parts.append({name: seen[name][in_part] for name in names})
        return joined(parts)

    def _kept(self, rows: Rows, kind: str) -> Iterator[Arrays]:
        """Yield the last features, and the mean at each split, for some rows at a time."""
        network = repr(replace(self.recipe, gate_score="auto"))
        weights = self._task.fingerprints.get("backbone", "")
        parts = np.array_split(np.arange(len(rows)), math.ceil(len(rows) / _ROWS_IN_A_FILE))
        title = f"passing {len(rows):,} {kind.replace('_', '-')} files through"
        for part in with_progress(map(rows.select, parts), len(parts), title):
            compute = functools.partial(self._means, part)
            if self._folder is None:
                yield compute()
            else:
                yield kept_features(
                    self._folder, digest(part.fingerprint(), weights, network, LEVELS), compute
                )


def _spaced(count: int, most: float) -> slice:
    """Return the slice that takes up to `most` evenly spaced rows."""
    return slice(None, None, max(1, math.ceil(count / most)))


def _set(layer: keras.Layer, weights: np.ndarray) -> None:
    weights = np.pad(weights, [(0, 0), (0, layer.units - weights.shape[1])])  # a background class starts at 0
    layer.set_weights([weights[:-1], weights[-1]])
