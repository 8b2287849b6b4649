"""Random worlds, and the placement of cameras in them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from theodolite.geometry.camera import Camera, Size
from theodolite.geometry.rotations import rotation
from theodolite.synthetic.people import random_person
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene, Rendering
from theodolite.synthetic.worlds.builder import Builder
from theodolite.synthetic.worlds.outdoors import STREET_EXTENT, outdoors
from theodolite.synthetic.worlds.rooms import room, still_life

Shot = Callable[[np.random.Generator, float], tuple[np.ndarray, np.ndarray]]
"""Draws a camera position and a target, given the picture's width at a distance of 1 m."""

_MAX_TRIES = 12


@dataclass(frozen=True, kw_only=True)
class World:
    """A scene with its lighting, and the places from which it is worth viewing.

    Building a world costs about as much as rendering it, so render several views of each.
    """

    scene: MeshScene
    lighting: Lighting
    shots: list[Shot]
    fov: tuple[float, float] = (66, 20)
    """The mean and the standard deviation of a view's field of view, in degrees."""
    has_sky: bool = False
    """Whether a ray that hits nothing sees the sky. If not, it sees a plain background."""

    def view(self, rng: np.random.Generator, size: Size) -> tuple[Rendering, Camera]:
        """Render from a random viewpoint, with a field of view of 20 to 115 degrees."""
        fov = np.radians(np.clip(rng.normal(*self.fov), 20, 115))
        focal, (height, width) = max(size) / (2 * np.tan(fov / 2)), size
        camera = Camera(fx=focal, fy=focal, cx=(width - 1) / 2, cy=(height - 1) / 2, size=size)
        position, axes, distance = self.place_camera(rng, camera)
        lighting = self.lighting
        if rng.random() < 0.1:
            power = rng.uniform(0.2, 1) * distance**2
            flash = Lamp(position=position - 0.1 * axes[:, 1], radius=0.02, power=power)
            lighting = replace(lighting, lamps=(*lighting.lamps, flash))
        return self.scene.render(camera, position, axes, lighting), camera

    def place_camera(
        self, rng: np.random.Generator, camera: Camera
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Draw a viewpoint that shows several objects and has nothing right in front of it.

        Returns:
            The camera's position, its `world_from_camera` rotation, and its target's distance.
        """
        assert camera.size is not None
        span = max(camera.size) / camera.fx
        for _ in range(_MAX_TRIES):
            position, target = self.shots[rng.integers(len(self.shots))](rng, span)
            axes, distance = _aim(target - position, rng), float(np.linalg.norm(target - position))
            piece, depth = self.scene.visible(camera.resized((12, 16)), position, axes)
            if (depth < 0.3 * min(distance, 3)).mean() < 0.05 and len(np.unique(piece)) > 5:
                break
        return position, axes, distance


def random_world(rng: np.random.Generator, *, people: float = 0.0, faces: bool = True) -> World:
    """Make a random room, still life or outdoor scene.

    Args:
        rng: the random generator.
        people: the probability that a room or street has people. They need the `face` extra.
        faces: whether textures may be photos of people.
    """
    builder, kind = Builder(rng, faces=faces), rng.random()
    shots: list[Shot]
    if kind < 0.2:
        lighting, middle = still_life(builder)
        return World(
            scene=MeshScene(builder.pieces),
            lighting=lighting,
            shots=[partial(close_up, middle, 0.9, (0.1, 1.3), 0.0)],
        )
    if kind < 0.78:
        lighting, extent = room(builder)
    else:
        lighting, extent = outdoors(builder), STREET_EXTENT
    shots = [partial(wide_shot, extent, builder.targets)] * 2
    for _ in range(rng.integers(1, 3) * builder.chance(people)):
        person, yaw = random_person(rng), rng.uniform(0, 7)
        x, z = rng.uniform(-0.2, 0.2, 2) * extent[::2]
        with builder.at(x, -min(p.vertices[:, 1].min() for p in person.pieces), z, yaw=yaw):
            builder.add_pieces([*person.pieces, *person.belongings])
            nose, chest = builder.to_world([person.joints[0], person.joints[5:13].mean(axis=0)])
        framings = (nose, 0.5), (nose - [0, 0.2, 0], 1.2), (chest, 2.3)
        shots += [partial(close_up, *framing, (-0.15, 0.35), yaw) for framing in framings]
    scene = MeshScene(builder.pieces)
    return World(scene=scene, lighting=lighting, shots=shots, has_sky=kind >= 0.78)


def wide_shot(
    extent: np.ndarray, targets: list[np.ndarray], rng: np.random.Generator, span: float
) -> tuple[np.ndarray, np.ndarray]:
    """A `Shot` from anywhere within `extent`, mostly at eye level, and often of a target."""
    position, target = rng.uniform(-0.45, 0.45, (2, 3)) * extent
    position[1] = rng.normal(1.45, 0.2) if rng.random() < 0.75 else rng.uniform(0.2, 2.2)
    target[1] = rng.normal(1, 0.45)
    if targets and rng.random() < 0.6:
        target = targets[rng.integers(len(targets))] + rng.normal([0, 0.2, 0], 0.25)
    return position, target


def close_up(
    subject: np.ndarray,
    width: float,
    elevations: tuple[float, float],
    yaw: float,
    rng: np.random.Generator,
    span: float,
    spread: float = 0.8,
) -> tuple[np.ndarray, np.ndarray]:
    """A `Shot` of `subject` from about `yaw`, in which the picture is about `width` metres wide."""
    towards = rotation(yaw=rng.normal(yaw, spread), pitch=-rng.uniform(*elevations))[:, 2]
    distance = width * (0.15 + np.exp(rng.normal(0, 0.3)) / span)
    return subject + distance * towards, subject + rng.normal(0, 0.07 * width, 3)


def _aim(direction: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The `world_from_camera` of a camera that looks in `direction`. It is usually level."""
    x, y, z = direction
    roll = rng.normal(0, rng.choice([0.03, 0.2, 1.5], p=[0.75, 0.2, 0.05]))
    return rotation(yaw=np.arctan2(x, z), pitch=-np.arctan2(y, np.hypot(x, z)), roll=np.pi + roll)
