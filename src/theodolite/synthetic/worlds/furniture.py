"""Furniture. Each function adds one item with its back at z = 0, centred on x = 0."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from theodolite.synthetic.tracing import Lamp
from theodolite.synthetic.worlds import shapes
from theodolite.synthetic.worlds.builder import Builder, Material
from theodolite.synthetic.worlds.props import books, plant, prop, scatter


def table(builder: Builder, width: float, *, height: float = 0.75, props: int = 5) -> float:
    """Add a table with about `props` objects on it, and return its depth."""
    rng, wood = builder.rng, builder.material("wood", "wood", "paint")
    depth, top = rng.uniform(0.5, 0.8) * width**0.5, rng.uniform(0.02, 0.07)
    circular = builder.chance(0.15)
    depth = width if circular else depth
    with builder.at(0, 0, depth / 2):
        slab = shapes.cylinder() if circular else shapes.box()
        builder.stand(slab, wood, (0, height - top, 0), (width, top, depth))
        reach = 0.65 if circular else 0.92
        _legs(builder, wood, reach * width, height - top, reach * depth)
        with builder.at(0, height, 0):
            scatter(builder, reach * width, reach * depth, rng.poisson(props))
            builder.targets.append(builder.to_world((0, 0, 0)))
    return depth


def desk(builder: Builder, width: float) -> None:
    rng, depth = builder.rng, table(builder, width)
    with builder.at(rng.uniform(-0.25, 0.25) * width, 0.75, 0.2, yaw=rng.normal(0, 0.3)):
        screen(builder, rng.uniform(0.35, 0.6))
    with builder.at(
        rng.normal(0, 0.2), 0, depth + rng.uniform(-0.1, 0.3), yaw=rng.normal(np.pi, 0.6)
    ):
        chair(builder)


def dining_set(builder: Builder, width: float) -> None:
    rng, depth = builder.rng, table(builder, width)
    frame, seat = builder.material("wood", "metal"), builder.material("cloth", "wood", "paint")
    for x, side in itertools.product(np.arange(0.3, width, 0.6) - width / 2, (0, 1)):
        if builder.chance(0.8):
            with builder.at(x, 0, side * (depth + 0.2) - 0.1, yaw=rng.normal(side * np.pi, 0.2)):
                chair(builder, frame, seat)


def chair(builder: Builder, frame: Material | None = None, seat: Material | None = None) -> None:
    """Add a chair. Unlike other furniture, it has the centre of its seat at z = 0."""
    rng, frame = builder.rng, frame or builder.material("wood", "metal")
    seat = seat or builder.material("cloth", "paint")
    side, back = rng.uniform(0.4, 0.5), rng.uniform(0.35, 0.6)
    pad = shapes.cushion(rng) if builder.chance(0.6) else shapes.box()
    _legs(builder, frame, 0.9 * side, 0.43, 0.9 * side)
    builder.stand(pad, seat, (0, 0.41, 0), (side, rng.uniform(0.03, 0.1), side))
    with builder.at(0, 0.43, -side / 2, pitch=-rng.uniform(0, 0.25)):
        for x in np.linspace(-0.44, 0.44, rng.choice([2, 2, 5])) * side:
            builder.block(frame, (x, 0, 0), (0.03, back - 0.02, 0.02))
        low = rng.uniform(0.05, 0.8) * back
        builder.stand(pad, seat, (0, low, 0.01), (side, back - low, 0.06))


def sofa(builder: Builder, width: float) -> None:
    rng, cloth = builder.rng, builder.material("cloth")
    depth, arm, seats = rng.uniform(0.8, 1), rng.uniform(0.1, 0.25), max(round(width / 0.8), 1)
    pad, each = shapes.cushion(rng, creases=0.02 * rng.random()), (width - 2 * arm) / seats
    builder.block(cloth, (0, 0.05, depth / 2), (width - 0.06, 0.25, depth - 0.06))
    for x in (arm - width) / 2, (width - arm) / 2:
        builder.stand(pad, cloth, (x, 0.03, depth / 2), (arm, 0.6, depth))
    for x in (np.arange(seats) - (seats - 1) / 2) * each:
        builder.stand(pad, cloth, (x, 0.28, depth / 2 + 0.04), (1.03 * each, 0.19, depth))
        with builder.at(x, 0.3, 0.22, pitch=-0.2):
            builder.stand(pad, cloth, (0, 0, 0), (1.05 * each, 0.6, 0.26))
        if builder.chance(0.5):
            _pillow(builder, x + rng.normal(0, 0.15), 0.45, 0.5)
    builder.targets.append(builder.to_world((0, 0.5, depth / 2)))


def bed(builder: Builder, width: float) -> None:
    rng, wood, cover = builder.rng, builder.material("wood", "paint"), builder.material("cloth")
    height = rng.uniform(0.45, 0.7)
    builder.block(wood, (0, 0, 0.03), (width + 0.06, rng.uniform(0.7, 1.3), 0.06))
    builder.block(wood, (0, 0.1, 1.03), (width - 0.04, 0.2, 2))
    # The cover falls over the edges of the mattress.
    quilt = shapes.cloth(rng)
    x, folds, z = quilt.vertices.T
    fall = ((np.maximum(np.abs(x), z) - 0.75) / 0.25).clip(0) ** 2
    ruffle = rng.uniform(0.02, 0.14) * folds
    x, z = (np.sin(np.pi / 2 * a) * (1 + fall * ruffle) for a in (x, z))
    quilt = quilt._replace(vertices=np.c_[x, ruffle - 2 * rng.uniform(0.25, height) * fall, z])
    builder.add(quilt, cover, (0, height, 1.06), (width + 0.1, 1, 2.1))
    for x in rng.uniform(-0.35, 0.35, rng.integers(1, 5)) * width:
        _pillow(builder, x, height, rng.uniform(0.35, 0.55))
    with builder.at(0, height, 1.3):
        scatter(builder, 0.8 * width, 1.2, rng.poisson(1), 0.3)
    builder.targets.append(builder.to_world((0, height, 1)))


def shelves(builder: Builder, width: float) -> None:
    rng, wood = builder.rng, builder.material("wood", "paint", "metal")
    depth, gap, levels = rng.uniform(0.22, 0.45), rng.uniform(0.27, 0.45), rng.integers(2, 7)
    library = rng.random()
    builder.block(wood, (0, 0, 0.01), (width, levels * gap, 0.02))
    for x in np.linspace(-0.5, 0.5, 2 + int(width)) * width:
        builder.block(wood, (x, 0, depth / 2), (0.025, levels * gap + 0.04, depth + 0.01))
    for level in range(levels + 1):
        with builder.at(0, level * gap + 0.04, depth / 2):
            builder.block(wood, (0, -0.025, 0), (width, 0.025, depth))
            if builder.chance(library):
                books(builder, width, gap - 0.03, depth)
            else:
                scatter(builder, width - 0.1, depth / 2, rng.poisson(2.5 * width), 0.5 * gap)
    builder.targets.append(builder.to_world((0, levels * gap / 2, depth)))


def cupboard(builder: Builder, width: float) -> None:
    """Add a chest of drawers, a wardrobe, or a kitchen counter with cabinets above it."""
    rng, wood = builder.rng, builder.material("wood", "paint", "paint")
    height, depth = rng.choice([0.55, 0.9, 0.9, 1.2, 1.9]), rng.uniform(0.4, 0.65)
    _cabinet(builder, wood, width, height, depth)
    with builder.at(0, height, depth / 2):
        top = builder.material("stone", "paint", "wood")
        builder.block(top, (0, 0, 0.01), (width + 0.02, 0.03, depth + 0.04))
        scatter(builder, width, depth, rng.poisson(3 * width))
        if height < 0.6 and builder.chance(0.6):
            screen(builder, width * rng.uniform(0.5, 0.9))
        builder.targets.append(builder.to_world((0, 0, 0)))
    if height == 0.9 and builder.chance(0.6):
        with builder.at(0, 1.45, 0):
            _cabinet(builder, wood, width, rng.uniform(0.6, 0.9), 0.33)


def stairs(builder: Builder, width: float) -> None:
    material, steps = builder.material("wood", "stone", "paint"), int(builder.rng.integers(3, 10))
    for step in range(steps):
        depth = 0.27 * (steps - step)
        builder.block(material, (0, 0.17 * step, depth / 2), (width, 0.17, depth))


def heap(builder: Builder, width: float) -> None:
    """Add a few large props on the floor."""
    with builder.at(0, 0, 0.3):
        scatter(builder, width, 0.4, int(builder.rng.integers(1, 5)), 0.4)


def ornament(builder: Builder, width: float) -> None:
    """Add a floor lamp, a large plant, a chair or a large prop."""
    rng = builder.rng
    with builder.at(0, 0, 0.3):
        if builder.chance(0.35):
            height, pole = rng.uniform(1.1, 1.6), builder.material("metal", "wood")
            builder.stand(shapes.cylinder(), pole, (0, 0, 0), (0.03, height, 0.03))
            builder.stand(shapes.cylinder(), pole, (0, 0, 0), (0.28, 0.03, 0.28))
            shade = Material(
                colour=builder.colour(0.9), glow=rng.uniform(0, 2) * builder.chance(0.6)
            )
            cone = shapes.lathe(np.array([1, rng.uniform(0.4, 1)]), hollow=True)
            builder.stand(cone, shade, (0, height, 0), (0.4, 0.28, 0.4))
            if shade.glow:
                place = builder.to_world((0, height + 0.25, 0))
                builder.lamps.append(Lamp(position=place, radius=0.05, power=(1, 0.7, 0.4)))
        elif builder.chance(0.4):
            plant(builder, rng.uniform(0.7, 1.8))
        elif builder.chance(0.6):
            chair(builder)
        else:
            prop(builder, width)


def screen(builder: Builder, width: float) -> None:
    case, height = builder.material("glass", "paint"), 0.6 * width
    builder.block(case, (0, 0, -0.03), (0.2 * width, 0.2, 0.04))
    builder.block(case, (0, 0.1, 0), (width, height, 0.04))
    lit = builder.chance(0.4)
    shown = replace(builder.material("print"), glow=0.5) if lit else builder.material("glass")
    builder.block(shown, (0, 0.115, 0.02), (width - 0.03, height - 0.03, 0.003))


Maker = Callable[[Builder, float], object]
FURNITURE: dict[Maker, tuple[float, float]] = {
    table: (0.5, 1.6),
    desk: (1.0, 1.8),
    sofa: (0.9, 2.4),
    bed: (0.95, 1.9),
    shelves: (0.6, 2.2),
    cupboard: (0.5, 2.8),
    stairs: (0.9, 1.5),
    heap: (0.5, 1.4),
    ornament: (0.45, 0.7),
}
"""The furniture that may stand along a wall, with the range of its width in metres."""


def _legs(builder: Builder, top: Material, width: float, height: float, depth: float) -> None:
    material = top if builder.chance(0.6) else builder.material("metal")
    shape = shapes.box() if builder.chance(0.6) else shapes.cylinder()
    side = builder.rng.uniform(0.02, 0.06)
    for x, z in itertools.product((-width / 2, width / 2), (-depth / 2, depth / 2)):
        builder.stand(shape, material, (x, 0, z), (side, height, side))


def _pillow(builder: Builder, x: float, y: float, z: float) -> None:
    rng = builder.rng
    with builder.at(x, y, z, pitch=-rng.uniform(0.3, 1.4), yaw=rng.normal(0, 0.25)):
        size = rng.uniform([0.35, 0.35, 0.12], [0.65, 0.45, 0.2])
        pad = shapes.cushion(rng, creases=0.03)
        plump = 1.1 - 0.4 * np.square(pad.vertices[:, :2]).sum(axis=1)
        pad = pad._replace(vertices=pad.vertices * np.c_[np.ones((len(plump), 2)), plump])
        builder.stand(pad, builder.material("cloth"), (0, 0, 0.05), size)


def _cabinet(builder: Builder, wood: Material, width: float, height: float, depth: float) -> None:
    rng, metal = builder.rng, builder.material("metal")
    builder.block(wood, (0, 0, depth / 2), (width, height, depth))
    columns, rows = max(round(width / rng.uniform(0.4, 0.8)), 1), rng.choice([1, 1, 2, 4])
    across, up, panelled = width / columns, (height - 0.06) / rows, builder.chance(0.5)
    handle = (0.012, 0.12, 0.05) if rows == 1 else (0.12, 0.015, 0.05)
    for column, row in itertools.product(range(columns), range(rows)):
        x, y = (column + 0.5) * across - width / 2, 0.05 + row * up
        builder.block(wood, (x, y, depth), (across - 0.015, up - 0.015, 0.04))
        if panelled and up > 0.2:
            builder.block(wood, (x, y + 0.06, depth), (across - 0.14, up - 0.14, 0.055))
        builder.block(metal, (x + 0.4 * across * (rows == 1), y + up / 2, depth + 0.02), handle)
