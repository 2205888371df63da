"""The angle statistics of Table 7."""

import numpy as np

from dbt_tf.evaluation.features import centres, cosines, unit


def class_angles(embeddings: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Three means over classes, in degrees. A class's centre is the mean of its normalised embeddings.

    `min_inter` is from a centre to the nearest other centre, `intra` to the class's own embeddings, and
    `inter` to all other centres.
    """
    directions = unit(embeddings.astype(np.float64))
    centre = centres([directions], labels)
    own = _degrees(np.einsum("ij,ij->i", directions, centre[labels]))
    nearest, mean = np.empty((2, len(centre)))
    for rows, block in cosines(centre, centre):
        np.fill_diagonal(block[:, rows], np.nan)
        angles = _degrees(block)
        nearest[rows], mean[rows] = np.nanmin(angles, axis=1), np.nanmean(angles, axis=1)
    intra = np.bincount(labels, own) / np.bincount(labels)
    return {"min_inter": float(nearest.mean()), "intra": float(intra.mean()), "inter": float(mean.mean())}


def _degrees(cosine: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos(cosine.clip(-1, 1)))
