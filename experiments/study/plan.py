"""The study's plan. Each stage is committed before its first run.

- The metric is accuracy after the last step: top-1, or for faces, verification. No run stops early.
- An effect is the mean difference between two arms over paired seeds, with Student's 95% interval. Arms that
  share a seed share their labelled rows, first weights, order and augmentation. Every seed counts.
- The replication's one primary comparison is `dbt` against `baseline` on CIFAR-10's test set. The other
  intervals are not widened for their number.
- The replication tunes nothing. It takes the `small` presets, with the paper's split, noise and losses.
- A gate's score is its AUROC against inputs from a source that no run has seen, even as noise.
"""

from experiments.study.confirmation import CONFIRM
from experiments.study.design import Arm, Block, Stage
from experiments.study.exits import EXITS, EXITS_AGAIN, FACES_AGAIN
from experiments.study.problems import CIFAR10, CIFAR100, FACES, PAPER_CIFAR100, SPEAKERS
from experiments.study.resnet110 import RESNET110, TUNING
from experiments.study.search import REFINE, SCREEN

_PAIR = [Arm(method, method) for method in ("baseline", "dbt")]
_RIVALS = [Arm(method, method) for method in ("background-class", "outlier-exposure", "detection-off")]
_AFTERTHOUGHTS = [("dbt", rival.name) for rival in _RIVALS]  # named once the scores were known

REPLICATE = Stage(
    "replicate",
    ("validation", "test"),
    [
        Block(CIFAR10, _PAIR + _RIVALS, range(10), _AFTERTHOUGHTS),
        Block(FACES, _PAIR, range(5)),
        Block(CIFAR100, _PAIR, range(5)),
        Block(SPEAKERS, _PAIR, range(5)),
    ],
)

PAPER_SIZE = Stage("paper-size", ("test",), [Block(PAPER_CIFAR100, _PAIR, range(5))])

_ALL = (REPLICATE, PAPER_SIZE, SCREEN, REFINE, CONFIRM, EXITS, EXITS_AGAIN, FACES_AGAIN, TUNING, RESNET110)
STAGES = {stage.name: stage for stage in _ALL}
