"""Remake the statistics of the head model "realistic" from the ICT Face Model Light.

Anny's mean head is registered to ICT's, which pairs each vertex with a point of ICT's surface. The
fit of Anny's targets to any ICT head is then linear in that head's coefficients. So fitting each
ICT mode once gives the exact mean and covariance of the weights over all sampled ICT heads.
"""

import argparse
from collections.abc import Sequence

import numpy as np
import trimesh
from scipy import sparse
from scipy.spatial import KDTree

from theodolite.geometry import se3
from theodolite.geometry.mesh import Mesh, dots
from theodolite.io import anny
from theodolite.tasks.face.data.uv_layout import LAYOUT
from theodolite.tasks.face.head_models import default
from theodolite.tasks.face.head_models.anny_mesh import PRIOR_FILE, AnnyMesh
from theodolite.tasks.face.head_models.linear import (
    LANDMARKS7_OF_68,
    HeadModel,
    Landmarks,
    read_head_model,
)
from theodolite.tasks.face.head_models.realistic import BASE, read_targets
from theodolite.tasks.face.metrics import in_face

MODES = 200
FOLDERS = "head forehead eyebrows eyes nose mouth cheek chin ears neck asym"
OUTLINES = [37, 38, 40, 41, 43, 44, 46, 47, 49, 50, 51, 52, 53, 55, 56, 57, 58, 59]
"""The landmarks on the eyelids and around the lips, which guide the registration."""
RIDGE = 0.003
"""The distance at one vertex, in metres, that costs as much as a target's weight of 1."""
ALONG_SURFACE = 0.15
"""The weight of distances along the surface, beside 1 for those along its normal."""
ANNY_SHARE = 0.5
"""Anny's own variation is added at this fraction of its standard deviation. It keeps the ages and
ancestries that ICT's people may lack."""
TARGET_STD = 0.03
"""Each local target also varies on its own, so that a fit can follow one-sided features."""


