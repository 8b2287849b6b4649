"""The default network's loss."""

import torch.nn.functional as F
from torch import Tensor

from theodolite.tasks.pose.top_down.decode import bell, cell_centres, tolerances
from theodolite.tasks.pose.top_down.network import STRIDE, JointMaps


def joint_loss(maps: JointMaps, joints: Tensor, present: Tensor) -> dict[str, Tensor]:
    """Cross-entropies: of each map against a Gaussian at its label, and of each joint's presence.

    The Gaussian's own entropy is taken off, so a perfect map costs nothing.

    Args:
        joints: (N, 17, 3) x and y in the crop's pixels, and 1 if that place is known or else 0.
        present: (N, 17) 1 or 0, or NaN where the labels do not say.
    """
    x, y, known = joints.unbind(2)
    logs = maps.places.flatten(2).log_softmax(2).view(maps.places.shape)
    deviations = (0.3 * tolerances(logs)).clamp(0.75 * STRIDE, 2 * STRIDE)
    rows, columns = (
        F.normalize(bell(cell_centres(cells, logs.device), place, deviations), p=1, dim=2)
        for cells, place in zip(logs.shape[2:], (y, x), strict=True)
    )
    # Products and sums, since autocast would round a matrix product to eight bits.
    surprise = -((logs * columns[..., None, :]).sum(3) * rows).sum(2)
    divergence = surprise + rows.xlogy(rows).sum(2) + columns.xlogy(columns).sum(2)
    doubt = F.binary_cross_entropy_with_logits(
        maps.presence, present.nan_to_num(), weight=present.isfinite().float()
    )
    return {"place": (known * divergence).sum() / known.sum().clamp(min=1), "presence": 0.3 * doubt}
