"""Small things that lie about."""

import numpy as np

from theodolite.synthetic.worlds import shapes
from theodolite.synthetic.worlds.site import Site


def scatter(site: Site, width: float, depth: float, count: int, size: float = 0.18) -> None:
    """Put things of about `size` metres on a surface around the origin."""
    rng = site.rng
    for _ in range(count):
        x, z = rng.uniform(-0.45, 0.45, 2) * (width, depth)
        with site.at(x, 0, z, yaw=rng.uniform(0, 7) if site.chance(0.7) else 0):
            thing(site, size * np.exp(rng.normal(0, 0.35)))


def thing(site: Site, size: float) -> None:
    """A vessel, a parcel, a pile of books, a plant, or something with no name."""
    rng, origin = site.rng, np.zeros(3)
    material = site.material("paint", "paint", "print", "print", "metal", "cloth", "wood")
    sides = size * np.exp(rng.normal(0, 0.35, 3))
    match rng.integers(12):
        case 0 | 1 | 2:
            width = size * rng.uniform(0.3, 1)
            height = min(sides[1], 0.45 * size**2 / width)
            site.stand(shapes.vessel(rng), material, origin, (width, height, width))
            if site.chance(0.25):
                site.add(shapes.ring(), material, (width / 2, height / 2, 0), [height / 2] * 3)
        case 3 | 4:
            site.block(material, origin, sides * [1, 1, rng.uniform(0.2, 1)])
        case 5:
            thickness = size * rng.uniform(0.01, 0.2)
            for level in range(rng.integers(1, 5)):
                with site.at(0, level * thickness, 0, yaw=rng.normal(0, 0.3)):
                    cover = site.material("print", "paint")
                    site.block(cover, origin, (1.3 * size, thickness, size))
        case 6:
            site.stand(shapes.lump(rng), material, origin, sides)
        case 7:
            site.stand(shapes.cushion(rng, creases=0.04 * rng.random()), material, origin, sides)
        case 8:
            plant(site, 1.5 * size)
        case 9:
            site.stand(shapes.ball(), material, origin, [0.7 * size] * 3)
        case _:
            _contraption(site, size)


def plant(site: Site, height: float) -> None:
    rng, pot = site.rng, 0.3 * height
    site.stand(shapes.vessel(rng), site.material("paint"), (0, 0, 0), [pot] * 3)
    crown = shapes.leaves(rng, int(rng.integers(30, 200)), rng.uniform(0.12, 0.35))
    site.stand(crown, site.material("leaf"), (0, 0.8 * pot, 0), [0.65 * height] * 3)


def books(site: Site, width: float, height: float, depth: float) -> None:
    """A row of them, along x."""
    rng = site.rng
    x, end = np.sort(rng.uniform(-0.9, 0.9, 2)).clip(-0.5, 0.5) * width
    while x < end - 0.06:
        size = rng.uniform([0.025, 0.6 * height, 0.6 * depth], [0.07, 0.95 * height, 0.9 * depth])
        site.block(site.material("paint", "print"), (x + size[0] / 2, 0, 0), size)
        x += size[0] + 0.002


def _contraption(site: Site, size: float) -> None:
    """A few solids stuck together at any angle."""
    rng = site.rng
    materials = [site.material("paint", "metal", "print") for _ in range(2)]
    for _ in range(rng.integers(2, 6)):
        kinds = [shapes.cylinder(), shapes.ring(), shapes.box(), shapes.ball()]
        kinds += [shapes.prism(rng, int(rng.integers(3, 7))), shapes.cushion(rng, creases=0)]
        pitch, yaw, roll = rng.uniform(0, 7, 3)
        with site.at(*size * rng.normal([0, 0.4, 0], 0.18), pitch=pitch, yaw=yaw, roll=roll):
            sides = 0.55 * size * np.exp(rng.normal(0, 0.5, 3))
            site.add(kinds[rng.integers(len(kinds))], materials[rng.integers(2)], (0, 0, 0), sides)
