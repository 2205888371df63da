"""Sets the arms of a stored study against each other, seed by seed. All figures are in percent.

The tables give no verdict, because a file does not say how many seeds were planned. A verdict after each seed
would find a difference sooner or later, by chance alone.
"""

from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from benchmarks.ledger import read_ledger
from dbt_tf.evaluation.statistics import plus_minus
from dbt_tf.reporting.rows import markdown
from dbt_tf.utils.errors import InputError

_HEADER = ["Problem", "Score", "Arm", "Seeds", "Mean", "Gain", "Against"]

Arms = dict[str, dict[str, float]]  # one score on one problem, by arm and then by seed


def stage_tables(path: Path, pattern: str = "*", against: str | None = None) -> str:
    """Return a table for each stage whose name matches the shell pattern.

    Args:
        against: The arm that gains are measured from. The default is a problem's first baseline.
    """
    stages = _read_stages(path)
    chosen = [stage for stage in stages if fnmatch(stage, pattern)]
    if not chosen:
        raise InputError(f"{path}: has no stage {pattern}. It has: {', '.join(stages) or 'none'}")
    if against and not any(against in arms for stage in chosen for arms in stages[stage].values()):
        raise InputError(f"--against {against}: is no arm of {', '.join(chosen)}")
    tables = []
    for stage in chosen:
        rows = []
        for (problem, score), arms in sorted(stages[stage].items()):
            reference = against or _first_baseline(arms)
            rows += [[problem, score, *_cells(arms, arm, reference)] for arm in arms]
        tables.append(f"{stage}\n\n{markdown(_HEADER, rows)}")
    return "\n\n".join(tables)


def _read_stages(path: Path) -> dict[str, dict[tuple[str, str], Arms]]:
    """Return the file's scores by stage, and then by problem and the score's name."""
    stages: dict[str, dict[tuple[str, str], Arms]] = {}
    for run, line in read_ledger(path).items():
        stage, problem, arm, seed = run.split("/")
        for score, fraction in line["scores"].items():
            arms = stages.setdefault(stage, {}).setdefault((problem, score), {})
            arms.setdefault(arm, {})[seed] = 100 * fraction
    return stages


def _first_baseline(arms: Arms) -> str | None:
    """Return `baseline`, or else the tuned one, such as `baseline-mixed`, that comes first in the file."""
    if "baseline" in arms:
        return "baseline"
    return next((arm for arm in arms if arm.startswith("baseline")), None)


def _cells(arms: Arms, arm: str, reference: str | None) -> list[str]:
    """Return an arm's name, seeds and mean, and its gain over the seeds that the reference has too."""
    own = arms[arm]
    cells = [f"`{arm}`", str(len(own)), plus_minus(np.array(list(own.values())))]
    other = arms.get(reference, {}) if reference and reference != arm else {}
    gains = np.array([own[seed] - other[seed] for seed in own if seed in other])
    if len(gains) == 0:
        return [*cells, "", ""]
    fewer_seeds = f", on {len(gains)} seed(s)" if len(gains) < len(own) else ""
    return [*cells, plus_minus(gains, "+"), f"`{reference}`{fewer_seeds}"]
