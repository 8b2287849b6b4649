"""A complete random person, ready to render."""

from dataclasses import dataclass, replace

import numpy as np

from theodolite.synthetic.people.appearance import random_appearance, random_belongings
from theodolite.synthetic.people.clothes import random_outfit
from theodolite.synthetic.people.figure import random_body
from theodolite.synthetic.people.postures import random_posture
from theodolite.synthetic.people.skinning import SkinnedMesh
from theodolite.synthetic.tracing import Piece


@dataclass(frozen=True, kw_only=True)
class PosedPerson:
    """The meshes and joints of a person who faces +z, with the hips near the origin."""

    pieces: list[Piece]
    belongings: list[Piece]
    """Objects that the person carries, rides or sits on."""
    joints: np.ndarray
    """(17, 3) in COCO's order."""
    feet: np.ndarray
    """(6, 3) the left big toe, small toe and heel, and then the right ones."""
    head: np.ndarray
    """(3, 3) the head's rotation."""
    activity: str
    """What the person is doing, such as "walking"."""


def random_person(rng: np.random.Generator) -> PosedPerson:
    """Make a person with a random body, clothes and posture."""
    body, posture = random_body(rng), random_posture(rng)
    outfit, motions = random_outfit(body, rng), body.motions(posture)
    surfaces = [*random_appearance(body, outfit.covered, rng), *outfit.surfaces]
    things = random_belongings(body, posture.activity, rng)
    return PosedPerson(
        pieces=[posed_piece(surface, motions) for surface in surfaces if len(surface.faces)],
        belongings=[posed_piece(surface, motions) for surface in things],
        joints=body.joints(motions),
        feet=body.feet(motions),
        head=motions[body.figure.bones.index("head"), :, :3],
        activity=posture.activity,
    )


def posed_piece(surface: SkinnedMesh, motions: np.ndarray) -> Piece:
    """Pose a surface with (B, 3, 4) bone transforms, for the renderer."""
    piece = Piece(vertices=surface.posed(motions), faces=surface.faces, gloss=0.2 * surface.gloss)
    if surface.paint.ndim < 3:
        return replace(piece, colour=surface.paint)
    x, y, z = surface.vertices.T
    uv = np.column_stack([0.5 + x + 0.4 * z * np.sign(x + 0.1), 0.9 - y])
    return replace(piece, texture=surface.paint.astype(np.float32), uv=uv)
