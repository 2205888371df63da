"""The stages of the study. Each is committed before its first run.

- The metric is accuracy after the last step: top-1, or for faces, verification. No run stops early.
- An effect is the mean difference between two arms over paired seeds, with Student's 95% interval. Arms that
  share a seed share their labelled rows, first weights, order and augmentation. Every seed counts.
- A gate's score is its AUROC against inputs from a source that no run has seen, even as noise.
"""

from dataclasses import replace

from experiments.study.design import Arm, Block, PatchSet, Problem, Stage
from experiments.study.problems import CIFAR10, CIFAR100, FACES, PAPER_CIFAR10, PAPER_CIFAR100, SPEAKERS

_BASELINE = Arm("baseline", "baseline")
_DBT = Arm("dbt", "dbt")
_BACKGROUND_CLASS = Arm("background-class", "background-class")
_OUTLIER_EXPOSURE = Arm("outlier-exposure", "outlier-exposure")
_DETECTION_OFF = Arm("detection-off", "detection-off")


# Does DBT raise the accuracy of small networks?
#
# - The one primary comparison is `dbt` against `baseline` on CIFAR-10's test set. The other intervals are not
#   widened for their number, and the contrasts were named once the scores were known.
# - Nothing is tuned. The runs take the `small` presets, with the paper's split, noise and losses.

_RIVALS = [_BACKGROUND_CLASS, _OUTLIER_EXPOSURE, _DETECTION_OFF]

REPLICATE = Stage(
    "replicate",
    splits=("validation", "test"),
    blocks=[
        Block(
            CIFAR10,
            [_BASELINE, _DBT, *_RIVALS],
            seeds=range(10),
            contrasts=[("dbt", rival.name) for rival in _RIVALS],
        ),
        Block(FACES, [_BASELINE, _DBT], seeds=range(5)),
        Block(CIFAR100, [_BASELINE, _DBT], seeds=range(5)),
        Block(SPEAKERS, [_BASELINE, _DBT], seeds=range(5)),
    ],
)


# Does DBT make a better early exit than a head that is fitted afterwards?
#
# `dbt-K` trains with its head after K layers. `afterwards-K` freezes the same seed's finished baseline, and
# trains the same head there, from the same weights, with the same loss, batches, optimiser and steps. Neither
# is tuned. K is the paper's 3, and 5, which ends the second block.
#
# - The noise comes from LFW's photos and Caltech-101's kinds up to `h`. The background comes from its other
#   kinds, which no run sees.
# - The primary score is the share of that background that lies below the lowest 1% of the test inputs, so
#   that every head keeps the same 99%. The second is the network's test accuracy, without an exit.
# - Of the four contrasts, the one with the greatest gain whose interval lies above zero is made again with
#   five fresh seeds. Only if it holds there is it a claim.
# - Two scores test for a shortcut. They were chosen after a look at CIFAR-10's first seed, so they are
#   planned only for the fresh seeds. `refiltered` is the share stopped when the background is shrunk by
#   another filter than the noise. `kin` is the share kept of real inputs that are shrunk by the noise's. DBT
#   makes a better detector of content only if it gains on the first, and is no worse on the second.
# - `dbt-3`'s gain in accuracy on faces lay above zero, so it too gets five fresh seeds, and is judged on
#   those alone. Its baseline stays untuned, so a gain that holds is still none over a tuned one.

_EXIT_NOISE = PatchSet("early-kinds", ("lfw_photos/images", "caltech101/[!i-z]*"), 3000)
_EXIT_BACKGROUND = PatchSet("late-kinds", ("caltech101/[i-z]*",), 1000)


def _exit_block(problem: Problem, depths: tuple[int, ...], seeds: range) -> Block:
    """Return a block that compares DBT's head with one fitted afterwards, after each number of layers."""
    joint, afterwards, contrasts = [], [], []
    for depth in depths:
        settings = (f"split={depth}",)
        joint.append(Arm(f"dbt-{depth}", "dbt", settings))
        afterwards.append(Arm(f"afterwards-{depth}", "dbt", settings, backbone_from="baseline"))
        contrasts.append((f"dbt-{depth}", f"afterwards-{depth}"))
    return Block(problem, [_BASELINE, *joint, *afterwards], seeds, contrasts)


EXITS = Stage(
    "exits",
    splits=("test",),
    blocks=[_exit_block(problem, depths=(3, 5), seeds=range(400, 405)) for problem in (FACES, CIFAR10)],
    noise=_EXIT_NOISE,
    background=_EXIT_BACKGROUND,
)
EXITS_AGAIN = replace(
    EXITS, name="exits-again", blocks=[_exit_block(CIFAR10, depths=(3,), seeds=range(800, 805))]
)
FACES_AGAIN = Stage(
    "faces-again",
    splits=("test",),
    blocks=[Block(FACES, [_BASELINE, Arm("dbt-3", "dbt", ("split=3",))], seeds=range(700, 705))],
    noise=_EXIT_NOISE,
)


# Does DBT raise accuracy on CIFAR-100 with the paper's network and number of labels?

PAPER_SIZE = Stage(
    "paper-size", splits=("test",), blocks=[Block(PAPER_CIFAR100, [_BASELINE, _DBT], seeds=range(5))]
)


# Does the gain of `paper-size` stand against a tuned baseline, and against noise without detection?
#
# - The baseline is tuned first, on a fifth of CIFAR-100's training images. With a fifth of He's data, his
#   weight decay is the setting in most doubt. Every later arm takes the best, and DBT is not tuned.
# - The primary comparison is `dbt` against `baseline` on CIFAR-100. DBT's detection is credited only if `dbt`
#   also beats `detection-off`.
# - Then comes Table 8's row for a fifth of CIFAR-10, with the same settings.

_WITH_VALIDATION = replace(PAPER_CIFAR100, settings=(*PAPER_CIFAR100.settings, "validation_share=0.2"))
_WEIGHT_DECAYS = [
    Arm(f"decay-{decay}", "baseline", (f"weight_decay={decay}",))
    for decay in ("1e-4", "5e-4", "2e-3", "5e-3")
]

TUNING = Stage(
    "resnet110-tuning",
    splits=("validation",),
    blocks=[Block(_WITH_VALIDATION, _WEIGHT_DECAYS, seeds=range(500, 501))],
    ranks_only=True,
)
RESNET110 = Stage(
    "resnet110",
    splits=("test",),
    blocks=[
        Block(
            PAPER_CIFAR100,
            [_BASELINE, _DBT, _DETECTION_OFF],
            seeds=range(510, 515),
            contrasts=[("dbt", "detection-off")],
        ),
        Block(PAPER_CIFAR10, [_BASELINE, _DBT], seeds=range(510, 515)),
    ],
    tuning=TUNING,
)


STAGES = {
    stage.name: stage for stage in (REPLICATE, PAPER_SIZE, EXITS, EXITS_AGAIN, FACES_AGAIN, TUNING, RESNET110)
}

# A scores file may also hold runs of these stages. Their code is at commit b5f60da.
FINISHED_STAGES = ("screen", "refine", "confirm")
