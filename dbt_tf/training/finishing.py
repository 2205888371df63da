"""Scores a trained model, and saves all that outlasts its run. `results.json` comes last."""

from dbt_tf.inference.predictor import Predictor
from dbt_tf.modeling.model import DBTModel
from dbt_tf.runs.folder import RunFolder
from dbt_tf.runs.measurements import write_gate, write_report_data
from dbt_tf.tasks.detector_check import check_detector
from dbt_tf.tasks.task import Task
from dbt_tf.training import assembly
from dbt_tf.training.health import collapse_warnings, overflow_warnings
from dbt_tf.training.log import Log
from dbt_tf.utils.files import replacing


def finish(task: Task, trained: DBTModel, folder: RunFolder, log: Log) -> None:
    model = assembly.plain_model(task, trained)
    recipe, progress, backbone = task.recipe, log.progress, model.inference_model()
    detector = model.detector_model() if recipe.detects else None
    class_weights = model.classifier.get_weights if model.classifier else list
    predictor = Predictor(recipe, task.classes, backbone, detector, class_weights, task.feed)
    probes = {name: predictor(inputs).all_scores() for name, inputs in task.probes().items() if len(inputs)}
    scores = task.scores(outputs := task.outputs(backbone))
    warnings: list[str] = []
    if detector is not None:
        rejected, warnings = check_detector({name: values["detector"] for name, values in probes.items()})
        scores |= rejected
        with replacing(folder.detector_model) as draft:
            detector.save(draft)
    warnings += collapse_warnings(progress.curves["train/accuracy"], recipe.batch_size) + task.warnings()
    warnings += overflow_warnings(int(trained.optimizer.readings().get("overflows", 0)), recipe.steps)
    log.add({name: score.value for name, score in scores.items()})

    with replacing(folder.inference_model) as draft:
        assembly.shipped_backbone(task, model).save(draft)
    write_gate(folder, probes, predictor.gate, validated=task.counts()["validation_examples"] > 0)
    extras = {"counts": task.counts(), "notes": task.notes(), "confusions": task.confusions(outputs)}
    write_report_data(folder, {**extras, "curves": progress.curves}, task.samples())
    folder.finish(
        {
            "metrics": {name: score.value for name, score in scores.items()},
            "intervals": {name: score.interval for name, score in scores.items() if score.interval},
            "warnings": warnings,
            "steps": recipe.steps,
            "training_seconds": round(progress.seconds, 1),
            "scored_on": task.scored_on(),
        }
    )
