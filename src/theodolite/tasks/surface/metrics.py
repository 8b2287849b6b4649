"""The metrics of Shape As Points, which compare a surface with the true one."""

from math import sqrt

import numpy as np
from scipy.spatial import KDTree

from theodolite.core.threads import core_count
from theodolite.geometry.mesh import dots, unit

SAMPLES = 100_000
"""The number of points drawn to score a mesh. Even a perfect one gets a Chamfer-L1 near 0.002."""
THRESHOLDS = {"f_score": 0.01, "f_score_15": 0.015, "f_score_20": 0.02}


def surface_errors(
    points: np.ndarray, normals: np.ndarray, true_points: np.ndarray, true_normals: np.ndarray
) -> dict[str, float]:
    """Compare (N, 3) oriented points of a predicted and a true surface whose longest side is 1.

    Returns:
        Chamfer distances, F-scores and normal consistency (`normals`), by name. `accuracy` is the
        mean distance from the prediction to the truth, and `completeness` is the reverse. A name
        that ends in 2 uses squared distances. If a surface has no points, distances are sqrt(3)
        and normal consistency is -1.
    """
    forward, forward_cosine = _one_way(points, normals, true_points, true_normals)
    backward, backward_cosine = _one_way(true_points, true_normals, points, normals)
    scores = {
        "chamfer_l1": (forward.mean() + backward.mean()) / 2,
        "chamfer_l2": (np.mean(forward**2) + np.mean(backward**2)) / 2,
        "accuracy": forward.mean(),
        "completeness": backward.mean(),
        "accuracy2": np.mean(forward**2),
        "completeness2": np.mean(backward**2),
        "normals": (forward_cosine + backward_cosine) / 2,
        "normals_accuracy": forward_cosine,
        "normals_completeness": backward_cosine,
    }
    for name, threshold in THRESHOLDS.items():
        precision, recall = np.mean(forward <= threshold), np.mean(backward <= threshold)
        scores[name] = 2 * precision * recall / ((precision + recall) or 1)
    return {name: float(value) for name, value in scores.items()}


def _one_way(
    points: np.ndarray, normals: np.ndarray, others: np.ndarray, other_normals: np.ndarray
) -> tuple[np.ndarray, float]:
    if not len(points) or not len(others):
        return np.array([sqrt(3)]), -1.0
    distances, found = KDTree(others, balanced_tree=False).query(points, workers=core_count())
    return distances, float(np.abs(dots(unit(normals), unit(other_normals)[found])).mean())
