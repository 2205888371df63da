"""The plan of the ResNet-110 runs, which was committed before the first of them.

The metric is top-1 accuracy after the last step. An effect is the mean difference between two arms over
paired seeds, with Student's 95% interval. Every seed counts.

`paper-size` asks whether DBT raises accuracy on CIFAR-100 with the paper's network and number of labels.

`resnet110` asks whether that gain stands against a tuned baseline, and against noise without detection.

- The baseline is tuned first, on a fifth of CIFAR-100's training images. With a fifth of He's data, his
  weight decay is the setting in most doubt. Every later arm takes the best, and DBT is not tuned.
- The primary comparison is `dbt` against `baseline` on CIFAR-100. DBT's detection is credited only if `dbt`
  also beats `detection-off`.
- Then comes Table 8's row for a fifth of CIFAR-10, with the same settings.
"""

import hashlib
import json
from dataclasses import dataclass

from dbt_tf.recipes.recipe import ClassificationRecipe
from experiments import cifar

# The paper's recipe in Table 8's last rows, with He's 164 epochs in place of his steps.
SHARED_SETTINGS = ("check_head=false", "steps=12800", "precision=mixed_bfloat16", "evaluate_every=100000")
WEIGHT_DECAYS = ("1e-4", "5e-4", "2e-3", "5e-3")


@dataclass(frozen=True)
class Trial:
    """One run: an arm on a folder of the samples, with one seed.

    Args:
        split: The one split whose accuracy is stored.
        own_settings: Changes to the preset `paper` of `experiments.cifar`, besides the shared ones.
    """

    stage: str
    data: str
    arm: str
    method: str
    seed: int
    split: str = "test"
    own_settings: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The run's name in the ledger, which is also its folder within `--out`."""
        return f"{self.stage}/{self.data}/{self.arm}/seed-{self.seed}"

    @property
    def settings(self) -> list[str]:
        return [*SHARED_SETTINGS, *self.own_settings]

    def recipe(self) -> ClassificationRecipe:
        changes = cifar.PAPER.parse(self.settings)
        return cifar.PAPER.resolve({**changes, "method": self.method, "seed": self.seed})

    def fingerprint(self) -> str:
        """Return a short hash of the run's settings, by which a changed plan is noticed.

        Settings at their defaults are left out, so that adding a setting to the library changes no hash.
        """
        defaults = ClassificationRecipe().as_json()
        changed = {key: value for key, value in self.recipe().as_json().items() if value != defaults[key]}
        return hashlib.sha256(json.dumps(changed, sort_keys=True).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Outcome:
    """What a finished run adds to the ledger: its accuracy, and notes such as the time that it took."""

    accuracy: float
    notes: dict[str, object]


def paper_size() -> list[Trial]:
    return _paired("paper-size", "cifar100", ("baseline", "dbt"), range(5))


def tuning(weight_decay: str) -> Trial:
    settings = ("validation_share=0.2", f"weight_decay={weight_decay}")
    return Trial(
        "resnet110-tuning", "cifar100", f"decay-{weight_decay}", "baseline", 500, "validation", settings
    )


def resnet110(weight_decay: str) -> list[Trial]:
    seeds, tuned = range(510, 515), (f"weight_decay={weight_decay}",)
    return [
        *_paired("resnet110", "cifar100", ("baseline", "dbt", "detection-off"), seeds, tuned),
        *_paired("resnet110", "cifar10", ("baseline", "dbt"), seeds, tuned),
    ]


def _paired(
    stage: str, data: str, methods: tuple[str, ...], seeds: range, settings: tuple[str, ...] = ()
) -> list[Trial]:
    """Return an arm for each method, seed by seed, so that an interrupted stage has whole pairs."""
    return [
        Trial(stage, data, method, method, seed, own_settings=settings)
        for seed in seeds
        for method in methods
    ]
