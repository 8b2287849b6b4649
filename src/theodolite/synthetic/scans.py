"""Rendered RGB-D sequences with exact poses and the faults of a real depth camera."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from theodolite.geometry import se3
from theodolite.geometry.camera import Camera, Size
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.rotations import rotation
from theodolite.synthetic.photography import develop
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene
from theodolite.synthetic.worlds import shapes
from theodolite.synthetic.worlds.builder import Builder
from theodolite.synthetic.worlds.rooms import room

DISPARITY_STEP = 0.0029
"""The step of a Kinect's inverse depth, in 1 / metres: 1/8 px at 580 px and 7.5 cm."""


@dataclass(frozen=True, kw_only=True, eq=False)
class RenderedScan:
    """A scene and the path of a hand-held camera through it. The world's y axis is up."""

    scene: MeshScene
    lighting: Lighting
    camera: Camera
    poses: np.ndarray
    """(N, 4, 4) world from camera."""
    volume: float | None = None
    """Of the object in the middle, if there is one, in cubic metres."""

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each frame's uint8 RGB picture and its uint16 depth in millimetres."""
        for number, pose in enumerate(self.poses):
            rng = np.random.default_rng(number)
            view = self.scene.render(self.camera, pose[:3, 3], pose[:3, :3], self.lighting)
            colour = develop(view.light) + rng.normal(0, 2, view.light.shape)
            depth = measure_depth(view.depth, view.normals, self.camera, rng)
            yield colour.clip(0, 255).astype(np.uint8), depth


def room_loop(seed: int, frames: int, size: Size = (240, 320)) -> RenderedScan:
    """A walk once around a furnished room, looking across it, that ends where it began."""
    rng = np.random.default_rng(seed)
    builder = Builder(rng, faces=False)
    lighting, extent = room(builder, cleared=True)
    angles = np.linspace(0, 2 * np.pi, frames, endpoint=False)
    circle = np.column_stack([np.sin(angles), np.zeros(frames), np.cos(angles)])
    positions = [0, 1.45, 0] - 0.12 * extent * circle
    targets = [0, 0.7, 0] + 0.4 * extent * circle
    return RenderedScan(
        scene=MeshScene(builder.pieces),
        lighting=lighting,
        camera=_camera(size),
        poses=_hand_held(positions, targets, rng),
    )


def object_orbit(seed: int, frames: int, size: Size = (240, 320)) -> RenderedScan:
    """A circle around an object 20 cm across that stands on a table, from half a metre away."""
    rng = np.random.default_rng(seed)
    builder = Builder(rng, faces=False)
    builder.block(builder.material("wood"), (0, -0.04, 0), (1.2, 0.04, 0.9))
    builder.add(shapes.lump(rng), builder.material("print"), (0, 0, 0), (0.22, 0.3, 0.18))
    # The lower half is pressed flat onto the table.
    lump = builder.pieces[-1]
    builder.pieces[-1] = lump = replace(lump, vertices=np.maximum(lump.vertices, [-1, 0, -1]))
    angles = np.linspace(0, 2 * np.pi, frames, endpoint=False)
    heights = 0.33 + 0.06 * np.sin(2 * angles)
    positions = np.column_stack([0.42 * np.sin(angles), heights, 0.42 * np.cos(angles)])
    lamp = Lamp(position=(1, 2, 0.5), radius=0.4, power=(4, 4, 4))
    return RenderedScan(
        scene=MeshScene(builder.pieces),
        lighting=Lighting(lamps=(lamp,), up=(0, 1, 0)),
        camera=_camera(size),
        poses=_hand_held(positions, np.tile([0, 0.05, 0], (frames, 1)), rng),
        volume=abs(Mesh(vertices=lump.vertices, faces=lump.faces).signed_volume()),
    )


def measure_depth(
    depth: np.ndarray, normals: np.ndarray, camera: Camera, rng: np.random.Generator
) -> np.ndarray:
    """What a structured-light camera reports for exact depth, in uint16 millimetres.

    Outlines are ragged, the noise is correlated over a few pixels, disparity is quantised, and
    surfaces at a grazing angle or beyond 8 m give no reading.
    """
    height, width = depth.shape

    def noise() -> np.ndarray:
        coarse = rng.standard_normal((height // 3, width // 3), np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    rays = camera.unproject(np.ones(depth.shape, np.float32))
    facing = np.abs(np.sum(rays * normals, axis=2)) / np.linalg.norm(rays, axis=2)
    exact = np.where(facing > 0.15, 1 / depth, 0).astype(np.float32)
    y, x = np.indices(depth.shape, np.float32)
    inverse = cv2.remap(exact, x + 0.4 * noise(), y + 0.4 * noise(), cv2.INTER_NEAREST)
    measured = np.rint(inverse / DISPARITY_STEP + 0.5 * noise()) * DISPARITY_STEP
    return np.where(inverse > 1 / 8, np.rint(1000 / np.maximum(measured, 0.1)), 0).astype(np.uint16)


def _camera(size: Size) -> Camera:
    return Camera(fx=540, fy=540, cx=319.5, cy=239.5, size=(480, 640)).resized(size)


def _hand_held(positions: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Poses that look from `positions` at `targets`, with the sway of a hand."""
    phases = np.linspace(0, 2 * np.pi, len(positions), endpoint=False)[:, None]
    sway = np.sum([np.sin(n * phases + rng.uniform(0, 7, 6)) / n**0.5 for n in (3, 7, 13, 22)], 0)
    poses = []
    for position, (x, y, z), motion in zip(positions, targets - positions, sway, strict=True):
        aim = rotation(yaw=np.arctan2(x, z), pitch=-np.arctan2(y, np.hypot(x, z)), roll=np.pi)
        distance = np.linalg.norm([x, y, z])
        shake = se3.from_vector(motion * np.repeat([0.015 * distance, 0.04], 3))
        poses.append(se3.compose(aim, position) @ shake)
    return np.array(poses)
