"""The one look at test data that follows the search, with seeds that no other stage has.

The search's rules chose `deep` as the recipe and the gate. The recipe holds if, on both problems, it gains 2
points over the tuned baseline or makes a fifth fewer errors, and its intervals against that and against
`baseline-longer` lie above zero. The gate holds if its intervals against the baseline's softmax and against
outlier exposure do.
"""

from dataclasses import replace

from experiments.study.design import Block, Problem, Stage
from experiments.study.problems import CIFAR10, FACES
from experiments.study.search import REFINE

RECIPE = "deep"


def _confirmed(problem: Problem, tuned: str, longer: int, seeds: range) -> Block:
    """`longer` steps take the baseline about the time that the recipe took in the refinement."""
    (arms,) = ({arm.name: arm for arm in x.arms} for x in REFINE.blocks if x.problem.name == problem.name)
    baseline = arms[tuned]
    rivals = [
        replace(baseline, name="baseline-longer", settings=(*baseline.settings, f"steps={longer}")),
        replace(arms["baseline"], name="outlier-exposure", method="outlier-exposure"),
    ]
    return Block(problem, [baseline, arms[RECIPE], *rivals], seeds, [(RECIPE, x.name) for x in rivals])


CONFIRM = Stage(
    "confirm",
    ("test",),
    [
        _confirmed(CIFAR10, "baseline-relight", 2800, range(300, 305)),
        _confirmed(FACES, "baseline-mixed", 1625, range(300, 304)),
    ],
)
