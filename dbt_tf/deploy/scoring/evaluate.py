"""Scores a trained model, or someone else's face network, on all the data that was asked for."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from dbt_tf.deploy.inputs import open_inputs
from dbt_tf.deploy.options import Tests
from dbt_tf.deploy.runners import ImageRunner
from dbt_tf.deploy.scoring import distractors
from dbt_tf.deploy.scoring.accuracy import score_labelled
from dbt_tf.deploy.scoring.embedders import open_embedder
from dbt_tf.deploy.scoring.gate import score_outside
from dbt_tf.deploy.scoring.people import score_people
from dbt_tf.deploy.scoring.protocols import (
    YTF,
    Angles,
    IJBVerification,
    PairVerification,
    Protocol,
    held_out_people,
)
from dbt_tf.deploy.thresholds import Calibration, open_real
from dbt_tf.recipes.own import PeopleRecipe
from dbt_tf.recipes.recipe import FaceRecipe
from dbt_tf.reporting.report import refresh_report
from dbt_tf.reporting.scores import Scores
from dbt_tf.runs.finished import Run, write_if_possible
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import warn


def evaluate_trained(trained: Trained, tests: Tests, protocols: list[Protocol] | None = None) -> Scores:
    """Return the scores, and add them to the report in the model's folder.

    Args:
        protocols: The face protocols of `tests`, if they have been opened for several models.
    """
    recipe, evaluations = trained.recipe, []
    if tests.labelled is not None and recipe.embeds and not isinstance(recipe, PeopleRecipe):
        raise InputError(f"--labelled: {trained} gives embeddings, not classes. Try --pairs or --angles")
    if tests.on_faces:
        if not isinstance(recipe, FaceRecipe):
            raise InputError(f"{trained}: is no face run, which these protocols need")
        embed = ImageRunner(trained.backbone, recipe.image_size)
        for protocol in protocols or open_protocols(tests):
            run, evaluate = trained.current_run, partial(protocol.evaluate, embed)
            evaluations.append(
                run.remembered(protocol.name, protocol.fingerprint, evaluate) if run else evaluate()
            )
    if isinstance(recipe, PeopleRecipe):
        evaluations += score_people(trained, tests)
    else:
        if tests.labelled is not None:
            evaluations.append(score_labelled(trained, tests))
        if tests.outside is not None:
            calibration, inside = Calibration.of(trained, tests.gate), None
            if tests.inside is not None:
                inside = open_real(trained, tests.inside, "--inside")
            evaluations.append(score_outside(calibration, open_inputs(tests.outside, recipe), inside))

    if (run := trained.current_run) and trained.report_data:
        write_if_possible(run.folder.report, lambda: refresh_report(run.folder.path))
    for evaluation in evaluations:
        for warning in evaluation.details.get("warnings", ()):
            warn(warning)
    return Scores(evaluations)


def evaluate_models(
    models: Sequence[Run | Path], tests: Tests, centre: str | None = None, bgr: bool = False
) -> Iterator[Scores]:
    """Yield the scores of each run, and of each face network in a `.keras` or `.onnx` file.

    Args:
        centre, bgr: How the files' networks take their pixels, as for `open_embedder`.
    """
    embedders = {path: open_embedder(path, centre, bgr) for path in models if isinstance(path, Path)}
    protocols = open_protocols(tests, [run for run in models if isinstance(run, Run)])
    for model in models:
        if isinstance(model, Path):
            yield Scores([protocol.evaluate(embedders[model]) for protocol in protocols])
        else:
            yield evaluate_trained(Trained.read(model), tests, protocols)


def open_protocols(tests: Tests, runs: Sequence[Run] = ()) -> list[Protocol]:
    """Open and check the data of each face protocol. `held_out` takes the people that `runs` set aside."""
    protocols: list[Protocol] = [PairVerification(path, tests.images) for path in tests.pairs]
    if tests.ijb:
        protocols.append(IJBVerification(tests.ijb))
    if tests.ytf:
        protocols.append(YTF(tests.ytf, tests.splits))
    if tests.angles:
        protocols.append(Angles.of_folder(tests.angles))
    if tests.held_out:
        protocols.append(Angles(held_out_people(tests.held_out, runs)))
    if tests.distractors and tests.gallery and tests.probes:
        lineup = distractors.folder_lineup(tests.gallery, tests.probes)
        protocols.append(distractors.Distractors(lineup, tests.distractors))
    elif tests.distractors and tests.ijb:
        protocols.append(distractors.Distractors(distractors.ijb_lineup(tests.ijb), tests.distractors))
    return protocols
