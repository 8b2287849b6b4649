"""Props: small objects on tables, shelves and floors."""

import numpy as np

from theodolite.synthetic.worlds import shapes
from theodolite.synthetic.worlds.builder import Builder


def scatter(builder: Builder, width: float, depth: float, count: int, size: float = 0.18) -> None:
    """Scatter props of about `size` metres over a rectangle around the origin."""
    rng = builder.rng
    for _ in range(count):
        x, z = rng.uniform(-0.45, 0.45, 2) * (width, depth)
        with builder.at(x, 0, z, yaw=rng.uniform(0, 7) if builder.chance(0.7) else 0):
            prop(builder, size * np.exp(rng.normal(0, 0.35)))


def prop(builder: Builder, size: float) -> None:
    """Add a random prop, such as a vase, a box, a pile of books or a plant."""
    rng, origin = builder.rng, np.zeros(3)
    material = builder.material("paint", "paint", "print", "print", "metal", "cloth", "wood")
    sides = size * np.exp(rng.normal(0, 0.35, 3))
    match rng.integers(12):
        case 0 | 1 | 2:
            width = size * rng.uniform(0.3, 1)
            height = min(sides[1], 0.45 * size**2 / width)
            builder.stand(shapes.vessel(rng), material, origin, (width, height, width))
            if builder.chance(0.25):
                builder.add(shapes.ring(), material, (width / 2, height / 2, 0), [height / 2] * 3)
        case 3 | 4:
            builder.block(material, origin, sides * [1, 1, rng.uniform(0.2, 1)])
        case 5:
            thickness = size * rng.uniform(0.01, 0.2)
            for level in range(rng.integers(1, 5)):
                with builder.at(0, level * thickness, 0, yaw=rng.normal(0, 0.3)):
                    cover = builder.material("print", "paint")
                    builder.block(cover, origin, (1.3 * size, thickness, size))
        case 6:
            builder.stand(shapes.lump(rng), material, origin, sides)
        case 7:
            builder.stand(shapes.cushion(rng, creases=0.04 * rng.random()), material, origin, sides)
        case 8:
            plant(builder, 1.5 * size)
        case 9:
            builder.stand(shapes.ball(), material, origin, [0.7 * size] * 3)
        case _:
            _compound(builder, size)


def plant(builder: Builder, height: float) -> None:
    rng, pot = builder.rng, 0.3 * height
    builder.stand(shapes.vessel(rng), builder.material("paint"), (0, 0, 0), [pot] * 3)
    crown = shapes.leaves(rng, int(rng.integers(30, 200)), rng.uniform(0.12, 0.35))
    builder.stand(crown, builder.material("leaf"), (0, 0.8 * pot, 0), [0.65 * height] * 3)


def books(builder: Builder, width: float, height: float, depth: float) -> None:
    """Add a row of books along x."""
    rng = builder.rng
    x, end = np.sort(rng.uniform(-0.9, 0.9, 2)).clip(-0.5, 0.5) * width
    while x < end - 0.06:
        size = rng.uniform([0.025, 0.6 * height, 0.6 * depth], [0.07, 0.95 * height, 0.9 * depth])
        builder.block(builder.material("paint", "print"), (x + size[0] / 2, 0, 0), size)
        x += size[0] + 0.002


def _compound(builder: Builder, size: float) -> None:
    """Add a few overlapping solids at random angles."""
    rng = builder.rng
    materials = [builder.material("paint", "metal", "print") for _ in range(2)]
    for _ in range(rng.integers(2, 6)):
        kinds = [shapes.cylinder(), shapes.ring(), shapes.box(), shapes.ball()]
        kinds += [shapes.prism(rng, int(rng.integers(3, 7))), shapes.cushion(rng, creases=0)]
        pitch, yaw, roll = rng.uniform(0, 7, 3)
        with builder.at(*size * rng.normal([0, 0.4, 0], 0.18), pitch=pitch, yaw=yaw, roll=roll):
            sides = 0.55 * size * np.exp(rng.normal(0, 0.5, 3))
            builder.add(
                kinds[rng.integers(len(kinds))], materials[rng.integers(2)], (0, 0, 0), sides
            )
