"""Furniture. Each piece has its back at z = 0, and its middle at x = 0."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from theodolite.synthetic.tracing import Lamp
from theodolite.synthetic.worlds import shapes
from theodolite.synthetic.worlds.site import Material, Site
from theodolite.synthetic.worlds.things import books, plant, scatter, thing


def table(site: Site, width: float, *, height: float = 0.75, things: int = 5) -> float:
    """Returns its depth."""
    rng, wood = site.rng, site.material("wood", "wood", "paint")
    depth, top = rng.uniform(0.5, 0.8) * width**0.5, rng.uniform(0.02, 0.07)
    circular = site.chance(0.15)
    depth = width if circular else depth
    with site.at(0, 0, depth / 2):
        slab = shapes.cylinder() if circular else shapes.box()
        site.stand(slab, wood, (0, height - top, 0), (width, top, depth))
        reach = 0.65 if circular else 0.92
        _legs(site, wood, reach * width, height - top, reach * depth)
        with site.at(0, height, 0):
            scatter(site, reach * width, reach * depth, rng.poisson(things))
            site.sights.append(site.locate((0, 0, 0)))
    return depth


def desk(site: Site, width: float) -> None:
    rng, depth = site.rng, table(site, width)
    with site.at(rng.uniform(-0.25, 0.25) * width, 0.75, 0.2, yaw=rng.normal(0, 0.3)):
        screen(site, rng.uniform(0.35, 0.6))
    with site.at(rng.normal(0, 0.2), 0, depth + rng.uniform(-0.1, 0.3), yaw=rng.normal(np.pi, 0.6)):
        chair(site)


def dining_set(site: Site, width: float) -> None:
    rng, depth = site.rng, table(site, width)
    frame, seat = site.material("wood", "metal"), site.material("cloth", "wood", "paint")
    for x, side in itertools.product(np.arange(0.3, width, 0.6) - width / 2, (0, 1)):
        if site.chance(0.8):
            with site.at(x, 0, side * (depth + 0.2) - 0.1, yaw=rng.normal(side * np.pi, 0.2)):
                chair(site, frame, seat)


def chair(site: Site, frame: Material | None = None, seat: Material | None = None) -> None:
    """Unlike the rest, it is centred on its seat."""
    rng, frame = site.rng, frame or site.material("wood", "metal")
    seat = seat or site.material("cloth", "paint")
    side, back = rng.uniform(0.4, 0.5), rng.uniform(0.35, 0.6)
    pad = shapes.cushion(rng) if site.chance(0.6) else shapes.box()
    _legs(site, frame, 0.9 * side, 0.43, 0.9 * side)
    site.stand(pad, seat, (0, 0.41, 0), (side, rng.uniform(0.03, 0.1), side))
    with site.at(0, 0.43, -side / 2, pitch=-rng.uniform(0, 0.25)):
        for x in np.linspace(-0.44, 0.44, rng.choice([2, 2, 5])) * side:
            site.block(frame, (x, 0, 0), (0.03, back - 0.02, 0.02))
        low = rng.uniform(0.05, 0.8) * back
        site.stand(pad, seat, (0, low, 0.01), (side, back - low, 0.06))


def sofa(site: Site, width: float) -> None:
    rng, cloth = site.rng, site.material("cloth")
    depth, arm, seats = rng.uniform(0.8, 1), rng.uniform(0.1, 0.25), max(round(width / 0.8), 1)
    pad, each = shapes.cushion(rng, creases=0.02 * rng.random()), (width - 2 * arm) / seats
    site.block(cloth, (0, 0.05, depth / 2), (width - 0.06, 0.25, depth - 0.06))
    for x in (arm - width) / 2, (width - arm) / 2:
        site.stand(pad, cloth, (x, 0.03, depth / 2), (arm, 0.6, depth))
    for x in (np.arange(seats) - (seats - 1) / 2) * each:
        site.stand(pad, cloth, (x, 0.28, depth / 2 + 0.04), (1.03 * each, 0.19, depth))
        with site.at(x, 0.3, 0.22, pitch=-0.2):
            site.stand(pad, cloth, (0, 0, 0), (1.05 * each, 0.6, 0.26))
        if site.chance(0.5):
            _pillow(site, x + rng.normal(0, 0.15), 0.45, 0.5)
    site.sights.append(site.locate((0, 0.5, depth / 2)))


def bed(site: Site, width: float) -> None:
    rng, wood, cover = site.rng, site.material("wood", "paint"), site.material("cloth")
    height = rng.uniform(0.45, 0.7)
    site.block(wood, (0, 0, 0.03), (width + 0.06, rng.uniform(0.7, 1.3), 0.06))
    site.block(wood, (0, 0.1, 1.03), (width - 0.04, 0.2, 2))
    # The cover falls over the edges of the mattress.
    quilt = shapes.cloth(rng)
    x, folds, z = quilt.vertices.T
    fall = ((np.maximum(np.abs(x), z) - 0.75) / 0.25).clip(0) ** 2
    ruffle = rng.uniform(0.02, 0.14) * folds
    x, z = (np.sin(np.pi / 2 * a) * (1 + fall * ruffle) for a in (x, z))
    quilt = quilt._replace(vertices=np.c_[x, ruffle - 2 * rng.uniform(0.25, height) * fall, z])
    site.add(quilt, cover, (0, height, 1.06), (width + 0.1, 1, 2.1))
    for x in rng.uniform(-0.35, 0.35, rng.integers(1, 5)) * width:
        _pillow(site, x, height, rng.uniform(0.35, 0.55))
    with site.at(0, height, 1.3):
        scatter(site, 0.8 * width, 1.2, rng.poisson(1), 0.3)
    site.sights.append(site.locate((0, height, 1)))


def shelves(site: Site, width: float) -> None:
    rng, wood = site.rng, site.material("wood", "paint", "metal")
    depth, gap, levels = rng.uniform(0.22, 0.45), rng.uniform(0.27, 0.45), rng.integers(2, 7)
    library = rng.random()
    site.block(wood, (0, 0, 0.01), (width, levels * gap, 0.02))
    for x in np.linspace(-0.5, 0.5, 2 + int(width)) * width:
        site.block(wood, (x, 0, depth / 2), (0.025, levels * gap + 0.04, depth + 0.01))
    for level in range(levels + 1):
        with site.at(0, level * gap + 0.04, depth / 2):
            site.block(wood, (0, -0.025, 0), (width, 0.025, depth))
            if site.chance(library):
                books(site, width, gap - 0.03, depth)
            else:
                scatter(site, width - 0.1, depth / 2, rng.poisson(2.5 * width), 0.5 * gap)
    site.sights.append(site.locate((0, levels * gap / 2, depth)))


def cupboard(site: Site, width: float) -> None:
    """A chest of drawers, a wardrobe, or a kitchen's counter with cabinets above it."""
    rng, wood = site.rng, site.material("wood", "paint", "paint")
    height, depth = rng.choice([0.55, 0.9, 0.9, 1.2, 1.9]), rng.uniform(0.4, 0.65)
    _cabinet(site, wood, width, height, depth)
    with site.at(0, height, depth / 2):
        top = site.material("stone", "paint", "wood")
        site.block(top, (0, 0, 0.01), (width + 0.02, 0.03, depth + 0.04))
        scatter(site, width, depth, rng.poisson(3 * width))
        if height < 0.6 and site.chance(0.6):
            screen(site, width * rng.uniform(0.5, 0.9))
        site.sights.append(site.locate((0, 0, 0)))
    if height == 0.9 and site.chance(0.6):
        with site.at(0, 1.45, 0):
            _cabinet(site, wood, width, rng.uniform(0.6, 0.9), 0.33)


