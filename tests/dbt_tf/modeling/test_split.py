import keras
import numpy as np
import pytest
from keras import layers
from networks import assert_same_weights, compiled, cross_entropy, step

import dbt_tf
from dbt_tf.modeling.split import split_model


def names(part):
    return [call.name for call in part.graph.calls]


def assert_parts_compose(model, split, x):
    pef, ddf = vars(split_model(model, split)).values()
    np.testing.assert_allclose(ddf(pef([x])), model(x), rtol=1e-5, atol=1e-6)
    early, late = ({id(w) for w in part.weights} for part in (pef, ddf))
    assert early.isdisjoint(late)
    assert early | late == {id(w) for w in model.weights}
    return pef


def images(size):
    return np.random.default_rng(0).uniform(0, 255, (2, size, size, 3)).astype("float32")


@pytest.mark.parametrize(
    ("name", "split", "last", "crossing"),
    [
        ("resnet20", 1, "stem_relu", 1),
        ("resnet20", 2, "stage1_block1_relu1", 2),
        ("resnet20", 3, "stage1_block1_relu2", 1),
        ("resnet20", 9, "stage2_block1_relu2", 1),
        ("iresnet_small", 1, "stem_prelu", 1),
        ("iresnet_small", 2, "stage1_block1_prelu", 2),
        ("iresnet_small", 3, "stage1_block1_add", 1),
        ("iresnet_small", 5, "stage2_block1_add", 1),
    ],
)
def test_a_count_takes_the_norm_activation_and_addition_that_follow(name, split, last, crossing):
    model = dbt_tf.backbones.build(name, (16, 16, 3), classes=10 if name == "resnet20" else None)
    pef = assert_parts_compose(model, split, images(16))
    assert (names(pef)[-1], len(pef.graph.outputs)) == (last, crossing)


@pytest.mark.parametrize(
    ("application", "cuts"),
    [
        (
            "ResNet50",
            {3: "conv2_block1_2_relu", 4: "conv2_block1_out", "conv3_block2_1_conv": "conv3_block2_1_conv"},
        ),
        ("MobileNetV2", {3: "expanded_conv_project_BN"}),
        ("EfficientNetB0", {3: "block1a_project_bn", "block2b_se_reduce": "block2b_se_reduce"}),
    ],
)
def test_keras_applications(application, cuts):
    model = getattr(keras.applications, application)(weights=None, input_shape=(32, 32, 3), classes=3)
    for split, last in cuts.items():
        assert names(assert_parts_compose(model, split, images(32)))[-1] == last


def base():
    stack = [
        layers.Dense(4, name="dense"),
        layers.BatchNormalization(name="norm"),
        layers.Dense(4, name="inner"),
    ]
    return keras.Sequential([keras.Input((3,)), *stack], name="base")


@pytest.mark.parametrize(
    ("split", "last"),
    [(1, "base/norm"), ("norm", "base/norm"), ("base/dense", "base/dense"), ("base", "base/inner")],
)
def test_a_cut_inside_a_nested_model(split, last):
    model = keras.Sequential([keras.Input((3,)), base(), layers.Dense(2, name="dense")])
    assert names(assert_parts_compose(model, split, np.ones((2, 3), "float32")))[-1] == last


def test_a_nested_model_that_was_called_with_training_false_stays_so():
    inputs = keras.Input((3,))
    inner = base()
    model = compiled(dbt_tf.DBTModel(keras.Model(inputs, layers.Dense(2)(inner(inputs, training=False))), 1))
    model.fit(np.arange(12.0).reshape(4, 3), np.array([0, 1, -1, 0]), verbose=0)
    np.testing.assert_array_equal(inner.get_layer("norm").moving_mean, 0)


NETWORKS = {
    "vector": ((5,), lambda: [layers.Dense(4), layers.Dropout(0.5)]),
    "sequence": ((5, 2), lambda: [layers.Conv1D(4, 3), layers.GRU(4)]),
    "padded tokens": (
        (5,),
        lambda: [
            layers.Embedding(9, 4, mask_zero=True),
            layers.Dropout(0.1),
            layers.GlobalAveragePooling1D(),
        ],
    ),
    "a mask at the cut": (
        (5,),
        lambda: [layers.Embedding(9, 4, mask_zero=True), layers.GlobalAveragePooling1D()],
    ),
    "volume": ((5, 3, 3, 1), lambda: [layers.Conv3D(2, 2), layers.Flatten()]),
}


