import math

import numpy as np
import pytest

from dbt_tf import backbones

# Input side, classes, outputs, trainable and total parameters. The counts are those of the reference
# implementations, but for the two small networks, which are our own.
CONTRACTS = {
    "resnet8": (32, 10, 10, 75_290, 75_770),
    "resnet20": (32, 10, 10, 269_722, 271_098),
    "resnet110": (32, 100, 100, 1_733_812, 1_741_908),
    "iresnet_small": (56, None, 128, 570_992, 573_232),
    "iresnet50": (112, None, 512, 43_590_336, 43_628_480),
    "iresnet100": (112, None, 512, 65_155_648, 65_225_280),
}


@pytest.mark.parametrize("name", backbones.names())
def test_contract(name):
    side, classes, outputs, trainable, total = CONTRACTS[name]
    model = backbones.build(name, (side, side, 3), classes)
    assert model.output_shape == (None, outputs)
    assert sum(math.prod(w.shape) for w in model.trainable_weights) == trainable
    assert model.count_params() == total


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
