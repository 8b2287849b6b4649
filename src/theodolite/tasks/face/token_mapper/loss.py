"""The losses of the detector and the default mapper. Distances between heads are in millimetres."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.token_mapper.detector import TokenPredictions

_FACE_VERTICES = 1000
_OTHER_VERTICES = 200
_MARGIN = 3
"""Two heads of one person should be this many times closer than heads of different people."""


class HeadDistance(nn.Module):
    """Computes distances between two heads from the (N, M) difference of their coefficients.

    As with scans, heads are compared after the similarity transform that best aligns their faces.
    That transform is small, so it is treated as linear in the coefficients.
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

        # Meshes are dense at the eyes and lips. The square root moves halfway to even sampling.
        face = _sample_evenly(np.sqrt(area) * (head.face_mask & ~head.eyeball_mask), _FACE_VERTICES)
        rest = _sample_evenly(area * ~head.face_mask + 1e-12, _OTHER_VERTICES)
        centred = 1000 * (head.mean - head.mean[face].mean(axis=0))
        basis = 1000 * head.identity_basis
        shifts = [np.broadcast_to(axis, centred.shape) for axis in np.eye(3)]
        motions = np.stack([*shifts, *(np.cross(axis, centred) for axis in np.eye(3)), centred])
        fit = np.linalg.pinv(motions[:, face].reshape(7, -1))
        amounts = basis[:, face].reshape(head.modes, -1) @ fit
        shape = basis - np.tensordot(amounts, motions, 1)
        tables = {
            "face": basis[:, face] - basis[:, face].mean(axis=1, keepdims=True),
            "shape": shape[:, face],
            "normal": (shape * normals / area[:, None]).sum(axis=2)[:, face],
            "rest": shape[:, rest],
            "size": amounts[:, 6] * np.linalg.norm(centred[face], axis=1).mean(),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.float32), persistent=False)

    def forward(self, difference: Tensor) -> dict[str, Tensor]:
        """Return (N,) mean errors: along the face's normals, at its vertices, elsewhere, size."""
        return {
            "surface": (difference @ self.normal).abs().mean(dim=1),
            "vertices": torch.tensordot(difference, self.shape, 1).norm(dim=2).mean(dim=1),
            "rest": torch.tensordot(difference, self.rest, 1).norm(dim=2).mean(dim=1),
            "size": (difference @ self.size).abs(),
        }

    def rms(self, difference: Tensor) -> Tensor:
        """Return the (...,) root mean square distance between two centred, unaligned faces."""
        offsets = difference @ self.face.flatten(1)
        return offsets.norm(dim=-1) / self.face.shape[1] ** 0.5


def shape_loss(distance: HeadDistance, predicted: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """The supervised loss. Size is a separate term with a low weight, as photos hardly show it."""
    errors = distance(predicted - truth)
    weights = {"surface": 1.0, "vertices": 0.5, "rest": 0.05, "size": 0.2}
    terms = {name: weight * errors[name].mean() for name, weight in weights.items()}
    return terms | {"coefficients": 0.5 * F.mse_loss(predicted, truth)}


def pair_distances(distance: HeadDistance, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """The mean distance within (N, 2, M) pairs of heads, and that between neighbouring pairs."""
    first, second = pairs.unbind(dim=1)
    return distance.rms(first - second).mean(), distance.rms(first - second.roll(1, 0)).mean()


def agreement_loss(distance: HeadDistance, pairs: Tensor, rendered: Tensor) -> Tensor:
    """A contrastive loss: each head in (N, 2, M) pairs should be closest to its partner.

    It depends on ratios of distances, so the network gains nothing by predicting one head for
    everyone, or by putting all people on a line. Distances between people are capped at the typical
    distance between the (N, M) `rendered` predictions, so exaggerating gains nothing either.
    """
    rms = distance.rms(pairs[:, None, 0] - pairs[:, 1])
    own = torch.arange(len(pairs), device=pairs.device)
    typical = distance.rms(rendered - rendered.roll(1, 0)).mean().detach()
    distances = torch.where(own[:, None] == own, _MARGIN * rms, rms.minimum(typical))
    return F.cross_entropy(-3 * (distances + 0.2).log(), own)


def detector_loss(
    predictions: TokenPredictions, labels: Tensor, points: Tensor
) -> dict[str, Tensor]:
    """Cross-entropy of the face logits, and a Laplace likelihood of the face tokens' points.

    Args:
        labels: (N, T), 1 on a face, 0 on the background, and -1 to ignore.
        points: (N, T, 5, 2) true points of each token's nearest face.
    """
    on = (labels == 1).float()
    entropy = F.binary_cross_entropy_with_logits(predictions.logits, on, reduction="none")
    distances = (predictions.points - points).norm(dim=3)
    nll = (distances * torch.exp(-predictions.log_errors) + predictions.log_errors).mean(dim=2)
    count = on.sum().clamp(min=1)
    return {
        "presence": (entropy * (labels >= 0)).sum() / count,
        "points": 0.5 * (nll * on).sum() / count,
    }


def _sample_evenly(weights: np.ndarray, count: int) -> np.ndarray:
    """Choose `count` indices in proportion to `weights`, without randomness."""
    return np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(count) + 0.5) / count)
