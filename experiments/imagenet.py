"""ResNet-101 on ImageNet, by Xie's recipe (Table 6).

    python -m experiments.imagenet --data imagenet --noise noise --out run

--data is tfds:NAME, or holds train/ and val/ with a folder per class. As is usual,
ImageNet's validation images are the test set. The paper reports 21.82% top-1 error,
against 22.10% without DBT. `small` is for trying the pipeline on a CPU.
"""

from dataclasses import replace

from dbt_tf.cli.experiment import Experiment
from dbt_tf.recipes.recipe import ClassificationRecipe

PAPER = ClassificationRecipe(
    backbone="resnet101",
    image_size=224,
    split=3,
    batch_size=256,
    optimizer="nesterov",
    epochs=100,
    steps=500_456,  # on all 1,281,167 images
    learning_rate=0.1,
    decay_at=(150_137, 300_274, 450_410),
    momentum=0.9,
    weight_decay=1e-4,
    centre="channels",
    crop=True,
    jitter=0.4,
    lighting=0.1,
    test_split="validation",
    evaluate_every=10_000,
    checkpoint_every=2_000,
)

SMALL = replace(
    PAPER,
    backbone="resnet_small",
    image_size=64,
    batch_size=64,
    epochs=0,
    steps=3000,
    decay_at=(2100, 2700),
    warmup_steps=100,
    validation_share=0.1,
    evaluate_every=1000,
    checkpoint_every=500,
    check_head=True,
)

EXPERIMENT = Experiment(
    "imagenet",
    __doc__,
    {"paper": PAPER, "small": SMALL},
    default_data="tfds:imagenet2012",
)

if __name__ == "__main__":
    EXPERIMENT.main()
