"""Rooms, and still lifes in them."""

from dataclasses import replace

import numpy as np

from theodolite.synthetic.tracing import Lamp, Lighting
from theodolite.synthetic.worlds import furniture, shapes
from theodolite.synthetic.worlds.furniture import FURNITURE
from theodolite.synthetic.worlds.site import Material, Site
from theodolite.synthetic.worlds.things import scatter


def room(site: Site, *, cleared: bool = False) -> tuple[Lighting, np.ndarray]:
    """A furnished room around the origin, its light, and its (3,) size.

    Args:
        cleared: leave the middle of the floor free.
    """
    rng = site.rng
    width, depth = np.exp(rng.normal(1.55, 0.28, 2)) * (2.2 if site.chance(0.1) else 1)
    height = rng.uniform(2.3, 2.9) + 0.04 * max(width, depth)
    floor = site.material("wood", "wood", "stone", "cloth", "paint")
    site.block(floor, (0, -0.1, 0), (width, 0.1, depth))
    site.block(Material(colour=site.colour(0.9)), (0, height, 0), (width, 0.1, depth))
    paint = Material(colour=site.colour(0.75))
    odds = rng.dirichlet(np.array([2, 2, 2, 1.5, 2, 4, 0.2, 2, 3]) / 2)
    for side, (length, away) in enumerate([(width, depth), (depth, width)] * 2):
        with site.at(0, 0, 0, yaw=side * np.pi / 2), site.at(0, 0, -away / 2):
            own = paint if site.chance(0.75) else site.material("stone", "paint", "wood", "print")
            _wall(site, own, length, height)
            _line_wall(site, length, odds)
    for _ in range(0 if cleared else rng.poisson(min(width * depth / 18, 6))):
        x, z = rng.uniform(-0.27, 0.27, 2) * (width, depth)
        yaw = rng.integers(4) * np.pi / 2 if site.chance(0.6) else rng.uniform(0, 7)
        with site.at(x, 0, z, yaw=yaw):
            _island(site, height)
    if site.chance(0.4):
        rug = rng.uniform(0.3, 0.6, 3) * (width, 0.02, depth)
        site.block(site.material("print", "cloth"), (0, 0, 0), rug)
    scatter(site, width, depth, rng.poisson(2), 0.25)

    warmth = np.array([1, 0.88, 0.7]) ** rng.normal(0.7, 0.8)
    for _ in range(rng.integers(1, 3)):
        x, z = rng.uniform(-0.3, 0.3, 2) * (width, depth)
        site.block(Material(colour=np.ones(3), glow=3), (x, height - 0.05, z), (0.5, 0.05, 0.3))
        power = warmth * width * depth * rng.uniform(0.03, 0.25)
        radius = rng.uniform(0.05, 0.4)
        site.lamps.append(Lamp(position=(x, height - 0.55, z), radius=radius, power=power))
    lamps = tuple(site.lamps[-4:])
    lighting = Lighting(lamps=lamps, up=(0, 1, 0), ambient=warmth**0.5 * rng.uniform(0.1, 0.7))
    return lighting, np.array([width, height, depth])


def still_life(site: Site) -> tuple[Lighting, np.ndarray]:
    """Things on a table or on the floor, in a room or a studio; and the (3,) middle of them."""
    rng, height = site.rng, 0.75 * site.chance(0.7)
    if site.chance(0.75):
        lighting, _ = room(site, cleared=True)
    else:
        backdrop = np.linspace(1, -1, 40).clip(0)[:, None] ** 4 + np.zeros(2)
        site.add(shapes.relief(backdrop), site.material("paint"), (0, 0, 0), (14, 8, 8))
        place = rng.normal([0, 3, 1], [2, 0.7, 2])
        lamp = Lamp(position=place, radius=rng.uniform(0.1, 1.5), power=rng.uniform(3, 30))
        lighting = Lighting(lamps=(lamp,), up=(0, 1, 0))
    if height:
        with site.at(0, 0, -0.45):
            furniture.table(site, rng.uniform(1.2, 1.9), things=2)
    with site.at(0, height, 0):
        if site.chance(0.15):
            site.add(shapes.cloth(rng), site.material("cloth"), (0, 0.02, 0), (0.9, 0.05, 0.6))
        scatter(site, 0.8, 0.55, int(rng.integers(2, 12)), rng.uniform(0.1, 0.25))
    return lighting, np.array([0, height + 0.08, 0])


def _wall(site: Site, paint: Material, length: float, height: float) -> None:
    """At z = 0, facing +z, with whatever is set in it or hangs on it."""
    rng, trim = site.rng, site.material("paint", "wood")
    site.block(paint, (0, 0, -0.05), (length, height, 0.1))
    site.block(trim, (0, 0, 0), (length, rng.uniform(0.05, 0.15), 0.03))
    if site.chance(0.3):  # A chimney breast or a partition.
        size = (1.2, height, 0.8) if site.chance(0.5) else (0.14, height, rng.uniform(1, 2.6))
        site.block(paint, (rng.uniform(-0.5, 0.5) * length, 0, 0), size)
    if site.chance(0.12):
        site.block(paint, (0, height - 0.3, 0), (length, 0.3, rng.uniform(0.5, 1.4)))
    elif site.chance(0.06):  # Under the roof.
        with site.at(0, height - 1.1, 0, pitch=rng.uniform(0.6, 1.1)):
            site.block(paint, (0, 0, 0), (length, 3, 0.05))
    for x in np.arange(rng.uniform(0.5, 1.2), length - 0.5, 1.4) - length / 2:
        with site.at(x, 0, 0):
            kind = rng.random()
            if kind < 0.2:
                _window(site, trim, height)
            elif kind < 0.36:
                _door(site, trim)
            elif kind < 0.8:
                _pictures(site)


