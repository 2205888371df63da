"""Does the gain of `paper-size` stand against a tuned baseline, and against noise without detection?

- The baseline is tuned first, on a fifth of CIFAR-100's training images. With a fifth of He's data, his
  weight decay is the setting in most doubt. Every later arm takes the best, and DBT is not tuned.
- The primary comparison is `dbt` against `baseline` on CIFAR-100. DBT's detection is credited only if `dbt`
  also beats `detection-off`.
- Then comes Table 8's row for a fifth of CIFAR-10, with the same settings.
"""

from dataclasses import replace

from experiments.study.design import Arm, Block, Stage
from experiments.study.problems import PAPER_CIFAR10, PAPER_CIFAR100

_HELD_OUT = replace(PAPER_CIFAR100, settings=(*PAPER_CIFAR100.settings, "validation_share=0.2"))
_DECAYS = [Arm(f"decay-{x}", "baseline", (f"weight_decay={x}",)) for x in ("1e-4", "5e-4", "2e-3", "5e-3")]
_ARMS = [Arm(method, method) for method in ("baseline", "dbt", "detection-off")]

TUNING = Stage(
    "resnet110-tuning", ("validation",), [Block(_HELD_OUT, _DECAYS, range(500, 501))], screens=True
)

RESNET110 = Stage(
    "resnet110",
    ("test",),
    [
        Block(PAPER_CIFAR100, _ARMS, range(510, 515), [("dbt", "detection-off")]),
        Block(PAPER_CIFAR10, _ARMS[:2], range(510, 515)),
    ],
    tuning=TUNING,
)
