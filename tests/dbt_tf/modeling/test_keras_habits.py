"""What people do with any Keras model either works on a `DBTModel`, or is refused."""

import keras
import numpy as np
import pytest
from keras import layers

import dbt_tf

RNG = np.random.default_rng(0)
Y = np.arange(120) % 3
X = (np.eye(3)[Y] @ RNG.normal(size=(3, 6)) + 0.1 * RNG.normal(size=(120, 6)) + 3).astype("float32")
NOISE = RNG.normal(size=(60, 6)).astype("float32") - 3


class Batches(keras.utils.PyDataset):
    def __init__(self, rows, **kwargs):
        super().__init__(**kwargs)
        self.parts, self.epochs = np.array_split(rows, range(16, len(rows), 16)), 0

    def __len__(self):
        return len(self.parts)

    def __getitem__(self, index):
        return X[self.parts[index]].astype("float64"), Y[self.parts[index]]

    def on_epoch_end(self):
        self.epochs += 1


class Shifted(layers.Layer):
    """As in keras.io's ViT: it takes no `**kwargs`, and its config lacks an argument."""

    def __init__(self, width):
        super().__init__()
        self.dense = layers.Dense(width)

    def call(self, x):
        return self.dense(x) + 1

    def get_config(self):
        return super().get_config()


def compiled(*first, **options):
    keras.utils.set_random_seed(0)
    body = [layers.Dense(8, name="early"), layers.Dense(5, "relu", name="late"), layers.Dense(3)]
    model = dbt_tf.DBTModel(keras.Sequential([keras.Input((6,)), *first, *body]), "early", **options)
    model.compile(keras.optimizers.Adam(0.03), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def mixed():
    return dbt_tf.mix_noise(Batches(range(90)), NOISE)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_py_dataset_is_mixed_whole_in_a_new_order_and_told_of_each_epoch(workers):
    batches = Batches(range(90), workers=workers)
    dataset = dbt_tf.mix_noise(batches, NOISE)
    first, second = (list(dataset.as_numpy_iterator()) for _ in range(2))
    assert sorted((len(y), len(x["noise"])) for x, y in first) == [(10, 5), *[(16, 8)] * 5]
    rows, again = (np.concatenate([x["labelled"] for x, _ in epoch]) for epoch in (first, second))
    np.testing.assert_array_equal(np.sort(rows, axis=0), np.sort(X[:90], axis=0))
    assert (rows != again).any()
    compiled().fit(dataset, epochs=2, verbose=0)
    assert batches.epochs == 4


def test_a_layer_without_a_config_gets_a_gate_that_later_training_leaves_alone(tmp_path):
    model = compiled(Shifted(6))
    model.fit(mixed(), epochs=8, verbose=0)
    gated = dbt_tf.gate(model, train=Batches(range(90)), validation=Batches(range(90, 120)))
    rows = gated.predict(X)
    assert [int(row["label"]) for row in rows] == Y.tolist()
    model.set_weights([0 * weight for weight in model.get_weights()])
    assert gated.predict(X) == rows
    assert not any(row["accepted"] for row in gated.predict(NOISE, early_exit=True))
    exported = dbt_tf.load(gated.export(tmp_path / "gated.onnx").path)
    assert [row["label"] for row in exported.predict(X)] == [row["label"] for row in rows]
    with pytest.raises(ValueError, match="whole `get_config`"):
        gated.save(tmp_path / "run")


def test_a_config_that_lacks_a_default_does_not_change_the_gated_model():
    class Scaled(layers.Dense):
        def __init__(self, units, scale=1.0, **kwargs):
            super().__init__(units, **kwargs)
            self.scale = scale

        def call(self, x):
            return self.scale * super().call(x)

    model = compiled(Scaled(6, scale=-5.0))
    model.fit(mixed(), epochs=8, verbose=0)
    gated = dbt_tf.gate(model, train=(X[:90], Y[:90]), validation=(X[90:], Y[90:]))
    chances = keras.ops.softmax(model(X)).numpy().max(axis=1)
    assert [row["confidence"] for row in gated.predict(X)] == pytest.approx(chances, abs=1e-4)


def test_a_gate_refuses_chances_that_it_would_take_for_logits():
    model = keras.Sequential([keras.Input((6,)), layers.Dense(1, "sigmoid"), layers.Activation("linear")])
    with pytest.raises(ValueError, match="gives probabilities"):
        dbt_tf.gate(model, train=(X[:90], Y[:90] % 2), validation=(X[90:], Y[90:] % 2))


def test_a_py_dataset_that_shuffles_in_place_keeps_its_labels():
    class InPlace(Batches):
        def __getitem__(self, index):
            return values[16 * index :][:16], values[16 * index :][:16, 0].copy()

        def on_epoch_end(self):
            values[:] = values[::-1].copy()

    values = X[:96].copy()
    for x, y in dbt_tf.mix_noise(InPlace(range(96)), NOISE).as_numpy_iterator():
        np.testing.assert_array_equal(x["labelled"][:, 0], y)


@pytest.mark.parametrize(
    "last",
    [
        [layers.Dense(1, "sigmoid")],
        [layers.Dense(1), layers.Activation("sigmoid")],
        [layers.Dense(1, keras.ops.sigmoid), layers.Flatten(), layers.Activation("linear")],
    ],
)
def test_a_head_that_ends_in_a_sigmoid_gives_logits(last):
    model = compiled(head=keras.Sequential(last))
    assert model.fit(mixed(), epochs=8, verbose=0).history["detection_accuracy"][-1] > 0.95
    assert model.detector_model()(NOISE).numpy().max() < 0 < model.detector_model()(X).numpy().min()


def test_lambda_changes_between_fits_and_nothing_changes_in_silence():
    model = compiled()
    model.fit(mixed(), verbose=0)
    model.classification_weight = 0.0
    logs = model.fit(mixed(), verbose=0).history
    assert logs["loss"] == pytest.approx(logs["detection_loss"])
    ramp = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: setattr(model, "classification_weight", 1)
    )
    with pytest.raises(AttributeError, match="between calls of `fit`"):
        model.fit(mixed(), callbacks=[ramp], verbose=0)
    model.classification_weight = 2.0
    with pytest.raises(AttributeError, match="`noise_path` is fixed"):
        model.noise_path = "masked"


def test_the_summary_shows_the_cut_and_the_backbones_layers_are_reached(capsys, tmp_path):
    model = compiled(head=layers.Dense(1))
    model.summary()
    printed = capsys.readouterr().out
    assert "late (Dense)" in printed
    assert "DBT cuts after early (split='early'), whose output is (None, 8)" in printed
    assert (
        " 56 weights before the cut (PEF)\n 63 weights after the cut (DDF)\n 9 weights in the det" in printed
    )
    assert model.get_layer("late") is model.backbone.layers[1]
    assert model.get_layer("detector") is model.detector
    with pytest.raises(ValueError, match="legacy HDF5"):
        model.save(tmp_path / "model.h5")
    assert not list(tmp_path.iterdir())
