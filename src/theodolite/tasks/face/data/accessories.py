"""Meshes that a head model lacks: teeth, hair, glasses and shoulders. Lengths are in metres."""

from typing import Any

import cv2
import numpy as np

from theodolite.synthetic.textures import random_texture
from theodolite.synthetic.tracing import Piece
from theodolite.synthetic.worlds import shapes
from theodolite.tasks.face.data.skin import cached_noise


def mouth(vertices: np.ndarray, seven: np.ndarray, rng: np.random.Generator) -> list[Piece]:
    """Make the upper teeth and a dark mouth cavity, for a neutral head with these landmarks."""
    middle = seven[5:].mean(axis=0)
    lips = (np.abs(vertices[:, :2] - middle[:2]) < 0.012).all(axis=1)
    front = vertices[lips, 2].max(initial=middle[2]) - rng.uniform(0.0135, 0.016)
    turn = np.linspace(-1.3, 1.3, 21)
    arch = np.c_[0.023 * np.sin(turn), 0 * turn, 0.024 * (np.cos(turn) - 1)]
    rows = [arch + np.array([middle[0], middle[1] + y, front]) for y in (-0.004, 0.009)]
    teeth = shapes.grid(np.array(rows), closed=False)
    enamel = rng.uniform(0.75, 1) * np.array([1, 0.96, rng.uniform(0.8, 0.95)])
    gaps = np.tile(1 - 0.15 * (np.arange(21) % 2 == 0), 2)[:, None]
    throat = np.array([middle[0], middle[1] - 0.004, front - 0.035])
    return [
        Piece(vertices=teeth.vertices, faces=teeth.faces, colour=enamel * gaps, glow=0.15),
        _solid(shapes.ball(1), throat, (0.028, 0.018, 0.02), colour=(0.3, 0.1, 0.1)),
    ]


