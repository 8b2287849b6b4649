"""Skin, faces, hair, hats, glasses and carried objects.

Heights and widths are in metres on the template, whose eyes are at (±0.031, 0.728, 0.139).
"""

from functools import cache

import numpy as np

from theodolite.synthetic.people.fabrics import random_colour, random_fabric
from theodolite.synthetic.people.figure import Body, read_figure
from theodolite.synthetic.people.postures import rotation_deg
from theodolite.synthetic.people.skinning import SkinnedMesh, patch, rigid_solid, ripples

_SKINS = np.array([(0.9, 0.74, 0.66), (0.82, 0.62, 0.5), (0.66, 0.47, 0.35), (0.33, 0.22, 0.17)])
_HAIRS = (
    np.array([(9, 8, 8), (9, 8, 8), (20, 14, 10), (32, 22, 15), (66, 53, 35), (62, 61, 60)]) / 100
)


def random_appearance(
    body: Body, covered: np.ndarray, rng: np.random.Generator
) -> list[SkinnedMesh]:
    """Make the skin that is not `covered`, the eyes, the hair, and sometimes a hat and glasses."""
    shade = 3 * rng.random() ** 1.5
    tone = np.array([np.interp(shade, range(4), one) for one in _SKINS.T]) * rng.normal(1, 0.02, 3)
    hair = rng.choice(_HAIRS) * rng.uniform(0.75, 1.25)
    marks = _marks()
    skin = np.float32(tone) * (1 + 0.025 * ripples(body.vertices, 0.06, rng))[:, None]

    def tint(mark: str, colour: np.ndarray, strength: float = 1.0) -> None:
        where, cover = marks[mark]
        skin[where] += strength * cover[:, None] * (colour - skin[where])

    tint("cheeks", tone * [1, 0.82, 0.82], rng.random())
    tint("sockets", tone * 0.55, rng.uniform(0.3, 0.9))
    tint("brows", hair * 0.8, rng.uniform(0.5, 1))
    if body.man and rng.random() < 0.4:
        tint("beard", hair, rng.uniform(0.25, 1))
    tint("lips", tone * [0.85, 0.55, 0.58], rng.uniform(0.5, 1))
    tint("mouth", np.full(3, 0.9 if rng.random() < 0.3 else 0.15))
    tint("whites", np.full(3, 0.7))
    tint("irises", rng.uniform(0.04, 0.2, 3))
    if rng.random() < 0.13:
        tint("hands", random_colour(rng, neutral=0.8))

    surfaces = [
        patch(body, "skin", 0.025 - covered, body.vertices, skin, rng.uniform(0.03, 0.15)),
        patch(body, "eyes", np.ones(len(skin)), body.vertices, skin, 0.2),
    ]
    hatted = rng.random() < 0.35
    surfaces += _hair(body, hair, 0.005 if hatted else rng.uniform(0.005, 0.025), rng)
    if hatted:
        surfaces += _hat(body, rng)
    if rng.random() < 0.22:
        surfaces += _glasses(body, rng)
    return surfaces


def random_belongings(body: Body, activity: str, rng: np.random.Generator) -> list[SkinnedMesh]:
    """Make objects that a person carries, stands on or sits on. They are not part of the person."""
    things = []

    def add(bone: str, offset: list[float], half: np.ndarray, tilt: float = 0.0) -> None:
        shape, tilted = (
            rng.choice(["ball", "cushion", "cushion"]),
            rotation_deg(*rng.normal(0, tilt, 3)),
        )
        paint = random_fabric(rng) if half.prod() > 2e-4 else random_colour(rng)
        things.append(
            rigid_solid(body, bone, shape, body.pivot(bone) + offset, half, paint, tilted)
        )

    if rng.random() < 0.12:
        add("spine_03", [0, 0.05, -0.17], rng.uniform([0.12, 0.15, 0.06], [0.17, 0.25, 0.11]))
    if rng.random() < 0.08:
        add("pelvis", [rng.choice([-0.22, 0.22]), 0, 0], rng.uniform([0.03, 0.08, 0.1], 0.15), 10)
    for side in "lr":
        if rng.random() < 0.12:
            stick = rng.uniform([0.01, 0.2, 0.01], [0.03, 0.5, 0.03])
            add(f"middle_01_{side}", [0, 0, 0], stick, 60)
        elif rng.random() < 0.2:
            add(f"middle_02_{side}", [0, -0.02, 0.02], np.exp(rng.uniform(-4.3, -1.9, 3)), 60)
    if activity == "sitting" and rng.random() < 0.6:
        add("pelvis", [0, -0.17, 0.05], rng.uniform([0.2, 0.03, 0.2], [0.45, 0.08, 0.25]))
        add("pelvis", [0, 0.2, -0.19], rng.uniform([0.2, 0.15, 0.02], [0.45, 0.35, 0.06]))
    if activity == "riding":
        add("pelvis", [0, -0.42, 0.15], rng.uniform([0.04, 0.2, 0.4], [0.2, 0.33, 0.8]))
    if activity == "balancing" and rng.random() < 0.4:
        for side in "lr":
            add(f"foot_{side}", [0, -0.09, 0.1], np.array([0.045, 0.01, 0.7]))
    return things


