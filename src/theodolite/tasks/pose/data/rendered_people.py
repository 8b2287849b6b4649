"""Render a random person as an RGBA cut-out, which augmentation pastes onto a background."""

import cv2
import numpy as np

from theodolite.geometry.camera import Camera
from theodolite.geometry.mesh import dots, unit
from theodolite.geometry.rotations import rotation
from theodolite.synthetic.people import random_person
from theodolite.synthetic.photography import develop
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene, Rendering, daylight
from theodolite.tasks.pose.data.person import LabelledPerson
from theodolite.tasks.pose.skeleton import WITH_FEET

IMAGE_SIDES = (170, 250)
"""The range of the image's longer side, in pixels."""
CLOSE_UP_SHARE = 0.25
"""The fraction of people who are shown only down to the chest, the waist or the thighs."""
OUTLINE_POINTS = 160

_FACE_DIRECTIONS = unit(np.array([[0, 0, 1], [0.4, 0, 1], [-0.4, 0, 1], [1, 0, 0], [-1, 0, 0]]))
"""The outward directions of the nose, the eyes and the ears, in the head's frame."""


def render_person(rng: np.random.Generator) -> LabelledPerson:
    """Render a person with random clothes, pose and lighting."""
    person = random_person(rng)
    points = np.vstack([piece.vertices[::5] for piece in person.pieces])
    joints = np.vstack([person.joints, person.feet])
    if rng.random() < CLOSE_UP_SHARE and person.activity != "tumbling":
        neck, hips = joints[5:7, 1].mean(), joints[11:13, 1].mean()
        points = points[points[:, 1] > neck - rng.uniform(0.3, 1.4) * max(neck - hips, 0.3)]
    camera, position, world_from_camera = _random_camera(points, person.activity, rng)
    lighting = _random_lighting(position, rng)
    scene = MeshScene([*person.pieces, *person.belongings])
    view = scene.render(camera, position, world_from_camera, lighting)

    seen = (joints - position) @ world_from_camera @ camera.matrix.T
    projected = seen[:, :2] / seen[:, 2:]
    in_frame = ((projected >= 0) & (projected < np.array(view.piece.shape[::-1]))).all(1)
    outwards = _FACE_DIRECTIONS @ person.head.T
    present = np.ones(len(joints))
    present[:5] = dots(outwards, unit(position - joints[:5])) > -0.3
    pixels = np.argwhere((view.piece >= 0) & (view.piece < len(person.pieces)))[:, ::-1]
    return LabelledPerson(
        image=_cut_out(view, rng),
        joints=np.column_stack([projected, in_frame]),
        present=present * in_frame,
        outline=np.vstack(
            [cv2.convexHull(pixels.astype(np.int32))[:, 0], rng.choice(pixels, OUTLINE_POINTS)]
        ),
        area=len(pixels),
        skeleton=WITH_FEET,
    )


def _random_camera(
    points: np.ndarray, activity: str, rng: np.random.Generator
) -> tuple[Camera, np.ndarray, np.ndarray]:
    """Choose a camera that just frames the points. Also return its position and its rotation.

    Most people face it. Those who move are often seen from the side or from behind.
    """
    yaw = rng.normal(0, 0.9) if rng.random() < 0.5 else rng.uniform(-np.pi, np.pi)
    if activity in ("walking", "running", "tumbling") and rng.random() < 0.5:
        yaw = rng.normal(rng.choice([-0.5, 0.5, 1], p=[0.4, 0.4, 0.2]) * np.pi, 0.25)
    pitch = rng.normal(0.12, 0.35 if rng.random() < 0.2 else 0.15)
    world_from_camera = rotation(yaw=yaw, pitch=np.pi - pitch)
    middle = (points.min(0) + points.max(0)) / 2
    position = middle - world_from_camera[:, 2] * 1.7 * 6 ** rng.random()
    seen = (points - position) @ world_from_camera
    flat = seen[:, :2] / seen[:, 2:]
    focal = rng.uniform(*IMAGE_SIDES) / np.ptp(flat, axis=0).max()
    margin = 10
    width, height = (focal * np.ptp(flat, axis=0) + 2 * margin).astype(int)
    cx, cy = margin - focal * flat.min(0)
    camera = Camera(fx=focal, fy=focal, cx=cx, cy=cy, size=(height, width))
    return camera, position, world_from_camera


def _random_lighting(camera_position: np.ndarray, rng: np.random.Generator) -> Lighting:
    """Choose daylight, or a lamp in a room, or a flash."""
    up = np.array([0, 1.0, 0])
    if rng.random() < 0.6:
        return daylight(rng, up=up)
    towards = unit(np.array([camera_position]))[0]
    place = 4 * towards + rng.normal([0, 2, 0], 2) * rng.random()
    lamp = Lamp(position=place, radius=rng.uniform(0.05, 1.5), power=rng.uniform(5, 40))
    walls = np.array([1.0, 0.9, 0.75]) ** rng.uniform(0, 2)
    return Lighting(lamps=(lamp,), up=up, zenith=walls, horizon=0.7 * walls)


def _cut_out(view: Rendering, rng: np.random.Generator) -> np.ndarray:
    """Develop a view into (H, W, 4) uint8 RGBA, exposed for the sky and the person together."""
    # Brighten a dark sky, so that auto-exposure does not overexpose the person.
    solid = view.coverage[..., None] > 0
    light = np.where(solid, view.light, np.maximum(view.light, view.light[solid[..., 0]].mean()))
    colours = develop(light ** rng.uniform(1, 1.4), grey=rng.uniform(0.12, 0.42))
    # Edge pixels contain some sky. Squaring their coverage keeps it from showing as a halo.
    alpha = cv2.convertScaleAbs(view.coverage**2, alpha=255)
    return np.dstack([cv2.multiply(colours, cv2.merge([alpha] * 3), scale=1 / 255), alpha])
