"""From a stereo pair to depth, normals, a mesh and skeletons."""

import warnings
from collections.abc import Callable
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

Part = TypeVar("Part")


class Scene:
    """Everything that a calibrated pair shows, in the frame of its left camera.

    Args:
        calibration: a `Rig`, or the one or two files that describe it.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        max_depth: metres beyond which nothing is meshed. Unset: five times the median depth.
        max_faces: of the mesh.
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
            raise TheodoliteError(f"the greatest depth is {max_depth}; give a positive one.")
        self._stereo = Stereo(calibration=calibration, device=device)
        self._surface = Surface(trim=True, max_faces=max_faces)
        self._device, self._max_depth = device, max_depth
        self._normals: Normals | None = None
        self._pose: Pose | None = None

    def predict(self, left: ImageLike, right: ImageLike | None = None) -> SceneResult:
        """A part that cannot be made, say for want of a download, is left out with a warning.

        Args:
            left, right: paths, RGB arrays or PIL images. Without `right`, `left` holds both.
        """
        stereo, left_out = self._stereo.predict(left, right), {}
        depth = np.where(stereo.confidence >= CLOUD_CONFIDENCE, stereo.depth, np.nan)
        if not len(cloud := stereo.points):
            raise TheodoliteError("nothing in this pair has a depth; check the two views.")

        def attempt(name: str, make: Callable[[], Part]) -> Part | None:
            try:
                return make()
            except TheodoliteError as error:
                left_out[name] = str(error)
                warnings.warn(f"left out {name}: {error}", TheodoliteWarning, stacklevel=3)
                return None

        # The far distance is noisy, and would take the grid's cells from what is near.
        distances = cloud.positions[:, 2]
        near = cloud.select(distances <= (self._max_depth or 5 * np.median(distances)))
        mesh = attempt("the mesh", lambda: _as_seen(self._surface.predict(near), stereo))
        self._normals = self._normals or attempt("normals", lambda: Normals(device=self._device))
        self._pose = self._pose or attempt("people", lambda: Pose(device=self._device))
        pose = self._pose
        people = None if pose is None else attempt("people", lambda: pose.predict(stereo.image))
        joints = np.zeros((0, 17, 3)) if people is None else people.joints
        return SceneResult(
            stereo=stereo,
            mesh=mesh,
            normals=self._normals.predict(stereo.image, intrinsics=stereo.camera)
            if self._normals
            else None,
            people=people,
            skeletons=lift(joints, depth, stereo.camera),
            left_out=left_out,
        )


def _as_seen(mesh: SurfaceResult, stereo: StereoResult) -> SurfaceResult:
    """Trimming leaves a rim of a cell or two around each outline. The depth map knows better."""
    assert stereo.camera is not None
    x, y, z = (mesh.vertices[mesh.faces].mean(axis=1) @ stereo.camera.matrix.T).T
    seen = map_coordinates(stereo.depth, [y / z, x / z], order=0, cval=np.nan)
    return mesh.select(np.abs(z - seen) < 4 * mesh.cell + 0.02 * z)
