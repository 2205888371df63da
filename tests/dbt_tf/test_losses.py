import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax

from dbt_tf.heads import CosineClassifier
from dbt_tf.losses import CombinedMargin, Hyperspherical


@pytest.mark.parametrize(
    ("margins", "target"),
    [
        ({}, np.cos(np.pi / 3 + 0.5)),  # ArcFace
        ({"m2": 0, "m3": 0.35}, 0.15),  # CosFace
        ({"m1": 2, "m2": 0}, -0.5),  # SphereFace
    ],
)
@pytest.mark.parametrize("labels", [[1], [[1]]])
def test_a_worked_case_at_sixty_degrees(margins, target, labels):
    loss = CombinedMargin(**margins)(np.array(labels), np.array([[0.1, 0.5, -0.2]]))
    assert float(loss) == pytest.approx(-log_softmax(64 * np.array([0.1, target, -0.2]))[1], rel=1e-4)


@pytest.mark.parametrize("embedding", [[1.0, 0.0], [-1.0, 0.0], [0.0, 0.0]])
@pytest.mark.parametrize("monotonic", [False, True])
def test_gradients_are_finite_at_the_poles_and_the_origin(embedding, monotonic):
    classifier = CosineClassifier(2)
    classifier.build((None, 2))
    classifier.set_weights([np.eye(2)])
    x = tf.Variable([embedding])
    with tf.GradientTape() as tape:
        loss = CombinedMargin(monotonic=monotonic)(np.array([0]), classifier(x.value()))
    assert all(np.isfinite(g).all() for g in tape.gradient(loss, [x, classifier.kernel]))
    target = np.cos(0.5) - 2 if monotonic and embedding[0] < 0 else np.cos(np.arccos(embedding[0]) + 0.5)
    expected = 64 * np.array([target, 0])
    assert float(loss) == pytest.approx(-log_softmax(expected)[0], abs=0.05)


def test_cosines_stay_in_float32_under_mixed_precision():
    keras.config.set_dtype_policy("mixed_float16")
    try:
        cosines = CosineClassifier(3)(tf.fill((2, 4), tf.constant(300, tf.float16)))  # whose squares overflow
    finally:
        keras.config.set_dtype_policy("float32")
    assert cosines.dtype == tf.float32
    assert 0 < np.abs(cosines).max() <= 1


def test_the_prototype_term_wants_opposites_unless_as_printed():
    opposite, orthogonal = np.array([[1.0, 0], [-1, 0]]), np.eye(2)
    assert [float(Hyperspherical().prototype_term(p)) for p in (opposite, orthogonal)] == [0, 1]
    assert [float(Hyperspherical(as_printed=True).prototype_term(p)) for p in (opposite, orthogonal)] == [
        4,
        1,
    ]


@pytest.mark.parametrize(("m1", "m2"), [(1, 0.5), (1.35, 0), (4, 0.1), (0.9, 0.4)])
def test_the_loss_rises_with_the_angle_all_the_way_to_the_opposite_pole(m1, m2):
    cosines = np.stack([np.cos(np.linspace(0.1, np.pi, 60)), np.zeros(60)], axis=1)
    rises = np.diff(CombinedMargin(1, m1, m2, reduction=None)(np.zeros(60), cosines))
    assert rises.min() > 0
    assert rises.max() < 0.06 * m1  # without a jump


def test_a_margin_in_degrees_is_refused():
    with pytest.raises(ValueError, match="m2=28"):
        CombinedMargin(m2=28)


def test_the_class_matrix_gradient_needs_no_tensor_larger_than_itself():
    (classifier := CosineClassifier(1000)).build((None, 64))

    @tf.function(autograph=False)
    def gradient(embeddings):
        with tf.GradientTape() as tape:
            loss = CombinedMargin()(tf.zeros(32, tf.int32), classifier(embeddings))
        return tape.gradient(loss, classifier.trainable_weights)

    operations = gradient.get_concrete_function(tf.TensorSpec((32, 64))).graph.get_operations()
    assert (
        max(x.shape.num_elements() or 0 for operation in operations for x in operation.outputs) == 1000 * 64
    )
