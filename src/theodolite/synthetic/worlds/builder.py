"""The builder that collects the meshes, lamps and materials of a world."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from theodolite.geometry.rotations import rotation
from theodolite.synthetic.textures import SIZE, noise, random_texture
from theodolite.synthetic.tracing import Lamp, Piece
from theodolite.synthetic.worlds.shapes import Shape, box

Point = Sequence[float] | np.ndarray
Finish = Literal["paint", "wood", "cloth", "stone", "metal", "print", "leaf", "glass"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Material:
    """The material fields of a `Piece`. The texture repeats every `period` metres."""

    colour: np.ndarray
    texture: np.ndarray | None = None
    period: float = 1.0
    gloss: float = 0.0
    roughness: float = 0.3
    glow: float = 0.0


class Builder:
    """Collects a world's pieces. Objects stand on y = 0 and face +z in the current frame."""

    def __init__(self, rng: np.random.Generator, *, faces: bool) -> None:
        self.rng = rng
        self.pieces: list[Piece] = []
        self.lamps: list[Lamp] = []
        self.targets: list[np.ndarray] = []
        """Points of interest that a camera may aim at."""
        self._origin, self._rotation = np.zeros(3), np.eye(3)
        self.textures = [random_texture(rng, faces=faces) for _ in range(9)]
        """Random textures, which the "print" materials share."""
        self._woods = [_wood(rng), _wood(rng)]
        self._mottle = _grey(0.75 + 0.09 * noise(rng, rng.uniform(0.4, 1.3)))
        self._masonry = _masonry(rng)

    @contextmanager
    def at(self, x: float, y: float, z: float, **angles: float) -> Iterator[None]:
        """Move the current frame to (x, y, z) and rotate it by `pitch`, `yaw` and `roll`."""
        before = self._origin, self._rotation
        self._origin = self.to_world((x, y, z))
        self._rotation = self._rotation @ rotation(**angles) if angles else self._rotation
        yield
        self._origin, self._rotation = before

    def to_world(self, point: Point) -> np.ndarray:
        """Convert a point, or (N, 3) points, from the current frame to the world frame."""
        return self._origin + np.asarray(point) @ self._rotation.T

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def add(self, shape: Shape, material: Material, centre: Point, size: Point) -> None:
        """Add a shape, scaled to fill a box of this `size` around `centre`."""
        vertices = shape.vertices * np.multiply(size, 0.5) + centre
        self.pieces.append(
            Piece(
                vertices=self.to_world(vertices),
                faces=shape.faces,
                smooth=shape.smooth,
                colour=material.colour,
                texture=material.texture,
                uv=vertices / material.period + self._origin % 1,
                gloss=material.gloss,
                roughness=material.roughness,
                glow=material.glow,
            )
        )

    def stand(self, shape: Shape, material: Material, foot: Point, size: Point) -> None:
        """Add a shape so that the centre of its underside is at `foot`."""
        self.add(shape, material, (foot[0], foot[1] + size[1] / 2, foot[2]), size)

    def block(self, material: Material, foot: Point, size: Point) -> None:
        """Add a box so that the centre of its underside is at `foot`."""
        self.stand(box(), material, foot, size)

    def add_pieces(self, pieces: Sequence[Piece]) -> None:
        """Add finished pieces, such as a person, in the current frame."""
        self.pieces += [replace(p, vertices=self.to_world(p.vertices)) for p in pieces]

    def material(self, *finishes: Finish) -> Material:
        """Make a random material with one of these finishes, or occasionally a random texture."""
        rng = self.rng
        finish = finishes[rng.integers(len(finishes))] if self.chance(0.94) else "print"
        shine = rng.uniform(0.02, 0.07) * self.chance(0.5)
        plain = Material(colour=self.colour(), gloss=shine, roughness=0.04 + 0.5 * rng.random())
        white, period = rng.uniform(0.85, 1.05) * np.ones(3), float(np.exp(rng.normal(0, 0.5)))
        printed = self.textures[rng.integers(len(self.textures))]
        match finish:
            case "wood":
                tint = np.array([0.75, 0.55, 0.36]) ** rng.uniform(0.5, 1.8) * rng.uniform(0.5, 1.2)
                return replace(
                    plain, colour=tint, texture=self._woods[rng.integers(2)], period=period
                )
            case "cloth" if self.chance(0.35):
                return Material(colour=white, texture=printed, period=0.5 * period)
            case "cloth":
                return Material(colour=self.colour(0.2), texture=self._mottle, period=period)
            case "stone":
                texture = self._masonry if self.chance(0.6) else self._mottle
                return replace(plain, texture=texture, period=1.5 * period)
            case "metal":
                return replace(
                    plain, colour=white * rng.uniform(0.1, 0.6), gloss=rng.uniform(0.1, 0.6)
                )
            case "print":
                return replace(plain, colour=white, texture=printed, period=0.7 * period)
            case "leaf":
                green = rng.uniform([0.2, 0.35, 0.1], [0.5, 0.6, 0.3])
                return Material(colour=green, texture=self._mottle, period=period)
            case "glass":
                return Material(colour=white * rng.uniform(0.05, 0.3), gloss=0.12, roughness=0.02)
        return plain

    def colour(self, pale: float = 0.4) -> np.ndarray:
        """Draw a mostly muted colour, which is nearly white with probability `pale`."""
        rng = self.rng
        if self.chance(pale):
            return rng.uniform(0.72, 0.95) * np.array([1, 0.97, 0.9]) ** rng.normal(1, 1.2)
        vivid = 0.3 * rng.random() ** 2
        return (rng.uniform(0.1, 0.8) + rng.normal(0, 0.02 + vivid, 3)).clip(0.04, 0.95)


def _grey(values: np.ndarray) -> np.ndarray:
    return np.dstack([values.clip(0, 1).astype(np.float32)] * 3)


def _wood(rng: np.random.Generator) -> np.ndarray:
    """A grey texture of wood grain, sometimes with planks."""
    grain = cv2.blur(noise(rng, rng.uniform(0.5, 1)), (int(rng.integers(30, 120)), 1))
    values = 0.8 + rng.uniform(0.02, 0.09) * grain / grain.std()
    if rng.random() < 0.5:
        planks, across = np.divmod(np.arange(SIZE), SIZE // rng.integers(3, 12))
        values *= (rng.normal(1, 0.07, SIZE)[planks] - 0.3 * (across == 0))[:, None]
    return _grey(values if rng.random() < 0.5 else values.T)


def _masonry(rng: np.random.Generator) -> np.ndarray:
    """A grey texture of tiles or bricks."""
    rows, bricks = 2 * rng.integers(1, 8), rng.random() < 0.5
    y, x = np.indices((SIZE, SIZE)) * rows / SIZE
    x = x / 2 + 0.5 * (y // 1 % 2) if bricks else x
    shades = rng.normal(0.85, rng.uniform(0, 0.09), (rows + 1, rows + 1))
    joints = np.minimum(x % 1 * (1 + bricks), y % 1) < rng.uniform(1, 3) * rows / SIZE
    values = np.where(joints, rng.uniform(0.3, 1), shades[y.astype(int), x.astype(int)])
    return _grey(values + rng.uniform(0, 0.05) * noise(rng, 1.0))
