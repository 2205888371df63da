"""Sums a study's folder up: as a verdict, `results.json`, `rows.csv` and `report.html`."""

import json

import numpy as np

from dbt_tf.evaluation.statistics import BETTER, NO_DIFFERENCE, NO_VERDICT, TOO_FEW, WORSE, mean_of
from dbt_tf.reporting.page import Summary, as_text, differences_chart, tidy_rows, write_page
from dbt_tf.reporting.paired import Paired, Table, Verdict, as_json
from dbt_tf.reporting.rows import WRITERS
from dbt_tf.studies.folder import FORMAT, Outcome, Plan, StudyFolder
from dbt_tf.studies.plans import is_joint_loss, sign_of
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import replacing
from dbt_tf.utils.storage import write_json

_BEST_FIRST = (BETTER, TOO_FEW, NO_DIFFERENCE, WORSE, NO_VERDICT)


def summarise_study(folder: StudyFolder) -> Summary:
    """Write the report and the rows, on the seeds that every arm has. A finished study gets results too."""
    plan = folder.plan()
    found = {seed: [folder.outcome(arm, seed) for arm in plan.arms] for seed in plan.seeds}
    whole = {seed: [x for x in own if x] for seed, own in found.items() if all(own)}
    if not whole:
        raise InputError(f"{folder.path}: no seed has finished yet. Run the study again to resume it")
    metrics = _metrics(plan, whole)
    main = metrics[0]
    verdict, finding = _verdict(main, plan)
    unfinished = [f"Unfinished: {len(whole)} of {len(found)} seeds have run."] * (len(whole) < len(found))
    tables = [metric.table("Arm", with_time=metric is main) for metric in metrics if _is_shared(metric, main)]
    results = as_json(metrics, [(arm, main.baseline) for arm in main.others])
    results, rows = {"verdict": str(verdict), "finding": finding, **results}, tidy_rows(metrics)
    write_page(
        folder.report,
        "study",
        title=folder.path.resolve().name,
        subtitle=f"{len(plan.arms)} arms, {len(whole)} paired seed(s)",
        verdict=verdict,
        warnings=unfinished,
        differences=differences_chart(main),
        tables=[tables[0], main.by_seed("Arm"), *tables[1:]],
        arms=Table(
            "Arms",
            ["Arm", "Arguments"],
            [[x, json.dumps(y, ensure_ascii=False)] for x, y in plan.arms.items()],
        ),
    )
    with replacing(folder.rows) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        WRITERS["csv"](rows, file)
    if not unfinished:
        write_json(folder.results, FORMAT, results)
    return Summary(
        str(verdict), finding, folder.report, results, rows, as_text(tables[:1], verdict, unfinished)
    )


def _metrics(plan: Plan, outcomes: dict[int, list[Outcome]]) -> list[Paired]:
    """Return the plan's metric, and then the others. One that a trial did not give is NaN there."""
    by_arm = dict(zip(plan.arms, zip(*outcomes.values(), strict=True), strict=True))
    seconds = {arm: np.array([x.seconds for x in own]) for arm, own in by_arm.items()}
    names = dict.fromkeys(
        [plan.metric, *(name for own in outcomes.values() for x in own for name in x.metrics)]
    )
    metrics = []
    for name in names:
        values = {arm: np.array([x.metrics.get(name, np.nan) for x in own]) for arm, own in by_arm.items()}
        sign = (-1 if plan.lower_is_better else 1) if name == plan.metric else sign_of(name)
        sign *= not is_joint_loss(name, names)
        is_share = sign_of(name) > 0 and not any(((x < 0) | (x > 1)).any() for x in values.values())
        is_void = name == plan.metric and bool(_flaw(values, plan))
        metrics.append(
            Paired(name, list(outcomes), values, seconds, is_share, sign, len(values) - 1, is_void)
        )
    return metrics


def _is_shared(metric: Paired, main: Paired) -> bool:
    """The page leaves out what only some arms have, such as the detector's metrics. The rows keep it."""
    return metric is main or all(np.isfinite(values).any() for values in metric.values.values())


def _flaw(values: dict[str, np.ndarray], plan: Plan) -> str:
    """Return why the values allow no verdict, if they do not."""
    if not np.ptp(list(values.values())):
        return "Every trial gave the same value. Nothing was learned, or the task is too easy."
    if plan.chance is not None:
        gains = (mean_of((-1 if plan.lower_is_better else 1) * (x - plan.chance)) for x in values.values())
        if not any(gain.value > (gain.margin or 0) + 1e-6 for gain in gains):
            return "No arm does measurably better than chance, so nothing was learned."
    return ""


def _verdict(main: Paired, plan: Plan) -> tuple[Verdict, str]:
    """Return the verdict, and the best of the arms' findings."""
    findings = {arm: main.finding(arm) for arm in main.others}
    best = min(findings.values(), key=_BEST_FIRST.index)
    arms = ", ".join(arm for arm, finding in findings.items() if finding == best)
    headline = {
        BETTER: f"Better than {main.baseline}: {arms}",
        TOO_FEW: "Too few seeds to tell",
        NO_DIFFERENCE: f"No arm is measurably better than {main.baseline}",
        WORSE: f"Worse than {main.baseline}: {arms}",
        NO_VERDICT: "These trials allow no verdict",
    }[best]
    sentences = [f"The {main.metric} of {main.baseline} is {main.mean(main.baseline)}."]
    if flaw := _flaw(main.values, plan):
        return Verdict(headline, [*sentences, flaw]), best
    for arm, finding in findings.items():
        if finding == NO_VERDICT:
            sentences.append(
                f"There is no verdict on {arm}, as a value is not finite, and no seed is dropped."
            )
        elif not main.differences(arm).any():
            sentences.append(f"{arm} has the very same values. Does the trial use its arguments?")
        else:
            sentences += [f"That of {arm} is {main.mean(arm)} ({finding}).", main.difference_sentence(arm)]
    if main.among > 1:
        sentences.append("The intervals are widened, so that the 95% holds for all the arms together.")
    return Verdict(headline, sentences), best
