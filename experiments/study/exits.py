"""Does DBT make a better early exit than a head that is fitted afterwards?

`dbt-K` trains with its head after K layers. `afterwards-K` freezes the same seed's finished baseline, and
trains the same head there, from the same weights, with the same loss, batches, optimiser and steps. Neither
is tuned. K is the paper's 3, and 5, which ends the second block.

- The noise comes from LFW's photos and Caltech-101's kinds up to `h`. The background comes from its other
  kinds, which no run sees.
- The primary score is the share of that background that lies below the lowest 1% of the test inputs, so that
  every head keeps the same 99%. The second is the network's test accuracy, without an exit.
- Of the four contrasts, the one with the greatest gain whose interval lies above zero is made again with five
  fresh seeds. Only if it holds there is it a claim.
- Two scores test for a shortcut. They were chosen after a look at CIFAR-10's first seed, so they are planned
  only for the confirmation. `refiltered` is the share stopped when the background is shrunk by another filter
  than the noise. `kin` is the share kept of real inputs that are shrunk by the noise's. DBT makes a better
  detector of content only if it gains on the first, and is no worse on the second.
- `dbt-3`'s gain in accuracy on faces lay above zero, so it too gets five fresh seeds, and is judged on those
  alone. Its baseline stays untuned, so a gain that holds is still none over a tuned one.
"""

from dataclasses import replace

from experiments.study.design import Arm, Block, Mined, Problem, Stage
from experiments.study.problems import CIFAR10, FACES

_NOISE = Mined("early-kinds", ("lfw_photos/images", "caltech101/[!i-z]*"), 3000)
_BACKGROUND = Mined("late-kinds", ("caltech101/[i-z]*",), 1000)


def _block(problem: Problem, splits: tuple[int, ...], seeds: range) -> Block:
    jointly = [Arm(f"dbt-{split}", "dbt", (f"split={split}",)) for split in splits]
    later = [Arm(f"afterwards-{split}", "dbt", (f"split={split}",), after="baseline") for split in splits]
    contrasts = [(ours.name, other.name) for ours, other in zip(jointly, later, strict=True)]
    return Block(problem, [Arm("baseline", "baseline"), *jointly, *later], seeds, contrasts)


EXITS = Stage(
    "exits",
    ("test",),
    [_block(problem, (3, 5), range(400, 405)) for problem in (FACES, CIFAR10)],
    noise=_NOISE,
    background=_BACKGROUND,
)
EXITS_AGAIN = replace(EXITS, name="exits-again", blocks=[_block(CIFAR10, (3,), range(800, 805))])
FACES_AGAIN = Stage(
    "faces-again", ("test",), [Block(FACES, EXITS.blocks[0].arms[:2], range(700, 705))], noise=_NOISE
)
