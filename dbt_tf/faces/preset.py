"""The preset `faces`: a recogniser from a frozen face network and a folder of photos for each person.

Nothing here imports TensorFlow until the flags and the paths have been checked.
"""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dbt_tf.options import Tests
from dbt_tf.recipes.defaults import FACES
from dbt_tf.recipes.methods import BASELINE, DBT
from dbt_tf.recipes.own import MTCNN, YUNET, PeopleRecipe
from dbt_tf.recipes.recipe import SFACE
from dbt_tf.runs.folder import RunFolder
from dbt_tf.training.jobs import Job
from dbt_tf.training.own_data import check_paths
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import (
    DRAFT,
    SAVED_MODEL_SIGNATURE,
    is_signed,
    locked,
    require_folder,
    require_unlocked,
)
from dbt_tf.utils.keywords import require_existing
from dbt_tf.utils.progress import say

if TYPE_CHECKING:
    from dbt_tf.deploy.model import GatedModel
    from dbt_tf.faces.gallery import Albums


def is_for_people(job: Job, preset: str | None) -> bool:
    """Return whether the preset is `faces`, or none is given and the backbone or the run implies it."""
    if preset:
        return preset == FACES
    backbone = job.named_settings.get("backbone", "").lower()
    earlier = job.folder.earlier() if job.out else None
    return backbone == SFACE or backbone.endswith(".onnx") or bool(earlier and earlier.recipe.has_gallery)


def plan(job: Job, method: str | None, seed: int, outside: Sequence[Path]) -> tuple[PeopleRecipe, Albums]:
    """Check the job, and return its recipe and its people's photos."""
    why = f"--preset {FACES} takes a folder for each person, and trains nothing but a gate"
    job.choices.refuse(why)
    if method:
        raise InputError(f"--method: would have no effect, as {why}")
    earlier = job.folder.earlier() if job.out else None
    finder = earlier.recipe.face_finder if earlier and isinstance(earlier.recipe, PeopleRecipe) else YUNET
    preset = PeopleRecipe(seed=seed, face_finder=finder)
    typed = preset.parse(list(job.settings))
    if unused := sorted(typed.keys() - {"backbone", "pixels", "face_finder"}):
        raise InputError(f"--set {unused[0]}: would have no effect, as {why}")
    recipe = preset.changed(typed)
    has_copy = job.out and job.folder.face_finder.exists()
    if recipe.face_finder.lower() not in (YUNET, MTCNN) and not has_copy:
        require_existing("--set face_finder", Path(recipe.face_finder))
    from dbt_tf.faces.sface import is_sface  # which carries a head

    recipe = replace(recipe, method=DBT if job.noise or is_sface(recipe.backbone) else BASELINE)

    require_folder(job.data)
    check_paths(job, outside)
    if job.out:
        require_unlocked(job.out)
        _check_folder(job, recipe)
    from dbt_tf.faces.gallery import list_albums

    return recipe, list_albums(job.data, (*job.noise, *outside, *filter(None, [job.out])))


def dry_run(job: Job, method: str | None, seed: int, outside: Sequence[Path]) -> dict[str, object]:
    recipe, albums = plan(job, method, seed, outside)
    return recipe.as_json() | {"examples": len(albums.paths), "classes": len(albums.photos)}


def train_people(job: Job, method: str | None, seed: int, outside: Sequence[Path]) -> GatedModel:
    """Make the run, or bring it up to date with the people's folder."""
    recipe, albums = plan(job, method, seed, outside)
    start_tensorflow()
    from dbt_tf.deploy.model import GatedModel
    from dbt_tf.faces.recogniser import build_recogniser
    from dbt_tf.faces.scoring import score_people
    from dbt_tf.reporting.report import refresh_report

    folder = job.folder
    with locked(folder.path):
        _check_folder(job, recipe)  # again, as another process may have used it until it was locked
        trained, removed = build_recogniser(recipe, albums, job.noise, folder)

        def make_way(_draft: RunFolder) -> None:
            folder.forget_later_work()
            if removed:
                _remove_exports(folder)

        trained = trained.written(folder, make_way)
        evaluations = score_people(trained, Tests(outside=outside)) if outside else []
        refresh_report(folder.path)
    return GatedModel(trained, evaluations)


def _check_folder(job: Job, recipe: PeopleRecipe) -> None:
    earlier = job.folder.earlier()
    if earlier and earlier.recipe.kind == recipe.kind and "noise" in earlier.fingerprints and not job.noise:
        raise InputError(f"--out {job.out}: was made with --noise. Give that again, or choose a new folder")
    has_same_finder = earlier and getattr(earlier.recipe, "has_yunet", None) == recipe.has_yunet
    free = ["backbone", "image_size", "method", *["face_finder"] * bool(has_same_finder)]
    job.folder.check_recipe(recipe, ignoring=free)  # the files' content is checked later


def _remove_exports(folder: RunFolder) -> None:
    """Delete the exports within the run, which hold the names and embeddings of people who have left."""
    for path in sorted(folder.exported.glob("*")):
        if path.name.startswith(DRAFT) or (path / SAVED_MODEL_SIGNATURE).exists():
            shutil.rmtree(path)
        elif is_signed(path):
            path.unlink()
        else:
            continue
        say(f"deleted {path}, which may hold them. Export the run again")
