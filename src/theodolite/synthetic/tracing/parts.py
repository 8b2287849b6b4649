"""The parts of a scene: meshes, lamps and the sky. Lengths are in metres."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, kw_only=True, eq=False)
class Piece:
    """A triangle mesh with one material, which looks the same from both sides.

    Its colour is `colour` times `texture`. Both hold gamma-encoded RGB from 0 to 1.
    """

    vertices: np.ndarray
    faces: np.ndarray
    smooth: bool = True
    """Whether to interpolate vertex normals (smooth shading)."""
    colour: ArrayLike = (1.0, 1.0, 1.0)
    """(3,) for the whole piece, or (V, 3) for each vertex."""
    texture: np.ndarray | None = None
    """(H, W, 3) float32. It repeats, mirrored. Pieces may share one array."""
    uv: np.ndarray | None = None
    """(V, 2) texture coordinates, from (0, 0) at the top left to (1, 1). Or (V, 3) for box
    mapping, where each face uses the two axes closest to its plane. None: the vertices."""
    gloss: float = 0.0
    """The share of light that is reflected specularly head-on: 0.04 for skin or plastic."""
    roughness: float = 0.3
    """The spread of that reflection, from 0.02 (polished) to 0.6."""
    glow: float = 0.0
    """The strength of the light that it emits, in its own colour."""


@dataclass(frozen=True, kw_only=True)
class Lamp:
    """A spherical light source, which is itself invisible. A distant one acts as the sun."""

    position: ArrayLike
    radius: float
    """Larger lamps cast softer shadows."""
    power: ArrayLike
    """Linear RGB: the brightness of a white surface that faces the lamp from 1 m away."""


@dataclass(frozen=True, kw_only=True)
class Lighting:
    """The lamps and the sky of a scene. Colours are linear RGB."""

    lamps: tuple[Lamp, ...] = ()
    up: ArrayLike = (0.0, -1.0, 0.0)
    zenith: ArrayLike = (1.0, 1.0, 1.0)
    horizon: ArrayLike = (1.0, 1.0, 1.0)
    ground: ArrayLike = (0.3, 0.3, 0.3)
    """The colour of the background below the horizon."""
    ambient: ArrayLike = (0.3, 0.3, 0.3)
    """A constant that replaces all light that has bounced more than once."""


def daylight(rng: np.random.Generator, *, up: ArrayLike = (0.0, -1.0, 0.0)) -> Lighting:
    """Make a random sky, from overcast to clear, with its sun."""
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
