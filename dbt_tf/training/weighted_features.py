"""What a frozen backbone gives for each file, once the head of `gating.places` weights its mean."""

from typing import Any

import numpy as np
from keras import ops

from dbt_tf.data.examples import Rows
from dbt_tf.data.formats.audio import RATE, Sounds
from dbt_tf.data.pipeline.pictures import example
from dbt_tf.gating.feeds import feed_of
from dbt_tf.gating.levels import LEVELS
from dbt_tf.gating.linear_heads import costs_by_split
from dbt_tf.gating.network import Tensors
from dbt_tf.gating.places import AT_IMAGES, AT_SOUNDS, PLACE_HEAD, PLACE_SCORES, in_scenes, with_head
from dbt_tf.gating.runners import joined
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.split import cut_at, early_splits, functional_graph
from dbt_tf.runs.measurements import Head, Named
from dbt_tf.training.features import Features
from dbt_tf.training.place_heads import Pool, fold_heads
from dbt_tf.utils.fingerprints import digest

PLAIN = "plain"

_PICTURES = 6


class WeightedFeatures(Features):
    """Also gives the head's `detection`, and the features under the `plain` mean.

    A file that the heads were fitted on passes with the head of its fold. Any other passes with the mean of
    all the heads, which is the one that the backbone keeps.
    """

    _activations: tuple[str, ...] = ("features", LEVELS, "detection")

    def __init__(self, plain: Features, real: Pool, noise: Pool) -> None:
        task, self._plain_backbone = plain.task, plain.backbone
        self.looking = AT_SOUNDS if isinstance(real.rows, Sounds) else AT_IMAGES
        if isinstance(real.rows, Sounds) and (task.knows_gaps or task.makes_scenes):
            self.looking = in_scenes(float(np.median(real.rows.lengths)) / RATE, task.makes_scenes)
        self.split = task.recipe.split
        if self.looking.is_deep and task.recipe.moves_head:
            self.split = early_splits(flatten(functional_graph(plain.backbone)), most=1000)[-1]
        super().__init__(task, with_head(plain.backbone, self.split, self.looking), plain.folder)
        heads = fold_heads(plain, self.looking, self.split, real, noise)
        self._heads = np.concatenate([heads, heads.mean(axis=0, keepdims=True)])  # so the fold -1 is the mean
        known = real, real._replace(rows=task.as_met(real.rows)), noise
        self._fold_of = {x.rows.name(row): fold for x in known for row, fold in enumerate(x.folds)}
        self._layer = self.backbone.get_layer(PLACE_HEAD)
        self._use_head(-1)

        scores = cut_at(self._graph, PLACE_SCORES)[0]
        self._top = self._graph.after(scores, self._taps["features"])
        self._taps |= {PLACE_SCORES: scores, PLAIN: self._top.inputs[1:]}

    def use_plain_mean(self) -> None:
        """From now on, stand for the backbone without the head. The files need not pass again."""
        self.backbone, self._activations = self._plain_backbone, ("features", LEVELS)

    def head(self) -> Head:
        costs = costs_by_split(self.backbone, self.task.two_rows())(PLACE_SCORES)
        task = self.task
        return Head(
            self.split, costs, on_places=True, knows_gaps=task.knows_gaps, made_scenes=task.makes_scenes
        )

    def pictures(self, rows: Rows) -> list[dict[str, str]]:
        """Return where the head looks in some of the rows."""
        some: Any = Pool(rows, np.zeros(len(rows))).some(_PICTURES).rows
        places = [row for batch in self._runner.batches(some) for row in batch[PLACE_SCORES]]
        return [example(some, row, "", places=places[row]) for row in range(len(some))]

    def _part(self, rows: Rows) -> Named:
        folds = np.array([self._fold_of.get(rows.name(row), -1) for row in range(len(rows))])

        def passed() -> Named:
            batches = []
            for fold in np.unique(folds):
                self._use_head(fold)
                for batch in self._runner.batches(rows.select(np.flatnonzero(folds == fold))):
                    batches.append({name: x for name, x in batch.items() if name != PLACE_SCORES})
            self._use_head(-1)
            places = np.argsort(np.argsort(folds, kind="stable"))
            return {name: values[places] for name, values in joined(batches).items()}

        seen = self.kept(passed, rows.fingerprint(), digest(self._heads, folds))
        return seen | {"features": seen[PLAIN]} if self.backbone is self._plain_backbone else seen

    def _reduced(self, tapped: Tensors) -> Tensors:
        scores, states = tapped.pop(PLACE_SCORES), tapped.pop(PLAIN)
        return super()._reduced(tapped) | {
            PLAIN: self._top.run([ops.zeros_like(scores), *states]),  # equal scores give equal weights
            "detection": ops.max(scores, axis=(1, 2)),
            PLACE_SCORES: feed_of(self.task.recipe).laid_out(scores[:, :, 0]),
        }

    def _use_head(self, fold: int) -> None:
        self._layer.set_weights([self._heads[fold, :-1], self._heads[fold, -1]])
