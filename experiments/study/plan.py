"""The study's plan. Each stage is committed before its first run.

- The metric is accuracy after the last step: top-1, or for faces, verification. No run stops early.
- An effect is the mean difference between two arms over paired seeds, with Student's 95% interval. Arms that
  share a seed share their labelled rows, first weights, order and augmentation. Every seed counts.
- The replication's one primary comparison is `dbt` against `baseline` on CIFAR-10's test set. The other
  intervals are not widened for their number.
- The replication tunes nothing. It takes the `small` presets, with the paper's split, noise and losses.
- A gate's score is its AUROC against inputs from a source that no run has seen, even as noise.
"""

from experiments import cifar, face_ms1mv2, speaker
from experiments.study.design import Arm, Block, Problem, Stage

NOISE_SOURCES, NOISE_COUNT = ("lfw_photos/images", "caltech101"), 3000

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

_PAIR = [Arm(method, method) for method in ("baseline", "dbt")]
_RIVALS = [Arm(method, method) for method in ("background-class", "outlier-exposure", "detection-off")]

REPLICATE = Stage(
    "replicate",
    ("validation", "test"),
    [
        Block(CIFAR10, _PAIR + _RIVALS, range(10)),
        Block(FACES, _PAIR, range(5)),
        Block(CIFAR100, _PAIR, range(5)),
        Block(SPEAKERS, _PAIR, range(5)),
    ],
)

STAGES = {stage.name: stage for stage in (REPLICATE,)}
