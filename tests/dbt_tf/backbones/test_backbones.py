import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from dbt_tf import backbones
from dbt_tf.backbones.blocks import conv
from dbt_tf.modeling.graph import Part, flatten

# Input shape, classes, outputs, trainable and total parameters. The counts are those of the reference
# implementations, but for resnet8 and the small networks, which are our own.
CIFAR, FACE, IMAGENET = (32, 32, 3), (112, 112, 3), (224, 224, 3)
CONTRACTS = {
    "resnet8": (CIFAR, 10, 10, 75_290, 75_770),
    "resnet20": (CIFAR, 10, 10, 269_722, 271_098),
    "resnet110": (CIFAR, 100, 100, 1_733_812, 1_741_908),
    "resnet_small": ((64, 64, 3), 10, 10, 511_514, 516_346),
    "resnet50": (IMAGENET, 1000, 1000, 25_557_032, 25_610_152),
    "resnet101": (IMAGENET, 1000, 1000, 44_549_160, 44_654_504),
    "resnext_small": (CIFAR, 10, 10, 41_458, 42_818),
    "resnext101": (IMAGENET, 1000, 1000, 44_177_704, 44_315_560),
    "resnext101_cifar": (CIFAR, 10, 10, 16_617_290, 16_699_850),
    "vggm_small": ((257, None, 1), 28, 28, 184_124, 185_716),
    "vggm": ((512, 300, 1), 1251, 1251, 17_911_267, 17_924_003),
    "iresnet_small": ((56, 56, 3), None, 128, 570_992, 573_232),
    "iresnet50": (FACE, None, 512, 43_590_336, 43_628_480),
    "iresnet100": (FACE, None, 512, 65_155_648, 65_225_280),
    "sphere_small": ((40, 40, 3), None, 128, 637_424, 637_424),
    "sphere64": (FACE, None, 512, 50_021_824, 50_021_824),
    "inception_resnet_small": ((80, 80, 3), None, 128, 571_148, 574_132),
    "inception_resnet_v1": (FACE, None, 512, 23_467_824, 23_497_424),
}


@pytest.mark.parametrize("name", backbones.names())
def test_contract(name):
    shape, classes, outputs, trainable, total = CONTRACTS[name]
    model = backbones.build(name, shape, classes)
    assert model.output_shape == (None, outputs)
    assert (sum(math.prod(w.shape) for w in model.trainable_weights), model.count_params()) == (
        trainable,
        total,
    )
    assert sum(not np.any(x.gamma) for x in model.layers if x.name.endswith("_bn3")) == 33 * ("101" in name)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_grouped_convolution_is_one_convolution_per_group_and_saves_as_a_stock_layer(stride, tmp_path):
    inputs = keras.Input((6, 6, 8))
    model = keras.Model(inputs, conv(inputs, 12, 3, "grouped", stride, groups=4))
    x, (kernel,) = tf.random.normal((2, 6, 6, 8)), model.weights
    with tf.GradientTape(persistent=True) as tape:
        ours, padded = model(x), tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
        groups = zip(tf.split(padded, 4, axis=3), tf.split(kernel.value, 4, axis=3), strict=True)
        expected = tf.concat([tf.nn.conv2d(part, w, stride, "VALID") for part, w in groups], axis=3)
    np.testing.assert_allclose(ours, expected, atol=1e-5)
    np.testing.assert_allclose(tape.gradient(ours, kernel), tape.gradient(expected, kernel), atol=1e-4)
    model.save(tmp_path / "model.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "model.keras")(x), expected, atol=1e-5)


def test_a_strided_convolution_is_centred_on_the_first_pixel():
    model = backbones.build("resnet8", (8, 8, 3), classes=2)
    pad, conv = (model.get_layer(f"stage2_block1_conv1{suffix}") for suffix in ("_pad", ""))
    kernel = np.zeros(conv.kernel.shape)
    kernel[1, 1, 0, 0] = 1
    conv.kernel.assign(kernel)
    x = np.random.default_rng(0).random((1, 8, 8, 16), "float32")
    np.testing.assert_allclose(conv(pad(x))[..., 0], x[:, ::2, ::2, 0])


@pytest.mark.parametrize(
    ("name", "classes", "message"),
    [
        ("resnet21", 10, "Choose from: resnet8"),
        ("resnet20", None, "needs `classes`"),
        ("iresnet50", 10, "takes no"),
    ],
)
def test_wrong_arguments_are_named(name, classes, message):
    with pytest.raises(ValueError, match=message):
        backbones.build(name, (32, 32, 3), classes)


@pytest.mark.parametrize("name", ["iresnet_small", "sphere_small", "inception_resnet_small"])
def test_a_face_network_keeps_the_layout_pass_of_a_virtual_v100(name):
    from tensorflow.core.protobuf import device_properties_pb2
    from tensorflow.python.grappler import cluster, tf_optimizer

    network = Part(flatten(backbones.build(name, (80, 80, 3), dropout=0.4)), "network")

    @tf.function
    def gradients(x):
        with tf.device("GPU:0"), tf.GradientTape() as tape:
            return tape.gradient(tf.reduce_sum(network([x], training=True)), network.trainable_weights)

    traced = gradients.get_concrete_function(tf.TensorSpec((4, 80, 80, 3)))
    with traced.graph.as_default():
        meta = tf.compat.v1.train.export_meta_graph(graph=traced.graph)
    meta.collection_def["train_op"].node_list.value.extend(x.name for x in traced.outputs)
    card = {"type": "GPU", "environment": {"architecture": "7.0"}, "frequency": 1000, "num_cores": 80}
    devices = cluster.Cluster(
        devices=[device_properties_pb2.NamedDevice(name="/device:GPU:0", properties=card)]
    )
    optimised = tf_optimizer.OptimizeGraph(tf.compat.v1.ConfigProto(), meta, cluster=devices)
    assert {node.attr["data_format"].s for node in optimised.node if node.op == "Conv2D"} == {b"NCHW"}
