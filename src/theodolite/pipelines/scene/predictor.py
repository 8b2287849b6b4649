"""Compute depth, normals, a mesh and 3D skeletons from a stereo pair."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.ndimage import map_coordinates

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.io.images import ImageLike
from theodolite.pipelines.scene.result import SceneResult
from theodolite.pipelines.scene.skeletons import lift
from theodolite.tasks.normals.predictor import Normals
from theodolite.tasks.pose.predictor import Pose
from theodolite.tasks.stereo.predictor import Stereo
from theodolite.tasks.stereo.preprocess import Calibration
from theodolite.tasks.stereo.result import CLOUD_CONFIDENCE, StereoResult
from theodolite.tasks.surface.predictor import Surface
from theodolite.tasks.surface.result import SurfaceResult

Result = TypeVar("Result")


class Scene:
    """Runs stereo, meshing, normals and pose on a calibrated pair, in the left camera's frame.

    Args:
        calibration: A `Rig`, or the one or two files that describe it.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        max_depth: The maximum depth of the mesh, in metres. Default: five times the median depth.
        max_faces: The maximum number of faces in the mesh.
    """

    def __init__(
        self,
        *,
        calibration: Calibration,
        device: str = "auto",
        max_depth: float | None = None,
        max_faces: int = 300_000,
    ) -> None:
        if not calibration:
            raise TheodoliteError("a scene is in metres, which needs a calibration; give one.")
        if max_depth is not None and not max_depth > 0:
            raise TheodoliteError(f"max_depth is {max_depth}; give a positive depth.")
        self._stereo = Stereo(calibration=calibration, device=device)
        self._surface = Surface(trim=True, max_faces=max_faces)
        self._device, self._max_depth = device, max_depth
        self._normals: Normals | None = None
        self._pose: Pose | None = None

    def predict(self, left: ImageLike, right: ImageLike | None = None) -> SceneResult:
        """Reconstruct one pair. A part that fails, such as a download, is left out with a warning.

        Args:
            left: The left view, as a path, an RGB array or a PIL image.
            right: The right view. If it is None, `left` holds both views.
        """
        stereo, left_out = self._stereo.predict(left, right), {}
        depth = np.where(stereo.confidence >= CLOUD_CONFIDENCE, stereo.depth, np.nan)
        if not len(cloud := stereo.points):
            raise TheodoliteError("no depth was found in this pair; check the two views.")

        def attempt(name: str, make: Callable[[], Result]) -> Result | None:
            try:
                return make()
            except TheodoliteError as error:
                left_out[name] = str(error)
                warnings.warn(f"left out {name}: {error}", TheodoliteWarning, stacklevel=3)
                return None

        # Distant points are noisy, and would make the grid coarser for the near ones.
        limit = self._max_depth or 5 * float(np.median(cloud.positions[:, 2]))
        near = replace(stereo, max_depth=limit).points
        mesh = attempt("the mesh", lambda: _trim_to_depth(self._surface.predict(near), stereo))
        self._normals = self._normals or attempt("normals", lambda: Normals(device=self._device))
        self._pose = self._pose or attempt("people", lambda: Pose(device=self._device))
        people, normals, image = None, None, stereo.image
        if (pose := self._pose) is not None:
            people = attempt("people", lambda: pose.predict(image))
        if self._normals is not None:
            normals = self._normals.predict(image, intrinsics=stereo.camera)
        joints = np.zeros((0, 17, 3)) if people is None else people.joints
        return SceneResult(
            stereo=stereo,
            mesh=mesh,
            normals=normals,
            people=people,
            skeletons=lift(joints, depth, stereo.camera),
            left_out=left_out,
        )


def _trim_to_depth(mesh: SurfaceResult, stereo: StereoResult) -> SurfaceResult:
    """Remove the faces that disagree with the depth map: a rim of a cell or two at outlines."""
    assert stereo.camera is not None
    x, y, z = (mesh.vertices[mesh.faces].mean(axis=1) @ stereo.camera.matrix.T).T
    seen = map_coordinates(stereo.depth, [y / z, x / z], order=0, cval=np.nan)
    return mesh.select(np.abs(z - seen) < 4 * mesh.cell + 0.02 * z)
