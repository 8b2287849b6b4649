"""Furnished rooms, and still lifes."""

from dataclasses import replace

import numpy as np

from theodolite.synthetic.tracing import Lamp, Lighting
from theodolite.synthetic.worlds import furniture, shapes
from theodolite.synthetic.worlds.builder import Builder, Material
from theodolite.synthetic.worlds.furniture import FURNITURE
from theodolite.synthetic.worlds.props import scatter


def room(builder: Builder, *, cleared: bool = False) -> tuple[Lighting, np.ndarray]:
    """Build a furnished room around the origin. Return its lighting and its (3,) size.

    With `cleared`, no furniture stands in the middle of the floor.
    """
    rng = builder.rng
    width, depth = np.exp(rng.normal(1.55, 0.28, 2)) * (2.2 if builder.chance(0.1) else 1)
    height = rng.uniform(2.3, 2.9) + 0.04 * max(width, depth)
    floor = builder.material("wood", "wood", "stone", "cloth", "paint")
    builder.block(floor, (0, -0.1, 0), (width, 0.1, depth))
    builder.block(Material(colour=builder.colour(0.9)), (0, height, 0), (width, 0.1, depth))
    paint = Material(colour=builder.colour(0.75))
    odds = rng.dirichlet(np.array([2, 2, 2, 1.5, 2, 4, 0.2, 2, 3]) / 2)
    for side, (length, away) in enumerate([(width, depth), (depth, width)] * 2):
        with builder.at(0, 0, 0, yaw=side * np.pi / 2), builder.at(0, 0, -away / 2):
            plain = builder.chance(0.75)
            own = paint if plain else builder.material("stone", "paint", "wood", "print")
            _wall(builder, own, length, height)
            _furnish_wall(builder, length, odds)
    for _ in range(0 if cleared else rng.poisson(min(width * depth / 18, 6))):
        x, z = rng.uniform(-0.27, 0.27, 2) * (width, depth)
        yaw = rng.integers(4) * np.pi / 2 if builder.chance(0.6) else rng.uniform(0, 7)
        with builder.at(x, 0, z, yaw=yaw):
            _freestanding(builder, height)
    if builder.chance(0.4):
        rug = rng.uniform(0.3, 0.6, 3) * (width, 0.02, depth)
        builder.block(builder.material("print", "cloth"), (0, 0, 0), rug)
    scatter(builder, width, depth, rng.poisson(2), 0.25)

    warmth = np.array([1, 0.88, 0.7]) ** rng.normal(0.7, 0.8)
    for _ in range(rng.integers(1, 3)):
        x, z = rng.uniform(-0.3, 0.3, 2) * (width, depth)
        builder.block(Material(colour=np.ones(3), glow=3), (x, height - 0.05, z), (0.5, 0.05, 0.3))
        power = warmth * width * depth * rng.uniform(0.03, 0.25)
        radius = rng.uniform(0.05, 0.4)
        builder.lamps.append(Lamp(position=(x, height - 0.55, z), radius=radius, power=power))
    lamps = tuple(builder.lamps[-4:])
    lighting = Lighting(lamps=lamps, up=(0, 1, 0), ambient=warmth**0.5 * rng.uniform(0.1, 0.7))
    return lighting, np.array([width, height, depth])


def still_life(builder: Builder) -> tuple[Lighting, np.ndarray]:
    """Put objects on a table or a floor. Return the lighting and the (3,) centre of the objects."""
    rng, height = builder.rng, 0.75 * builder.chance(0.7)
    if builder.chance(0.75):
        lighting, _ = room(builder, cleared=True)
    else:
        backdrop = np.linspace(1, -1, 40).clip(0)[:, None] ** 4 + np.zeros(2)
        builder.add(shapes.relief(backdrop), builder.material("paint"), (0, 0, 0), (14, 8, 8))
        place = rng.normal([0, 3, 1], [2, 0.7, 2])
        lamp = Lamp(position=place, radius=rng.uniform(0.1, 1.5), power=rng.uniform(3, 30))
        lighting = Lighting(lamps=(lamp,), up=(0, 1, 0))
    if height:
        with builder.at(0, 0, -0.45):
            furniture.table(builder, rng.uniform(1.2, 1.9), props=2)
    with builder.at(0, height, 0):
        if builder.chance(0.15):
            cloth = shapes.cloth(rng)
            builder.add(cloth, builder.material("cloth"), (0, 0.02, 0), (0.9, 0.05, 0.6))
        scatter(builder, 0.8, 0.55, int(rng.integers(2, 12)), rng.uniform(0.1, 0.25))
    return lighting, np.array([0, height + 0.08, 0])


def _wall(builder: Builder, paint: Material, length: float, height: float) -> None:
    """Build a wall at z = 0 that faces +z, with its windows, doors and pictures."""
    rng, trim = builder.rng, builder.material("paint", "wood")
    builder.block(paint, (0, 0, -0.05), (length, height, 0.1))
    builder.block(trim, (0, 0, 0), (length, rng.uniform(0.05, 0.15), 0.03))
    if builder.chance(0.3):  # A chimney breast or a partition.
        size = (1.2, height, 0.8) if builder.chance(0.5) else (0.14, height, rng.uniform(1, 2.6))
        builder.block(paint, (rng.uniform(-0.5, 0.5) * length, 0, 0), size)
    if builder.chance(0.12):
        builder.block(paint, (0, height - 0.3, 0), (length, 0.3, rng.uniform(0.5, 1.4)))
    elif builder.chance(0.06):  # A sloping ceiling.
        with builder.at(0, height - 1.1, 0, pitch=rng.uniform(0.6, 1.1)):
            builder.block(paint, (0, 0, 0), (length, 3, 0.05))
    for x in np.arange(rng.uniform(0.5, 1.2), length - 0.5, 1.4) - length / 2:
        with builder.at(x, 0, 0):
            kind = rng.random()
            if kind < 0.2:
                _window(builder, trim, height)
            elif kind < 0.36:
                _door(builder, trim)
            elif kind < 0.8:
                _pictures(builder)


