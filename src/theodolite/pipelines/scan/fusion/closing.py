"""Pick out the object that the camera went around, and close its surface."""

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.mesh import Mesh
from theodolite.tasks.surface.predictor import Surface
from theodolite.tasks.surface.result import SurfaceResult

MIN_SUPPORT_SHARE = 0.15
"""A plane with this share of the points on it, and few below it, is a table or a floor."""


def oriented_points(mesh: Mesh) -> PointCloud:
    """A mesh's vertices, with their colours and outward normals."""
    normals = mesh.vertex_normals.astype(np.float32)
    return PointCloud(positions=mesh.vertices, colours=mesh.colours, normals=normals)


def close_object(mesh: Mesh, poses: np.ndarray, cell: float) -> SurfaceResult:
    """A watertight mesh of the object in the middle of the views, by Poisson reconstruction.

    An object on a table or a floor is closed against that plane.

    Args:
        poses: (N, 4, 4) world from camera.
    """
    cameras, centre = poses[:, :3, 3], _point_of_interest(poses)
    reach = np.linalg.norm(cameras - centre, axis=1).max()
    mesh = mesh.select((np.linalg.norm(mesh.vertices - centre, axis=1) < reach)[mesh.faces].all(1))
    if not len(mesh.faces):
        raise TheodoliteError("no surface was found where the cameras look.")
    cloud, band = oriented_points(mesh), 2 * cell
    heights = _heights_above_support(cloud, cameras, band)
    raised = mesh if heights is None else mesh.select((heights > band)[mesh.faces].all(axis=1))
    if not len(raised.faces):
        raise TheodoliteError("nothing stands on the plane that the cameras look at.")
    # A piece counts for more the nearer it is, so that a wall behind the object does not win.
    closeness = np.exp(-np.sum((raised.vertices - centre) ** 2, axis=1) / (reach / 3) ** 2)
    piece = np.bincount(raised.part_of_vertex, closeness).argmax()
    chosen = oriented_points(raised.select(raised.part_of_vertex[raised.faces[:, 0]] == piece))
    if heights is None:
        return Surface().predict(chosen)

    middle = chosen.positions.mean(axis=0)
    radius = 1.5 * np.linalg.norm(chosen.positions - middle, axis=1).max()
    near = np.linalg.norm(cloud.positions - middle, axis=1) < radius
    base = cloud.select(near & (np.abs(heights) <= band))
    arrays = {
        name: np.concatenate([values, getattr(base, name)])
        for name, values in vars(chosen).items()
        if isinstance(values, np.ndarray)
    }
    return Surface(ground=True).predict(PointCloud(**arrays))  # type: ignore[arg-type]


def _point_of_interest(poses: np.ndarray) -> np.ndarray:
    """The point nearest to all the optical axes."""
    cameras, axes = poses[:, :3, 3], poses[:, :3, 2]
    across = np.eye(3) - axes[:, :, None] * axes[:, None, :]
    if np.linalg.eigvalsh(across.mean(axis=0))[0] > 0.02:
        centre = np.linalg.solve(across.sum(axis=0), np.einsum("nij,nj->i", across, cameras))
        if np.mean(np.sum((centre - cameras) * axes, axis=1) > 0) > 0.8:
            return centre
    raise TheodoliteError("the camera did not go around an object; scan it from all sides.")


def _heights_above_support(
    cloud: PointCloud, cameras: np.ndarray, band: float
) -> np.ndarray | None:
    """Each point's height above the plane that the object stands on. None if there is none."""
    assert cloud.normals is not None
    sample = cloud.positions[:: len(cloud) // 4000 + 1].astype(float)
    seeds = np.random.default_rng(0).integers(len(cloud), size=300)
    normals = cloud.normals[seeds].astype(float)
    levels = np.sum(cloud.positions[seeds] * normals, axis=1)
    heights = sample @ normals.T - levels
    on_plane = np.abs(heights) < band
    faces_cameras = np.mean(cameras @ normals.T > levels, axis=0) > 0.9
    scores = (on_plane.mean(axis=0) - np.mean(heights < -3 * band, axis=0)) * faces_cameras
    if scores.max() < MIN_SUPPORT_SHARE:
        return None
    inliers = on_plane[:, scores.argmax()]
    for _ in range(3):
        origin = sample[inliers].mean(axis=0)
        normal = np.linalg.eigh(np.cov(sample[inliers].T))[1][:, 0]
        inliers = np.abs((sample - origin) @ normal) < band
    return (cloud.positions - origin) @ normal * np.sign(normal @ normals[scores.argmax()])
