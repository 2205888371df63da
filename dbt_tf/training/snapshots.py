"""Makes a model of a run's saved weights, as finishing would. It takes no lock, and writes nothing."""

import json
from dataclasses import dataclass, replace
from typing import Any

from dbt_tf.data.examples import Examples
from dbt_tf.data.noise.sets import Noise
from dbt_tf.modeling.model import DBTModel
from dbt_tf.recipes.own import OwnImageRecipe, OwnRecipe, OwnSoundRecipe
from dbt_tf.recipes.recipe import ClassificationRecipe, FaceRecipe, Recipe, SpeakerRecipe, ToyRecipe
from dbt_tf.runs import checkpoints
from dbt_tf.runs.checkpoints import Progress
from dbt_tf.runs.folder import Description, RunFolder, results_of
from dbt_tf.runs.snapshot import Snapshot, read_origin
from dbt_tf.runs.trained import Trained
from dbt_tf.training.finishing import measured_model
from dbt_tf.training.jobs import Changes, Job, Trainer
from dbt_tf.training.loop import check_folder
from dbt_tf.training.tasks.bits import BitsTask
from dbt_tf.training.tasks.faces import FaceTask
from dbt_tf.training.tasks.images import ImageTask
from dbt_tf.training.tasks.own import OwnImages, OwnSounds
from dbt_tf.training.tasks.sounds import SoundTask
from dbt_tf.training.tasks.task import Task
from dbt_tf.utils.environment import random_state_kept
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.progress import say, warn

_TASKS: dict[type[Recipe], type[Task]] = {
    ClassificationRecipe: ImageTask,
    FaceRecipe: FaceTask,
    SpeakerRecipe: SoundTask,
    ToyRecipe: BitsTask,
    OwnImageRecipe: OwnImages,
    OwnSoundRecipe: OwnSounds,
}


@random_state_kept()
def read_snapshot(snapshot: Snapshot) -> Trained:
    """Return the model with its gate and its validation scores, or if its data is gone, without those."""
    folder = RunFolder(snapshot.path)
    description, (origin, recipe, config) = folder.description(), read_origin(folder)
    model = _empty_model(folder, config, recipe)
    progress = checkpoints.restore(snapshot.weights, model)
    remarks = [f"These are the weights after step {progress.step:,} of {recipe.steps:,}."]
    if snapshot.best:
        remarks.append("They were chosen by their validation score, which is therefore too kind.")
    say(f"{snapshot}: {' '.join(remarks)}")
    job = Job(origin.data, origin.noise, folder.path, choices=origin.choices)
    try:
        task = _StoredTrainer(recipe).open(job)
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
        results_of({}, [], progress.step, progress.seconds, scored_on=""),
        model.inference_model(),
        detector=model.detector_model() if has_head else None,
        head=None,
        class_weights=model.classifier.get_weights() if model.classifier else [],
        fitted={},
        gate_scores=None,
        validation_sample=None,
        trained_on={},
        report_data=None,
    )


@dataclass
class _StoredTrainer(Trainer):
    """Opens the data of a run that has begun, by its `stored` recipe."""

    stored: Recipe

    def check(self, job: Job) -> None:
        """The run has passed its checks."""

    def settings(self, job: Job, listed: Examples | None) -> Recipe:
        return self.stored

    def preset(self, job: Job, examples: Examples) -> tuple[Recipe, Changes]:
        return self.stored, {}

    def task_type(self, recipe: Recipe) -> type[Task]:
        return _TASKS[type(recipe)]

    def noise(self, job: Job, recipe: Recipe, examples: Examples) -> Noise:
        if isinstance(recipe, OwnRecipe) and not job.noise:
            job = replace(job, noise=tuple(examples.root / name for name in examples.background))
        job.check_noise()
        return super().noise(job, recipe, examples)
