"""Recordings of a moving depth or stereo camera: folders, videos and ROS bags."""

from collections.abc import Sequence
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.io.sequences import bags, depth_layouts, stereo_layouts
from theodolite.io.sequences.recording import Recording, child


def open_recording(
    path: Path,
    second: Path | None = None,
    *,
    stereo: bool | None = None,
    topics: Sequence[str] = (),
) -> Recording:
    """Find the frames of a recording, and its calibration if it has one. No frame is decoded.

    Args:
        second: the depth or the right views, if `path` has only the colour or the left ones.
        stereo: whether to look for stereo pairs or for depth maps. Unset: depth maps first.
        topics: the image topics to use in a bag.
    """
    for given in filter(None, (path, second)):
        if not given.exists():
            raise TheodoliteError(f"{given} does not exist; check the path.")
    if bags.is_bag(path):
        if second is not None:
            raise TheodoliteError(
                f"{path} is a bag, which holds all its views; leave out {second}."
            )
        return bags.open_bag(path, stereo=stereo, topics=topics)
    if topics:
        raise TheodoliteError(f"{path} is not a ROS bag, so it has no topics.")
    if not stereo and (recording := depth_layouts.find(path, second, insist=stereo is False)):
        return recording
    if stereo is False:
        raise TheodoliteError(
            f"{path} has no depth maps. Put them in a folder named depth, or for a stereo camera "
            "give --calibration in place of --intrinsics."
        )
    if stereo and second is None and child(path, "depth") and child(path, "rgb", "color"):
        raise TheodoliteError(
            f"{path} is from a depth camera; give --intrinsics in place of --calibration."
        )
    return stereo_layouts.find(path, second)
