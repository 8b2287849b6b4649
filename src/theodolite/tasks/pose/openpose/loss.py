"""OpenPose's loss."""

from theodolite.tasks.pose.openpose.network import Maps


def openpose_loss(predicted: Maps, target: Maps, weight: Maps) -> Maps:
    """Compute each stage's weighted mean squared error, (stages,), for both branches.

    Each argument and the result is a pair of affinity fields and heat maps. The training loss is
    the sum of all terms. Where the paper sums over cells, this takes the mean, as the published
    recipe does, and ignored cells count as zeros in it.

    Args:
        predicted: (stages, N, channels, h, w).
        target: (N, channels, h, w).
        weight: 0 for ignored cells and unlabelled channels, else 1. It broadcasts to `target`.
    """
    fields, heat = (
        (weights * (maps.float() - targets).square()).flatten(1).mean(dim=1)
        for maps, targets, weights in zip(predicted, target, weight, strict=True)
    )
    return Maps(fields, heat)