def _window(builder: Builder, trim: Material, ceiling: float) -> None:
    rng = builder.rng
    width, sill, top = rng.uniform(0.7, 1.3), rng.uniform(0.6, 1.1), ceiling - 0.35
    glow = rng.uniform(1, 6) * builder.chance(0.8)
    pane = builder.material("print", "paint") if glow else builder.material("glass")
    builder.block(replace(pane, glow=glow), (0, sill, 0), (width, top - sill, 0.01))
    for x in np.linspace(-0.5, 0.5, rng.integers(2, 5)) * width:
        builder.block(trim, (x, sill, 0), (0.05, top - sill, 0.07))
    for y in np.linspace(sill, top, rng.choice([2, 3, 4, 24])):
        builder.block(trim, (0, y, 0), (width + 0.05, 0.035, 0.08))
    if glow:
        place, power = builder.to_world((0, 1.6, 0.6)), glow * np.array([0.55, 0.6, 0.7])
        builder.lamps.append(Lamp(position=place, radius=0.45, power=power))
    if builder.chance(0.55):
        cloth, drop = builder.material("cloth"), top - rng.choice([0, sill - 0.2])
        wide = rng.uniform(0.3, 0.9)
        for x in -width / 2, width / 2:
            with builder.at(x, top + 0.1 - drop / 2, 0.12, pitch=np.pi / 2):
                curtain = shapes.cloth(rng, pleats=wide * rng.uniform(5, 10))
                builder.add(curtain, cloth, (0, 0, 0), (wide, rng.uniform(0.03, 0.08), drop))


def _door(builder: Builder, trim: Material) -> None:
    ajar = builder.rng.uniform(0.3, 1.7) * builder.chance(0.35)
    builder.block(trim, (0, 0, 0), (1.0, 2.1, 0.04))
    with builder.at(-0.42, 0, 0.03, yaw=-ajar):
        leaf = trim if builder.chance(0.6) else builder.material("wood", "paint")
        builder.block(leaf, (0.42, 0.01, 0), (0.82, 2, 0.04))
        builder.add(shapes.ball(1), builder.material("metal"), (0.76, 1, 0), (0.06, 0.06, 0.14))
        for x, y in [(0.24, 0.2), (0.6, 0.2), (0.24, 1.1), (0.6, 1.1)] * builder.chance(0.5):
            builder.block(leaf, (x, y, 0), (0.24, 0.7, 0.056))


def _pictures(builder: Builder) -> None:
    """Hang one or two framed pictures, or several posters. A few are mirrors."""
    rng, count = builder.rng, builder.rng.choice([1, 1, 1, 2, 7])
    for number in range(count):
        width, height = rng.uniform(0.3, 1.1, 2) / count**0.5
        x, y = rng.normal([0, 1.5 - height / 2], [0.3 * (count > 1), 0.1 * count**0.5])
        depth = 0.002 * (1 + number)
        if count < 3:
            depth += 0.04
            frame = builder.material("wood", "paint")
            builder.block(frame, (x, y - 0.04, 0), (width + 0.08, height + 0.08, depth - 0.001))
        shown = replace(builder.material("print"), period=1.5 * max(width, height))
        if builder.chance(0.06):
            shown = Material(colour=np.zeros(3), gloss=0.9, roughness=0.02)
        builder.block(shown, (x, y, 0), (width, height, depth))


def _furnish_wall(builder: Builder, length: float, odds: np.ndarray) -> None:
    """Place furniture along a wall. `odds` holds the probability of each kind in `FURNITURE`."""
    rng, x, gap = builder.rng, 0.1 - length / 2, builder.rng.uniform(0.1, 1.2)
    while True:
        maker = list(FURNITURE)[rng.choice(len(odds), p=odds)]
        x, width = x + rng.exponential(gap), rng.uniform(*FURNITURE[maker])
        if x + width > length / 2:
            return
        with builder.at(x + width / 2, 0, 0.04, yaw=rng.normal(0, 0.3) * builder.chance(0.12)):
            maker(builder, width)
        x += width


def _freestanding(builder: Builder, ceiling: float) -> None:
    """Add furniture or a pillar away from the walls."""
    rng = builder.rng
    match rng.integers(8):
        case 0 | 1 | 2:
            furniture.dining_set(builder, rng.uniform(1, 2.2))
        case 3 | 4:
            furniture.table(builder, rng.uniform(0.6, 1.2), height=0.42)
        case 5:
            furniture.sofa(builder, rng.uniform(0.9, 2.2))
        case 6:
            furniture.desk(builder, rng.uniform(1, 1.8))
        case _:
            pillar = shapes.cylinder() if builder.chance(0.5) else shapes.box()
            material = builder.material("paint", "stone")
            builder.stand(pillar, material, (0, 0, 0), (0.4, ceiling, 0.4))