def _hair(
    body: Body, colour: np.ndarray, thickness: float, rng: np.random.Generator
) -> list[SkinnedMesh]:
    if body.man and rng.random() < 0.08:
        return []
    _, y, z = body.figure.template.T
    strands = ripples(body.vertices * np.array([1, 0.25, 1], np.float32), 0.03, rng)
    paint = np.float32(colour) * (1 + 0.16 * strands)[:, None]
    brow = rng.uniform(0.755, 0.805)
    line = np.interp(z, [-0.02, 0.02, 0.04, 0.085, 0.115], [0.65, 0.68, 0.745, 0.745, brow])
    scalp = y - line + 0.004 * strands
    depth = thickness * (1 + 0.25 * ripples(body.vertices, 0.06, rng))
    lifted = body.vertices + body.normals * (0.002 + depth * (scalp / 0.025).clip(0, 1))[:, None]
    surfaces = [patch(body, "skin", scalp, lifted, paint, 0.08)]
    if rng.random() < (0.06 if body.man else 0.55):
        ends = y - rng.uniform(0.42, 0.67) + 0.015 * strands
        face = np.maximum(rng.uniform(0.03, 0.1) - z, y - 0.8)
        surfaces.append(patch(body, "mane", np.minimum(ends, face), lifted, paint, 0.08))
    elif not body.man and rng.random() < 0.6:
        half = rng.uniform([0.025, 0.04, 0.025], [0.045, 0.13, 0.045])
        nape = body.pivot("head") + np.array([0, 0.1 - half[1], -0.085])
        surfaces.append(rigid_solid(body, "head", "ball", nape, half, colour))
    return surfaces


def _hat(body: Body, rng: np.random.Generator) -> list[SkinnedMesh]:
    """Make a cap, a brimmed hat, a helmet or a hood."""
    (_, y, z), colour, kind = body.figure.template.T, random_colour(rng), rng.random()
    low = rng.uniform(0.58, 0.7) if kind < 0.3 else 0.735
    crown = y - np.interp(z, [0.07, 0.11], [low, rng.uniform(0.752, 0.775)])
    skull = body.vertices[body.figure.face_points[3:]].mean((0, 1)) + np.array([0, 0.03, 0])
    swollen = skull + (body.vertices - skull) * rng.uniform(1.25, 1.4)
    surfaces = [patch(body, "skin", crown, swollen, colour, 0.3 * rng.random() ** 2)]
    if kind > 0.55:
        ahead, half = (0.0, [0.16, 0.008, 0.18]) if kind > 0.87 else (0.11, [0.08, 0.008, 0.095])
        brim = skull + np.array([0, 0.025, ahead])
        surfaces.append(
            rigid_solid(
                body, "head", "ball", brim, half, colour, rotation_deg(rng.normal(5, 7), 0, 0)
            )
        )
    return surfaces


def _glasses(body: Body, rng: np.random.Generator) -> list[SkinnedMesh]:
    _, *eyes, left_ear, right_ear = body.vertices[body.figure.face_points].mean(1)
    colour, height = rng.uniform(0.03, 0.25) * rng.uniform(0.7, 1, 3), rng.uniform(0.014, 0.028)
    # Of clear glasses, only the upper rim is drawn.
    rise, height = (0.012, 0.003) if rng.random() < 0.4 else (0.0, height)
    surfaces = []
    for eye, ear in zip(eyes, (left_ear, right_ear), strict=True):
        lens = eye + np.array([0.1 * eye[0], rise, 0.016])
        temple = np.array([0.95 * ear[0], eye[1] + 0.008, (lens[2] + ear[2]) / 2])
        surfaces.append(rigid_solid(body, "head", "cushion", lens, [0.032, height, 0.004], colour))
        surfaces.append(rigid_solid(body, "head", "cushion", temple, [0.003, 0.004, 0.05], colour))
    return surfaces


@cache
def _marks() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each painted region of the skin: its vertices, and the opacity of the paint on each."""
    figure = read_figure()
    points = np.column_stack([np.abs(figure.template[:, 0]), figure.template[:, 1:]])
    eyeball = np.isin(np.arange(len(points)), figure.faces["eyes"])

    def spot(centre: tuple[float, ...], half: tuple[float, ...]) -> np.ndarray:
        return (2.5 * (1 - np.linalg.norm((points - centre) / half, axis=1))).clip(0, 1)

    covers = {
        "cheeks": spot((0.045, 0.695, 0.13), (0.035, 0.03, 0.05)),
        "sockets": spot((0.031, 0.729, 0.14), (0.023, 0.012, 0.03)),
        "brows": spot((0.034, 0.748, 0.145), (0.03, 0.008, 0.04)),
        "beard": spot((0, 0.63, 0.12), (0.095, 0.062, 0.085)),
        "lips": spot((0, 0.66, 0.155), (0.03, 0.013, 0.03)),
        "mouth": spot((0, 0.66, 0.15), (0.027, 0.004, 0.03)),
        "whites": 1.0 * eyeball,
        "irises": 1.0 * (eyeball & (points[:, 2] > 0.137)),
        "hands": figure.skinning_weight("hand", "index", "middle", "ring", "pinky", "thumb"),
    }
    return {name: (np.flatnonzero(cover), cover[cover > 0]) for name, cover in covers.items()}
