"""The losses of the default finder and mapper. Distances between heads are in millimetres."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.token_mapper.detector import Votes

_FACE_VERTICES = 1000
_OTHER_VERTICES = 200
_MARGIN = 3
"""A partner that is so many times as near as a stranger ties with them."""


class HeadGauge(nn.Module):
    """Measures the difference of two heads from that of their coefficients, (N, M).

    Heads are compared as scans are, after the motion and scaling that best join their faces.
    Both are small, and so linear in the coefficients.
    """

    face: Tensor
    shape: Tensor
    normal: Tensor
    rest: Tensor
    size: Tensor

    def __init__(self, head: HeadModel) -> None:
        super().__init__()
        corners = head.mean[head.triangles]
        areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals = np.zeros(head.mean.shape)
        np.add.at(normals, head.triangles, areas[:, None])
        area = np.linalg.norm(normals, axis=1) + 1e-12

        # Meshes crowd about eyes and lips. The root is half way to a scan's even spread.
        face = _spread(np.sqrt(area) * (head.face_mask & ~head.eyeball_mask), _FACE_VERTICES)
        rest = _spread(area * ~head.face_mask + 1e-12, _OTHER_VERTICES)
        arms, basis = 1000 * (head.mean - head.mean[face].mean(axis=0)), 1000 * head.identity_basis
        shifts = [np.broadcast_to(axis, arms.shape) for axis in np.eye(3)]
        motions = np.stack([*shifts, *(np.cross(axis, arms) for axis in np.eye(3)), arms])
        amounts = basis[:, face].reshape(head.modes, -1) @ np.linalg.pinv(
            motions[:, face].reshape(7, -1)
        )
        shape = basis - np.tensordot(amounts, motions, 1)
        tables = {
            "face": basis[:, face] - basis[:, face].mean(axis=1, keepdims=True),
            "shape": shape[:, face],
            "normal": (shape * normals / area[:, None]).sum(axis=2)[:, face],
            "rest": shape[:, rest],
            "size": amounts[:, 6] * np.linalg.norm(arms[face], axis=1).mean(),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.float32), persistent=False)

    def forward(self, difference: Tensor) -> dict[str, Tensor]:
        """(N,) means: across the face's `surface`, of its `vertices`, of the `rest`, in `size`."""
        return {
            "surface": (difference @ self.normal).abs().mean(dim=1),
            "vertices": torch.tensordot(difference, self.shape, 1).norm(dim=2).mean(dim=1),
            "rest": torch.tensordot(difference, self.rest, 1).norm(dim=2).mean(dim=1),
            "size": (difference @ self.size).abs(),
        }

    def apart(self, difference: Tensor) -> Tensor:
        """(...,) the root mean square distance between two faces that are only centred."""
        offsets = difference @ self.face.flatten(1)
        return offsets.norm(dim=-1) / self.face.shape[1] ** 0.5


def shape_loss(gauge: HeadGauge, predicted: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """Size counts apart and little: a photo hardly tells it, and it would drown the shape."""
    errors = gauge(predicted - truth)
    weights = {"surface": 1.0, "vertices": 0.5, "rest": 0.05, "size": 0.2}
    terms = {name: weight * errors[name].mean() for name, weight in weights.items()}
    return terms | {"coefficients": 0.5 * F.mse_loss(predicted, truth)}


def pair_distances(gauge: HeadGauge, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """The mean distance within (N, 2, M) pairs of heads, and that to the next pair."""
    first, second = pairs.unbind(dim=1)
    return gauge.apart(first - second).mean(), gauge.apart(first - second.roll(1, 0)).mean()


def agreement_loss(gauge: HeadGauge, pairs: Tensor, rendered: Tensor) -> Tensor:
    """Of (N, 2, M) pairs: each head should be far nearer to its partner than to any other head.

    Only ratios count, so it does not pay to give everyone one head, or to put all people on a line.
    Nor does it pay to set them further apart than the heads found in renders, (N, M), are.
    """
    apart = gauge.apart(pairs[:, None, 0] - pairs[:, 1])
    own = torch.arange(len(pairs), device=pairs.device)
    usual = gauge.apart(rendered - rendered.roll(1, 0)).mean().detach()
    distances = torch.where(own[:, None] == own, _MARGIN * apart, apart.minimum(usual))
    return F.cross_entropy(-3 * (distances + 0.2).log(), own)


def finder_loss(votes: Votes, labels: Tensor, points: Tensor) -> dict[str, Tensor]:
    """Cross-entropy for the tokens, and a Laplace likelihood for the points of those on a face.

    Args:
        labels: (N, T), 1 on a face, 0 off all faces, and -1 for neither.
        points: (N, T, 5, 2) of each token's nearest face.
    """
    on = (labels == 1).float()
    entropy = F.binary_cross_entropy_with_logits(votes.logits, on, reduction="none")
    distances = (votes.points - points).norm(dim=3)
    surprise = (distances * torch.exp(-votes.log_errors) + votes.log_errors).mean(dim=2)
    count = on.sum().clamp(min=1)
    return {
        "presence": (entropy * (labels >= 0)).sum() / count,
        "points": 0.5 * (surprise * on).sum() / count,
    }


def _spread(weights: np.ndarray, count: int) -> np.ndarray:
    """`count` indices, each about as often as its weight says."""
    return np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(count) + 0.5) / count)
