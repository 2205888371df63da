"""The function `dbt_tf.study`."""

from collections.abc import Callable, Iterable
from typing import Any

from dbt_tf.reporting.page import Summary
from dbt_tf.studies.folder import StudyFolder
from dbt_tf.studies.plans import Arms, plan_of
from dbt_tf.studies.summary import summarise_study
from dbt_tf.studies.trials import run_trials
from dbt_tf.utils.files import locked
from dbt_tf.utils.keywords import PathLike, path_of


def study(
    trial: Callable[..., Any],
    arms: Arms,
    *,
    seeds: int | Iterable[int] = 5,
    out: PathLike = "study",
    metric: str = "accuracy",
    lower_is_better: bool | None = None,
    chance: float | None = None,
) -> Summary:
    """Run your own experiment for each arm and seed, and return which arms beat the first.

    It works on any backend of Keras, and needs no TensorFlow. With several arms, Bonferroni's rule widens the
    intervals, so that they all hold together with 95%.

    Args:
        trial: Gets the seed, and an arm's arguments as keywords. It builds and fits a model, and returns a
            number or a dictionary of numbers. Python, NumPy and the backend are seeded before each call.
        arms: By name, the arguments of each arm. The first is the baseline. An argument may be a plain value,
            a path, a named function or class, or a Keras loss or schedule. Make layers within the trial.
        seeds: How many seeds each arm gets, or a list of them. Adding seeds or arms later extends the study.
        out: The folder that gets each result as it comes, and `report.html`. The same call resumes the study.
            It cannot see a change within `trial`, so give that a new folder.
        metric: The name of the number on which the verdict rests.
        lower_is_better: Needed only if the metric's name does not show it.
        chance: The metric's value for a model that guesses. If no arm beats it, there is no verdict.

    Returns:
        The `verdict` in words, its `finding`, the `results` with their intervals, and tidy `rows`.

    Raises:
        ValueError: For a wrong argument, or a folder whose arm of that name had other arguments.

    Example:
        arms = {"baseline": {"detection_loss": None}, "dbt": {}, "deep": {"split": 7}}
        print(dbt_tf.study(trial, arms, seeds=5, out="study").verdict)
    """
    plan, folder = plan_of(trial, arms, seeds, metric, lower_is_better, chance), StudyFolder(path_of(out))
    folder.claim()
    with locked(folder.path):
        folder.start(plan)
        run_trials(trial, arms, plan, folder)
        return summarise_study(folder)
