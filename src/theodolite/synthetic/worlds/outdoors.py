"""Streets and countryside."""

import itertools
from dataclasses import replace

import numpy as np

from theodolite.synthetic.tracing import Lighting, daylight
from theodolite.synthetic.worlds import furniture, shapes
from theodolite.synthetic.worlds.builder import Builder, Material
from theodolite.synthetic.worlds.props import plant, scatter

STREET_EXTENT = np.array([6, 3, 30])
"""The size of the box around the origin in which a camera may stand."""


def outdoors(builder: Builder) -> Lighting:
    """Build a road along z through a town or hills, and return the lighting.

    The ground is level near the origin.
    """
    rng, town = builder.rng, builder.chance(0.65)
    half = rng.uniform(2, 8)
    places = np.indices((70, 70)).transpose(1, 2, 0) * (300 / 69) - 150
    hills = sum(k * np.abs(shapes.waves(places, 0.5 / k, rng)) for k in (3, 8, 22))
    hills = hills * ((np.linalg.norm(places, axis=2) - (70 if town else 14)) / 90).clip(0, 1)
    land = replace(builder.material("leaf", "leaf", "cloth", "stone"), period=rng.uniform(1, 12))
    builder.add(shapes.relief(hills * rng.random()), land, (0, -0.02, 0), (300, 2, 300))
    if town or builder.chance(0.4):
        road = builder.material("stone", "cloth")
        road = replace(road, colour=road.colour**0.3 * rng.uniform(0.3, 0.8), period=3)
        builder.block(road, (0, -0.1, 0), (2 * half, 0.1, 200))
        for z in np.arange(-40, 40, 6)[: 14 * builder.chance(0.5)]:
            builder.block(Material(colour=np.full(3, 0.9)), (0, 0, z), (0.15, 0.002, 3))
    for yaw in np.pi / 2, -np.pi / 2:
        with builder.at(0, 0, 0, yaw=yaw), builder.at(0, 0, -half):
            _roadside(builder, town)
    scatter(builder, 2 * half, 20, rng.poisson(4), 0.5)
    return replace(daylight(rng, up=(0, 1, 0)), ambient=np.full(3, rng.uniform(0.15, 0.5)))


def _roadside(builder: Builder, town: bool) -> None:
    """Build one side of the road, whose kerb runs along x."""
    rng, pavement = builder.rng, builder.rng.uniform(1.5, 5)
    if town:
        builder.block(builder.material("stone"), (0, 0, -pavement / 2), (120, 0.12, pavement))
    x = -45.0
    while x < 45:
        width = rng.uniform(6, 16)
        if builder.chance(0.8 if town else 0.08):
            yaw = rng.normal(0, 0.5) * builder.chance(0.2)
            with builder.at(x + width / 2, 0, -pavement - rng.exponential(2), yaw=yaw):
                _house(builder, width)
        x += width + rng.exponential(1.5)
    for _ in range(rng.poisson(5 if town else 1)):
        with builder.at(rng.normal(0, 12), 0, 1, yaw=rng.normal(0, 0.6) * builder.chance(0.3)):
            _car(builder)
    for _ in range(rng.poisson(4 if town else 14)):
        with builder.at(rng.normal(0, 14), 0, -1 - rng.exponential(1 if town else 9)):
            tree(builder)
    for _ in range(rng.poisson(12)):
        with builder.at(rng.normal(0, 9), 0, -rng.uniform(0.2, pavement), yaw=rng.normal(0, 0.15)):
            fixture(builder, town)


def _house(builder: Builder, width: float) -> None:
    """Add a house whose front is at z = 0."""
    rng, wall = builder.rng, builder.material("stone", "stone", "paint", "wood")
    floors, depth = rng.choice([1, 2, 2, 3, 4, 7]), rng.uniform(6, 12)
    trim, glass = builder.material("paint"), builder.material("glass")
    builder.block(wall, (0, 0, -depth / 2), (width, 3 * floors, depth))
    with builder.at(0, 3 * floors, -depth / 2):
        builder.block(trim, (0, 0, 0), (width + 0.5, 0.2, depth + 0.5))
        if builder.chance(0.6):
            rise, turned = rng.uniform(1.5, 4), builder.chance(0.5)
            span, length = (depth, width) if turned else (width, depth)
            with builder.at(0, rise / 3, 0, yaw=turned * np.pi / 2):
                roof = builder.material("stone", "wood")
                builder.add(
                    shapes.prism(rng, 3), roof, (0, 0, 0), (1.2 * span, 1.33 * rise, length)
                )
    pane, bays = rng.uniform([0.8, 1.1], [2, 2]), int(width / rng.uniform(2.3, 3.5))
    ledge = rng.choice([0.25, 0.25, 1.8])
    for floor, bay in itertools.product(range(floors), range(bays)):
        x, y = (bay + 0.5) * width / bays - width / 2, 3 * floor + 0.8
        builder.block(trim, (x, y - 0.1, 0), (pane[0] + 0.3, 0.1, ledge))
        builder.block(glass, (x, y, 0), (*pane, 0.02))
        builder.block(trim, (x, y, 0), (0.07, pane[1], 0.08))
    builder.targets.append(builder.to_world((0, 2, 0)))


