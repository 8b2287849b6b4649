"""Clothes, cut from the figure's tights and skirt, loosened and creased.

Heights and widths are in metres on the template, whose hips are at y = 0.05.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from theodolite.geometry.mesh import dots, lengths, unit
from theodolite.geometry.topology import diffuse, outgoing_edges
from theodolite.synthetic.people.fabrics import random_colour, random_fabric
from theodolite.synthetic.people.figure import Body, read_figure
from theodolite.synthetic.people.skinning import SkinnedMesh, patch, ripples

_ARM = ("upperarm", "lowerarm", "hand", "index", "middle", "ring", "pinky", "thumb")
_SHOULDER, _TOWARDS_WRIST = np.array([[0.168, 0.525, 0.015], [0.632, -0.672, 0.387]], np.float32)
_ARM_LENGTH = 0.416


@dataclass(frozen=True, kw_only=True)
class Outfit:
    """A person's clothes."""

    surfaces: list[SkinnedMesh]
    covered: np.ndarray
    """(V,) how far under clothes each of the figure's vertices lies; negative where bare."""


def random_outfit(body: Body, rng: np.random.Generator) -> Outfit:
    """Make random clothes, from a vest and shorts to a ski suit, usually with shoes."""
    y, arm = body.figure.template[:, 1], _arms()[0]
    draped, bulk = _drape(body), rng.uniform(0.2, 1.35) ** 1.5
    creases = ripples(body.vertices, 0.09, rng) * (0.001 + 0.0035 * bulk)

    def loosened(ease: float) -> np.ndarray:
        lift = min(1, 2 * bulk) * draped + np.maximum(ease + creases, 0.001)
        return body.vertices + body.normals * lift[:, None]

    cloth, gloss = random_fabric(rng, neutral=0.55), 0.15 * rng.random() ** 3
    lower = cloth if rng.random() < 0.15 else random_fabric(rng, neutral=0.8)
    cuff = rng.uniform(-0.76, -0.7) if rng.random() < 0.65 else rng.uniform(-0.45, -0.13)
    legs = _widen(
        body, loosened(0.002 + 0.01 * bulk), ("thigh", "calf", "foot"), rng.uniform(0.03, 0.085)
    )
    trousers = np.minimum(np.minimum(0.15 - y, y - cuff), 0.5 - arm)
    surfaces = []
    if not body.man and rng.random() < 0.25:
        trousers = np.minimum(trousers, y + 0.2)
        skirt = np.minimum(0.15 - y, y - rng.uniform(-0.65, -0.22))
        surfaces.append(patch(body, "skirt", skirt, loosened(0.008), lower))
    elif rng.random() < 0.2:
        coat = np.minimum(0.15 - y, y - rng.uniform(-0.35, -0.08))
        surfaces.append(patch(body, "skirt", coat, loosened(0.02 + 0.018 * bulk), cloth))
    surfaces.append(patch(body, "tights", trousers, legs, lower, gloss))

    covered = trousers
    if not body.man or rng.random() < 0.93:
        top = _top(body, rng)
        ease = 0.003 + 0.018 * bulk + 0.012 * (y < 0.2) * (1 - arm)
        vertices = _widen(body, loosened(ease), _ARM[:3], rng.uniform(0.025, 0.045) + 0.015 * bulk)
        surfaces += _layers(body, top, vertices, cloth, gloss, rng)
        covered = np.maximum(covered, top)
    if rng.random() < 0.9:
        shoes = rng.uniform(-0.76, -0.7 if rng.random() < 0.75 else -0.42) - y
        thickness = np.where(y < -0.72, rng.uniform(0.006, 0.018), 0.003)
        thick = body.vertices + body.normals * thickness[:, None]
        low, high = (random_colour(rng, neutral=0.8) for _ in range(2))
        upper = np.where((y < -0.74)[:, None], low, high)
        paint = np.where((y < -0.808)[:, None], random_colour(rng, neutral=1), upper)
        surfaces.append(patch(body, "tights", shoes, thick, paint, gloss=0.1))
        covered = np.maximum(covered, shoes)
    return Outfit(surfaces=surfaces, covered=covered)


