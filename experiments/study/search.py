"""The search for a better use of background data. Its runs score validation data and nothing else.

The screen changes one thing at a time, on tiny problems. It only ranks: the best of so many is flattered
by luck. The baseline's best tunings, together, make the baseline that the best ideas must then beat at
full size, with new seeds and with as many variants for the baseline as for any idea.
"""

from experiments.study.design import Arm, Block, Problem, Stage
from experiments.study.ideas.changes import AngleClasses, Blend, ImageClasses, Paste, Relight, TurnedClasses
from experiments.study.problems import TINY_CIFAR10, TINY_FACES

_DEEP = ("split=7",)  # of 8 weight layers on CIFAR, and of 10 on faces

_IDEAS = [
    Arm("dbt", "dbt"),
    Arm("turned-classes", "baseline", changes=(TurnedClasses("training"),)),
    Arm("blend", "baseline", changes=(Blend(),)),
    Arm("relight", "baseline", changes=(Relight(),)),
    Arm("paste", "baseline", changes=(Paste(),)),
    Arm("deep-turns", "dbt", _DEEP, noise="turns"),
    Arm("outlier-exposure", "outlier-exposure"),
    Arm("image-classes", "baseline", changes=(ImageClasses(),)),
    Arm("angle-classes", "baseline", changes=(AngleClasses(),)),
    Arm("deep", "dbt", _DEEP),
    Arm("deep-tiles", "dbt", _DEEP, noise="tiles"),
    Arm("deep-blends", "dbt", _DEEP, noise="blends"),
    Arm("several-heads", "dbt", _DEEP, model="SeveralHeads"),
    Arm("mined", "dbt", ("noise_ratio=2",), model="Mining"),
    Arm("more-noise", "dbt", ("noise_ratio=2",)),
    Arm("dbt-and-exposure", "dbt", model="Exposing"),
]


def _screened(problem: Problem, longer: int) -> Block:
    tunings = [
        Arm("baseline", "baseline"),
        Arm("baseline-longer", "baseline", (f"steps={longer}",)),
        Arm("baseline-decay", "baseline", ("weight_decay=4e-3",)),
        Arm("baseline-slower", "baseline", ("learning_rate=0.04",)),
        Arm("baseline-faster", "baseline", ("learning_rate=0.25",)),
        Arm("baseline-jitter", "baseline", ("jitter=0.4",)),
        Arm("baseline-blend", "baseline", changes=(Blend("training"),)),
        Arm("baseline-relight", "baseline", changes=(Relight("training"),)),
        Arm("baseline-paste", "baseline", changes=(Paste("grey"),)),
    ]
    return Block(problem, tunings + _IDEAS, range(100, 102))


SCREEN = Stage(
    "screen", ("validation",), [_screened(TINY_CIFAR10, 3000), _screened(TINY_FACES, 1500)], screens=True
)