def _car(builder: Builder) -> None:
    """Add a car that points along x."""
    rng = builder.rng
    paint = Material(colour=builder.colour(0.3), gloss=rng.uniform(0.04, 0.2), roughness=0.05)
    length, waist, roof = rng.uniform([3.6, 0.6, 1.35], [5, 0.9, 1.9])
    builder.stand(shapes.cushion(rng, creases=0), paint, (0, 0.22, 0), (length, waist, 1.75))
    cabin = shapes.cushion(rng, creases=0)
    taper = 1 - cabin.vertices[:, 1:2] * [0.25, 0, 0.12]
    cabin, long = cabin._replace(vertices=cabin.vertices * taper), rng.uniform(0.55, 0.75) * length
    builder.stand(cabin, builder.material("glass"), (-0.2, 0.5, 0), (long, roof - 0.5, 1.5))
    builder.stand(shapes.cushion(rng), paint, (-0.2, roof - 0.08, 0), (0.68 * long, 0.1, 1.25))
    for x, z in itertools.product((-0.3 * length, 0.3 * length), (-0.8, 0.8)):
        with builder.at(x, 0.32, z, pitch=np.pi / 2):
            rubber = Material(colour=np.full(3, 0.12))
            builder.add(shapes.cylinder(), rubber, (0, 0, 0), (0.64, 0.2, 0.64))
            builder.add(shapes.cylinder(), builder.material("metal"), (0, 0, 0), (0.4, 0.21, 0.4))
    builder.targets.append(builder.to_world((0, 0.8, 0)))


def tree(builder: Builder) -> None:
    """Add a tree."""
    rng, green = builder.rng, builder.material("leaf")
    height, girth = rng.uniform(1.5, 5), rng.uniform(0.15, 0.6)
    trunk = shapes.lathe(np.array([1, 0.75, 0.7, 0.6]))
    builder.stand(trunk, builder.material("wood"), (0, 0, 0), (girth, height + 1, girth))
    for _ in range(rng.integers(1, 4)):
        centre, size = rng.normal([0, height + 1.2, 0], 0.8), rng.uniform(2, 4.5, 3)
        builder.add(shapes.leaves(rng, 700, rng.uniform(0.06, 0.13)), green, centre, size)
        builder.add(shapes.ball(1), green, centre, 0.6 * size)


def fixture(builder: Builder, town: bool) -> None:
    """Add a pole, steps, a table, a plant, a fence, a bush or a rock."""
    rng = builder.rng
    match rng.integers(0 if town else 4, 9):
        case 0 | 1:
            height = rng.uniform(1, 5)
            builder.stand(
                shapes.cylinder(), builder.material("metal"), (0, 0, 0), (0.1, height, 0.1)
            )
            if builder.chance(0.5):
                with builder.at(0, height, 0, yaw=rng.uniform(0, 7)):
                    builder.block(builder.material("print"), (0, -0.5, 0.06), (0.6, 0.6, 0.02))
        case 2:
            maker = furniture.stairs if builder.chance(0.5) else furniture.dining_set
            maker(builder, rng.uniform(1, 3))
        case 3:
            plant(builder, rng.uniform(0.7, 1.6))
        case 4:
            material, height = builder.material("wood", "metal", "stone"), rng.uniform(0.6, 1.8)
            step = rng.uniform(0.15, 0.5)
            slat = (step * rng.choice([0.2, 0.7, 1]), height, 0.04)
            for x in np.arange(-8, 8) * step:
                builder.block(material, (x, 0, 0), slat)
            builder.block(material, (0, 0.8 * height, 0), (16 * step, 0.06, 0.07))
        case 5 | 6:
            size, green = rng.uniform(0.6, 2.2, 3), builder.material("leaf")
            builder.add(shapes.leaves(rng, 600, 0.09), green, (0, size[1] / 3, 0), size)
            builder.add(shapes.ball(1), green, (0, size[1] / 3, 0), 0.7 * size)
        case _:
            size = np.exp(rng.normal(0, 0.6) + rng.normal(0, 0.25, 3))
            builder.add(shapes.lump(rng), builder.material("cloth"), (0, size[1] / 5, 0), size)