def _top(body: Body, rng: np.random.Generator) -> np.ndarray:
    """A (V,) field that is positive on a shirt: between its hem, its neckline and its cuffs."""
    template, (arm, along) = body.figure.template, _arms()
    sleeves = [(0.88, 1.0), (0.22, 0.5), (0.55, 0.85), (-0.3, -0.1)]
    low, high = sleeves[rng.choice(4, p=[0.47, 0.36, 0.08, 0.09])]
    cuffs = np.maximum(rng.uniform(low, high) * _ARM_LENGTH - along, 0.1 * (0.35 - arm))
    hem = template[:, 1] + arm - rng.uniform(-0.1, 0.12)
    throat, plunge = np.array([[0, 0.61, 0.05], [1, rng.uniform(0.5, 1.3), 0.75]], np.float32)
    neckline = lengths((template - throat) * plunge) - rng.uniform(0.04, 0.09)
    return np.minimum.reduce([cuffs, hem, neckline, 0.62 - template[:, 1]])


def _layers(
    body: Body,
    top: np.ndarray,
    vertices: np.ndarray,
    cloth: np.ndarray,
    gloss: float,
    rng: np.random.Generator,
) -> list[SkinnedMesh]:
    """Make a top: in one fabric, with contrasting sleeves, or open over a shirt."""
    (x, y, z), style = body.figure.template.T, rng.random()
    if style < 0.55:
        return [patch(body, "tights", top, vertices, cloth, gloss)]
    if style < 0.7:
        other = _arms()[0] - 0.5
    else:
        opening = rng.uniform(0.005, 0.07) + rng.uniform(0, 0.35) * (y - 0.5)
        other = np.minimum(opening - np.abs(x), z - 0.04)
    under = vertices - 0.003 * body.normals
    return [
        patch(body, "tights", np.minimum(top, -other), vertices, cloth, gloss),
        patch(body, "tights", np.minimum(top, other + 0.02), under, random_fabric(rng)),
    ]


def _drape(body: Body) -> np.ndarray:
    """The (V,) distance from the skin to cloth that spans the hollows of the body."""
    smooth = diffuse(body.vertices, *_tights_edges(), 14)
    return np.maximum(dots(smooth - body.vertices, body.normals), 0)


def _widen(body: Body, vertices: np.ndarray, bones: tuple[str, ...], radius: float) -> np.ndarray:
    """Widen the cloth around both limbs to at least `radius`, so that it hangs straight."""
    vertices = vertices.copy()
    shell = _tights_vertices()
    for side in "lr":
        root, middle, end = (body.pivot(f"{bone}_{side}") for bone in bones)
        share = body.figure.skinning_weight(*(f"{bone}_{side}" for bone in bones))[shell]
        own, share = shell[share > 0.6], share[share > 0.6]
        upper, lower = (
            _from_bone(vertices[own], *ends) for ends in ((root, middle), (middle, end))
        )
        away = np.where((lengths(upper) < lengths(lower))[:, None], upper, lower)
        vertices[own] += unit(away) * (share * np.maximum(radius - lengths(away), 0))[:, None]
    return vertices


def _from_bone(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    along = ((points - start) @ (end - start) / np.sum((end - start) ** 2)).clip(0, 1)
    return points - start - along[:, None] * (end - start)


@cache
def _arms() -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's (V,) skinning weight for the arms, and its distance along the arm."""
    figure = read_figure()
    left = np.column_stack([np.abs(figure.template[:, 0]), figure.template[:, 1:]])
    return figure.skinning_weight(*_ARM), (left - _SHOULDER) @ _TOWARDS_WRIST


@cache
def _tights_edges() -> tuple[np.ndarray, np.ndarray]:
    return outgoing_edges(read_figure().faces["tights"], len(read_figure().template))


@cache
def _tights_vertices() -> np.ndarray:
    return np.unique(read_figure().faces["tights"])
