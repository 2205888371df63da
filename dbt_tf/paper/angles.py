"""The angle statistics of Table 7."""

import numpy as np
from numpy.typing import NDArray

from dbt_tf.evaluation.embeddings import centres, cosines, unit


def class_angles(embeddings: NDArray[np.floating], labels: NDArray[np.integer]) -> dict[str, float]:
    """Return three angles in degrees, each as a mean over the classes.

    A class's centre is the mean of its normalised embeddings. `min_inter` is the angle from a centre to the
    nearest other centre, `intra` to the class's own embeddings, and `inter` to all other centres.
    """
    directions = unit(embeddings.astype(np.float64))
    class_centres = centres([directions], labels)
    to_own_centre = _degrees(np.einsum("ij,ij->i", directions, class_centres[labels]))
    intra = np.bincount(labels, to_own_centre) / np.bincount(labels)
    min_inter = np.empty(len(class_centres))
    inter = np.empty(len(class_centres))
    for rows, block in cosines(class_centres, class_centres):
        np.fill_diagonal(block[:, rows], np.nan)  # a centre's angle to itself does not count
        angles = _degrees(block)
        min_inter[rows] = np.nanmin(angles, axis=1)
        inter[rows] = np.nanmean(angles, axis=1)
    return {"min_inter": float(min_inter.mean()), "intra": float(intra.mean()), "inter": float(inter.mean())}


def _degrees(cosine: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.degrees(np.arccos(cosine.clip(-1, 1)))
