"""ResNet-110 and ResNeXt-101 on CIFAR-10 and CIFAR-100 (Tables 8 and 10).

    python -m experiments.cifar --noise noise --out run
    python -m experiments.cifar --data tfds:cifar100 --noise noise --out run \\
        --preset paper-resnext --set fraction=1/5

--data is tfds:NAME, or holds train/ and test/ with a folder per class. `paper`
is He's ResNet-110, for which the paper reports 5.25% error on CIFAR-10, against
5.84% without DBT. `paper-resnext` is Xie's recipe. `small` takes minutes on a CPU.
"""

from dataclasses import replace

from dbt_tf.cli.experiment import Experiment
from dbt_tf.recipes.recipe import ClassificationRecipe

PAPER = ClassificationRecipe(
    backbone="resnet110",
    image_size=32,
    split=3,
    batch_size=128,
    steps=64_000,
    learning_rate=0.1,
    decay_at=(32_000, 48_000),
    warmup_steps=400,
    warmup="tenth",
    momentum=0.9,
    weight_decay=1e-4,
    centre="pixels",
    shift=4,
    shift_fill="mean",
    evaluate_every=4_000,
    checkpoint_every=2_000,
)

PAPER_RESNEXT = replace(
    PAPER,
    backbone="resnext101_cifar",
    optimizer="nesterov",
    epochs=300,
    steps=117_188,  # on all 50,000 images
    decay_at=(58_594, 87_891),
    warmup_steps=0,
    weight_decay=5e-4,
    centre="channels",
)

SMALL = replace(
    PAPER,
    backbone="resnet8",
    optimizer="nesterov",
    batch_size=64,
    steps=6000,
    decay_at=(4500, 5500),
    warmup_steps=100,
    warmup="linear",
    weight_decay=1e-3,
    centre="channels",
    shift=3,
    validation_share=0.1,
    check_head=True,
    log_every=200,
    evaluate_every=2000,
    checkpoint_every=500,
)

SMALL_RESNEXT = replace(SMALL, backbone="resnext_small")

EXPERIMENT = Experiment(
    "cifar",
    __doc__,
    {"paper": PAPER, "paper-resnext": PAPER_RESNEXT, "small": SMALL, "small-resnext": SMALL_RESNEXT},
    default_data="tfds:cifar10",
)

if __name__ == "__main__":
    EXPERIMENT.main()
