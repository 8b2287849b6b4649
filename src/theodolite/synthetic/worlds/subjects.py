"""Worlds around one subject, as people photograph it: a product, a person or a house front."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from theodolite.synthetic.people import random_person
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene, Piece, daylight
from theodolite.synthetic.worlds import sculptures, shapes
from theodolite.synthetic.worlds.builder import Builder, Finish, Material
from theodolite.synthetic.worlds.outdoors import fixture, outdoors, tree
from theodolite.synthetic.worlds.props import plant, prop
from theodolite.synthetic.worlds.rooms import room
from theodolite.synthetic.worlds.world import Shot, World, close_up

_TELEPHOTO = 42, 13
"""The mean and the standard deviation of the field of view, in degrees."""


def product_world(rng: np.random.Generator) -> World:
    """A few objects of about 0.4 m on a plain ground. Some are carved, and some only printed."""
    builder = Builder(rng, faces=True)
    lighting = _studio(builder, floor=0.0)
    for number in range(rng.choice([1, 1, 1, 2, 3])):
        x, z = rng.normal(0, 0.25, 2) * (number > 0)
        with builder.at(x, 0, z, yaw=rng.normal(0, 0.6)):
            _product(builder, rng.uniform(0.3, 0.45) / (1 + number / 2))
    shot = partial(close_up, np.array([0, 0.17, 0]), 0.62, (0.0, 0.8), 0.0)
    return World(scene=MeshScene(builder.pieces), lighting=lighting, shots=[shot], fov=_TELEPHOTO)


def gallery_world(rng: np.random.Generator) -> World:
    """Sculptures and carved panels in plain colours, which fill the picture with shaded relief."""
    builder = Builder(rng, faces=True)
    lighting = _studio(builder, floor=0.0)
    if builder.chance(0.7):  # One lamp at the side shows relief best.
        position = rng.uniform([-3, 0.7, 0.8], [3, 2.5, 2.2])
        lighting = replace(lighting, lamps=(replace(lighting.lamps[0], position=position),))

    def finish(*others: Finish) -> Material:
        paints: list[Finish] = ["paint"] * 6
        material = builder.material(*paints, *others)
        return replace(material, colour=material.colour.clip(0.3, 0.8))

    if backdrop := builder.chance(0.55):
        with builder.at(0, 0, -0.25, yaw=rng.normal(0, 0.3), pitch=-rng.uniform(0, 0.5)):
            for x in -0.3, 0.3:
                if builder.chance(0.75):
                    builder.stand(sculptures.panel(rng), finish(), (x, 0, 0), (0.58, 0.58, 0.58))
                else:
                    builder.block(_poster(builder, 0.5), (x, 0, 0), (0.58, 0.58, 0.02))
    count = rng.integers(0, 3) if backdrop else rng.integers(1, 5)
    for x in 0.24 * (np.arange(count) - (count - 1) / 2):
        shape, sides = sculptures.random_sculpture(rng), 0.42 * np.exp(rng.normal(0, 0.1, 3))
        with builder.at(x, 0, rng.normal(0, 0.08), yaw=rng.normal(0, 0.8)):
            centre = 0, -shape.vertices[:, 1].min() * sides[1] / 2, 0
            builder.add(shape, finish("wood", "cloth", "print"), centre, sides)
    width = 0.62 if backdrop else 0.4 + 0.08 * count
    shot = partial(close_up, np.array([0, 0.2, 0]), width, (-0.05, 0.5), 0.0, spread=0.4)
    return World(scene=MeshScene(builder.pieces), lighting=lighting, shots=[shot], fov=_TELEPHOTO)


def portrait_world(rng: np.random.Generator) -> World:
    """A person in a studio, a room or a street. Some are statues. It needs the `face` extra."""
    builder, person, kind = Builder(rng, faces=True), random_person(rng), rng.random()
    pieces = [*person.pieces, *person.belongings]
    if builder.chance(0.12):
        clay = builder.colour(0.6)
        pieces = [replace(piece, colour=clay, texture=None) for piece in pieces]
    x, _, z = person.head[:, 2]
    with builder.at(0, -min(p.vertices[:, 1].min() for p in pieces), 0, yaw=-np.arctan2(x, z)):
        builder.add_pieces([_wrinkled(piece, rng) for piece in pieces])
        head = builder.to_world(person.joints[:5].mean(axis=0))
    if kind < 0.55:
        lighting = _studio(builder, floor=head[1])
    else:
        lighting = room(builder, cleared=True)[0] if kind < 0.8 else outdoors(builder)
    framings = (0.0, 0.36), (0.02, 0.45), (0.08, 0.6), (0.25, 1.1)
    shots: list[Shot] = [
        partial(close_up, head - [0, drop, 0], width, (-0.12, 0.2), 0.0, spread=0.45)
        for drop, width in framings
    ]
    return World(
        scene=MeshScene(builder.pieces),
        lighting=lighting,
        shots=shots,
        fov=_TELEPHOTO,
        has_sky=kind >= 0.8,
    )


def facade_world(rng: np.random.Generator) -> World:
    """A few house fronts with recessed windows, among trees."""
    builder = Builder(rng, faces=False)
    ground = replace(builder.material("leaf", "stone", "cloth"), period=rng.uniform(1, 6))
    builder.block(ground, (0, -0.1, 0), (900, 0.1, 900))
    height = _house_front(builder, 12)
    for side in -1, 1:
        if builder.chance(0.5):
            x = side * (12 + rng.exponential(2))
            with builder.at(x, 0, rng.normal(0, 1.5), yaw=rng.normal(0, 0.2)):
                _house_front(builder, 12)
    for _ in range(rng.poisson(3)):
        with builder.at(rng.choice([-1, 1]) * rng.uniform(5, 22), 0, rng.normal(0, 6)):
            tree(builder)
    for _ in range(rng.poisson(5)):
        with builder.at(rng.normal(0, 5), 0, rng.uniform(1, 4)):
            fixture(builder, town=True)

    def shot(rng: np.random.Generator, span: float) -> tuple[np.ndarray, np.ndarray]:
        distance, yaw = 2 + rng.uniform(5, 26) / span, rng.normal(0, 0.5)
        position = np.array([distance * np.sin(yaw), rng.uniform(1, 3), distance * np.cos(yaw)])
        return position, np.array([rng.normal(0, 2), height * rng.uniform(0.3, 0.9), 0])

    lighting = replace(daylight(rng, up=(0, 1, 0)), ambient=np.full(3, rng.uniform(0.15, 0.5)))
    scene = MeshScene(builder.pieces)
    return World(scene=scene, lighting=lighting, shots=[shot], fov=(55, 15), has_sky=True)


def _studio(builder: Builder, *, floor: float) -> Lighting:
    """Add a ground and a wall, or a seamless sweep. Light what is at the height `floor`."""
    rng, material = builder.rng, builder.material("paint", "paint", "paint", "cloth", "wood")
    if builder.chance(0.4):
        material = Material(colour=np.full(3, rng.choice([0.08, 0.5, 0.95, 0.95])))
    if builder.chance(0.5):
        sweep = np.linspace(1, -1, 60).clip(0)[:, None] ** 3 + np.zeros(2)
        builder.add(shapes.relief(sweep), material, (0, 0, -0.5), (30, 12, 8))
    else:
        builder.block(material, (0, -0.1, 0), (90, 0.1, 90))
        wall = material if builder.chance(0.5) else builder.material("paint", "stone", "print")
        builder.block(wall, (0, 0, -rng.uniform(0.7, 3)), (90, 9, 0.1))
    lamps = tuple(
        Lamp(
            position=np.abs(rng.normal([0, floor + 1.8, 2], [0, 0.8, 1]))
            + np.array([rng.normal(0, 2), 0, 0]),
            radius=rng.uniform(0.1, 1.5),
            power=rng.uniform(4, 35) * np.exp(rng.normal(0, 0.05, 3)),
        )
        for _ in range(rng.integers(1, 3))
    )
    return Lighting(lamps=lamps, up=(0, 1, 0))


def _product(builder: Builder, size: float) -> None:
    rng, kind = builder.rng, builder.rng.random()
    material = builder.material("paint", "paint", "paint", "cloth", "print", "metal", "wood")
    if kind < 0.58:
        shape = sculptures.random_sculpture(rng)
        sides = size * np.exp(rng.normal(0, 0.12, 3))
        builder.add(shape, material, (0, -shape.vertices[:, 1].min() * sides[1] / 2, 0), sides)
        if builder.chance(0.2):
            builder.stand(sculptures.rope(rng), builder.material("cloth"), (0, 0, 0.1), sides)
    elif kind < 0.82:  # Carvings and posters stand alike, so that only their looks tell them apart.
        with builder.at(0, 0, 0, pitch=-rng.uniform(0, 1.5) * builder.chance(0.6)):
            sides = np.array([1.3, 1, 1]) * size
            if builder.chance(0.4):
                builder.stand(sculptures.panel(rng), material, (0, 0, 0.02), sides)
            else:
                builder.block(_poster(builder, size), (0, 0, 0), sides * [1, 1, rng.random() ** 3])
    elif kind < 0.9:
        plant(builder, 1.1 * size)
    else:
        prop(builder, 0.8 * size)


def _poster(builder: Builder, size: float) -> Material:
    """A print or a chessboard."""
    material = replace(builder.material("print"), period=1.4 * size)
    if builder.chance(0.75):
        return material
    squares = np.indices((256, 256, 3))[:2] * builder.rng.integers(5, 14) // 256
    return replace(material, texture=(0.08 + 0.85 * (squares.sum(axis=0) % 2)).astype("f4"))


def _wrinkled(piece: Piece, rng: np.random.Generator) -> Piece:
    """Fold a piece of printed cloth."""
    if piece.texture is None:
        return piece
    return replace(piece, vertices=sculptures.carve(piece.vertices, piece.faces, rng, finest=110))


def _house_front(builder: Builder, width: float) -> float:
    """Add a house whose front is at z = 0, and return its height."""
    rng, wall = builder.rng, builder.material("stone", "stone", "paint", "wood")
    trim, glass = builder.material("paint"), builder.material("glass")
    floors, bays, recess = rng.choice([1, 2, 2, 3, 4, 6]), rng.integers(3, 7), rng.uniform(0.1, 0.4)
    pitch, height = width / bays, 3.0 * floors
    wide, tall = pitch * rng.uniform(0.35, 0.75), rng.uniform(1.2, 2)
    builder.block(glass, (0, 0, -recess - 0.01), (width - 0.1, height, 0.02))
    builder.block(wall, (0, 0, -recess - 4.03), (width, height, 8))
    for x in np.linspace(-width / 2, width / 2, bays + 1):
        builder.block(wall, (x, 0, -recess / 2), (pitch - wide, height, recess))
        if builder.chance(0.25 if abs(x) == width / 2 else 0.1):
            builder.stand(shapes.cylinder(), trim, (x, 0, 0.1), (0.35, height, 0.35))
    for floor in range(floors + 1):
        low, high = max(3 * floor - 2.2 + tall, 0) * (floor > 0), min(3 * floor + 0.8, height)
        builder.block(wall, (0, low, -recess / 2), (width, high - low, recess))
        if floor == floors or builder.chance(0.3):
            builder.block(trim, (0, 3 * floor - 0.1, 0), (width + 1, 0.22, rng.uniform(0.2, 0.9)))
    shutters, balconies = builder.chance(0.3), rng.random() * builder.chance(0.35)
    panes, shutter = rng.integers(1, 4, 2), builder.material("wood", "paint")
    for floor, bay in itertools.product(range(floors), range(bays)):
        with builder.at((bay + 0.5) * pitch - width / 2, 3 * floor + 0.8, 0):
            builder.block(trim, (0, -0.1, 0), (wide + 0.25, 0.1, 0.3))
            for x in np.linspace(-wide / 2, wide / 2, panes[0] + 1):
                builder.block(trim, (x, 0, -recess), (0.09, tall, 0.12))
            for y in np.linspace(0, tall - 0.06, panes[1] + 1):
                builder.block(trim, (0, y, -recess), (wide, 0.06, 0.1))
            for x in [-0.7 * wide, 0.7 * wide] * shutters:
                builder.block(shutter, (x, 0, 0), (0.4 * wide, tall, 0.12))
            if floor and builder.chance(balconies):
                builder.block(trim, (0, -0.8, 0.45), (0.9 * pitch, 0.15, 0.9))
                builder.block(shutter, (0, 0.2, 0.87), (0.9 * pitch, 0.06, 0.06))
                for x in np.linspace(-0.44, 0.44, 9) * pitch:
                    builder.block(shutter, (x, -0.7, 0.87), (0.05, 0.9, 0.05))
    if builder.chance(0.6):
        rise, turned = rng.uniform(1.5, 4), builder.chance(0.6)
        with builder.at(0, height + rise / 3, -4, yaw=turned * np.pi / 2):
            span, length = (9, width + 1) if turned else (width + 1, 8.4)
            roof = builder.material("stone", "wood")
            builder.add(shapes.prism(rng, 3), roof, (0, 0, 0), (1.15 * span, 1.33 * rise, length))
    return height
