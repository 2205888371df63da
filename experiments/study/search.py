"""The search for a better use of background data. Its runs score validation data and nothing else.

The screen changes one thing at a time, on tiny problems. It only ranks: the best of so many is flattered
by luck.

The refinement takes, at full size and with new seeds, the screen's two best ideas by mean accuracy over both
problems (`blend`, `relight`) and its best gate (`deep`). Every arm has the baseline's best settings, and the
baseline has as many variants as the ideas have. Then these rules choose what is confirmed on test data:

- A problem's tuned baseline is its `baseline` arm with the best mean accuracy.
- The recipe is the other arm with the greatest mean gain over those, averaged over both problems.
- The gate is the recipe's detector, or if it has none, that of `deep`.
"""

from dataclasses import replace

from experiments.study.design import Arm, Block, Problem, Stage
from experiments.study.ideas.changes import AngleClasses, Blend, ImageClasses, Paste, Relight, TurnedClasses
from experiments.study.problems import CIFAR10, FEWER_FACES, TINY_CIFAR10, TINY_FACES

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


def _refined(problem: Problem, *tuning: str) -> Block:
    mixed = (Relight(), Blend())
    arms = [
        Arm("baseline", "baseline"),
        Arm("baseline-relight", "baseline", changes=(Relight("training"),)),
        Arm("baseline-mixed", "baseline", changes=(Relight("training"), Blend("training"))),
        Arm("mixed", "baseline", changes=mixed),
        Arm("deep", "dbt", _DEEP),
        Arm("mixed-deep", "dbt", _DEEP, mixed),
    ]
    return Block(problem, [replace(arm, settings=tuning + arm.settings) for arm in arms], range(200, 203))


REFINE = Stage(
    "refine",
    ("validation",),
    [_refined(CIFAR10, "jitter=0.4", "weight_decay=4e-3"), _refined(FEWER_FACES, "learning_rate=0.04")],
    screens=True,
)
