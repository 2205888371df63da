"""DBT's own head, the ABC."""

from typing import Any

from dbt_tf.inference.predictor import Answers


def logit(answers: Answers) -> Any:
    return answers.predictor.feed(answers.predictor.detector)(answers.inputs)[:, 0]
