"""Makes a model of a run's saved weights, as finishing would. It takes no lock, and writes nothing."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from dbt_tf.data.reading import checked_and_split
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.recipe import Recipe
from dbt_tf.runs import checkpoints
from dbt_tf.runs.checkpoints import Progress
from dbt_tf.runs.examples import read_origin
from dbt_tf.runs.folder import Description, RunFolder, results_of
from dbt_tf.runs.trained import Trained
from dbt_tf.training.beginning import check_folder
from dbt_tf.training.finishing import measured_model
from dbt_tf.training.jobs import Job, listed_examples
from dbt_tf.training.tasks.task import open_task
from dbt_tf.utils.environment import random_state_kept
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.progress import say, warn


@random_state_kept()
def read_snapshot(weights: Path) -> Trained:
    """Return the model with its gate and its validation scores, or if its data is gone, without those.

    Args:
        weights: What `RunFolder.snapshot` gave.
    """
    folder = RunFolder(weights.parent)
    description, (origin, recipe, config) = folder.description(), read_origin(folder)
    model = _empty_model(folder, config, recipe)
    progress = checkpoints.restore(weights, model)
    remarks = [f"These are the weights after step {progress.step:,} of {recipe.steps:,}."]
    if weights == folder.best:
        remarks.append("They were chosen by their validation score, which is therefore too high.")
    say(f"{snapshot_title(weights)}: {' '.join(remarks)}")
    job = Job(origin.data, origin.noise, folder.path, choices=origin.choices)
    try:
        examples = checked_and_split(listed_examples(job, recipe.kind), recipe)
        if recipe.uses_noise:
            job.check_noise()
        task = open_task(recipe, examples, job.noise)
        check_folder(task, folder)
    except (InputError, OSError) as error:
        remarks.append(
            "They have no thresholds, distance scores or validation inputs, as those need the run's data as "
            f"it was ({error})."
        )
        warn(remarks[-1])
        trained = _without_data(description, model, progress)
    else:
        task.hide_test_set()
        trained = measured_model(description.title, task, model, progress)
    return replace(trained, results=trained.results | {"warnings": remarks + trained.results["warnings"]})


def snapshot_title(weights: Path) -> str:
    return (
        f"{weights.parent} ({'best weights' if weights == RunFolder(weights.parent).best else 'unfinished'})"
    )


def _empty_model(folder: RunFolder, config: dict[str, Any], recipe: Recipe) -> DBTModel:
    """Return the run's model in float32, without its trained weights."""
    try:
        return DBTModel.from_config(json.loads(json.dumps(config).replace(recipe.precision, "float32")))
    except Exception as error:  # a damaged config can raise anything
        raise InputError(f"{folder.origin}: its model cannot be built ({one_line(error)})") from error


def _without_data(description: Description, model: DBTModel, progress: Progress) -> Trained:
    recipe = description.recipe
    has_head = recipe.detects and not (recipe.fits_probe or recipe.check_head)  # those take the data
    return Trained(
        description,
        model.inference_model(),
        detector=model.detector_model() if has_head else None,
        class_weights=model.classifier.get_weights() if model.classifier else [],
        results=results_of({}, [], progress.step, progress.seconds, scored_on=""),
    )
