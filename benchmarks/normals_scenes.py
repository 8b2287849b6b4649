"""What normals are scored on besides sensors' depth: renders of real shapes, and boxes of sky."""

import cv2
import numpy as np
from measuring import reference

from theodolite.geometry.camera import Camera
from theodolite.geometry.rotations import rotation
from theodolite.io.images import read_image
from theodolite.io.meshes import read_mesh
from theodolite.synthetic.photography import develop
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene, Piece
from theodolite.synthetic.worlds.shapes import box

SKIES = {
    "stereo/kitti12_000000/left.png": [(0.42, 0.02, 0.49, 0.17)],
    "stereo/kitti12_000020/left.png": [(0.385, 0.02, 0.44, 0.14)],
    "stereo/kitti12_000040/left.png": [(0.74, 0.02, 0.85, 0.1)],
    "stereo/kitti15_000005/left.png": [(0.372, 0.01, 0.415, 0.09)],
    "stereo/kitti15_000020/left.png": [(0.5, 0.01, 0.66, 0.1)],
    "stereo/kitti15_000046/left.png": [(0.53, 0.03, 0.76, 0.14), (0.11, 0.02, 0.24, 0.12)],
    "pose/coco/val/000000064523.jpg": [(0.05, 0.12, 0.95, 0.25)],
    "pose/coco/val/000000161799.jpg": [(0.02, 0.02, 0.28, 0.35), (0.52, 0.02, 0.98, 0.14)],
    "pose/coco/val/000000173057.jpg": [(0.02, 0.02, 0.3, 0.33), (0.68, 0.02, 0.98, 0.28)],
    "pose/coco/val/000000184324.jpg": [(0.33, 0.01, 0.6, 0.07)],
    "pose/coco/val/000000261888.jpg": [(0.3, 0.02, 0.9, 0.22)],
    "pose/coco/val/000000338304.jpg": [(0.12, 0.02, 0.45, 0.14)],
    "pose/coco/val/000000364557.jpg": [(0.4, 0.01, 0.98, 0.1)],
    "pose/coco/val/000000415748.jpg": [(0.25, 0.01, 0.65, 0.07)],
    "pose/coco/val/000000478721.jpg": [(0.4, 0.02, 0.55, 0.12)],
    "pose/coco/val/000000532481.jpg": [(0.55, 0.05, 0.95, 0.5)],
}
"""Model-labelled boxes of sky, as left, top, right and bottom in fractions of the picture."""
NO_SKY = [f"pose/coco/val/{number:012}.jpg" for number in (243204, 324614, 343937, 435205)]

CAMERA = Camera(fx=800, fy=800, cx=319.5, cy=239.5, size=(480, 640))


def reference_views():
    """Yield two views of each head scan and each mesh, as the picture, its truth and its camera."""
    rng = np.random.default_rng(0)
    for piece in _objects():
        floor, cube = piece.vertices[:, 1].min(), box()
        grounds = [
            Piece(vertices=cube.vertices * 20 + centre, faces=cube.faces, smooth=False, colour=0.7)
            for centre in ([0, floor - 20, 0], [0, 0, -22])
        ]
        for yaw in -0.4, 0.3:
            turn = rotation(yaw=yaw, pitch=np.pi - rng.uniform(0, 0.3))
            lamp = Lamp(position=rng.normal([0, 3, 4], [3, 0.5, 0.5]), radius=1, power=40)
            lighting = Lighting(lamps=(lamp,), up=(0, 1, 0))
            view = MeshScene([piece, *grounds]).render(CAMERA, -2.1 * turn[:, 2], turn, lighting)
            yield develop(view.light), view, CAMERA


def near_edges(view):
    """Mark the pixels within 3 of the object's outline, or of a step of 20 degrees on it."""
    edges = np.zeros(view.piece.shape, bool)
    for axis in 0, 1:
        own, beside = view.piece == 0, np.roll(view.piece, 1, axis) == 0
        cosines = (view.normals * np.roll(view.normals, 1, axis)).sum(axis=2)
        edges |= (own != beside) | (own & (cosines < np.cos(np.radians(20))))
    return cv2.distanceTransform(np.uint8(~edges), cv2.DIST_L2, 5) <= 3


def _objects():
    def fitted(vertices):
        return (vertices - (vertices.min(0) + vertices.max(0)) / 2) / np.ptp(vertices, axis=0).max()

    for folder in sorted(reference("face", "scans").iterdir()):
        scan = np.load(folder / "scan.npz")
        yield Piece(
            vertices=fitted(scan["vertices"]),
            faces=scan["triangles"],
            texture=np.float32(read_image(folder / "texture.jpg") / 255),
            uv=scan["uv"] * [1, -1] + [0, 1],
            gloss=0.02,
        )
    for path in sorted(reference("surface", "meshes").iterdir()):
        mesh, machined = read_mesh(path), path.stem.startswith(("abc", "wingnut"))
        vertices, colour = fitted(mesh.vertices), (0.75, 0.6, 0.5)
        yield Piece(vertices=vertices, faces=mesh.faces, smooth=not machined, colour=colour)
