"""The head model "realistic": Anny's targets, with the statistics of scanned people.

`tools/make_head_prior.py` fits the targets to the ICT Face Model (Li et al., 2020). Only the mean
and the principal components of the targets' weights are stored.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from theodolite.io import anny
from theodolite.tasks.face.head_models.anny_mesh import (
    PRIOR_FILE,
    AnnyMesh,
    cached_head,
    smooth_neck,
)
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.metrics import in_face

NAME = "realistic"
BASE = "base"
"""Names the base mesh among the targets. Its weight scales the head."""

_VERSION = 1
"""Part of the cache's key: raise it when `PRIOR_FILE` changes."""


@cache
def realistic_head() -> HeadModel:
    """Load the head model "realistic". It has the vertices, origin and blend shapes of "anny".

    The first call builds and caches it, which takes a few seconds.
    """
    return cached_head(NAME, _VERSION, _build)


def read_targets(mesh: AnnyMesh, names: Iterable[str]) -> np.ndarray:
    """Read the (T, V, 3) displacements of the head's vertices."""
    figures = (mesh.body.vertices if name == BASE else anny.read_target(name) for name in names)
    return np.array([mesh.head_of(figure) for figure in figures], np.float32)


def _build() -> dict[str, np.ndarray]:
    mesh = AnnyMesh()
    with np.load(PRIOR_FILE) as prior:
        weights = np.vstack([prior["mean"], prior["modes"]]).astype(np.float32)
        shapes = np.tensordot(weights, read_targets(mesh, prior["targets"]), 1)
    smooth_neck(shapes, mesh.triangles)
    mean = shapes[0]
    return {
        "mean": mean,
        "identity_basis": shapes[1:],
        "face_mask": mesh.touching("head") & in_face(mean, mean[mesh.marks[:7]], reach=1.5),
        **mesh.arrays(),
    }
