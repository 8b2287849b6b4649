"""What a traced scene is made of. Lengths are metres, in any one frame."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, kw_only=True, eq=False)
class Piece:
    """Triangles of one material, which looks the same from both sides.

    Its colour is the product of `colour`, `texture` and `paint`. Each holds RGB from 0 to 1 as a
    picture does, with gamma.
    """

    vertices: np.ndarray
    faces: np.ndarray
    smooth: bool = True
    """Blend the normals of the faces that share a vertex."""
    colour: ArrayLike = (1.0, 1.0, 1.0)
    """(3,), or (V, 3)."""
    texture: np.ndarray | None = None
    """(H, W, 3) float32. It repeats, mirrored. Pieces may share one array."""
    uv: np.ndarray | None = None
    """(V, 2), or (F, 3, 2) for each corner; (0, 0) is the texture's top left and (1, 1) its far
    corner. Or (V, 3), of which each face takes the two axes that it faces least."""
    paint: Callable[[np.ndarray], np.ndarray] | None = None
    """Gives the (N, 3) colours of N pixels from their (N, K) `coordinates`. Bounced light does
    not know of it."""
    coordinates: np.ndarray | None = None
    """(V, K): anything that `paint` needs, such as each vertex's place in a rest pose."""
    gloss: float = 0.0
    """The share of light that is reflected specularly head-on: 0.04 for skin or plastic."""
    roughness: float = 0.3
    """The spread of that reflection, from 0.02 (polished) to 0.6."""
    glow: float = 0.0
    """It gives off this much of its own colour."""


@dataclass(frozen=True, kw_only=True)
class Lamp:
    """A ball of light, which is not itself seen. Far away, it is a sun."""

    position: ArrayLike
    radius: float
    """Larger lamps cast softer shadows."""
    power: ArrayLike
    """Linear RGB: how bright a white surface is that faces it from a metre away."""


@dataclass(frozen=True, kw_only=True)
class Lighting:
    """All the light of a scene, in linear RGB."""

    lamps: tuple[Lamp, ...] = ()
    up: ArrayLike = (0.0, -1.0, 0.0)
    zenith: ArrayLike = (1.0, 1.0, 1.0)
    horizon: ArrayLike = (1.0, 1.0, 1.0)
    ground: ArrayLike = (0.3, 0.3, 0.3)
    """What a ray sees that leaves the scene downwards."""
    ambient: ArrayLike = (0.3, 0.3, 0.3)
    """Stands for the light that has bounced more than once."""


def daylight(rng: np.random.Generator, *, up: ArrayLike = (0.0, -1.0, 0.0)) -> Lighting:
    """A random sky, from overcast to clear, with its sun."""
    up, clear = np.asarray(up, float), rng.random() ** 0.7
    across = np.cross(up, rng.normal(size=3))
    elevation = rng.uniform(0.15, 1.3)
    towards = np.cos(elevation) * across / np.linalg.norm(across) + np.sin(elevation) * up
    warmth = np.array([1.0, 0.9, 0.75]) ** rng.uniform(0, 2.5)
    distance = 1000.0
    sun = Lamp(
        position=distance * towards,
        radius=distance * (0.01 + 0.4 * (1 - clear) ** 2),
        power=distance**2 * warmth * (0.2 + 3.5 * clear**2),
    )
    return Lighting(
        lamps=(sun,),
        up=up,
        zenith=np.array([0.3, 0.55, 1.1]) ** clear,
        horizon=np.array([0.85, 0.95, 1.1]) ** clear,
        ground=warmth * rng.uniform(0.1, 0.5),
    )
