"""The settings of a run on a user's own data: those typed, and those that the data and backbone decide."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dbt_tf.data.examples import TRAIN, VALIDATION, Examples
from dbt_tf.data.formats.images import Images
from dbt_tf.data.own import training_white, typical_side
from dbt_tf.recipes import defaults
from dbt_tf.recipes.methods import BASELINE, DBT
from dbt_tf.recipes.own import OwnRecipe
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.training.jobs import Changes, Job
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import HUB, is_hub

if TYPE_CHECKING:
    from dbt_tf.training.sources import Source


def settings_for(listed: Examples, job: Job) -> tuple[OwnRecipe, Changes]:
    """Return the settings for these files and this backbone, and those of them that are no longer open."""
    preset = defaults.preset_for(job.preset, is_sound=not isinstance(listed.inputs, Images))
    may_have_noise = bool(job.noise or listed.background) or not isinstance(listed.inputs, Images)
    typed = _typed(preset, job, may_have_noise)
    source, name = _backbone(preset, typed, job)
    side = typical_side(listed.inputs) if isinstance(listed.inputs, Images) else None

    # What the user typed always holds. Then comes what a run that has begun keeps, and then the backbone's.
    chosen = source.settings(name, typed | {"backbone": name} if "backbone" in typed else typed, side)
    if "split" in typed:
        chosen = {"choose_split": False} | chosen
    chosen = chosen | {key: x for key, x in _kept(preset, job).items() if key not in typed}
    if preset.frozen and not source.has_places(name, chosen):
        if typed.get("weighted_mean"):
            raise InputError("weighted_mean=true: needs Whisper or DINOv2, with a split such as block1")
        chosen["weighted_mean"] = False
    if preset.frozen and len(set(listed.labels[listed.splits == TRAIN])) == 1:
        chosen = defaults.ONE_CLASS | chosen

    if side is not None:
        if "white" not in chosen:
            chosen["white"] = training_white(listed)
        preset = defaults.for_images(job.preset, side, source.pretrained, chosen)
    settings = preset.changed(_validation(preset, listed, typed, chosen) | chosen)
    _refuse_unused(settings, typed.keys() - {"steps"})
    return settings, chosen


def _typed(preset: OwnRecipe, job: Job, may_have_noise: bool) -> dict[str, Any]:
    """Return the user's settings. One that is wrong or has no effect is refused before TensorFlow starts."""
    typed = preset.parse(list(job.settings))
    method = BASELINE if preset.frozen and not may_have_noise else DBT
    _refuse_unused(replace(preset, method=method), typed)
    preset.changed(typed | {"method": method})
    return typed


def _backbone(preset: OwnRecipe, typed: dict[str, Any], job: Job) -> tuple[Source, str]:
    start_tensorflow()
    from dbt_tf.training.sources import find_source

    source, name = find_source(typed.get("backbone", preset.backbone))
    if preset.fits_probe and not source.pretrained:
        raise InputError(
            f"--backbone {name}: has no trained weights for --preset {job.preset}. Try --preset small"
        )
    if typed.get("revision") and not is_hub(name):
        raise InputError(f"revision={typed['revision']}: applies to {HUB} names, not to {name}")
    return source, name


def _kept(preset: OwnRecipe, job: Job) -> Changes:
    """Return what the data or an earlier release decided for the run that is to go on, if there is one."""
    earlier = job.folder.earlier() if job.out else None
    if earlier is None or (earlier.recipe.kind, earlier.recipe.fits_probe) != (
        preset.kind,
        preset.fits_probe,
    ):
        return {}
    return {key: x for key, x in vars(earlier.recipe).items() if key in defaults.KEPT_BY_A_RUN}


def _validation(preset: OwnRecipe, listed: Examples, typed: Changes, chosen: Changes) -> Changes:
    """Return how the run gets validation scores, unless its data or its settings already say."""
    has_split = listed.count(VALIDATION) and not listed.made_validation
    if has_split and typed.get("folds"):
        raise InputError(f"folds={typed['folds']}: {listed.source} has a validation split of its own")
    if has_split or chosen.keys() & {"validation_share", "folds"}:
        return {}
    return defaults.validation(preset, len(listed))


def _refuse_unused(settings: Recipe, typed: Collection[str]) -> None:
    for key, why in settings.unused().items():
        if key in typed:
            raise InputError(f"--set {key}: would have no effect, as {why}")
