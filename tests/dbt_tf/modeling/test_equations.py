"""The loss and its gradients against Eqs. 2 and 3, in float64 NumPy and differentiated numerically."""

import keras
import numpy as np
import pytest
from keras import layers
from networks import compiled, step
from scipy.special import expit, log_softmax, softmax

import dbt_tf

X = np.random.default_rng(0).normal(size=(7, 3)).astype("float32")
Y = np.array([2, -1, 0, 1, -1, -1, 2])
LAMBDA = 0.7
MARGINS = {"scale": 4.0, "m1": 1.1, "m2": 0.3, "m3": 0.1}


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def margin_loss(features, centres, labels, monotonic, scale, m1, m2, m3):
    losses = []
    for feature, label in zip(unit(features), labels, strict=True):
        cosines = unit(centres) @ feature
        angle = m1 * np.arccos(cosines[label]) + m2
        past_pi = cosines[label] - np.cos((np.pi - m2) / m1) - 1
        own = np.exp(scale * ((past_pi if monotonic and angle > np.pi else np.cos(angle)) - m3))
        losses.append(-np.log(own / (own + np.exp(scale * np.delete(cosines, label)).sum())))
    return np.mean(losses)


def equation_2(w, l_abc, l_mc, on_noise):
    pef = np.tanh(X @ w["pef/kernel"] + w["pef/bias"])
    abc = pef @ w["abc/kernel"] + w["abc/bias"]
    ddf = pef @ w["ddf/kernel"] + w["ddf/bias"]
    real = Y != -1
    detection, classification = l_abc(w, abc, real.astype(int)), l_mc(w, ddf[real], Y[real])
    return detection + LAMBDA * classification + on_noise(w, ddf[~real]), detection, classification


def binary_cross_entropy(w, outputs, labels):
    p = expit(outputs[:, 0])
    return -np.mean(labels * np.log(p) + (1 - labels) * np.log(1 - p))


def cross_entropy(w, outputs, labels):
    return -np.mean(log_softmax(outputs, axis=1)[np.arange(len(labels)), labels])


def equation_3(w, outputs, labels, as_printed):
    p_nf, p_f = unit(w["prototypes/kernel"])
    second = (-1 - abs(p_f @ p_nf)) ** 2 if as_printed else (1 + p_f @ p_nf) ** 2
    return margin_loss(outputs, w["prototypes/kernel"], labels, not as_printed, **MARGINS) + second


def arcface(w, outputs, labels):
    return margin_loss(outputs, w["centres/kernel"], labels, True, **MARGINS)


def make(head_outputs, loss=None, **options):
    backbone = keras.Sequential(
        [keras.Input((3,)), layers.Dense(4, activation="tanh", name="pef"), layers.Dense(3, name="ddf")]
    )
    head = layers.Dense(head_outputs, name="abc")
    model = compiled(dbt_tf.DBTModel(backbone, 1, head=head, classification_weight=LAMBDA, **options), loss)
    model.set_weights([np.random.default_rng(w.size).normal(size=w.shape) for w in model.get_weights()])
    return model


def weights_of(model):
    return {"/".join(w.path.split("/")[-2:]): w.numpy().astype(float) for w in model.trainable_weights}


def check(model, l_abc, l_mc, form, on_noise=lambda *_: 0):
    before = weights_of(model)
    logs = step(model, X, Y, form=form)

    found = logs["loss"], logs["detection_loss"], logs["classification_loss"]
    np.testing.assert_allclose(found, equation_2(before, l_abc, l_mc, on_noise), rtol=1e-5)
    for name, after in weights_of(model).items():
        gradient = np.zeros_like(after)
        for place in np.ndindex(after.shape):
            nudge = np.zeros_like(after)
            nudge[place] = 1e-6
            up, down = (
                equation_2({**before, name: before[name] + n}, l_abc, l_mc, on_noise)[0]
                for n in (nudge, -nudge)
            )
            gradient[place] = (up - down) / 2e-6
        assert np.abs(gradient).max() > 1e-3, name
        np.testing.assert_allclose(before[name] - after, gradient, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("form", ["label", "mixed"])
@pytest.mark.parametrize("noise_path", ["joint", "separate", "masked"])
def test_equation_2_with_cross_entropies(form, noise_path):
    check(make(1, noise_path=noise_path), binary_cross_entropy, cross_entropy, form)


@pytest.mark.parametrize(("form", "as_printed"), [("label", False), ("mixed", False), ("mixed", True)])
def test_equation_3_with_arcface(form, as_printed):
    model = make(
        5,
        loss=dbt_tf.losses.CombinedMargin(**MARGINS),
        detection_loss=dbt_tf.losses.Hyperspherical(
            **MARGINS, as_printed=as_printed, monotonic=not as_printed
        ),
        classifier=dbt_tf.heads.CosineClassifier(3, name="centres"),
    )
    check(model, lambda *args: equation_3(*args, as_printed), arcface, form)


@pytest.mark.parametrize("form", ["label", "mixed"])
def test_outlier_exposure_is_the_cross_entropy_of_noise_with_a_uniform_target(form):
    def exposure(w, logits):
        return -0.5 * log_softmax(logits, axis=1).mean()

    check(make(1, exposure_weight=0.5), binary_cross_entropy, cross_entropy, form, exposure)


def test_outlier_exposure_reads_cosines_and_probabilities_as_the_class_loss_does():
    expected = -log_softmax(X, axis=1).mean(axis=1)
    for outputs, loss in [
        (keras.ops.array(X / 4), dbt_tf.losses.CombinedMargin(scale=4)),
        (keras.ops.array(softmax(X, axis=1)), "sparse_categorical_crossentropy"),
    ]:
        np.testing.assert_allclose(dbt_tf.losses.uniform_crossentropy(outputs, loss), expected, rtol=1e-5)
    saturated = keras.activations.softmax(keras.ops.array([[300.0, 0, 0]]))
    assert dbt_tf.losses.uniform_crossentropy(saturated, "categorical_crossentropy")[0] == 200
    with pytest.raises(ValueError, match="to know whether the outputs are logits"):
        dbt_tf.losses.uniform_crossentropy(saturated, lambda y, outputs: outputs)


def test_detector_logit_on_the_sphere_is_the_scaled_difference_of_cosines():
    model = make(5, detection_loss=dbt_tf.losses.Hyperspherical(**MARGINS))
    w = weights_of(model)
    features = np.tanh(X @ w["pef/kernel"] + w["pef/bias"]) @ w["abc/kernel"] + w["abc/bias"]
    noise, real = unit(w["prototypes/kernel"]) @ unit(features).T
    np.testing.assert_allclose(model.detector_model()(X)[:, 0], 4.0 * (real - noise), atol=1e-5)
    accuracy = model.evaluate(X, Y, verbose=0, return_dict=True)["detection_accuracy"]
    assert accuracy == pytest.approx(np.mean((real > noise) == (Y != -1)))