def stairs(site: Site, width: float) -> None:
    material, steps = site.material("wood", "stone", "paint"), int(site.rng.integers(3, 10))
    for step in range(steps):
        depth = 0.27 * (steps - step)
        site.block(material, (0, 0.17 * step, depth / 2), (width, 0.17, depth))


def heap(site: Site, width: float) -> None:
    """Boxes, bags and bins on the floor."""
    with site.at(0, 0, 0.3):
        scatter(site, width, 0.4, int(site.rng.integers(1, 5)), 0.4)


def ornament(site: Site, width: float) -> None:
    """A standard lamp, a large plant or a chair."""
    rng = site.rng
    with site.at(0, 0, 0.3):
        if site.chance(0.35):
            height, pole = rng.uniform(1.1, 1.6), site.material("metal", "wood")
            site.stand(shapes.cylinder(), pole, (0, 0, 0), (0.03, height, 0.03))
            site.stand(shapes.cylinder(), pole, (0, 0, 0), (0.28, 0.03, 0.28))
            shade = Material(colour=site.colour(0.9), glow=rng.uniform(0, 2) * site.chance(0.6))
            cone = shapes.lathe(np.array([1, rng.uniform(0.4, 1)]), hollow=True)
            site.stand(cone, shade, (0, height, 0), (0.4, 0.28, 0.4))
            if shade.glow:
                place = site.locate((0, height + 0.25, 0))
                site.lamps.append(Lamp(position=place, radius=0.05, power=(1, 0.7, 0.4)))
        elif site.chance(0.4):
            plant(site, rng.uniform(0.7, 1.8))
        elif site.chance(0.6):
            chair(site)
        else:
            thing(site, width)


