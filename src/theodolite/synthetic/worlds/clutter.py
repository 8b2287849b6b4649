"""Scenes for learning to match two views: varied textures, thin parts and many occlusions."""

from dataclasses import replace
from functools import partial

import numpy as np

from theodolite.geometry.camera import Camera
from theodolite.synthetic.tracing import Lighting, MeshScene, daylight
from theodolite.synthetic.worlds import shapes
from theodolite.synthetic.worlds.builder import Builder
from theodolite.synthetic.worlds.outdoors import STREET_EXTENT, outdoors
from theodolite.synthetic.worlds.rooms import room
from theodolite.synthetic.worlds.world import World, wide_shot


def cluttered_scene(
    rng: np.random.Generator, camera: Camera
) -> tuple[MeshScene, Lighting, np.ndarray, np.ndarray]:
    """Make a room, a street or a bare wall, with objects floating in the camera's view.

    Returns:
        The scene, its lighting, the camera's position and its `world_from_camera` rotation.
    """
    builder, kind = Builder(rng, faces=True), rng.random()
    if kind < 0.8:
        lighting, extent = room(builder) if kind < 0.45 else (outdoors(builder), STREET_EXTENT)
        # Without targets to aim at, the camera tends to look along the street, as from a car.
        shot = partial(wide_shot, extent, builder.targets if builder.chance(0.5) else [])
        world = World(scene=MeshScene(builder.pieces), lighting=lighting, shots=[shot])
        position, rotation, _ = world.place_camera(rng, camera)
        scene, count = world.scene, rng.integers(2, 20)
    else:
        pitch, yaw = rng.normal(0, 0.25, 2)
        with builder.at(0, 0, rng.uniform(3, 8), pitch=pitch, yaw=yaw):
            builder.add(shapes.box(), builder.material("print"), (0, 0, 0), (80, 80, 0.1))
        lighting, position, rotation = daylight(rng), np.zeros(3), np.eye(3)
        scene, count = MeshScene(builder.pieces), rng.integers(12, 50)

    coarse = camera.resized((24, 32))
    depth = scene.visible(coarse, position, rotation)[1].clip(max=25)
    _retexture(builder, share=rng.uniform(0.5, 1), distance=float(np.median(depth)))
    for point in rng.choice(coarse.unproject(depth).reshape(-1, 3), count):
        point = point * rng.uniform(0.5, 1)
        pitch, yaw, roll = rng.normal([0, np.arctan2(rotation[0, 2], rotation[2, 2]), 0], 0.5)
        with builder.at(*position + rotation @ point, pitch=pitch, yaw=yaw, roll=roll):
            _floating_object(builder, point[2])
    return MeshScene(builder.pieces), lighting, position, rotation


def _retexture(builder: Builder, *, share: float, distance: float) -> None:
    """Give a `share` of the pieces a random texture, at a scale that suits the viewing distance."""
    rng, textures = builder.rng, builder.textures
    for index in np.flatnonzero(rng.random(len(builder.pieces)) < share):
        piece, texture = builder.pieces[index], textures[rng.integers(len(textures))]
        uv = piece.vertices / (distance * _log_uniform(rng, 0.15, 0.9))
        builder.pieces[index] = replace(piece, colour=1.0, texture=texture, uv=uv, glow=0.0)


def _floating_object(builder: Builder, distance: float) -> None:
    """Add a solid, a cluster of balls, a few thin rods, a card, foliage or a fence."""
    rng, origin = builder.rng, np.zeros(3)
    size = distance * _log_uniform(rng, 0.05, 0.25) * np.exp(rng.normal(0, 0.4, 3))
    material = replace(builder.material("print"), period=distance * _log_uniform(rng, 0.12, 0.9))
    if builder.chance(0.15):
        material = replace(material, gloss=_log_uniform(rng, 0.03, 0.4))
    match rng.choice(6, p=[0.42, 0.15, 0.17, 0.1, 0.09, 0.07]):
        case 0:
            solids = [shapes.box(), shapes.box(), shapes.ball(), shapes.cylinder()]
            builder.add(solids[rng.integers(len(solids))], material, origin, size)
        case 1:
            for centre in rng.normal(0, size / 4, (rng.integers(3, 10), 3)):
                builder.add(shapes.ball(2), material, centre, size * rng.uniform(0.25, 0.8, 3))
        case 2:
            for x, y, z in rng.normal(0, size / 4, (rng.integers(1, 6), 3)):
                thickness = distance * _log_uniform(rng, 0.004, 0.024)
                with builder.at(x, y, z, pitch=rng.normal(0, 0.4), roll=rng.normal(0, 0.4)):
                    rod = thickness, size[1] * rng.uniform(1, 3), thickness
                    builder.add(shapes.cylinder(), material, origin, rod)
        case 3:
            builder.add(shapes.cutout(rng), material, origin, 1.6 * size)
        case 4:
            foliage = shapes.leaves(rng, int(rng.integers(40, 400)), rng.uniform(0.05, 0.2))
            builder.add(foliage, material, origin, 1.6 * size)
        case _:
            for axis in np.eye(3)[: rng.integers(1, 3)]:
                bars = rng.integers(2, 10)
                bar = 1.6 * size * np.where(axis, rng.uniform(0.1, 0.5) / bars, (1, 1, 0.01))
                for step in np.linspace(-0.8, 0.8, bars):
                    builder.add(shapes.box(), material, step * size * axis, bar)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())
