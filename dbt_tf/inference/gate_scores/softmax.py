"""The maximum softmax (Hendrycks and Gimpel 2017). For faces, it is over the training people."""

import numpy as np
from scipy.special import logsumexp

from dbt_tf.evaluation.features import cosines, unit
from dbt_tf.inference.predictor import Answers


def log_maximum(answers: Answers) -> np.ndarray:
    predictor, outputs = answers.predictor, answers.outputs
    match predictor.class_weights():
        case [vectors]:
            blocks = (predictor.recipe.scale * block for _, block in cosines(unit(outputs), unit(vectors)))
        case [kernel, bias]:
            blocks = (block + bias for _, block in cosines(outputs, kernel.T))
        case _:
            blocks = (block for block in [outputs])
    # In float32, every confident answer would tie at 1.
    logits = (block[:, : predictor.classes].astype(np.float64) for block in blocks)
    return np.concatenate([-logsumexp(x - x.max(axis=1, keepdims=True), axis=1) for x in logits])
