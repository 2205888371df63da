"""`DBTModel`: the paper's joint loss (Eq. 2) as a Keras model."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import keras
from keras import ops, tree

from dbt_tf.losses import uniform_crossentropy
from dbt_tf.modeling.batch import (
    LABELLED,
    NOISE_LABEL,
    Batch,
    RowCount,
    call_even_if_empty,
    count_rows,
    first_rows,
    is_mixed,
    join_rows,
)
from dbt_tf.modeling.detector import Detector, get_detection_loss
from dbt_tf.modeling.habits import KerasHabits
from dbt_tf.modeling.row_counter import FirstEpochCheck, RowCounter
from dbt_tf.modeling.split import functional_graph, split_model
from dbt_tf.utils.keras_files import without_later_options
from dbt_tf.utils.keras_internals import NestedTensors, Tensor, compiled_loss

# Each backend has its own form of `train_step`. Only the current backend's library may be imported.
if TYPE_CHECKING or keras.config.backend() == "tensorflow":
    from dbt_tf.modeling.tf_steps import TensorFlowSteps as BackendSteps
elif keras.config.backend() == "jax":
    from dbt_tf.modeling.jax_steps import JaxSteps as BackendSteps
elif keras.config.backend() == "torch":
    from dbt_tf.modeling.torch_steps import TorchSteps as BackendSteps
else:
    from dbt_tf.modeling.steps import Steps as BackendSteps

FORMAT = 1  # the version of the saved config
_BACKENDS = ("tensorflow", "jax", "torch")
_NOISE_PATHS = ("joint", "separate", "masked")
_GATE_EXPORT_OPTIONS = ("gate", "early_exit", "int8")
_ARGUMENTS_BEFORE_CALLBACKS = 5  # in `keras.Model.fit`


@keras.saving.register_keras_serializable("dbt_tf")
class DBTModel(KerasHabits, BackendSteps):
    """Trains a backbone together with a head that tells real inputs from noise at its early layers.

    `compile(loss=...)` is L_MC. Train on `mix_noise(...)`, or on data whose noise rows have the label -1.
    Calling the model, or `predict`, gives the class outputs alone. It runs on TensorFlow, JAX and PyTorch.

    Sample and class weights act on L_MC alone. For one-hot labels, fill a noise row with -1, and beware that
    `uint8` turns -1 into 255, and `to_categorical` into the last class. A step on rows with that label runs
    without XLA, because its shapes depend on the labels. A step on `mix_noise` compiles once.

    Args:
        backbone: A functional or Sequential model. It is trained in place.
        split: Where the PEF ends: after this many weight layers, or after the layer of this name.
        detection_loss: L_ABC: `"binary_crossentropy"`, `"hyperspherical"` (Eq. 3), a `keras.Loss` on logits,
            or None for no detection head.
        classification_weight: The paper's lambda, which multiplies L_MC. It may change between fits.
        head: Your own ABC layers, from the tensor at the cut to one logit or a sigmoid (for Eq. 3, a vector).
            A subclassed head must give the logit, as its last layer cannot be seen.
        head_width: The number of filters of the default head.
        classifier: A training-only layer after the backbone, such as `heads.CosineClassifier`.
        background_class: Also send noise through the DDF, as a class of its own. That is the last output,
            so the model needs one more output than there are classes.
        exposure_weight: Above 0, adds outlier exposure (Hendrycks et al. 2019) with this weight: noise goes
            through the DDF, and its target is the uniform distribution over the classes.
        noise_path: `"joint"` passes labelled rows and noise through the PEF together, and noise stops there.
            `"separate"` gives noise a pass of its own, and so its own batch statistics. `"masked"` sends it
            on through the DDF and only masks its loss.
        noise_label: The label that marks a noise row. Pass None if -1 is a real target, and use `mix_noise`.

    Example:
        model = DBTModel(backbone, split=3)
        model.compile(optimizer="sgd", loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.fit(mix_noise(labelled_batches, noise_examples))
        model.inference_model().save("classifier.keras")
    """

    def __init__(
        self,
        backbone: keras.Model,
        split: int | str = 3,
        *,
        detection_loss: str | keras.Loss | None = "binary_crossentropy",
        classification_weight: float = 1.0,
        head: keras.Layer | None = None,
        head_width: int = 32,
        classifier: keras.Layer | None = None,
        background_class: bool = False,
        exposure_weight: float = 0.0,
        noise_path: str = "joint",
        noise_label: int | None = NOISE_LABEL,
        **kwargs: Any,
    ) -> None:
        backend = keras.config.backend()
        if backend not in _BACKENDS:
            raise RuntimeError(
                f"DBTModel needs a KERAS_BACKEND of {', '.join(_BACKENDS)}. Received: {backend}"
            )
        super().__init__(**kwargs)
        if noise_path not in _NOISE_PATHS:
            raise ValueError(f"`noise_path` must be one of {_NOISE_PATHS}. Received: {noise_path!r}")
        weights = {"classification_weight": classification_weight, "exposure_weight": exposure_weight}
        for name, weight in weights.items():
            if not weight >= 0:
                raise ValueError(f"`{name}` must be at least 0. Received: {weight}")
        if background_class and exposure_weight:
            raise ValueError("`background_class` and `exposure_weight` give noise two targets. Choose one.")
        loss = get_detection_loss(detection_loss)
        if loss is None and head is not None:
            raise ValueError("`head` was given, but detection_loss=None would never train it.")

        self.backbone = backbone
        self._parts = split_model(backbone, split)
        self.classifier = classifier
        self.detector = None if loss is None else Detector(self._parts.pef, head, head_width, loss)
        self.split = split
        self.classification_weight = classification_weight
        self.head_width = head_width
        self.background_class = background_class
        self.exposure_weight = exposure_weight
        self.noise_path = noise_path
        self.noise_label = noise_label

        if self._noise_has_target and len(backbone.outputs) > 1:
            name = "background_class" if background_class else "exposure_weight"
            raise ValueError(f"`{name}` needs one output; {backbone.name!r} has several.")
        if classifier is None:
            self.output_names = functional_graph(backbone).output_names
        else:
            classifier(backbone.outputs[0])  # builds its weights
        self._census = RowCounter()  # saved models hold its state under this name
        self._classification_mean = keras.metrics.Mean(name="classification_loss")
        if exposure_weight:
            self._exposure_mean = keras.metrics.Mean(name="exposure_loss")
        if self.detector is not None:
            self._detection_mean = keras.metrics.Mean(name="detection_loss")
            self._detection_accuracy = keras.metrics.BinaryAccuracy(name="detection_accuracy", threshold=0.0)
        self._is_fitting, self.built = False, True

    @classmethod
    def from_parts(
        cls, pef: keras.Layer, ddf: keras.Layer, input_shape: tuple[int | None, ...], **kwargs: Any
    ) -> DBTModel:
        """Build a `DBTModel` of `ddf(pef(x))`, for models that have no graph to cut, such as subclassed ones.

        If `pef` returns several tensors, the detection head reads the first. `input_shape` has no batch axis.
        """
        inputs = keras.Input(input_shape)
        return cls(keras.Model(inputs, ddf(pef(inputs))), split=pef.name, **kwargs)

    def _joint_loss(self, batch: Batch, training: bool) -> Tensor:
        """Return this replica's share of Eq. 2 over the global batch, and update the logged metrics.

        L_tot = L_ABC(Q_ABC(Q_PEF(x)), l_ABC) + lambda * l_ABC * L_MC(Q_DDF(Q_PEF(x)), l_MC)
        """
        features = self._features(batch, training)
        loss_abc = self._detection_loss(features, batch, training)
        outputs = self._class_outputs(features, batch, training)
        loss_mc = self._classification_loss(outputs, batch)
        penalties = sum(ops.sum(ops.cast(x, "float32")) for x in self.losses) / self._replicas
        total = loss_abc + self.classification_weight * loss_mc + penalties
        if self.exposure_weight:
            total = total + self.exposure_weight * self._exposure_loss(outputs, batch)
        logged_loss = next(metric for metric in self.metrics if metric.name == "loss")
        logged_loss.update_state(total * self._replicas, self._sum_over_replicas(batch.rows))
        self._census.update_state(batch, training)
        return total

    def train_step(self, *args: Any, **kwargs: Any) -> Any:
        """Take one optimiser step on the joint loss. The arguments are `data`, or on JAX `state, data`."""
        if self.detector is not None and not self._parts.pef.trainable_weights:
            warnings.warn(
                f"Every layer before split={self.split!r} is frozen, so DBT cannot change the backbone.",
                stacklevel=1,
            )
        return super().train_step(*args, **kwargs)

    def fit(
        self,
        *args: Any,
        callbacks: Sequence[keras.callbacks.Callback] | keras.callbacks.CallbackList | None = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Train as `keras.Model.fit` does. Warn if training has no noise, or validation only noise."""
        callbacks_are_positional = len(args) > _ARGUMENTS_BEFORE_CALLBACKS
        if not (callbacks_are_positional or isinstance(callbacks, keras.callbacks.CallbackList)):
            needs_noise = self.detector is not None or self._noise_has_target
            callbacks = [FirstEpochCheck(self._census, needs_noise), *tree.flatten(callbacks or [])]
        self._is_fitting = True
        try:
            return super().fit(
                *args, **kwargs, **({} if callbacks_are_positional else {"callbacks": callbacks})
            )
        finally:
            self._is_fitting = False

    def call(self, inputs: NestedTensors, training: bool = False) -> NestedTensors:
        if is_mixed(inputs):
            inputs = inputs[LABELLED]
        return self._classify(self.backbone(inputs, training=training), training)

    def inference_model(self) -> keras.Model:
        """Return the backbone itself, which has the trained weights and loads without dbt_tf."""
        return self.backbone

    def export(self, *args: Any, **kwargs: Any) -> None:
        """Export the inference model, which is the backbone alone. The arguments are `keras.Model.export`'s.

        Raises:
            ValueError: If `gate`, `early_exit` or `int8` is given. Those need data: see `dbt_tf.gate`.
        """
        for option in _GATE_EXPORT_OPTIONS:
            if option in kwargs:
                raise ValueError(
                    f"DBTModel.export writes the backbone alone, and takes no `{option}`. For a gate, an "
                    "early exit or int8, use dbt_tf.gate(model, train=..., validation=...).export(...). "
                    f"Received: {option}={kwargs[option]!r}"
                )
        # Keras writes ONNX only for a model that has been called, and training calls just its layers.
        self.backbone(functional_graph(self.backbone).input)
        self.backbone.export(*args, **kwargs)

    def detector_model(self) -> keras.Model:
        """Return the PEF and the head as a model that gives one logit per row, positive for in-domain."""
        if self.detector is None:
            raise ValueError("This model has no detector: it was made with detection_loss=None.")
        inputs = functional_graph(self.backbone).input
        # `.call` lays the detector's own layers into the graph, so that the model saves as they do.
        outputs = self.detector.call(self._parts.pef.graph.run(tree.flatten(inputs)))
        return keras.Model(inputs, self.detector.logits(outputs), name="detector")

    @property
    def metrics_names(self) -> list[str]:
        """The names of the values that `evaluate` returns, in its order."""
        names = []
        for metric in self.metrics:
            if metric is not self._census:
                # Keras holds the metrics given to `compile` within one metric.
                parts = getattr(metric, "metrics", None) or [metric]
                names += [part.name for part in parts]
        return names

    @property
    def _noise_has_target(self) -> bool:
        """Whether the class outputs are trained on noise too."""
        return self.background_class or self.exposure_weight > 0

    def _batch(self, data: NestedTensors) -> Batch:
        return Batch.of(data, self.backbone, self.noise_label if self._sorts_rows else None)

    def _features(self, batch: Batch, training: bool) -> list[Tensor]:
        """Return Q_PEF(x) for every row: all tensors that cross the cut, with the head's input first."""
        pef = self._parts.pef
        if self.noise_path != "separate":
            return call_even_if_empty(pef, batch.inputs, training)
        labelled = call_even_if_empty(pef, [x[: batch.labelled_rows] for x in batch.inputs], training)
        noise = call_even_if_empty(pef, [x[batch.labelled_rows :] for x in batch.inputs], training)
        return [join_rows(*pair) for pair in zip(labelled, noise, strict=True)]

    def _detection_loss(self, features: list[Tensor], batch: Batch, training: bool) -> Tensor:
        """Return this replica's share of L_ABC, averaged over all rows of the global batch."""
        if self.detector is None:
            return 0.0
        in_domain = batch.in_domain()
        outputs = call_even_if_empty(self.detector, features[:1], training)
        losses = self.detector.row_losses(in_domain, outputs)
        self._detection_mean.update_state(losses)
        self._detection_accuracy.update_state(in_domain, self.detector.logits(outputs))
        return _mean(losses, batch.rows) * self._share_of_total(batch.rows)

    def _class_outputs(self, features: list[Tensor], batch: Batch, training: bool) -> Tensor:
        """Return what L_MC is computed on: the DDF's outputs, after any `classifier`."""
        return self._classify(self._late_outputs(features, batch, training), training)

    def _late_outputs(self, features: list[Tensor], batch: Batch, training: bool) -> Tensor:
        """Return Q_DDF for the labelled rows, and for the noise if the method sends that on."""
        if not (self._noise_has_target or self.noise_path == "masked"):
            features = first_rows(features, batch.labelled_rows)  # the mask l_ABC, applied before the work
        return call_even_if_empty(self._parts.ddf, features, training)

    def _classification_loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        """Return this replica's share of l_ABC * L_MC, averaged over all rows that have a class."""
        labelled_outputs = first_rows(outputs, batch.labelled_rows)
        self.compute_metrics(None, batch.labels, labelled_outputs, batch.weights)
        if self.background_class:
            labels, weights = batch.with_noise_as_class(outputs.shape[-1] - 1)
            return self._global_class_loss(outputs, labels, weights)
        return self._global_class_loss(labelled_outputs, batch.labels, batch.weights)

    def _global_class_loss(
        self, outputs: NestedTensors, labels: NestedTensors, weights: NestedTensors | None
    ) -> Tensor:
        """Return this replica's share of the compiled loss, under that loss's own reduction."""
        class_loss = compiled_loss(self)
        if class_loss is None:
            raise ValueError("No classification loss. Pass one as `compile(loss=...)`.")
        rows = count_rows(outputs)
        loss = ops.where(rows > 0, ops.sum(class_loss(labels, outputs, weights)), 0.0)
        reduction = getattr(tree.flatten(self.loss)[0], "reduction", "mean")
        if reduction in ("sum", "none", None):
            self._classification_mean.update_state(loss * self._replicas)
            return loss
        # Keras takes every replica to hold an equal share of the rows. Put the true share in its place.
        by_weight = reduction == "mean_with_sample_weight" and weights is not None
        denominator = ops.sum(tree.flatten(weights)[0]) if by_weight else rows
        mean = loss * self._replicas
        self._classification_mean.update_state(mean, denominator)
        return mean * self._share_of_total(denominator)

    def _exposure_loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        """Return this replica's share of outlier exposure's loss, averaged over all noise rows."""
        losses = uniform_crossentropy(outputs, tree.flatten(self.loss)[0])[batch.labelled_rows :]
        self._exposure_mean.update_state(losses)
        return _mean(losses, ops.size(losses)) * self._share_of_total(batch.noise_rows)

    def _classify(self, outputs: Tensor, training: bool) -> Tensor:
        return outputs if self.classifier is None else self.classifier(outputs, training=training)

    def get_config(self) -> dict[str, Any]:
        objects = {
            "backbone": self.backbone,
            "classifier": self.classifier,
            "head": None if self.detector is None else self.detector.head,
            "detection_loss": None if self.detector is None else self.detector.loss,
        }
        return {
            **keras.Layer.get_config(self),
            "format": FORMAT,
            "split": self.split,
            "classification_weight": float(self.classification_weight),
            "head_width": self.head_width,
            "background_class": self.background_class,
            "exposure_weight": self.exposure_weight,
            "noise_path": self.noise_path,
            "noise_label": self.noise_label,
            **keras.saving.serialize_keras_object(objects),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> DBTModel:
        config = without_later_options(config)
        saved_format = config.pop("format")
        if saved_format > FORMAT:
            raise ValueError(f"This DBTModel was saved in format {saved_format}. Upgrade dbt-tf to load it.")
        build_config = config["backbone"].get("build_config")
        for key in ("backbone", "classifier", "head", "detection_loss"):
            config[key] = keras.saving.deserialize_keras_object(config[key])
        if not config["backbone"].built:  # Keras would build a Sequential only after we had to cut it
            config["backbone"].build_from_config(build_config)
        return cls(**config)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        super().compile_from_config(without_later_options(config))


def _mean(losses: Tensor, count: RowCount) -> Tensor:
    """Return the mean of `count` losses, or 0 if there are none."""
    return ops.divide_no_nan(ops.sum(losses), ops.cast(count, "float32"))
