"""`dbt_tf.gate`, on models that `fit` has trained."""

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from commands import run
from keras import layers
from scipy.special import softmax
from sklearn.datasets import load_digits

import dbt_tf

DIGITS = load_digits()
X, Y = (DIGITS.images[..., None] / 16).astype("float32"), DIGITS.target
TRAIN, VALIDATION, TEST = (
    (X[rows], Y[rows]) for rows in np.split(np.random.default_rng(0).permutation(len(Y)), [900, 1300])
)
NOISE, OUTSIDE = np.random.default_rng(0).random((2, 300, 8, 8, 1), np.float32)


def network(*top):
    keras.utils.set_random_seed(0)
    convolutions = [layers.Conv2D(16, 3, activation="relu") for _ in range(2)]
    return keras.Sequential([keras.Input((8, 8, 1)), *convolutions, layers.Flatten(), *top])


def gate(model, **keywords):
    return dbt_tf.gate(model, **{"train": TRAIN, "validation": VALIDATION} | keywords)


def column(rows, name):
    return np.array([row[name] for row in rows])


@pytest.fixture(scope="module")
def fitted():
    model = dbt_tf.DBTModel(network(layers.Dense(10)), split=1)
    model.compile(keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(
        dbt_tf.mix_noise(tf.data.Dataset.from_tensor_slices(TRAIN).batch(32), NOISE), epochs=8, verbose=0
    )
    return model


@pytest.fixture(scope="module")
def gated(fitted):
    return gate(fitted, class_names=list("abcdefghij"))


def test_it_labels_as_the_model_does_and_refuses_other_inputs(fitted, gated):
    rows, probabilities = gated.predict(TEST[0]), softmax(fitted.predict(TEST[0], verbose=0), axis=1)
    assert column(rows, "label").tolist() == ["abcdefghij"[x] for x in probabilities.argmax(axis=1)]
    np.testing.assert_allclose(column(rows, "confidence"), probabilities.max(axis=1), atol=1e-5)
    assert column(rows, "accepted").mean() == pytest.approx(0.95, abs=0.04)
    scores = gated.evaluate(labelled=TEST, outside=OUTSIDE)
    assert scores["labelled/top1_accuracy"] == pytest.approx(np.mean(probabilities.argmax(axis=1) == TEST[1]))
    assert scores["outside/accepted"] == column(gated.predict(OUTSIDE), "accepted").mean() < 0.05


def test_the_head_is_its_early_exit(fitted, gated):
    inputs = np.concatenate([TEST[0], OUTSIDE])
    stopped = column(gated.predict(inputs, early_exit=True), "stopped_at").astype(bool)
    logits = fitted.detector_model().predict(inputs, verbose=0)[:, 0]
    assert logits[stopped].max() < logits[~stopped].min()
    assert stopped[: len(TEST[0])].mean() < 0.04 < 0.9 < stopped[len(TEST[0]) :].mean()


@pytest.mark.slow
@pytest.mark.parametrize("keywords", [{}, {"early_exit": True}, {"early_exit": True, "int8": True}])
def test_its_onnx_file_answers_alike(gated, tmp_path, keywords):
    inputs = np.concatenate([TEST[0][:50], OUTSIDE[:50]])
    exported = gated.export(tmp_path / "model.onnx", **keywords)
    found = onnxruntime.InferenceSession(exported.path).run(["label", "accepted"], {"inputs": inputs})
    rows = gated.predict(inputs, early_exit=bool(keywords))
    least = 0.95 if "int8" in keywords else 1
    assert np.mean(found[0] == [row["label"] or "" for row in rows]) >= least
    assert np.mean(found[1] == column(rows, "accepted")) >= least


def test_it_is_saved_as_a_run(gated, tmp_path):
    for _ in range(2):  # the second replaces the first
        gated.save(tmp_path)
    loaded = dbt_tf.load(tmp_path)
    assert loaded.predict(TEST[0], early_exit=True) == gated.predict(TEST[0], early_exit=True)
    accuracy = loaded.scores["validation/top1_accuracy"]
    loaded.evaluate(outside=OUTSIDE)
    run(f"dbt_tf report {tmp_path}")
    assert f"{accuracy:.1%} accuracy" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_further_training_does_not_change_it():
    model = network(layers.Dense(10))
    gated = gate(model)
    before = gated.predict(TEST[0][:5])
    model.set_weights([weights + 1 for weights in model.get_weights()])
    assert gated.predict(TEST[0][:5]) == before


@pytest.mark.parametrize(
    "top",
    [
        lambda: [layers.Dense(10, activation="softmax")],
        lambda: [layers.Dense(10), layers.Softmax()],
        lambda: [layers.Dense(10), layers.Activation("softmax")],
    ],
)
def test_a_plain_model_may_end_in_probabilities(top):
    model = network(*top())
    rows = gate(model).predict(TEST[0])
    np.testing.assert_allclose(column(rows, "confidence"), np.max(model(TEST[0]), axis=1), atol=1e-5)


def test_one_sigmoid_gives_two_classes():
    model = network(layers.Dense(1, activation="sigmoid"))
    data = {"train": (TRAIN[0], TRAIN[1] % 2), "validation": (VALIDATION[0], VALIDATION[1] % 2)}
    rows, odd = gate(model, class_names=["even", "odd"], **data).predict(TEST[0]), np.ravel(model(TEST[0]))
    assert column(rows, "label").tolist() == np.where(odd > 0.5, "odd", "even").tolist()
    np.testing.assert_allclose(column(rows, "confidence"), np.maximum(odd, 1 - odd), atol=1e-5)


def test_datasets_with_noise_or_one_hot_labels_give_the_same_gate(fitted):
    train = dbt_tf.mix_noise(tf.data.Dataset.from_tensor_slices(TRAIN).batch(32), NOISE)
    validation = tf.data.Dataset.from_tensor_slices((VALIDATION[0], np.eye(10)[VALIDATION[1]])).batch(50)
    assert gate(fitted, train=train, validation=validation).predict(TEST[0]) == gate(fitted).predict(TEST[0])


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_a_tutorials_tabular_model_is_copied_in_float32(policy):
    """It has an adapted `Normalization`, and no `Input`, so `fit` has fixed its batch size."""
    train, validation = ((x.reshape(-1, 64) + 1000, y) for x, y in (TRAIN, VALIDATION))
    models = []
    for dtype in (policy, "float32"):
        keras.utils.set_random_seed(0)
        (scaling := layers.Normalization(dtype=dtype)).adapt(train[0])
        models.append(keras.Sequential([scaling, layers.Dense(10, dtype=dtype)]))
        models[-1].build((32, 64))
    models[1].set_weights(models[0].get_weights())
    scaling.finalize_state()
    rows = gate(models[0], train=train, validation=validation).predict(train[0][:5])
    expected = softmax(models[1](train[0][:32]), axis=1).max(axis=1)[:5]
    np.testing.assert_allclose(column(rows, "confidence"), expected, atol=1e-4)


def test_several_sigmoids_are_refused():
    with pytest.raises(ValueError, match="several sigmoids"):
        gate(network(layers.Dense(10, activation="sigmoid")))


def test_a_model_that_could_not_be_loaded_is_not_saved(tmp_path):
    gated = gate(network(layers.Lambda(lambda x: 2 * x), layers.Dense(10)))
    with pytest.raises(ValueError, match="replace any Lambda"):
        gated.save(tmp_path)
    assert not list(tmp_path.glob("[!.]*"))


def test_a_dataset_may_be_unbatched_and_name_its_classes(fitted, gated):
    train = tf.data.Dataset.from_tensor_slices(TRAIN)
    train.class_names = list("abcdefghij")
    assert gate(fitted, train=train).predict(tf.data.Dataset.from_tensor_slices(X[:9])) == gated.predict(
        X[:9]
    )


def test_an_embedder_answers_with_embeddings():
    model = dbt_tf.DBTModel(network(layers.Dense(6)), split=1, classifier=dbt_tf.heads.CosineClassifier(10))
    expected = keras.utils.normalize(np.asarray(model.inference_model()(TEST[0])))
    np.testing.assert_allclose(column(gate(model).predict(TEST[0]), "embedding"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"validation": TRAIN}, "all its inputs are in `train`"),
        ({"validation": VALIDATION[0]}, r"expected `\(x, y\)`"),
        ({"validation": (VALIDATION[0], VALIDATION[1] + 1)}, "10 is not one of the model's 10 classes"),
        ({"train": (TRAIN[0][:, :4], TRAIN[1])}, r"takes a batch of shape \(None, 8, 8, 1\)"),
        ({"train": tf.data.Dataset.from_tensors(TRAIN).repeat()}, "repeats for ever"),
        ({"class_names": ["a", "b"]}, "expected 10 different names"),
        ({"class_names": dict.fromkeys("abcdefghij", 0)}, "expected a list of names"),
        ({"train": (TRAIN[0], np.ones((900, 10)))}, "several labels"),
        ({"gate_score": "detector"}, "has no detector"),
    ],
)
def test_wrong_input_is_refused_with_its_cause(keywords, message):
    with pytest.raises(ValueError, match=message):
        gate(network(layers.Dense(10)), **keywords)
