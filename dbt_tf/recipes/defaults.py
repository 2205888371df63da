"""The recipe that `dbt-tf train` starts from, given what it sees of the data and the backbone.

It does not depend on the machine, so that a run resumes anywhere.
"""

from dataclasses import replace
from typing import Any, TypeVar

from dbt_tf.recipes.gate_scores import SOFTMAX
from dbt_tf.recipes.own import OwnImageRecipe, OwnRecipe, OwnSoundRecipe
from dbt_tf.recipes.recipe import Recipe

PRETRAINED, FINETUNE = "pretrained", "finetune"
FACES = "faces"  # the preset of a recogniser. The others make classifiers
PRESETS = (PRETRAINED, FINETUNE, "small", "large")
# Settings whose value the data or a release decides. A run that has begun keeps its own, unless they are set.
KEPT_BY_A_RUN = (
    *("centre", "flip", "white", "ignore_silence"),
    *("gate_score", "validation_share", "folds", "check_head", "weighted_mean"),
)

ONE_CLASS = {"one_class": True, "gate_score": "mahalanobis"}  # its logits say nothing

IMAGES = OwnImageRecipe(
    optimizer="nesterov",
    batch_size=32,
    learning_rate=0.05,
    weight_decay=1e-3,
    centre="channels",
    jitter=0.2,
    gate_score=SOFTMAX,
    check_head=True,
    flip=False,  # a mirror changes the class of an arrow, a letter or a hand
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
    gate_score=SOFTMAX,
    check_head=True,
)

_PROBE: dict[str, Any] = {
    "start": "probe",
    "balance": True,
    "choose_split": True,
}
_FROZEN: dict[str, Any] = {**_PROBE, "frozen": True, "steps": 0, "weighted_mean": True}
_TUNED: dict[str, Any] = {
    **_PROBE,
    "optimizer": "adam",
    "learning_rate": 3e-6,
    "weight_decay": 0.0,
    "clip_norm": 1.0,
}
_DINOV2, _WHISPER = "hf://facebook/dinov2-small", "hf://openai/whisper-tiny"
_IMAGE_PRESETS = {
    PRETRAINED: replace(IMAGES, backbone=_DINOV2, gate_score="mahalanobis", jitter=0.0, **_FROZEN),
    FINETUNE: replace(IMAGES, backbone=_DINOV2, gate_score="mahalanobis", **_TUNED),
    "small": IMAGES,
    "large": replace(IMAGES, batch_size=128),
}
_SOUND_PRESETS = {
    PRETRAINED: replace(SOUNDS, backbone=_WHISPER, gate_score="react", **_FROZEN),
    FINETUNE: replace(SOUNDS, backbone=_WHISPER, gate_score="react", **_TUNED),
    "small": SOUNDS,
    "large": replace(SOUNDS, backbone="vggm", frames=300, batch_size=64),
}

_LARGEST_SIDE = {"small": 64, "large": 224}
_LEAST_PRETRAINED_SIDE = 96  # these networks shrink their input 32 times
_EPOCHS = {"small": 40, "large": 120, FINETUNE: 8}
_STEPS = {"small": (600, 6_000, 200), "large": (3_000, 200_000, 200), FINETUNE: (100, 5_000, 50)}  # and unit
_LEAST_INTERVAL = 20
_FOLDS = 5

R = TypeVar("R", bound=Recipe)


def preset_for(name: str, is_sound: bool) -> OwnRecipe:
    return (_SOUND_PRESETS if is_sound else _IMAGE_PRESETS)[name]


def for_images(preset: str, side: int, pretrained: bool, chosen: dict[str, Any]) -> OwnImageRecipe:
    """Return a preset that suits the images' `side`, the backbone, and the settings `chosen` so far."""
    recipe = _IMAGE_PRESETS[preset]
    if pretrained:
        least, most = _LEAST_PRETRAINED_SIDE, 128 if preset == "small" else 224
    else:
        least, most = 16, _LARGEST_SIDE[preset]
    size = chosen.get("image_size", min(max(side // 4 * 4, least), most))
    recipe = replace(recipe, image_size=size, shift=0 if recipe.frozen else max(1, size // 10))
    if recipe.fits_probe:
        return recipe
    if pretrained:
        rate = 1e-3 if chosen.get("weights", "").lower() == "none" else 3e-4
        return replace(recipe, optimizer="adam", learning_rate=rate, weight_decay=0.0)
    narrow, wide = ("resnet8", "resnet_small") if preset == "small" else ("resnet20", "resnet50")
    return replace(recipe, backbone=narrow if size <= 48 else wide)


def validation(settings: OwnRecipe, files: int) -> dict[str, Any]:
    """Return the settings by which a run gets its validation scores, if its data has no such split."""
    if settings.frozen:
        return {"folds": _FOLDS}
    return {"validation_share": 0.2 if files < 5000 else 0.1}


def with_length(settings: R, preset: str, examples: int, chosen: dict[str, Any]) -> R:
    """Return the settings with a length for so many examples, unless `chosen` has one, and its schedule."""
    if settings.frozen:
        return settings
    least, most, unit = _STEPS[preset]
    usual = min(max(round(_EPOCHS[preset] * examples / settings.batch_size / unit) * unit, least), most)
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
