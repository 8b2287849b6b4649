"""A world, and the photographer who walks about in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from theodolite.geometry.camera import Camera, Size
from theodolite.geometry.rotations import rotation
from theodolite.synthetic.people import random_person
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene, Rendering
from theodolite.synthetic.worlds.outdoors import outdoors
from theodolite.synthetic.worlds.rooms import room, still_life
from theodolite.synthetic.worlds.site import Site

Shot = Callable[[np.random.Generator, float], tuple[np.ndarray, np.ndarray]]
"""From the picture's width at a metre's distance, where to stand and what to aim at."""

_MOST_TRIES = 12


@dataclass(frozen=True, kw_only=True)
class World:
    """Building one takes about as long as a view of it, so take a few."""

    scene: MeshScene
    lighting: Lighting
    shots: list[Shot]

    def view(self, rng: np.random.Generator, size: Size) -> tuple[Rendering, Camera]:
        """A picture through a lens of 20 to 115 degrees, with nothing right in front of it."""
        fov = np.radians(np.clip(rng.normal(66, 20), 20, 115))
        span = 2 * np.tan(fov / 2)
        focal, (height, width) = max(size) / span, size
        camera = Camera(fx=focal, fy=focal, cx=(width - 1) / 2, cy=(height - 1) / 2, size=size)
        for _ in range(_MOST_TRIES):
            position, target = self.shots[rng.integers(len(self.shots))](rng, span)
            turn = _aim(target - position, rng)
            glance = self.scene.look(camera.resized((12, 16)), position, turn)
            near = glance.depth < 0.3 * min(float(np.linalg.norm(target - position)), 3)
            if near.mean() < 0.05 and len(np.unique(glance.piece)) > 5:
                break
        lighting = self.lighting
        if rng.random() < 0.1:
            power = rng.uniform(0.2, 1) * np.square(target - position).sum()
            flash = Lamp(position=position - 0.1 * turn[:, 1], radius=0.02, power=power)
            lighting = replace(lighting, lamps=(*lighting.lamps, flash))
        return self.scene.render(camera, position, turn, lighting), camera


def random_world(rng: np.random.Generator, *, people: float = 0.0, faces: bool = True) -> World:
    """A room, a still life or a street.

    Args:
        people: the share of worlds that have some. They need the `face` extra.
        faces: whether the pictures on its walls may show any.
    """
    site, kind = Site(rng, faces=faces), rng.random()
    shots: list[Shot]
    if kind < 0.2:
        lighting, middle = still_life(site)
        return World(
            scene=MeshScene(site.pieces),
            lighting=lighting,
            shots=[partial(_close_up, middle, 0.9, (0.1, 1.3), 0.0)],
        )
    if kind < 0.78:
        lighting, extent = room(site)
    else:
        lighting, extent = outdoors(site), np.array([6, 3, 30])
    shots = [partial(_stroll, extent, site.sights)] * 2
    for _ in range(rng.integers(1, 3) * site.chance(people)):
        person, yaw = random_person(rng), rng.uniform(0, 7)
        x, z = rng.uniform(-0.2, 0.2, 2) * extent[::2]
        with site.at(x, -min(p.vertices[:, 1].min() for p in person.pieces), z, yaw=yaw):
            site.adopt([*person.pieces, *person.belongings])
            nose, chest = site.locate([person.joints[0], person.joints[5:13].mean(axis=0)])
        framings = (nose, 0.5), (nose - [0, 0.2, 0], 1.2), (chest, 2.3)
        shots += [partial(_close_up, *framing, (-0.15, 0.35), yaw) for framing in framings]
    return World(scene=MeshScene(site.pieces), lighting=lighting, shots=shots)


def _stroll(
    extent: np.ndarray, sights: list[np.ndarray], rng: np.random.Generator, span: float
) -> tuple[np.ndarray, np.ndarray]:
    """From anywhere: mostly at eye level, or else as low as a robot or as high as the ceiling."""
    position, target = rng.uniform(-0.45, 0.45, (2, 3)) * extent
    position[1] = rng.normal(1.45, 0.2) if rng.random() < 0.75 else rng.uniform(0.2, 2.2)
    target[1] = rng.normal(1, 0.45)
    if sights and rng.random() < 0.6:
        target = sights[rng.integers(len(sights))] + rng.normal([0, 0.2, 0], 0.25)
    return position, target


def _close_up(
    subject: np.ndarray,
    width: float,
    elevations: tuple[float, float],
    yaw: float,
    rng: np.random.Generator,
    span: float,
) -> tuple[np.ndarray, np.ndarray]:
    """From about `yaw`, and from so far that the picture is about `width` across."""
    towards = rotation(yaw=rng.normal(yaw, 0.8), pitch=-rng.uniform(*elevations))[:, 2]
    distance = width * (0.15 + np.exp(rng.normal(0, 0.3)) / span)
    return subject + distance * towards, subject + rng.normal(0, 0.07 * width, 3)


def _aim(direction: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The `world_from_camera` of a camera that is held about level, or now and then anyhow."""
    x, y, z = direction
    roll = rng.normal(0, rng.choice([0.03, 0.2, 1.5], p=[0.75, 0.2, 0.05]))
    return rotation(yaw=np.arctan2(x, z), pitch=-np.arctan2(y, np.hypot(x, z)), roll=np.pi + roll)
