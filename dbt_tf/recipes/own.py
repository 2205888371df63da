"""The recipes of `dbt-tf train` and `compare`."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from dbt_tf.recipes.recipe import ImageRecipe, Recipe, SpeakerRecipe
from dbt_tf.recipes.settings import Verbatim, choice, setting, switch
from dbt_tf.utils.errors import InputError

_FOR_A_PROBE = {
    *("method", "seed", "backbone", "revision", "weights", "split", "validation_share", "gate_score"),
    *("balance", "choose_split", "image_size", "centre", "frames", "spectrum", "magnitude", "standardize"),
}


@dataclass(frozen=True, kw_only=True)
class OwnRecipe(Recipe):
    """For `dbt-tf train`, whose backbone may be pretrained. After a probe, it may stay frozen: 0 steps."""

    backbone: Verbatim = setting("resnet8", "a backbone's name or file")
    revision: Verbatim = setting("", "a commit, branch or tag of the hub")
    start: str = choice("fresh", "probe")
    balance: bool = switch(False)
    choose_split: bool = switch(False)
    steps: int = setting(1000, "a whole number from 1 up", lambda value: 0 <= value < 2**31)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen and not self.fits_probe:
            raise InputError("steps=0: expected a whole number from 1 up")

    @property
    def fits_probe(self) -> bool:
        return self.start == "probe"

    def unused(self) -> dict[str, str]:
        unused = (
            {"head_width": "a probe's head is linear"}
            if self.fits_probe
            else {"choose_split": "only a probe's head can move"}
        )
        if self.frozen:
            why = "the backbone is frozen. --preset finetune trains it"
            unused |= {
                field.name: why for field in dataclasses.fields(self) if field.name not in _FOR_A_PROBE
            }
            unused |= (
                {}
                if self.detects
                else dict.fromkeys(("split", "choose_split"), "there is no head without --noise")
            )
        return unused


@dataclass(frozen=True, kw_only=True)
class OwnImageRecipe(OwnRecipe, ImageRecipe):
    kind = "own_image"

    weights: Verbatim = setting("default", "default, none, or a file of weights")
    derived_noise: str = choice("both", "tiles", "turns")

    @property
    def cached_size(self) -> int | None:
        return None if self.frozen else super().cached_size  # a frozen backbone reads each image once


@dataclass(frozen=True, kw_only=True)
class OwnSoundRecipe(OwnRecipe, SpeakerRecipe):
    kind = "own_sound"

    backbone: Verbatim = setting("vggm_small", "a backbone's name or file")

    def unused(self) -> dict[str, str]:
        own = ("magnitude", "standardize", "dropout") if self.spectrum == "waveform" else ()
        return super().unused() | dict.fromkeys(own, "this backbone takes the waveform")
