"""Face recognition: a margin loss over people, scored by verification."""

import functools
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from dbt_tf import backbones
from dbt_tf.data.examples import Examples
from dbt_tf.data.formats.images import Images
from dbt_tf.data.formats.pairs import Pairs, read_bin
from dbt_tf.data.noise.sets import Noise
from dbt_tf.evaluation.embeddings import centres, fold_accuracies, pair_distances, unit
from dbt_tf.evaluation.statistics import Score, mean_of_folds
from dbt_tf.faces.networks import face_network, few_of_each, find_pixels, network_digest
from dbt_tf.faces.pairs import draw_pairs
from dbt_tf.faces.partial_fc import sampling, with_samples
from dbt_tf.faces.people import verification_files
from dbt_tf.faces.raw_photos import refuse_raw_photos
from dbt_tf.gating.feeds import feed_of
from dbt_tf.gating.runners import ImageRunner
from dbt_tf.heads import CosineClassifier
from dbt_tf.losses import CombinedMargin, Hyperspherical
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.recipe import FaceRecipe
from dbt_tf.runs.trained import Trained
from dbt_tf.training.tasks.images import ImageTask
from dbt_tf.training.tasks.task import Architecture, cut
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest
from dbt_tf.utils.keras_internals import batch_norms
from dbt_tf.utils.progress import say

_IMAGES_PER_MEAN = 4
_SAMPLE_FACES = 16


