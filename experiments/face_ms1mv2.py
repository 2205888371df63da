"""IResNet-100 with ArcFace on MS1MV2: the paper's large protocol (Table 3, lower rows).

    python -m experiments.face_ms1mv2 --data faces_emore --noise noise --out run

--data holds train.rec and train.idx, or a folder per person. Every .bin in it
is scored. `paper` is meant for two V100s; the paper reports 99.75% on LFW,
against 99.61% without DBT. `small` takes minutes on a CPU.

--set backbone=sface, or an .onnx or .keras file, trains on from that network,
with Adam at a learning_rate of 1e-5, and 1e-3 for DBT's new head.
"""

from dataclasses import replace

from dbt_tf.cli.experiment import Experiment
from dbt_tf.recipes.recipe import FaceRecipe

PAPER = FaceRecipe(
    backbone="iresnet100",
    image_size=112,
    embedding_size=512,
    split=3,
    scale=64.0,
    m1=1.0,
    m2=0.5,
    m3=0.0,
    batch_size=256,
    steps=240_000,
    learning_rate=0.01,
    decay_at=(80_000, 100_000, 200_000),
    momentum=0.9,
    weight_decay=5e-4,
    evaluate_every=10_000,
    checkpoint_every=2_000,
)

SMALL = replace(
    PAPER,
    backbone="iresnet_small",
    image_size=40,
    embedding_size=256,
    scale=32.0,
    m2=0.3,  # at 0.5, embeddings can collapse at this learning rate
    batch_size=64,
    steps=1300,
    learning_rate=0.1,
    decay_at=(910, 1170),
    warmup_steps=65,
    shift=1,
    jitter=0.2,
    validation_share=0.1,
    check_head=True,
    log_every=50,
    evaluate_every=325,
    checkpoint_every=100,
)

EXPERIMENT = Experiment("face_ms1mv2", __doc__, {"paper": PAPER, "small": SMALL})

if __name__ == "__main__":
    EXPERIMENT.main()