@pytest.mark.filterwarnings("error:.*mask")
@pytest.mark.parametrize(
    ("kind", "form", "path"),
    [
        *((kind, "label", "joint") for kind in NETWORKS),
        # These two differ from the above in how rows are joined and cut, which a mask must survive.
        *(
            (kind, "mixed", path)
            for kind in ("padded tokens", "a mask at the cut")
            for path in ("joint", "separate")
        ),
    ],
)
def test_other_kinds_of_input_train_the_ddf_as_keras_does(kind, form, path):
    shape, stack = NETWORKS[kind]

    def network():
        keras.utils.set_random_seed(0)
        return keras.Sequential([keras.Input(shape), *stack(), layers.Dense(3)])

    x, y = np.random.default_rng(0).integers(1, 9, (4, *shape)), np.array([0, 1, 2, -1])
    x[:, 3:] = 0
    plain, model = compiled(network()), compiled(dbt_tf.DBTModel(network(), split=1, noise_path=path))
    plain.train_on_batch(x[:3], y[:3])
    step(model, x, y, form=form)
    for ours, theirs in zip(model.backbone.layers[1:], plain.layers[1:], strict=True):
        assert_same_weights(ours, theirs)
    assert not np.allclose(model.backbone.weights[0], plain.weights[0])
    assert model.detector_model()(x).shape == (4, 1)


class Subclassed(keras.Model):
    def __init__(self, units):
        super().__init__()
        self.dense = layers.Dense(units)

    def call(self, x):
        return self.dense(x)


def test_a_subclassed_backbone_is_pointed_to_from_parts_which_takes_it():
    with pytest.raises(ValueError, match=r"subclassed model \(Subclassed\).*from_parts"):
        dbt_tf.DBTModel(Subclassed(2))

    pef, ddf = Subclassed(4), Subclassed(2)
    model = dbt_tf.DBTModel.from_parts(pef, ddf, input_shape=(3,), classification_weight=0)
    model.compile(optimizer="sgd", loss=cross_entropy())
    early, late = pef.get_weights()[0], ddf.get_weights()[0]
    model.train_on_batch(np.eye(3), np.array([0, 1, -1]))
    assert not np.allclose(pef.get_weights()[0], early)
    np.testing.assert_array_equal(ddf.get_weights()[0], late)
    np.testing.assert_allclose(model(np.eye(3)), ddf(pef(np.eye(3))), atol=1e-6)


@pytest.mark.parametrize("split", [3, "inner"])
def test_a_cut_within_a_layer_of_the_users_own_is_pointed_to_from_parts(split):
    body = Subclassed(4)
    body.dense = keras.Sequential([layers.Dense(4, name="inner"), layers.Dense(4)])
    with pytest.raises(ValueError, match=r"\(Subclassed\) has no graph.*from_parts.*Valid counts"):
        dbt_tf.DBTModel(keras.Sequential([keras.Input((3,)), body, layers.Dense(2)]), split)


@pytest.mark.parametrize("split", [0, 8, -1, 2.0, True, "stem_rel", "logits"])
def test_a_wrong_split_lists_the_valid_ones(split):
    with pytest.raises(ValueError, match=r"1 \(stem_relu\), 2 .* 7 \(stage3_block1_relu2\)$"):
        dbt_tf.DBTModel(dbt_tf.backbones.build("resnet8", (8, 8, 3), classes=2), split)


def test_a_name_in_two_nested_models_is_ambiguous():
    second = keras.Sequential([keras.Input((4,)), layers.Dense(2, name="dense")], name="top")
    with pytest.raises(ValueError, match="base/dense, top/dense"):
        split_model(keras.Sequential([keras.Input((3,)), base(), second]), "dense")


def test_a_sequential_model_needs_its_input():
    with pytest.raises(ValueError, match=r"keras\.Input"):
        dbt_tf.DBTModel(keras.Sequential([layers.Dense(2), layers.Dense(2)]), 1)
