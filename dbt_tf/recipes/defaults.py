"""The recipe that `dbt-tf train` starts from, given what it sees of the data and the backbone.

It does not depend on the machine, so that a run resumes anywhere.
"""

from dataclasses import replace
from typing import Any, TypeVar

from dbt_tf.recipes.recipe import OwnImageRecipe, OwnSoundRecipe, Recipe

PRESETS = ("small", "large")

IMAGES = OwnImageRecipe(
    optimizer="nesterov", batch_size=32, learning_rate=0.05, weight_decay=1e-3, centre="channels", jitter=0.2
)
SOUNDS = OwnSoundRecipe(
    split=2,
    frames=100,
    spectrum="one_sided",
    magnitude="log",
    standardize="whole",
    optimizer="adam",
    batch_size=32,
    learning_rate=0.001,
)
_LARGE_SOUNDS = replace(SOUNDS, backbone="vggm", frames=300, batch_size=64)

_LARGEST_SIDE = {"small": 64, "large": 224}
_LARGEST_PRETRAINED_SIDE = {"small": 128, "large": 224}
_LEAST_PRETRAINED_SIDE = 96  # these networks shrink their input 32 times
_EPOCHS = {"small": 40, "large": 120}
_STEPS = {"small": (600, 6_000), "large": (3_000, 200_000)}
_LEAST_INTERVAL = 20

R = TypeVar("R", bound=Recipe)


def for_sounds(preset: str) -> OwnSoundRecipe:
    return SOUNDS if preset == "small" else _LARGE_SOUNDS


def for_images(preset: str, side: int, pretrained: bool, chosen: dict[str, Any]) -> OwnImageRecipe:
    """`side` is the images' own. `chosen` has the settings that are already decided, which others follow."""
    least, most = (
        (_LEAST_PRETRAINED_SIDE, _LARGEST_PRETRAINED_SIDE[preset])
        if pretrained
        else (16, _LARGEST_SIDE[preset])
    )
    size = chosen.get("image_size", min(max(side // 4 * 4, least), most))
    narrow, wide = ("resnet8", "resnet_small") if preset == "small" else ("resnet20", "resnet50")
    recipe = replace(
        IMAGES, image_size=size, shift=max(1, size // 10), backbone=narrow if size <= 48 else wide
    )
    recipe = replace(recipe, batch_size=128) if preset == "large" else recipe
    if pretrained:
        rate = 1e-3 if chosen.get("weights", "").lower() == "none" else 3e-4
        recipe = replace(recipe, optimizer="adam", learning_rate=rate, weight_decay=0.0)
    return recipe


def validation_share(files: int) -> float:
    return 0.2 if files < 5000 else 0.1


def with_length(settings: R, preset: str, examples: int, chosen: dict[str, Any]) -> R:
    """Adds a length for this many training examples, unless `chosen` has one, and a schedule to suit."""
    least, most = _STEPS[preset]
    usual = min(max(round(_EPOCHS[preset] * examples / settings.batch_size / 200) * 200, least), most)
    steps = replace(settings, steps=chosen.get("steps", usual)).length(examples)
    fifth = max(steps // 5, _LEAST_INTERVAL)
    return replace(
        settings,
        steps=steps,
        decay_at=(steps * 7 // 10, steps * 9 // 10),
        warmup_steps=steps // 20,
        log_every=min(fifth // 4, 500),
        evaluate_every=fifth,
        checkpoint_every=min(fifth, 1000),
    )