def screen(site: Site, width: float) -> None:
    case, height = site.material("glass", "paint"), 0.6 * width
    site.block(case, (0, 0, -0.03), (0.2 * width, 0.2, 0.04))
    site.block(case, (0, 0.1, 0), (width, height, 0.04))
    shown = (
        replace(site.material("print"), glow=0.5) if site.chance(0.4) else site.material("glass")
    )
    site.block(shown, (0, 0.115, 0.02), (width - 0.03, height - 0.03, 0.003))


Maker = Callable[[Site, float], object]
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
"""What may stand along a wall, and how wide it is."""


def _legs(site: Site, top: Material, width: float, height: float, depth: float) -> None:
    material = top if site.chance(0.6) else site.material("metal")
    shape, side = (
        shapes.box() if site.chance(0.6) else shapes.cylinder(),
        site.rng.uniform(0.02, 0.06),
    )
    for x, z in itertools.product((-width / 2, width / 2), (-depth / 2, depth / 2)):
        site.stand(shape, material, (x, 0, z), (side, height, side))


def _pillow(site: Site, x: float, y: float, z: float) -> None:
    rng = site.rng
    with site.at(x, y, z, pitch=-rng.uniform(0.3, 1.4), yaw=rng.normal(0, 0.25)):
        size = rng.uniform([0.35, 0.35, 0.12], [0.65, 0.45, 0.2])
        pad = shapes.cushion(rng, creases=0.03)
        plump = 1.1 - 0.4 * np.square(pad.vertices[:, :2]).sum(axis=1)
        pad = pad._replace(vertices=pad.vertices * np.c_[np.ones((len(plump), 2)), plump])
        site.stand(pad, site.material("cloth"), (0, 0, 0.05), size)


def _cabinet(site: Site, wood: Material, width: float, height: float, depth: float) -> None:
    rng, metal = site.rng, site.material("metal")
    site.block(wood, (0, 0, depth / 2), (width, height, depth))
    columns, rows = max(round(width / rng.uniform(0.4, 0.8)), 1), rng.choice([1, 1, 2, 4])
    across, up, panelled = width / columns, (height - 0.06) / rows, site.chance(0.5)
    handle = (0.012, 0.12, 0.05) if rows == 1 else (0.12, 0.015, 0.05)
    for column, row in itertools.product(range(columns), range(rows)):
        x, y = (column + 0.5) * across - width / 2, 0.05 + row * up
        site.block(wood, (x, y, depth), (across - 0.015, up - 0.015, 0.04))
        if panelled and up > 0.2:
            site.block(wood, (x, y + 0.06, depth), (across - 0.14, up - 0.14, 0.055))
        site.block(metal, (x + 0.4 * across * (rows == 1), y + up / 2, depth + 0.02), handle)
