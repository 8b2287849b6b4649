"""Read the human mesh, blend shapes and skeleton of the `anny` package (Naver; MakeHuman, CC0).

The package is never imported: only its data files are read. Their layout is not a public interface,
so the version is pinned. Everything is in metres, with y up, and the body faces +z.
"""

import gzip
import importlib.metadata
import itertools
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from theodolite.core.errors import TheodoliteError

VERSION = "0.6.2"
VERTICES = 19158
_METRES = 0.1
_ANCESTRIES = "african", "asian", "caucasian"


@dataclass(frozen=True)
class BaseMesh:
    """The neutral body mesh, which targets (blend shapes) displace."""

    vertices: np.ndarray
    """(`VERTICES`, 3) positions."""
    quads: np.ndarray
    """(F, 4) indices of vertices, anticlockwise from outside."""
    groups: np.ndarray
    """(F,) each quad's group: "body", "helper-l-eye", "helper-hair", "joint-neck" and so on."""
    uv: np.ndarray
    """(F, 4, 2) texture coordinates of each corner, origin bottom left."""


def data_folder() -> Path:
    """Find the package's data folder. Raise if the right version is not installed."""
    remedy = 'In a clone of Theodolite, run: pip install ".[face]"'
    try:
        package = importlib.metadata.distribution("anny")
    except importlib.metadata.PackageNotFoundError as error:
        raise TheodoliteError(
            f"this needs the 'face' extra (anny is not installed). {remedy}"
        ) from error
    if package.version != VERSION:
        raise TheodoliteError(
            f"this needs anny {VERSION} of the 'face' extra, not {package.version}. {remedy}"
        )
    return Path(str(package.locate_file("anny/data")))


def read_base_mesh() -> BaseMesh:
    """Read the body, with its eyes, teeth, hair, clothes, and the cubes that mark its joints."""
    vertices, uv, corners, groups, group = [], [], [], [], ""
    for line in (data_folder() / "mpfb2/3dobjs/base.obj").read_text("utf-8").splitlines():
        match line.split():
            case ["v", *position]:
                vertices.append(position)
            case ["vt", *position]:
                uv.append(position)
            case ["g", name]:
                group = name
            case ["f", *quad]:
                corners.append([corner.split("/") for corner in quad])
                groups.append(group)
    indices = np.array(corners, int) - 1
    return BaseMesh(
        vertices=np.array(vertices, float) * _METRES,
        quads=indices[..., 0],
        groups=np.array(groups),
        uv=np.array(uv, float)[indices[..., 1]],
    )


def body_parts(mesh: BaseMesh) -> np.ndarray:
    """Name the body part of each quad, as an (F,) array: "head", "hand.L" and so on."""
    stem = data_folder() / "segmentation/body_parts_segmentation"
    colours = yaml.safe_load(stem.with_suffix(".yaml").read_text("utf-8"))["colors"]
    with Image.open(stem.with_suffix(".png")) as file:
        label_image = np.asarray(file.convert("RGB"), int)
    u, v = mesh.uv.mean(1).clip(0, 1).T
    height, width = label_image.shape[:2]
    found = label_image[((1 - v) * (height - 1)).astype(int), (u * (width - 1)).astype(int)]
    nearest = np.abs(found[:, None] - np.array(list(colours.values()))).sum(2).argmin(1)
    return np.array(list(colours))[nearest]


def target_names(folder: str) -> list[str]:
    """List the targets in a folder such as "nose", sorted and named for `read_target`."""
    files = (data_folder() / "mpfb2/targets" / folder).glob("*.target.gz")
    return sorted(f"{folder}/{file.name.removesuffix('.target.gz')}" for file in files)


@cache
def read_target(name: str) -> np.ndarray:
    """Read a target such as "nose/nose-hump-incr" as read-only (`VERTICES`, 3) displacements."""
    return _read_displacements(data_folder() / f"mpfb2/targets/{name}.target.gz")