class FaceTask(ImageTask):
    """Embeds faces. `benchmarks` has pairs of the validation people, and those of each `.bin` file."""

    recipe: FaceRecipe

    def __init__(self, recipe: FaceRecipe, data: Examples[Images], noise: Noise[Images] | None) -> None:
        super().__init__(recipe, data, noise)
        if data.paths is not None:  # packs are made of crops
            refuse_raw_photos(data.train.rows)
        self.benchmarks: dict[str, Pairs] = {}
        if data.validation:
            self.benchmarks["validation"] = draw_pairs(data.validation)
        for path in verification_files(data.source):
            name = path.stem.lower()
            if name in (*self.benchmarks, "train", "detector"):
                raise InputError(f"{path}: the name {name!r} is taken by other scores. Rename the file")
            self.benchmarks[name] = read_bin(path)
        if not self.benchmarks:
            say(f"{data.source}: has no verification .bin, and validation_share is 0, so nothing is scored")

    def network(self, classes: int) -> Architecture:
        recipe = self.recipe
        backbone = self._trained_backbone() if recipe.starts_warm else self._fresh_backbone()
        on_sphere = recipe.class_loss == "margin"
        classifier = CosineClassifier(classes) if on_sphere else keras.layers.Dense(classes, dtype="float32")
        classifier.build(backbone.output_shape)
        return Architecture(backbone, classifier)

    def model_type(self) -> type[DBTModel]:
        return sampling(super().model_type()) if self.recipe.samples_classes else super().model_type()

    def in_pieces(self, batches: tf.data.Dataset, steps: range, pieces: int) -> tf.data.Dataset:
        if not self.recipe.samples_classes:
            return super().in_pieces(batches, steps, pieces)
        return with_samples(batches, steps, self.classes, self.recipe).flat_map(
            lambda batch, sample: cut(batch, pieces).map(lambda *piece: (piece, sample))
        )

    def before_first_step(self, model: DBTModel) -> None:
        """If the network has been trained before, point each class's weights at its mean embedding."""
        if not self.recipe.starts_warm:
            return
        assert model.classifier is not None
        means, kernel = self.class_means(model.backbone), model.classifier.get_weights()[0].copy()
        by_class = kernel if isinstance(model.classifier, CosineClassifier) else kernel.T
        by_class[: len(means)] = means  # a background class keeps its random start
        model.classifier.kernel.assign(kernel)

    def completed(self, model: Trained) -> Trained:
        """Add some `embeddings` with their `people`, which show how alike this network finds strangers."""
        people = self.scored.get("validation") or self.data.train
        chosen = feed_of(self.recipe).sample_order(people.labels)
        more = {
            "embeddings": self.feed(model.backbone)(people.rows.select(chosen)),
            "people": people.labels[chosen],
        }
        return replace(model, validation_sample={**more, **(model.validation_sample or {})})

    def class_means(self, backbone: keras.Model) -> np.ndarray:
        """Return the direction of each training person's mean embedding, from a few random images of each."""
        train = self.data.train
        chosen = np.sort(few_of_each(train.labels, _IMAGES_PER_MEAN))
        embeddings = self.feed(backbone).batches(train.rows.select(chosen))
        return centres(map(unit, embeddings), train.labels[chosen])

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        network = {"backbone": network_digest(self.recipe.backbone)} if self.recipe.starts_warm else {}
        return super().fingerprints | network

    def classification_loss(self) -> keras.Loss:
        if self.recipe.class_loss != "margin":
            return super().classification_loss()
        return CombinedMargin(*self._margins, monotonic=self.recipe.monotonic_margin)

    def detection_loss(self) -> str | keras.Loss:
        if self.recipe.detection_loss != "hyperspherical":
            return self.recipe.detection_loss
        as_printed = self.recipe.prototype_term == "as_printed"
        return Hyperspherical(*self._margins, monotonic=self.recipe.monotonic_margin, as_printed=as_printed)

    def hide_test_set(self) -> None:
        self.benchmarks = {name: pairs for name, pairs in self.benchmarks.items() if name == "validation"}

    def outputs(self, backbone: keras.Model) -> dict[str, np.ndarray]:
        embed = self.feed(backbone)
        assert isinstance(embed, ImageRunner)
        return {name: embed(pairs.images, add_mirror=True) for name, pairs in self.benchmarks.items()}

    def scores(self, outputs: dict[str, np.ndarray]) -> dict[str, Score]:
        scores = {}
        for name, benchmark in self.benchmarks.items():
            folds = fold_accuracies(pair_distances(outputs[name], benchmark.pairs), benchmark.same)
            scores[f"{name}/accuracy"] = mean_of_folds(folds, len(benchmark.same))
            scores[f"{name}/accuracy_std"] = Score(float(folds.std()))
        return scores

    def scored_on(self) -> str:
        return digest(*(digest(name, pairs.fingerprint()) for name, pairs in self.benchmarks.items()))

    def _fresh_backbone(self) -> keras.Model:
        recipe = self.recipe
        embedder = backbones.build(
            recipe.backbone, self._shape, embedding_size=recipe.embedding_size, dropout=recipe.dropout
        )
        return self._with_scaling(embedder)

    def _trained_backbone(self) -> keras.Model:
        recipe = self.recipe
        if recipe.precision != "float32" and recipe.backbone.lower().endswith(".keras"):
            raise InputError(f"precision={recipe.precision}: the layers of {recipe.backbone} keep their own")
        backbone = face_network(recipe.backbone, self._some_faces, self._pixels)
        _, height, width, _ = backbone.inputs[0].shape
        if (height, width, 3) != self._shape:
            advice = f"Add --set image_size={height}" if height == width else "Only squares can be trained on"
            raise InputError(
                f"image_size={recipe.image_size}: {recipe.backbone} takes {width}x{height}. {advice}"
            )
        # Noise rows and small batches would spoil the statistics that the network came with.
        for layer in batch_norms(backbone):
            layer.trainable = False
        return backbone

    @functools.cached_property
    def _some_faces(self) -> np.ndarray:
        rows = self.data.train.rows
        return rows.load(np.linspace(0, len(rows) - 1, _SAMPLE_FACES).astype(int), self.recipe.image_size)

    @functools.cached_property
    def _pixels(self) -> str:
        recipe = self.recipe
        return find_pixels(recipe.backbone, self._some_faces) if recipe.pixels == "auto" else recipe.pixels

    @property
    def _margins(self) -> tuple[float, float, float, float]:
        return self.recipe.scale, self.recipe.m1, self.recipe.m2, self.recipe.m3