def hair(
    vertices: np.ndarray, seven: np.ndarray, colour: np.ndarray, rng: np.random.Generator
) -> Piece:
    """Make hair that follows the skull from the crown and then hangs down, or sometimes a cap."""
    eyes = seven[:4].mean(axis=0)
    centre = eyes + np.array([0, 0.015, -0.072])
    around = np.linspace(-np.pi, np.pi, 96, endpoint=False)
    long, fringe = rng.random() < 0.45, rng.uniform(1.0, 1.42) if rng.random() < 0.35 else 0.9
    sides = rng.uniform(1.9, 3.8) if long else rng.uniform(1.3, 1.6)
    parting = rng.uniform(0.55, 0.9), rng.uniform(0.95, 1.5)
    ends = np.interp(
        np.abs(around), [0, *parting, np.pi], [fringe, fringe + 0.1, sides, sides + 0.5]
    )
    ends *= 1 + rng.uniform(0.01, 0.07) * rng.normal(size=96) + rng.normal(0, 0.06) * np.sin(around)
    down = np.linspace(0, 1, 14)[:, None] * ends
    slope = np.minimum(down, np.pi / 2)
    out = np.dstack([np.sin(slope) * np.sin(around), np.cos(slope), np.sin(slope) * np.cos(around)])

    skull = vertices[vertices[:, 1] > eyes[1]] - centre
    skull = skull[:: len(skull) // 200 + 1]
    lengths = np.linalg.norm(skull, axis=1)
    near = np.exp(25 * (out @ (skull / lengths[:, None]).T) + 150 * lengths)
    thickness = rng.uniform(0.004, 0.014) + 0.03 * rng.random() ** 3
    swell = thickness * (1 + 0.3 * shapes.waves(np.dstack([out, down]), rng.uniform(1, 6), rng))
    swell *= 1 - 0.8 * (down / ends) ** 4 * (down < np.pi / 2)
    points = centre + out * (near @ lengths / near.sum(axis=2) + swell)[..., None]
    points[..., 1] -= 0.09 * (down - slope)
    locks = shapes.grid(points, closed=True)

    strands = cv2.blur(cached_noise(rng, 0.5), (1, int(np.exp(rng.uniform(1, 4.5)))))
    texture = np.exp(rng.uniform(0.1, 0.3) * strands / strands.std())[..., None] * np.sqrt(colour)
    if rng.random() < 0.12:
        texture = random_texture(rng, faces=False)
    uv = np.dstack([np.abs(around) * rng.uniform(0.3, 0.9) + 0 * down, down / 3]).reshape(-1, 2)
    return Piece(
        vertices=locks.vertices,
        faces=locks.faces,
        texture=texture.clip(0, 1).astype(np.float32),
        uv=uv,
        gloss=rng.uniform(0, 0.02),
        roughness=0.45,
    )


def glasses(seven: np.ndarray, rng: np.random.Generator) -> list[Piece]:
    """Make a pair of glasses, sometimes with dark lenses."""
    colour, dark = rng.uniform(0.05, 0.4) * rng.uniform(0.6, 1, 3), rng.random() < 0.25
    half, wire = rng.uniform([0.023, 0.013], [0.029, 0.023]), rng.uniform(0.0006, 0.0028)
    turn = np.linspace(0, 2 * np.pi, 25)
    circle = np.c_[np.cos(turn), np.sin(turn)]
    outline = half * circle / np.linalg.norm(circle, rng.uniform(2, 5), axis=1, keepdims=True)
    front, pieces = seven[1:3, 2].mean() + 0.019, []
    for side, corners in (-1, seven[:2]), (1, seven[2:4]):
        centre = np.r_[corners[:, :2].mean(axis=0) + np.array([side * 0.002, -0.002]), front]
        rings = [
            np.c_[outline + wire * a * circle, np.full(25, wire * b)] + centre
            for a, b in [(1, 0), (0, 1), (-1, 0), (0, -1), (1, 0)]
        ]
        rim = shapes.grid(np.array(rings), closed=False)
        pieces.append(Piece(vertices=rim.vertices, faces=rim.faces, colour=colour, gloss=0.05))
        bars = {
            (side * 0.043, 0.007, -0.05): (wire / 2, wire, 0.05),
            (side * (half[0] + 0.043) / 2, 0.007, 0): ((0.043 - half[0]) / 2, wire, wire),
            (-side * (half[0] + 0.005), 0.007, 0): (0.005, wire, wire),
        }
        pieces += [_solid(shapes.box(), centre + at, by, colour=colour) for at, by in bars.items()]
        if dark:
            lens = 1.05 * half[0], 1.05 * half[1], 0.002
            pieces.append(_solid(shapes.ball(2), centre, lens, colour=colour / 3, gloss=0.06))
    return pieces


def shoulders(seven: np.ndarray, tone: np.ndarray, rng: np.random.Generator) -> list[Piece]:
    """Make a neck with the skin colour `tone`, and a clothed chest."""
    x, y, z = seven.mean(axis=0)
    neck = np.array([x, y - 0.14, z - 0.085])
    cloth: dict[str, Any] = {"colour": rng.uniform(0.05, 1) * rng.uniform(0.7, 1, 3)}
    if rng.random() < 0.5:
        cloth = {"texture": random_texture(rng, faces=False)}
    top = y - 0.105 + rng.normal(0, 0.012)
    chest = np.array([x, top - 0.19, neck[2] - 0.035])
    return [
        _solid(shapes.cylinder(), neck, (0.046, 0.07, 0.046), colour=tone),
        _solid(shapes.ball(), chest, (rng.uniform(0.22, 0.3), 0.2, 0.14), **cloth),
    ]


def _solid(shape: shapes.Shape, centre: np.ndarray, half: Any, **material: Any) -> Piece:
    vertices = shape.vertices * half + centre
    return Piece(
        vertices=vertices, faces=shape.faces, smooth=shape.smooth, uv=4 * vertices, **material
    )
