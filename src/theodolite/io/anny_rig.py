"""The skeleton that moves the `anny` package's mesh: MakeHuman's 53-bone rig for games, CC0."""

import json
from dataclasses import dataclass

import numpy as np

from theodolite.io.anny import VERTICES, BaseMesh, data_folder


@dataclass(frozen=True, kw_only=True)
class Rig:
    """B bones from the pelvis on, each after its parent."""

    names: list[str]
    """Such as "spine_01", "upperarm_l" and "index_02_r"."""
    parents: np.ndarray
    """(B,) indices; the pelvis is its own parent."""
    pivots: np.ndarray
    """(B, 8) the vertices whose mean a bone turns about, whatever the body's shape."""
    weights: np.ndarray
    """(`VERTICES`, B) how far each vertex follows each bone. Rows sum to 1."""


def read_rig(mesh: BaseMesh) -> Rig:
    """The bones, and the skin's weights."""
    folder = data_folder() / "mpfb2/rigs/standard"
    bones = json.loads((folder / "rig.game_engine.json").read_text("utf-8"))
    skin = json.loads((folder / "weights.game_engine.json").read_text("utf-8"))["weights"]
    names = ["pelvis"]
    for name in names:  # It grows meanwhile, a generation at a time.
        names += [child for child, bone in bones.items() if bone["parent"] == name]

    weights = np.zeros((VERTICES, len(names)), np.float32)
    for number, name in enumerate(names):
        vertices, shares = np.transpose(skin[name])
        weights[vertices.astype(int), number] = shares
    weights[weights.sum(1) == 0, 0] = 1
    cubes = (mesh.groups == bones[name]["head"]["cube_name"] for name in names)
    return Rig(
        names=names,
        parents=np.array([0, *(names.index(bones[name]["parent"]) for name in names[1:])]),
        pivots=np.array([np.unique(mesh.quads[cube]) for cube in cubes]),
        weights=weights / weights.sum(1, keepdims=True),
    )