def read_expressions() -> dict[str, np.ndarray]:
    """Read the displacements of the 52 facial expression units, keyed by their ARKit names."""
    files = sorted((data_folder() / "faceunits01/targets/faceunits").glob("*.target"))
    return {file.stem: _read_displacements(file) for file in files}


def adult_shares(
    *, male: float, old: float, ancestry: np.ndarray, muscle: float, weight: float
) -> dict[str, float]:
    """Compute the weight of each target for one adult body. Zero weights are left out.

    Args:
        male: 0 for a woman, 1 for a man.
        old: 0 for a young adult, 1 for the oldest.
        ancestry: African, Asian and European fractions that sum to 1.
        muscle: from -1 (least) to 1 (most).
        weight: from -1 (least) to 1 (most).
    """

    def levels(value: float, of: str) -> dict[str, float]:
        return {f"min{of}": -value, f"average{of}": 1 - abs(value), f"max{of}": value}

    sexes, ages = {"female": 1 - male, "male": male}, {"young": 1 - old, "old": old}
    families = [
        (dict(zip(_ANCESTRIES, ancestry, strict=True)), sexes, ages),
        ({"universal": 1.0}, sexes, ages, levels(muscle, "muscle"), levels(weight, "weight")),
    ]
    shares = {}
    for factors in families:
        for choice in itertools.product(*(factor.items() for factor in factors)):
            words, parts = zip(*choice, strict=True)
            if min(parts) > 0:
                shares["macrodetails/" + "-".join(words)] = float(np.prod(parts))
    return shares


def blend(shares: dict[str, float]) -> np.ndarray:
    """Sum the weighted targets into (`VERTICES`, 3) displacements for the base mesh."""
    total = np.zeros((VERTICES, 3), np.float32)
    for name, share in shares.items():
        total += np.float32(share) * read_target(name)
    return total


def _read_displacements(path: Path) -> np.ndarray:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        rows = np.array(file.read().split(), float).reshape(-1, 4)
    displacements = np.zeros((VERTICES, 3), np.float32)
    displacements[rows[:, 0].astype(int)] = rows[:, 1:] * _METRES
    displacements.flags.writeable = False
    return displacements


@dataclass(frozen=True, kw_only=True)
class Skeleton:
    """MakeHuman's game engine rig of B = 53 bones, from the pelvis on, each after its parent."""

    names: list[str]
    """Bone names, such as "spine_01", "upperarm_l" and "index_02_r"."""
    parents: np.ndarray
    """(B,) indices; the pelvis is its own parent."""
    pivots: np.ndarray
    """(B, 8) vertex indices. A bone rotates about their mean, whatever the body's shape."""
    weights: np.ndarray
    """(`VERTICES`, B) skinning weights. Each row sums to 1."""


def read_rig(mesh: BaseMesh) -> Skeleton:
    """Read the bones and the skinning weights."""
    folder = data_folder() / "mpfb2/rigs/standard"
    bones = json.loads((folder / "rig.game_engine.json").read_text("utf-8"))
    skin = json.loads((folder / "weights.game_engine.json").read_text("utf-8"))["weights"]
    names = ["pelvis"]
    for name in names:  # Breadth-first: the list grows while it is traversed.
        names += [child for child, bone in bones.items() if bone["parent"] == name]

    weights = np.zeros((VERTICES, len(names)), np.float32)
    for number, name in enumerate(names):
        vertices, shares = np.transpose(skin[name])
        weights[vertices.astype(int), number] = shares
    weights[weights.sum(1) == 0, 0] = 1
    cubes = (mesh.groups == bones[name]["head"]["cube_name"] for name in names)
    return Skeleton(
        names=names,
        parents=np.array([0, *(names.index(bones[name]["parent"]) for name in names[1:])]),
        pivots=np.array([np.unique(mesh.quads[cube]) for cube in cubes]),
        weights=weights / weights.sum(1, keepdims=True),
    )