def closest(mesh: Mesh, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The triangle that is closest to each point, and the barycentric coordinates on it."""
    corners = mesh.vertices[mesh.faces].astype(float)
    near = KDTree(corners.mean(axis=1)).query(points, 8)[1]
    found = trimesh.triangles.closest_point(corners[near.ravel()], points.repeat(8, axis=0))
    found = found.reshape(-1, 8, 3)
    best = np.arange(len(points)), np.nanargmin(np.linalg.norm(found - points[:, None], axis=2), 1)
    return near[best], trimesh.triangles.points_to_barycentric(corners[near[best]], found[best])


class Registration:
    """Fits Anny's targets, and a rigid motion, to ICT's surface."""

    def __init__(self, mesh: AnnyMesh, targets: np.ndarray, start: np.ndarray, ict: HeadModel):
        self.mesh, self.targets, self.ict = mesh, targets, ict
        self.weights = start
        head, arrays = self.head(), mesh.arrays()
        self.skin = np.flatnonzero(mesh.touching("head", "body"))
        face = in_face(head.vertices, head.vertices[mesh.marks[:7]], reach=1.6)
        areas = head.gather(head.face_areas[:, None])[:, 0]
        importance = np.where(arrays["ear_mask"], 0.2, np.where(face, 1, 0.3))
        self.importance = (importance * (areas / np.median(areas[face])) ** 0.25)[self.skin]

        front = self.skin[(head.vertex_normals[self.skin, 2] > 0.2) & face[self.skin]]
        outlines = KDTree(1000 * head.vertices[front, :2]).query(LAYOUT[OUTLINES])[1]
        eyes = [arrays["eyeball_mask"] & (side * head.vertices[:, 0] > 0) for side in (-1, 1)]
        pupils = [np.where(eye, head.vertices[:, 2], -1).argmax() for eye in eyes]
        self.marks = np.r_[mesh.marks[:7], front[outlines], pupils]
        marked = ict.landmarks68[LANDMARKS7_OF_68 + OUTLINES]
        self.ict_marks = Landmarks(np.vstack([marked.weights, ict.pupils.weights]))
        self.anny_from_ict = se3.fit(self.ict_marks(ict.mean), head.vertices[self.marks])

    def head(self) -> Mesh:
        return Mesh(vertices=np.tensordot(self.weights, self.targets, 1), faces=self.mesh.triangles)

    def run(self, ridges: Sequence[float]) -> np.ndarray:
        """Register the mean heads. Return the (100, T) weights that fit each of ICT's modes."""
        ict, start = self.ict, self.weights
        faces = ict.triangles[~ict.eyeball_mask[ict.triangles[:, 0]]]
        vertices = np.r_[self.skin, self.marks]
        for ridge in ridges:
            head = self.head()
            goal = Mesh(vertices=se3.apply(self.anny_from_ict, ict.mean), faces=faces)
            paired, shares = closest(goal, head.vertices[self.skin])
            rows = np.arange(len(paired)).repeat(3), faces[paired].ravel()
            on_skin = sparse.csr_array((shares.ravel(), rows), shape=(len(paired), len(ict.mean)))
            pairs = sparse.vstack([on_skin, sparse.csr_array(self.ict_marks.weights)])
            normals = on_skin @ goal.vertex_normals
            # Surfaces that face apart, such as the two lips, are no pair.
            trust = self.importance * (dots(normals, head.vertex_normals[self.skin]) > 0.6)
            metric = ALONG_SURFACE * np.eye(3) + normals[:, :, None] * normals[:, None]
            marks = np.tile(np.diag([1.5, 1.5, 0.5]), (len(self.marks), 1, 1))
            marks[-2:] = np.diag([4, 1, 0])  # The distance between the pupils can set true size.
            metric = np.concatenate([trust[:, None, None] * metric, marks])

            points = head.vertices[vertices]
            turns = np.cross(np.eye(3)[:, None], points)
            shifts = np.broadcast_to(np.eye(3)[:, None], turns.shape)
            columns = np.concatenate([self.targets[:, vertices], shifts, turns])
            design = (metric @ columns.transpose(1, 2, 0)).reshape(-1, len(columns))
            penalty = np.r_[1e-3, np.ones(len(start) - 1), np.zeros(6)] * ridge**2
            inverse = np.linalg.inv(design.T @ design + np.diag(penalty))
            gaps = (metric @ (pairs @ goal.vertices - points)[..., None]).ravel()
            step = inverse @ (design.T @ gaps - penalty * np.r_[self.weights - start, np.zeros(6)])
            self.weights = self.weights + step[:-6]
            self.anny_from_ict = se3.from_vector(-step[-6:]) @ self.anny_from_ict
        distances = np.abs(dots(on_skin @ goal.vertices - head.vertices[self.skin], normals))
        print(f"the mean heads are {1000 * np.average(distances, weights=trust):.2f} mm apart")
        modes = np.stack(
            [pairs @ mode for mode in ict.identity_basis @ self.anny_from_ict[:3, :3].T]
        )
        gaps = (metric @ modes.transpose(1, 2, 0)).reshape(-1, len(modes))
        return (inverse @ design.T @ gaps)[:-6].T

    def landmarks68(self) -> tuple[np.ndarray, np.ndarray]:
        """Carry ICT's landmarks over to Anny's skin, as (68, 3) vertices and their shares."""
        head = self.head()
        points = se3.apply(self.anny_from_ict, self.ict.landmarks68(self.ict.mean))
        skin = np.isin(head.faces, self.skin).all(axis=1)
        drop = -self.mesh.head_of(anny.read_expressions()["jawOpen"])[:, 1]
        lips = drop[KDTree(head.vertices).query(points[[51, 57]])[1]]
        lower = drop[head.faces].mean(axis=1) > lips.mean()
        vertices, shares = np.zeros((68, 3), np.int32), np.zeros((68, 3), np.float32)
        # The lips touch, so each one's inner landmarks are kept to its own triangles.
        for which, allowed in (np.s_[:], True), (np.s_[61:64], ~lower), (np.s_[65:], lower):
            faces = head.faces[skin & allowed]
            found, shares[which] = closest(Mesh(vertices=head.vertices, faces=faces), points[which])
            vertices[which] = faces[found]
        vertices[LANDMARKS7_OF_68], shares[LANDMARKS7_OF_68] = self.mesh.marks[:7, None], 1 / 3
        return vertices, shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ict", help="the ICT model as a head model's .npz file, with landmarks68")
    parser.add_argument("-o", "--output", default=PRIOR_FILE)
    arguments = parser.parse_args()

    mesh, adults, sliders = AnnyMesh(), default.adult_targets(), default.slider_targets()
    names = [name for folder in FOLDERS.split() for name in anny.target_names(folder)]
    names = [BASE, *names, *sorted({name for adult in adults for name in adult})]
    targets = read_targets(mesh, names)
    adults, sliders = (
        np.array([[shares.get(name, 0.0) for name in names] for shares in group])
        for group in (adults, sliders)
    )
    start = adults.mean(axis=0) + np.eye(len(names))[0]
    registration = Registration(mesh, targets, start, read_head_model(arguments.ict))
    learnt = registration.run(RIDGE * np.array([8, 4, 2, 1, 1, 1, 1]))

    own = np.vstack([(adults - adults.mean(axis=0)) / np.sqrt(len(adults)), sliders])
    each = TARGET_STD * np.eye(len(names))[1 : names.index("macrodetails/african-female-old")]
    variations = np.vstack([learnt, ANNY_SHARE * own, each])
    mean = registration.head().vertices
    face = mesh.touching("head") & in_face(mean, mean[mesh.marks[:7]], reach=1.5)
    weighted = (targets * np.where(face, 1, 0.1)[:, None]).reshape(len(names), -1)
    gram = variations @ (weighted @ weighted.T) @ variations.T
    values, mixtures = np.linalg.eigh(gram)
    print(f"{MODES} modes hold {values[-MODES:].sum() / values.sum():.2%} of the variance")
    vertices, shares = registration.landmarks68()
    np.savez_compressed(
        arguments.output,
        targets=names,
        mean=registration.weights.astype(np.float32),
        modes=(mixtures[:, : -MODES - 1 : -1].T @ variations).astype(np.float16),
        landmark_vertices=vertices,
        landmark_shares=shares,
    )


if __name__ == "__main__":
    main()
