"""Find a face in a cloud, in any pose and among other things, by its shape alone.

The nose tip and the eye sockets stand out from the surface around them. Each such place in the
cloud is tried as each of them, at every roll. ICP with the mean face refines these guesses, and
after each round only the best are kept. Everything is in millimetres.
"""

from functools import lru_cache

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from theodolite.geometry import se3
from theodolite.geometry.mesh import dots, lengths, unit
from theodolite.tasks.face.fitting.terms import surface_samples
from theodolite.tasks.face.head_models.linear import HeadModel

CELL_MM = 5.0
"""The search thins the cloud to one point in each cube of this side."""

_PEAK_RADIUS_MM = 22.0
_MIN_PEAK_MM = 2.0
_MAX_PEAKS = 400
_ROLLS = 10
_MAX_SLIDE_MM = 12, 25
_PATCH_RADIUS_MM = 65.0
_GRID_MM, _GRID_REACH_MM = 2.5, 110.0
_ROUNDS = (32, 2, 10.0, 1500), (64, 3, 6.0, 150), (256, 5, 4.0, 6)
"""For each round: the points of a guess, the steps of ICP, its robust scale, the guesses kept."""


def thin(points: np.ndarray, cell: float) -> np.ndarray:
    """Average (N, 3) points within each cube of a grid."""
    cells = np.floor(points / cell).astype(np.int64)
    keys = (cells[:, 0] << 42) + (cells[:, 1] << 21) + cells[:, 2]
    _, index, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(index, axis) for axis in points.T], axis=1) / counts[:, None]


