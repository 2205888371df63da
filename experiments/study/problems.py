"""The data, networks and schedules that the study's stages share."""

from dataclasses import replace

from experiments import cifar, face_ms1mv2, speaker
from experiments.study.design import Problem

_TOP1 = {"validation": "validation/top1_accuracy", "test": "test/top1_accuracy"}
_ONLY_AT_THE_END = ("evaluate_every=100000",)

CIFAR10 = Problem(
    "cifar10",
    "CIFAR-10, 1,000 labels",
    cifar.EXPERIMENT,
    "cifar10",
    # Of 10,000 images, half validate, and the seed chooses a fifth of the rest. That makes 128 epochs.
    ("validation_share=0.5", "fraction=1/5", "steps=2000", *_ONLY_AT_THE_END),
    _TOP1,
    inside="cifar10/test",
    outside={"validation": ["cifar100/train"], "test": ["cifar100/test"]},
    kin=[f"animal_faces/{kind}Head" for kind in ("Cat", "Deer", "Dog")],
)
CIFAR100 = Problem(
    "cifar100",
    "CIFAR-100, 9,000 labels",
    cifar.EXPERIMENT,
    "cifar100",
    ("steps=4000", *_ONLY_AT_THE_END),
    _TOP1,
)
FACES = Problem(
    "faces",
    "Faces, 472 people",
    face_ms1mv2.EXPERIMENT,
    "faces_small",
    _ONLY_AT_THE_END,
    {"validation": "validation/accuracy", "test": "lfw/accuracy"},
    inside="faces_small/lfw.bin",
    outside={  # the species for which Caltech-101, and so the noise, has no category
        "validation": [f"animal_faces/{kind}Head" for kind in ("Bear", "Cow", "Deer", "Monkey")],
        "test": [f"animal_faces/{kind}Head" for kind in ("Mouse", "Pig", "Rabbit", "Sheep")],
    },
)
SPEAKERS = Problem(
    "speakers",
    "Speakers, 28 people",
    speaker.EXPERIMENT,
    "librispeech",
    _ONLY_AT_THE_END,
    _TOP1,
    takes_noise=False,
)

# The paper's network, labels and recipe in Table 8's last rows, with He's 164 epochs in place of his steps.
PAPER_CIFAR100 = replace(
    CIFAR100,
    title="CIFAR-100, ResNet-110",
    preset="paper",
    settings=("steps=12800", "precision=mixed_bfloat16", *_ONLY_AT_THE_END),
)
PAPER_CIFAR10 = replace(PAPER_CIFAR100, name="cifar10", title="CIFAR-10, ResNet-110", data="cifar10")
