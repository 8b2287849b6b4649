"""How near a surface is to the true one, as Shape As Points measures it."""

from math import sqrt

import numpy as np
from scipy.spatial import KDTree

from theodolite.core.threads import core_count
from theodolite.geometry.mesh import dots, unit

SAMPLES = 100_000
"""Drawn from a mesh to score it. Their spacing puts a floor of about 0.002 under Chamfer-L1."""
THRESHOLDS = {"f_score": 0.01, "f_score_15": 0.015, "f_score_20": 0.02}


def surface_errors(
    points: np.ndarray, normals: np.ndarray, true_points: np.ndarray, true_normals: np.ndarray
) -> dict[str, float]:
    """Compare (N, 3) samples of two surfaces, of a shape whose longest side is 1.

    `accuracy` is from the first to the second and `completeness` the reverse; a name that ends in
    2 is of squares. With no points, distances are sqrt(3) and normal consistency is -1.
    """
    there, there_cosine = _one_way(points, normals, true_points, true_normals)
    back, back_cosine = _one_way(true_points, true_normals, points, normals)
    scores = {
        "chamfer_l1": (there.mean() + back.mean()) / 2,
        "chamfer_l2": (np.mean(there**2) + np.mean(back**2)) / 2,
        "accuracy": there.mean(),
        "completeness": back.mean(),
        "accuracy2": np.mean(there**2),
        "completeness2": np.mean(back**2),
        "normals": (there_cosine + back_cosine) / 2,
        "normals_accuracy": there_cosine,
        "normals_completeness": back_cosine,
    }
    for name, threshold in THRESHOLDS.items():
        precision, recall = np.mean(there <= threshold), np.mean(back <= threshold)
        scores[name] = 2 * precision * recall / ((precision + recall) or 1)
    return {name: float(value) for name, value in scores.items()}


def _one_way(
    points: np.ndarray, normals: np.ndarray, others: np.ndarray, other_normals: np.ndarray
) -> tuple[np.ndarray, float]:
    if not len(points) or not len(others):
        return np.array([sqrt(3)]), -1.0
    distances, found = KDTree(others, balanced_tree=False).query(points, workers=core_count())
    return distances, float(np.abs(dots(unit(normals), unit(other_normals)[found])).mean())