def _window(site: Site, trim: Material, ceiling: float) -> None:
    rng = site.rng
    width, sill, top = rng.uniform(0.7, 1.3), rng.uniform(0.6, 1.1), ceiling - 0.35
    glow = rng.uniform(1, 6) * site.chance(0.8)
    pane = replace(site.material("print", "paint"), glow=glow) if glow else site.material("glass")
    site.block(pane, (0, sill, 0), (width, top - sill, 0.01))
    for x in np.linspace(-0.5, 0.5, rng.integers(2, 5)) * width:
        site.block(trim, (x, sill, 0), (0.05, top - sill, 0.07))
    for y in np.linspace(sill, top, rng.choice([2, 3, 4, 24])):
        site.block(trim, (0, y, 0), (width + 0.05, 0.035, 0.08))
    if glow:
        place, power = site.locate((0, 1.6, 0.6)), glow * np.array([0.55, 0.6, 0.7])
        site.lamps.append(Lamp(position=place, radius=0.45, power=power))
    if site.chance(0.55):
        cloth, drop = site.material("cloth"), top - rng.choice([0, sill - 0.2])
        wide = rng.uniform(0.3, 0.9)
        for x in -width / 2, width / 2:
            with site.at(x, top + 0.1 - drop / 2, 0.12, pitch=np.pi / 2):
                curtain = shapes.cloth(rng, pleats=wide * rng.uniform(5, 10))
                site.add(curtain, cloth, (0, 0, 0), (wide, rng.uniform(0.03, 0.08), drop))


def _door(site: Site, trim: Material) -> None:
    ajar = site.rng.uniform(0.3, 1.7) * site.chance(0.35)
    site.block(trim, (0, 0, 0), (1.0, 2.1, 0.04))
    with site.at(-0.42, 0, 0.03, yaw=-ajar):
        leaf = trim if site.chance(0.6) else site.material("wood", "paint")
        site.block(leaf, (0.42, 0.01, 0), (0.82, 2, 0.04))
        site.add(shapes.ball(1), site.material("metal"), (0.76, 1, 0), (0.06, 0.06, 0.14))
        for x, y in [(0.24, 0.2), (0.6, 0.2), (0.24, 1.1), (0.6, 1.1)] * site.chance(0.5):
            site.block(leaf, (x, y, 0), (0.24, 0.7, 0.056))


def _pictures(site: Site) -> None:
    """One in a frame, or many notes and posters. A mirror now and then."""
    rng, count = site.rng, site.rng.choice([1, 1, 1, 2, 7])
    for number in range(count):
        width, height = rng.uniform(0.3, 1.1, 2) / count**0.5
        x, y = rng.normal([0, 1.5 - height / 2], [0.3 * (count > 1), 0.1 * count**0.5])
        depth = 0.002 * (1 + number)
        if count < 3:
            depth += 0.04
            frame = site.material("wood", "paint")
            site.block(frame, (x, y - 0.04, 0), (width + 0.08, height + 0.08, depth - 0.001))
        shown = replace(site.material("print"), period=1.5 * max(width, height))
        if site.chance(0.06):
            shown = Material(colour=np.zeros(3), gloss=0.9, roughness=0.02)
        site.block(shown, (x, y, 0), (width, height, depth))


def _line_wall(site: Site, length: float, odds: np.ndarray) -> None:
    rng, x, gap = site.rng, 0.1 - length / 2, site.rng.uniform(0.1, 1.2)
    while True:
        maker = list(FURNITURE)[rng.choice(len(odds), p=odds)]
        x, width = x + rng.exponential(gap), rng.uniform(*FURNITURE[maker])
        if x + width > length / 2:
            return
        with site.at(x + width / 2, 0, 0.04, yaw=rng.normal(0, 0.3) * site.chance(0.12)):
            maker(site, width)
        x += width


def _island(site: Site, ceiling: float) -> None:
    """Something that stands free."""
    rng = site.rng
    match rng.integers(8):
        case 0 | 1 | 2:
            furniture.dining_set(site, rng.uniform(1, 2.2))
        case 3 | 4:
            furniture.table(site, rng.uniform(0.6, 1.2), height=0.42)
        case 5:
            furniture.sofa(site, rng.uniform(0.9, 2.2))
        case 6:
            furniture.desk(site, rng.uniform(1, 1.8))
        case _:
            pillar = shapes.cylinder() if site.chance(0.5) else shapes.box()
            site.stand(pillar, site.material("paint", "stone"), (0, 0, 0), (0.4, ceiling, 0.4))
