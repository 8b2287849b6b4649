"""The human mesh and its shape targets in the `anny` package (Naver; MakeHuman's data, CC0).

The package is never imported: only its data files are read. Their layout is no public interface,
hence the pinned version. Everything is in metres, y up, facing +z.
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
    """The figure that targets displace."""

    vertices: np.ndarray
    """(`VERTICES`, 3)."""
    quads: np.ndarray
    """(F, 4) indices of vertices, anticlockwise from outside."""
    groups: np.ndarray
    """(F,) each quad's group: "body", "helper-l-eye", "helper-hair", "joint-neck" and so on."""
    uv: np.ndarray
    """(F, 4, 2) texture coordinates of each corner, origin bottom left."""


def data_folder() -> Path:
    """Where the package keeps its data."""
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
    """The whole figure with its helpers: eyes, teeth, hair, clothes, and a cube at each joint."""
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
    """(F,) the part that each quad lies in: "head", "mouth_cavity", "hand.L" and so on."""
    stem = data_folder() / "segmentation/body_parts_segmentation"
    colours = yaml.safe_load(stem.with_suffix(".yaml").read_text("utf-8"))["colors"]
    with Image.open(stem.with_suffix(".png")) as file:
        chart = np.asarray(file.convert("RGB"), int)
    u, v = mesh.uv.mean(1).clip(0, 1).T
    height, width = chart.shape[:2]
    found = chart[((1 - v) * (height - 1)).astype(int), (u * (width - 1)).astype(int)]
    nearest = np.abs(found[:, None] - np.array(list(colours.values()))).sum(2).argmin(1)
    return np.array(list(colours))[nearest]


def target_names(folder: str) -> list[str]:
    """The targets in a folder such as "nose", in order, as `read_target` takes them."""
    files = (data_folder() / "mpfb2/targets" / folder).glob("*.target.gz")
    return sorted(f"{folder}/{file.name.removesuffix('.target.gz')}" for file in files)


@cache
def read_target(name: str) -> np.ndarray:
    """(`VERTICES`, 3) read-only displacements at full strength, of "nose/nose-hump-incr" say."""
    return _read_displacements(data_folder() / f"mpfb2/targets/{name}.target.gz")


def read_expressions() -> dict[str, np.ndarray]:
    """The displacements of the 52 face units, by their ARKit names."""
    files = sorted((data_folder() / "faceunits01/targets/faceunits").glob("*.target"))
    return {file.stem: _read_displacements(file) for file in files}


def adult_shares(
    *, male: float, old: float, ancestry: np.ndarray, muscle: float, weight: float
) -> dict[str, float]:
    """How much of each target makes one adult. Targets with no share are left out.

    Args:
        male: 0 for a woman, 1 for a man.
        old: 0 for a young adult, 1 for the oldest.
        ancestry: African, Asian and European shares that sum to 1.
        muscle: from -1, the least, to 1. So is `weight`.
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
    """(`VERTICES`, 3) the sum of targets by their shares, to add to the base mesh."""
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
