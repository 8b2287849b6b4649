"""Compare the heads that several photos give, which should show one person."""

import warnings
from collections.abc import Mapping

import numpy as np
from scipy.cluster import hierarchy

from theodolite.core.errors import TheodoliteWarning
from theodolite.tasks.face.head_models.linear import HeadModel

_MAX_COMPARED = 2000
_MAX_NAMED = 5


def spread_mm(head: HeadModel, identities: np.ndarray) -> float:
    """The root mean square distance of (N, M) coefficients' faces from their mean."""
    return float(np.sqrt(_face_coordinates(head, identities).var(axis=0).sum()))


def warn_of_different_people(
    head: HeadModel, identities: Mapping[str, np.ndarray], limit_mm: float
) -> None:
    """Name the photos whose faces are more than `limit_mm` from all those of the largest group.

    Groups grow from neighbour to neighbour, so that a head that slowly turns stays one person.
    """
    names = [*identities][:: len(identities) // _MAX_COMPARED + 1]
    if len(names) < 2:
        return
    faces = _face_coordinates(head, np.stack([identities[name] for name in names]))
    labels = hierarchy.fcluster(hierarchy.linkage(faces), limit_mm, "distance")
    groups: dict[int, list[str]] = {}
    for name, label in zip(names, labels, strict=True):
        groups.setdefault(label, []).append(name)
    largest, *others = sorted(groups.values(), key=len, reverse=True)
    if others:
        warnings.warn(
            f"{_listed([name for group in others for name in group])} may not show the person in "
            f"{_listed(largest)}. All were fused; if they differ, leave those photos out.",
            TheodoliteWarning,
            stacklevel=3,
        )


def _face_coordinates(head: HeadModel, identities: np.ndarray) -> np.ndarray:
    """Coordinates in which distance is the root mean square millimetres between centred faces."""
    basis = head.identity_basis[:, head.face_mask]
    basis = (basis - basis.mean(axis=1, keepdims=True)).reshape(head.modes, -1)
    values, axes = np.linalg.eigh((basis @ basis.T).astype(float) / head.face_mask.sum())
    return 1000 * identities @ axes * np.sqrt(values.clip(0))


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more
