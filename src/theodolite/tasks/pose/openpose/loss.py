"""OpenPose's loss."""

from theodolite.tasks.pose.openpose.network import Maps


def openpose_loss(predicted: Maps, target: Maps, weight: Maps) -> Maps:
    """Compute each stage's weighted mean squared error, (stages,), for both branches.

    The training loss is the sum of them all. Ignored cells count as zeros in the means.

    Args:
        predicted: (stages, N, channels, h, w).
        target: (N, channels, h, w).
        weight: any shape that broadcasts to `target`.
    """
    fields, heat = (
        (weights * (maps.float() - targets).square()).flatten(1).mean(dim=1)
        for maps, targets, weights in zip(predicted, target, weight, strict=True)
    )
    return Maps(fields, heat)
