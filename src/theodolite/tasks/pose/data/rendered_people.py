"""Render a random person as a cut-out, to be staged among others when a sample is made."""

import cv2
import numpy as np

from theodolite.geometry.camera import Camera
from theodolite.geometry.mesh import dots, unit
from theodolite.geometry.rotations import rotation
from theodolite.synthetic.people import random_person
from theodolite.synthetic.photography import develop
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene, Rendering, daylight
from theodolite.tasks.pose.data.subject import Subject

LENGTHS = (170, 250)
"""The range of a picture's longer side, in pixels."""
CLOSE_UPS = 0.28
"""The share of people who are shown down to the chest, the waist or the thighs."""
OUTLINE_POINTS = 160

_FACE_DIRECTIONS = unit(np.array([[0, 0, 1], [0.4, 0, 1], [-0.4, 0, 1], [1, 0, 0], [-1, 0, 0]]))
"""Which way the nose, the eyes and the ears look out from the head."""


def render_person(rng: np.random.Generator) -> Subject:
    """Someone dressed, posed and lit at random, seen from any side but mostly from the front."""
    person = random_person(rng)
    points, joints = np.vstack([piece.vertices[::5] for piece in person.pieces]), person.joints
    if rng.random() < CLOSE_UPS:
        neck, hips = joints[5:7, 1].mean(), joints[11:13, 1].mean()
        points = points[points[:, 1] > neck - rng.uniform(0.3, 1.4) * max(neck - hips, 0.3)]
    camera, position, world_from_camera = _frame(points, rng)
    lighting = _lighting(position, rng)
    scene = MeshScene([*person.pieces, *person.belongings])
    view = scene.render(camera, position, world_from_camera, lighting)

    seen = (joints - position) @ world_from_camera @ camera.matrix.T
    places = seen[:, :2] / seen[:, 2:]
    framed = ((places >= 0) & (places < np.array(view.piece.shape[::-1]))).all(1)
    outwards = _FACE_DIRECTIONS @ person.head.T
    present = np.ones(len(joints))
    present[:5] = dots(outwards, unit(position - joints[:5])) > -0.3
    pixels = np.argwhere((view.piece >= 0) & (view.piece < len(person.pieces)))[:, ::-1]
    return Subject(
        image=_cut_out(view, rng),
        joints=np.column_stack([places, framed]),
        present=present * framed,
        outline=np.vstack(
            [cv2.convexHull(pixels.astype(np.int32))[:, 0], rng.choice(pixels, OUTLINE_POINTS)]
        ),
        area=len(pixels),
    )


def _frame(points: np.ndarray, rng: np.random.Generator) -> tuple[Camera, np.ndarray, np.ndarray]:
    """A camera whose picture just holds the points, its position, and its `world_from_camera`."""
    yaw = rng.normal(0, 0.9) if rng.random() < 0.5 else rng.uniform(-np.pi, np.pi)
    pitch = rng.normal(0.12, 0.35 if rng.random() < 0.2 else 0.15)
    world_from_camera = rotation(yaw=yaw, pitch=np.pi - pitch)
    middle = (points.min(0) + points.max(0)) / 2
    position = middle - world_from_camera[:, 2] * 1.7 * 6 ** rng.random()
    seen = (points - position) @ world_from_camera
    flat = seen[:, :2] / seen[:, 2:]
    focal = rng.uniform(*LENGTHS) / np.ptp(flat, axis=0).max()
    margin = 10
    width, height = (focal * np.ptp(flat, axis=0) + 2 * margin).astype(int)
    cx, cy = margin - focal * flat.min(0)
    return (
        Camera(fx=focal, fy=focal, cx=cx, cy=cy, size=(height, width)),
        position,
        world_from_camera,
    )


def _lighting(camera_position: np.ndarray, rng: np.random.Generator) -> Lighting:
    """Daylight, or a room's lamp or a flash."""
    up = np.array([0, 1.0, 0])
    if rng.random() < 0.6:
        return daylight(rng, up=up)
    towards = unit(np.array([camera_position]))[0]
    place = 4 * towards + rng.normal([0, 2, 0], 2) * rng.random()
    lamp = Lamp(position=place, radius=rng.uniform(0.05, 1.5), power=rng.uniform(5, 40))
    walls = np.array([1.0, 0.9, 0.75]) ** rng.uniform(0, 2)
    return Lighting(lamps=(lamp,), up=up, zenith=walls, horizon=0.7 * walls)


def _cut_out(view: Rendering, rng: np.random.Generator) -> np.ndarray:
    """(H, W, 4) uint8, exposed for the sky and the person together, as a camera would."""
    # No sky is so dark that the person is burnt out for its sake.
    solid = view.coverage[..., None] > 0
    light = np.where(solid, view.light, np.maximum(view.light, view.light[solid[..., 0]].mean()))
    colours = develop(light ** rng.uniform(1, 1.4), grey=rng.uniform(0.12, 0.42))
    # An outline's pixels hold some sky, which would show as a halo at their true coverage.
    alpha = cv2.convertScaleAbs(view.coverage**2, alpha=255)
    return np.dstack([cv2.multiply(colours, cv2.merge([alpha] * 3), scale=1 / 255), alpha])
