"""OpenPose's loss."""

from theodolite.tasks.pose.openpose.network import Maps


def openpose_loss(predicted: Maps, target: Maps, weight: Maps) -> Maps:
    """Each stage's weighted mean squared error, (stages,), of the fields and of the heat maps.

    The loss is the sum of them all. Ignored cells count in the means, as zeros.

    Args:
        predicted: (stages, N, channels, h, w).
        target: (N, channels, h, w).
        weight: whatever broadcasts to `target`.
    """
    return Maps(
        *(
            (weights * (ours.float() - theirs).square()).flatten(1).mean(dim=1)
            for ours, theirs, weights in zip(predicted, target, weight, strict=True)
        )
    )
