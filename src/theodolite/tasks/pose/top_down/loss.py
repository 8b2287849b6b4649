"""The default network's loss."""

import torch.nn.functional as F
from torch import Tensor

from theodolite.tasks.pose.skeleton import COCO, Skeleton
from theodolite.tasks.pose.top_down.decode import cell_centres, gaussian, oks_sigmas
from theodolite.tasks.pose.top_down.network import STRIDE, JointMaps


def joint_loss(
    maps: JointMaps, joints: Tensor, present: Tensor, skeleton: Skeleton = COCO
) -> dict[str, Tensor]:
    """Compute each heatmap's KL divergence from a Gaussian at its label, and the presence loss.

    Args:
        joints: (N, K, 3) x and y in the crop's pixels, and 1 if that position is known or else 0.
        present: (N, K) 1 or 0, or NaN for a joint that the data set does not label.
        skeleton: the K keypoints.
    """
    x, y, known = joints.unbind(2)
    log_probs = maps.places.flatten(2).log_softmax(2).view(maps.places.shape)
    sigmas = (0.3 * oks_sigmas(log_probs, skeleton)).clamp(0.75 * STRIDE, 2 * STRIDE)
    rows, columns = (
        F.normalize(gaussian(cell_centres(cells, log_probs.device), at, sigmas), p=1, dim=2)
        for cells, at in zip(log_probs.shape[2:], (y, x), strict=True)
    )
    # Not a matrix product, because autocast would round that to eight bits.
    cross_entropy = -((log_probs * columns[..., None, :]).sum(3) * rows).sum(2)
    divergence = cross_entropy + rows.xlogy(rows).sum(2) + columns.xlogy(columns).sum(2)
    bce = F.binary_cross_entropy_with_logits(
        maps.presence, present.nan_to_num(), weight=present.isfinite().float()
    )
    return {"place": (known * divergence).sum() / known.sum().clamp(min=1), "presence": 0.3 * bce}
