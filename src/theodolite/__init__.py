"""3D geometry from ordinary cameras, on an ordinary computer."""

from typing import TYPE_CHECKING

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.lazy import lazy_exports

if TYPE_CHECKING:
    from theodolite.geometry.camera import Camera
    from theodolite.geometry.cloud import PointCloud
    from theodolite.geometry.rig import Rig
    from theodolite.scene.predict import Scene
    from theodolite.scene.result import SceneResult
    from theodolite.tasks.face.predict import Face
    from theodolite.tasks.face.result import FaceResult
    from theodolite.tasks.normals.predict import Normals
    from theodolite.tasks.normals.result import NormalsResult
    from theodolite.tasks.pose.predict import Pose
    from theodolite.tasks.pose.result import PoseResult
    from theodolite.tasks.stereo.chessboard import calibrate
    from theodolite.tasks.stereo.predict import Stereo
    from theodolite.tasks.stereo.result import StereoResult
    from theodolite.tasks.surface.predict import Surface
    from theodolite.tasks.surface.result import SurfaceResult

__all__ = [
    "Camera",
    "Face",
    "FaceResult",
    "Normals",
    "NormalsResult",
    "PointCloud",
    "Pose",
    "PoseResult",
    "Rig",
    "Scene",
    "SceneResult",
    "Stereo",
    "StereoResult",
    "Surface",
    "SurfaceResult",
    "TheodoliteError",
    "TheodoliteWarning",
    "calibrate",
]

__getattr__ = lazy_exports(
    __name__,
    {
        ".geometry.camera": ["Camera"],
        ".geometry.cloud": ["PointCloud"],
        ".geometry.rig": ["Rig"],
        ".scene.predict": ["Scene"],
        ".scene.result": ["SceneResult"],
        ".tasks.face.predict": ["Face"],
        ".tasks.face.result": ["FaceResult"],
        ".tasks.normals.predict": ["Normals"],
        ".tasks.normals.result": ["NormalsResult"],
        ".tasks.pose.predict": ["Pose"],
        ".tasks.pose.result": ["PoseResult"],
        ".tasks.stereo.chessboard": ["calibrate"],
        ".tasks.stereo.predict": ["Stereo"],
        ".tasks.stereo.result": ["StereoResult"],
        ".tasks.surface.predict": ["Surface"],
        ".tasks.surface.result": ["SurfaceResult"],
    },
)
