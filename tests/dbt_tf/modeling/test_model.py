"""Where gradients and noise may go, and that Keras's usual features work."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from networks import (
    CLASSES,
    SHAPE,
    as_mixed,
    assert_same_weights,
    backbone,
    compiled,
    cross_entropy,
    dbt,
    rows,
    step,
)

import dbt_tf

LABELS = [0, -1, 3, 1, -1, 2, 2, -1, 0]
DDF = ("third", "late_norm", "logits")
both_forms = pytest.mark.parametrize("form", ["label", "mixed"])


def changed_layers(network, reference):
    return {
        layer.name
        for layer, other in zip(network.layers, reference.layers, strict=True)
        if any(not np.allclose(a, b, atol=1e-5) for a, b in zip(layer.weights, other.weights, strict=True))
    }


@both_forms
def test_detection_loss_gives_no_gradient_to_the_ddf(form):
    model = dbt(classification_weight=0)
    step(model, *rows(LABELS), form=form)
    assert changed_layers(model.backbone, backbone()) == {"first", "second"}


@both_forms
def test_classification_loss_gives_no_gradient_to_the_head(form):
    without, heavy = dbt(classification_weight=0), dbt(classification_weight=5)
    initial = heavy.detector.get_weights()
    for model in (without, heavy):
        step(model, *rows(LABELS), form=form)
    assert_same_weights(without.detector, heavy.detector)
    assert not np.allclose(initial[0], heavy.detector.get_weights()[0])


@both_forms
def test_without_batch_norm_in_the_pef_the_ddf_trains_as_in_a_plain_keras_model(form):
    x, y = rows(LABELS)
    plain, model = compiled(backbone(ddf_norm=True)), dbt(backbone(ddf_norm=True))
    expected, logs = step(plain, x[y != -1], y[y != -1]), step(model, x, y, form=form)
    assert changed_layers(model.backbone, plain) == {"first", "second"}
    assert changed_layers(model.backbone, backbone(ddf_norm=True)) >= set(DDF)
    assert logs["classification_loss"] == pytest.approx(expected["loss"], rel=1e-5)
    assert logs["accuracy"] == pytest.approx(expected["accuracy"])


@pytest.mark.parametrize(
    ("noise_path", "pef_norm", "affected"),
    [("joint", True, True), ("separate", True, False), ("masked", False, True), ("joint", False, False)],
)
def test_noise_reaches_the_ddf_only_through_the_batch_norms_that_it_shares(noise_path, pef_norm, affected):
    x, y = rows(LABELS)
    plain = compiled(backbone(pef_norm, ddf_norm=True))
    model = dbt(backbone(pef_norm, ddf_norm=True), noise_path=noise_path)
    step(plain, x[y != -1], y[y != -1])
    step(model, x, y)
    assert ("late_norm" in changed_layers(model.backbone, plain)) == affected


def test_the_pef_normalises_real_rows_and_noise_in_one_pass():
    x, y = rows(LABELS)
    model = dbt(backbone(pef_norm=True))
    expected = 0.5 * np.mean(model.backbone.get_layer("first")(x), axis=(0, 1, 2))
    step(model, x, y, form="mixed")
    np.testing.assert_allclose(model.backbone.get_layer("early_norm").moving_mean, expected, atol=1e-6)


def test_a_batch_of_noise_alone_leaves_the_ddf_and_its_statistics_untouched():
    model = dbt(backbone(pef_norm=True, ddf_norm=True))
    logs = step(model, *rows([-1, -1, -1]))
    assert changed_layers(model.backbone, backbone(True, True)) == {"first", "early_norm", "second"}
    assert logs["classification_loss"] == 0
    assert logs["loss"] == pytest.approx(logs["detection_loss"])


def test_without_a_detector_or_noise_it_is_a_plain_keras_model():
    def regularised():
        network = backbone(pef_norm=True, ddf_norm=True)
        network.get_layer("third").kernel.regularizer = keras.regularizers.L2(0.1)
        return network

    plain, model = compiled(regularised()), dbt(regularised(), detection_loss=None)
    expected, logs = step(plain, *rows([0, 1, 2, 3])), step(model, *rows([0, 1, 2, 3]))
    assert_same_weights(model.backbone, plain)
    assert logs["loss"] == pytest.approx(expected["loss"], rel=1e-5)
    assert logs["loss"] > logs["classification_loss"]


@both_forms
def test_the_background_class_is_plain_training_with_noise_as_the_last_class(form):
    x, y = rows(LABELS)
    weights = np.linspace(0.5, 2, len(y), dtype="float32")
    plain = compiled(backbone(True, True, CLASSES + 1))
    model = dbt(backbone(True, True, CLASSES + 1), background_class=True, detection_loss=None)
    step(plain, x, np.where(y == -1, CLASSES, y), np.where(y == -1, 1, weights))
    step(model, x, y, weights, form=form)
    assert_same_weights(model.backbone, plain)


@both_forms
@pytest.mark.parametrize("reduction", ["sum_over_batch_size", "sum", "mean_with_sample_weight"])
def test_sample_weights_and_reductions_act_on_labelled_rows_as_in_keras(form, reduction):
    x, y = rows(LABELS)
    weights = np.linspace(0.1, 1, len(y), dtype="float32")
    loss = cross_entropy(reduction=reduction)
    plain, model = compiled(backbone(), loss), dbt(loss=loss, detection_loss=None)
    step(plain, x[y != -1], y[y != -1], weights[y != -1])
    step(model, x, y, weights, form=form)
    assert_same_weights(model.backbone, plain)


@both_forms
def test_class_weights_equal_the_sample_weights_they_stand_for(form):
    x, y = rows(LABELS)
    by_class, by_sample = dbt(), dbt()
    data = {"x": as_mixed(x, y)} if form == "mixed" else {"x": x, "y": y}
    by_class.fit(**data, class_weight={0: 3.0, 1: 1.0, 2: 0.5, 3: 1.0}, verbose=0)
    step(by_sample, x, y, np.select([y == 0, y == 2], [3, 0.5], 1).astype("float32"))
    assert_same_weights(by_class, by_sample)


@pytest.mark.parametrize("background_class", [False, True])
def test_one_hot_labels_mark_noise_with_a_row_of_minus_ones(background_class):
    x, y = rows(LABELS)
    loss = keras.losses.CategoricalCrossentropy(from_logits=True)
    one_hot = dbt(backbone(classes=5), loss, background_class=background_class)
    sparse = dbt(backbone(classes=5), background_class=background_class)
    step(one_hot, x, np.where(y[:, None] == -1, -1, np.eye(5)[y]))
    step(sparse, x, y)
    assert_same_weights(one_hot, sparse)


def test_a_saturated_softmax_keeps_its_exact_loss():
    network = backbone()
    network.get_layer("logits").bias.assign([100.0, 0, 0, 0])
    soft = keras.Model(network.input, layers.Activation("softmax")(network.output))
    x, y = rows(LABELS)
    expected = float(cross_entropy()(y[y != -1], network(x[y != -1])))
    logs = dbt(soft, "sparse_categorical_crossentropy").evaluate(x, y, verbose=0, return_dict=True)
    assert logs["classification_loss"] == pytest.approx(expected, rel=1e-5)


@both_forms
def test_xla_gives_the_same_step(form):
    models = [dbt_tf.DBTModel(backbone(True, True), split=2) for _ in range(2)]
    for model, jit_compile in zip(models, (False, True), strict=True):
        step(compiled(model, jit_compile=jit_compile), *rows(LABELS), form=form)
    assert_same_weights(*models, atol=1e-4)


def test_the_mixed_step_is_traced_once_with_static_shapes_and_compiles():
    model = compiled(dbt_tf.DBTModel(dbt_tf.backbones.build("resnet8", (8, 8, 3), 3)))
    x, y = np.random.default_rng(0).normal(size=(12, 8, 8, 3)).astype(np.float32), np.arange(12) % 3
    batches = dbt_tf.mix_noise(
        tf.data.Dataset.from_tensor_slices((x, y)).batch(4, drop_remainder=True), x + 1
    )
    model.optimizer.build(model.trainable_weights)
    model.evaluate(batches.take(1), verbose=0)  # builds the metrics
    train_step = tf.function(model.train_step, jit_compile=True)
    assert all(np.isfinite(train_step(batch)["loss"]) for batch in batches)
    assert train_step.experimental_get_tracing_count() == 1
    graph = train_step.get_concrete_function(batches.element_spec).graph
    outputs = [op.outputs[0] for op in graph.get_operations() if op.type == "Conv2D"]
    assert [x.shape[0] for x in outputs] == [6] * 4 + [4] * 4  # noise in the PEF and the head alone


def test_running_eagerly_gives_the_same_steps():
    models = [dbt_tf.DBTModel(backbone(True, True), split=2) for _ in range(2)]
    for model, run_eagerly in zip(models, (False, True), strict=True):
        compiled(model, run_eagerly=run_eagerly)
        for labels in (LABELS, [-1, -1]):
            step(model, *rows(labels))
    assert_same_weights(*models, atol=1e-4)


def test_float16_scales_the_loss_and_so_follows_float32():
    x, y = rows(LABELS)
    exact = dbt()
    keras.config.set_dtype_policy("mixed_float16")
    try:
        half = dbt()
    finally:
        keras.config.set_dtype_policy("float32")
    for model in (exact, half):
        step(model, x, y)
    assert_same_weights(half, exact, atol=0.02)


def test_it_learns_both_tasks_and_predicts_as_the_backbone():
    y = np.random.default_rng(0).integers(-1, CLASSES, 400)
    x, _ = rows(y)
    x[np.arange(400), y, :, 0] += 3 * (y != -1)[:, None]
    model = dbt_tf.DBTModel(backbone(), split=2)
    model.compile(optimizer=keras.optimizers.Adam(0.02), loss=cross_entropy(), metrics=["accuracy"])
    logs = model.fit(x, y, epochs=6, validation_split=0.25, verbose=0).history
    names = {"loss", "accuracy", "classification_loss", "detection_loss", "detection_accuracy"}
    assert logs.keys() == names | {f"val_{name}" for name in names}
    assert logs["val_accuracy"][-1] > 0.9
    assert np.mean((model.detector_model()(x).numpy()[:, 0] > 0) == (y != -1)) > 0.9
    assert model.inference_model() is model.backbone
    np.testing.assert_allclose(model.predict(x, verbose=0), model.backbone(x), rtol=1e-5, atol=1e-5)


def test_several_inputs_and_outputs():
    def network():
        keras.utils.set_random_seed(0)
        inputs = {"a": keras.Input((2,), name="a"), "b": keras.Input((3,), name="b")}
        x = layers.Dense(4)(layers.Concatenate()([layers.Dense(4)(inputs["a"]), inputs["b"]]))
        return keras.Model(
            inputs, {"kind": layers.Dense(3, name="kind")(x), "size": layers.Dense(1, name="size")(x)}
        )

    rng = np.random.default_rng(0)
    x = {"a": rng.random((4, 2), "float32"), "b": rng.random((4, 3), "float32")}
    y = {"kind": np.array([0, 2, 1, -1]), "size": np.array([[1.0], [2], [3], [-1]])}
    plain, model = network(), dbt_tf.DBTModel(network(), split=1, detection_loss=None)
    for each, count in ((plain, 3), (model, 4)):
        each.compile(optimizer="sgd", loss={"kind": cross_entropy(), "size": "mse"})
        each.fit(*tf.nest.map_structure(lambda t, count=count: t[:count], (x, y)), verbose=0)
    assert_same_weights(model.backbone, plain)


def test_the_default_head_has_batch_norm_only_if_the_pef_has():
    heads = [dbt(backbone(pef_norm, ddf_norm=True)).detector.head for pef_norm in (False, True)]
    assert [any(isinstance(x, layers.BatchNormalization) for x in head.layers) for head in heads] == [
        False,
        True,
    ]


def test_a_frozen_pef_is_warned_about():
    network = backbone()
    network.get_layer("first").trainable = network.get_layer("second").trainable = False
    with pytest.warns(UserWarning, match="is frozen"):
        step(dbt(network), *rows(LABELS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"detection_loss": "hinge"}, "detection_loss='hinge'"),
        ({"detection_loss": keras.losses.BinaryCrossentropy()}, "from_logits=True"),
        ({"head": layers.GlobalAveragePooling2D()}, r"one logit.*\(None, 3\)"),
        ({"noise_path": "both"}, "'both'"),
        ({"classification_weight": -1}, "at least 0"),
    ],
)
def test_wrong_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        dbt(**options)


def test_data_on_which_dbt_does_nothing_is_warned_about():
    model = dbt()
    with warnings.catch_warnings(action="error", category=UserWarning):
        model.fit(*rows(LABELS), validation_data=rows([0, 1]), verbose=0)
    with pytest.warns(UserWarning, match="held no noise"):
        model.fit(*rows([0, 1, 2]), validation_data=rows(LABELS), verbose=0)
    with pytest.warns(UserWarning, match="validation data is all noise"):
        model.fit(*rows([0, -1, -1, -1]), validation_split=0.5, verbose=0)


def test_minus_one_can_be_a_real_target():
    x, y = rows([1, -1, -1, 1])
    plain, model = compiled(backbone(classes=1), "hinge"), dbt(backbone(classes=1), "hinge", noise_label=None)
    logs = model.evaluate(x, y, verbose=0, return_dict=True)
    assert logs["classification_loss"] == pytest.approx(plain.evaluate(x, y, verbose=0)[0], rel=1e-5)


def test_callbacks_get_the_logs_and_can_restore_the_best_weights():
    model, (x, y) = dbt(), rows(LABELS)
    stop = keras.callbacks.EarlyStopping(
        "val_classification_loss", mode="min", restore_best_weights=True, patience=9
    )
    losses = model.fit(x, y, validation_data=(x, y), epochs=4, callbacks=[stop], verbose=0).history
    logs = model.evaluate(x, y, verbose=0, return_dict=True)
    assert logs["classification_loss"] == pytest.approx(min(losses["val_classification_loss"]))


def test_the_summary_lists_each_weight_once():
    model = dbt()
    assert sum(layer.count_params() for layer in model.layers) == model.count_params()


def test_a_backend_that_cannot_train_is_refused(monkeypatch):
    network = backbone()
    monkeypatch.setattr(keras.config, "backend", lambda: "numpy")
    with pytest.raises(RuntimeError, match="tensorflow, jax, torch"):
        dbt(network)


def test_data_without_labels_is_refused():
    with pytest.raises(ValueError, match="needs labels"):
        dbt().fit(np.zeros((2, *SHAPE)), verbose=0)


def test_metrics_names_are_those_of_what_evaluate_returns():
    model, (x, y) = dbt(), rows([0, -1, 3, 1])
    values, named = (model.evaluate(x, y, verbose=0, return_dict=named) for named in (False, True))
    assert dict(zip(model.metrics_names, values, strict=True)) == named