def face_poses(head: HeadModel, points: np.ndarray) -> np.ndarray:
    """Guess the (K, 4, 4) cloud-from-head poses of a face, best first. None need be right.

    Args:
        points: (N, 3) points, thinned to `CELL_MM`.
    """
    template, tree = _template(head), KDTree(points)
    peaks, axes = _peaks(tree)
    if not len(peaks):
        return np.zeros((0, 4, 4))
    rng = np.random.default_rng(0)
    around = tree.query_ball_point(peaks, _PATCH_RADIUS_MM)
    patches = np.stack([points[np.resize(rng.permutation(one), _ROUNDS[-1][0])] for one in around])
    patches = (patches - peaks[:, None]).astype(np.float32)

    rolls = Rotation.from_rotvec(np.outer(np.arange(_ROLLS) * 2 * np.pi / _ROLLS, [0, 0, 1]))
    anchored = _frames(template.axes)[:, None] @ rolls.as_matrix()
    turns = anchored[None] @ _frames(axes).transpose(0, 2, 1)[:, None, None]
    shifts = np.broadcast_to(template.anchors[:, None], turns.shape[:-1])
    poses = se3.compose(turns.reshape(-1, 3, 3), shifts.reshape(-1, 3)).astype(np.float32)
    owner = np.arange(len(peaks)).repeat(len(poses) // len(peaks))
    # A small patch, such as a stray lump, fits anywhere.
    size = np.minimum(np.array([len(one) for one in around]) / 300, 1)
    for count, steps, scale, kept in _ROUNDS:
        patch = patches[owner, :count]
        for _ in range(steps):
            poses = template.refine(poses, patch, scale)
        scores = size[owner] * template.agreement(poses, patch, scale / 2)
        # Any smooth patch fits the forehead or a cheek, if it slides there from its anchor.
        slid = lengths(poses[:, None, :3, 3] - template.anchors).min(axis=1)
        order = np.argsort(-scores * np.interp(slid, _MAX_SLIDE_MM, (1, 0.3)))
        if (count, steps, scale, kept) == _ROUNDS[-1]:  # Most of the best are one pose by now.
            order = order[np.sort(np.unique(owner[order], return_index=True)[1])]
        poses, owner = poses[order[:kept]], owner[order[:kept]]
    cloud_from_head = se3.invert(poses.astype(float))
    cloud_from_head[:, :3, 3] += peaks[owner]
    return cloud_from_head


class _Template:
    """The mean head, as a grid of its nearest planes, with its nose tip and its eye sockets."""

    def __init__(self, head: HeadModel) -> None:
        samples, mean = surface_samples(head), 1000 * head.mean.astype(float)
        points, normals = samples.weights @ mean, samples.normals(mean)
        seven = head.landmarks7(mean)
        self.anchors = np.vstack([head.points5(mean)[2], seven[1:3]])
        even = thin(points, CELL_MM)
        near = KDTree(even).query_ball_point(self.anchors, _PEAK_RADIUS_MM)
        self.axes = unit(self.anchors - np.array([even[one].mean(axis=0) for one in near]))
        # A socket is a pit, so it stands out into the head.
        self.axes[1:] = unit(np.array([[0.3, 0.2, -1], [-0.3, 0.2, -1]]))

        self._low = (seven.mean(axis=0) - _GRID_REACH_MM).astype(np.float32)
        self._side = side = round(2 * _GRID_REACH_MM / _GRID_MM)
        cells = np.rint((points - self._low) / _GRID_MM).astype(int)
        inside = ((cells >= 0) & (cells < side)).all(axis=1)
        grid = np.full((side,) * 3, -1)
        grid[tuple(cells[inside].T)] = np.flatnonzero(inside)
        nearest = ndimage.distance_transform_edt(
            grid < 0, return_distances=False, return_indices=True
        )
        self._nearest = grid[tuple(nearest)].ravel()
        self._planes = np.c_[normals, -dots(normals, points)].astype(np.float32)

    def refine(self, poses: np.ndarray, patches: np.ndarray, scale: float) -> np.ndarray:
        """Take a step of robust ICP for (K, 4, 4) head-from-patch poses of (K, N, 3) patches."""
        points, normals, distances = self._match(poses, patches)
        jacobian = np.concatenate([normals, np.cross(points, normals)], axis=2)
        weighted = (jacobian / (1 + np.square(distances / scale))[..., None] ** 2).transpose(
            0, 2, 1
        )
        damping = np.diag(np.array([0.1] * 3 + [200] * 3, np.float32))
        steps = np.linalg.solve(weighted @ jacobian + damping, -weighted @ distances[..., None])
        return se3.from_vector(steps[..., 0]).astype(np.float32) @ poses

    def agreement(self, poses: np.ndarray, patches: np.ndarray, scale: float) -> np.ndarray:
        """How well each patch lies on the head, from 0 to 1."""
        return np.exp(-0.5 * np.square(self._match(poses, patches)[2] / scale)).mean(axis=1)

    def _match(self, poses: np.ndarray, patches: np.ndarray) -> tuple[np.ndarray, ...]:
        points = patches @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
        cells = ((points - self._low) / _GRID_MM + 0.5).astype(np.int32).clip(0, self._side - 1)
        index = (cells[..., 0] * self._side + cells[..., 1]) * self._side + cells[..., 2]
        planes = self._planes.take(self._nearest.take(index), axis=0)
        return points, planes[..., :3], dots(planes[..., :3], points) + planes[..., 3]


@lru_cache(maxsize=2)
def _template(head: HeadModel) -> _Template:
    return _Template(head)


def _peaks(tree: KDTree) -> tuple[np.ndarray, np.ndarray]:
    """Find the points that stand out most from their surroundings, and in which direction."""
    points = tree.data
    coarse = thin(points, 1.5 * CELL_MM)
    even, heights, axes = KDTree(coarse), [], []
    for chunk in np.array_split(coarse, len(coarse) // 20_000 + 1):
        gaps, near = even.query(chunk, 40, distance_upper_bound=_PEAK_RADIUS_MM)
        found = np.isfinite(gaps)
        offsets = (coarse[np.where(found, near, 0)] - chunk[:, None]) * found[..., None]
        counts = found.sum(axis=1)[:, None]
        centre = offsets.sum(axis=1) / counts
        # At the edge of a flat surface, the centre is also off the point, but along the surface.
        moments = offsets.transpose(0, 2, 1) @ offsets / counts[..., None]
        normals = np.linalg.eigh(moments - centre[:, :, None] * centre[:, None])[1][..., 0]
        heights.append(np.abs(dots(centre, normals)) * (counts[:, 0] >= 10))
        axes.append(unit(-centre))
    height, direction = np.concatenate(heights), np.concatenate(axes)
    order = np.argsort(-height)[: (height > _MIN_PEAK_MM).sum()]
    taken, covered = [], np.zeros(len(coarse), bool)
    for index in order:
        if not covered[index]:
            taken.append(index)
            covered[even.query_ball_point(coarse[index], 0.6 * _PEAK_RADIUS_MM)] = True
            if len(taken) == _MAX_PEAKS:
                break
    return coarse[taken], direction[taken]


def _frames(axes: np.ndarray) -> np.ndarray:
    """Make (N, 3, 3) rotations that take z to each of (N, 3) unit `axes`."""
    first = np.cross(axes, np.eye(3)[np.abs(axes).argmin(axis=1)])
    first /= lengths(first)[:, None]
    return np.stack([first, np.cross(axes, first), axes], axis=2)
