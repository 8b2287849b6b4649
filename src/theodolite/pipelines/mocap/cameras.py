"""Decide which video belongs to which camera of a calibration."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.geometry import se3
from theodolite.geometry.camera import Size, describe_size
from theodolite.geometry.multiview import CalibratedCamera
from theodolite.geometry.rig import Lens, Rig
from theodolite.io.calibration import read_rig
from theodolite.io.calibration.anipose import CameraGroup, is_camera_group, read_camera_group
from theodolite.io.sides import split_sides

_LABEL = re.compile(r"cam(?:era)?[ _-]*(?:0*(\d+)|([a-z]+))")
_MAX_PADDING = 16
"""A codec pads a frame by fewer pixels than this, as from 1080 to 1088."""


@dataclass(frozen=True)
class Calibration:
    """A TOML file of several cameras, or else a stereo rig or its files."""

    source: Rig | tuple[Path, ...]

    @property
    def is_stereo(self) -> bool:
        return isinstance(self.source, Rig) or not is_camera_group(self.source[0])

    def cameras(self, sizes: Sequence[Size], videos: Sequence[Path] = ()) -> CameraGroup:
        """Find the camera of each view.

        Args:
            sizes: each view's (height, width).
            videos: each view's file. Without them, the views are in the calibration's order.
        """
        group, order = self._read(sizes[0]), None
        names = [*map(str, videos)] or [f"view {n + 1}" for n in range(len(sizes))]
        if videos and not self.is_stereo:
            order = self._by_name(group.cameras, videos)
        elif len(videos) == 2 and split_sides(videos) == ([videos[1]], [videos[0]]):
            order = [1, 0]
        if order is None and len(sizes) != len(group.cameras):
            raise TheodoliteError(
                f"{self} has {len(group.cameras)} cameras ({_listed(group.cameras)}), but the "
                f"videos are {', '.join(names)}. Give one video for each camera."
            )
        cameras = group.cameras if order is None else [group.cameras[index] for index in order]
        fitted = (self._fit(*view) for view in zip(cameras, sizes, names, strict=True))
        return replace(group, cameras=tuple(fitted))

    def __str__(self) -> str:
        return "the rig" if isinstance(self.source, Rig) else " and ".join(map(str, self.source))

    def _read(self, size: Size) -> CameraGroup:
        if isinstance(self.source, Rig):
            return _stereo_cameras(self.source, size)
        if self.is_stereo:
            return _stereo_cameras(read_rig(self.source, size=size), size)
        if len(self.source) > 1:
            raise TheodoliteError(f"{self.source[0]} describes all the cameras; give only that.")
        return read_camera_group(self.source[0])

    def _by_name(
        self, cameras: Sequence[CalibratedCamera], videos: Sequence[Path]
    ) -> list[int] | None:
        """The index of each video's camera, or None if their names say nothing."""
        names = [camera.name.casefold() for camera in cameras]

        def match(rule: Callable[[str, str], bool], texts: list[str]) -> list[int]:
            found = [[n for n, name in enumerate(names) if rule(name, text)] for text in texts]
            return [own[0] if len(own) == 1 else -1 for own in found]

        stems = [video.stem.casefold() for video in videos]
        folders = [video.absolute().parent.name.casefold() for video in videos]
        for rule in str.__eq__, _same_label, _is_word_of:
            for order in match(rule, stems), match(rule, folders):
                if min(order) >= 0 and len({*order}) == len(videos) > 1:
                    if unused := [c for n, c in enumerate(cameras) if n not in order]:
                        _warn(f"{self} also has {_listed(unused)}, for which no video was given.")
                    return order
        exact = match(str.__eq__, stems)
        if max(exact) >= 0 > min(exact):
            raise TheodoliteError(
                f"{videos[exact.index(-1)]} is named after none of the cameras in {self} "
                f"({_listed(cameras)}), unlike the other videos. Rename it, or leave it out."
            )
        if len(videos) == len(cameras):
            pairs = ", ".join(f"{v.name} is {c.name}" for v, c in zip(videos, cameras, strict=True))
            _warn(f"the videos are not named after the cameras, so they go by order: {pairs}.")
        return None

    def _fit(self, camera: CalibratedCamera, size: Size, video: str) -> CalibratedCamera:
        """Adapt a camera to a video that was resized. Raise if it was cropped or turned."""
        known = camera.intrinsics.size
        if known is None or tuple(known) == size:
            return camera.resized(size)
        facts = (
            f"{video} is {describe_size(size)}, but camera {camera.name} in {self} was calibrated "
            f"for {describe_size(known)}"
        )
        if abs(size[0] * known[1] - size[1] * known[0]) <= max(*size, *known):
            _warn(f"{facts}. The calibration was scaled to fit.")
            return camera.resized(size)
        if np.abs(np.subtract(size, known)).max() < _MAX_PADDING:
            _warn(f"{facts}. The difference was taken for padding at the right or the bottom.")
            return replace(camera, intrinsics=replace(camera.intrinsics, size=size))
        cause = "rotated" if size == known[::-1] else "cropped, or is another camera's"
        raise TheodoliteError(
            f"{facts}. It seems to be {cause}; give the video as it was calibrated."
        )


def _stereo_cameras(rig: Rig, size: Size) -> CameraGroup:
    """The two physical cameras of a rig, in the frame of its rectified left camera."""
    left = (rig if rig.size else rig.resized(size)).camera
    lenses = rig.lenses or [
        Lens(camera=camera, distortion=np.zeros(4), rectified_from_camera=np.eye(3))
        for camera in (left, replace(left, cx=left.cx + rig.disparity_offset))
    ]
    cameras = [
        CalibratedCamera(
            name=name,
            intrinsics=lens.camera,
            distortion=lens.distortion,
            fisheye=lens.fisheye,
            camera_from_world=se3.invert(
                se3.compose(lens.rectified_from_camera, np.array([x, 0, 0]))
            ),
        )
        for name, lens, x in zip(("left", "right"), lenses, (0, rig.baseline), strict=True)
    ]
    return CameraGroup(cameras=tuple(cameras), unit="m")


def _same_label(name: str, text: str) -> bool:
    """Whether both name one camera: "int_cam01_img" and "walk-cam1", or "a" and "walk-cama"."""
    own, other = (["".join(label) for label in _LABEL.findall(t)] for t in (name, text))
    return (own or [name.lstrip("0") or name])[-1:] == other[-1:]


def _is_word_of(name: str, text: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text))


def _listed(cameras: Sequence[CalibratedCamera]) -> str:
    return ", ".join(camera.name for camera in cameras)


def _warn(message: str) -> None:
    warnings.warn(message, TheodoliteWarning, stacklevel=2)
