"""MakeHuman's rigged body, in many shapes. Lengths are metres, y is up, and it faces +z."""

import threading
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from theodolite.core.cache import cache_folder
from theodolite.geometry.mesh import Mesh, unit
from theodolite.io import anny
from theodolite.io.anny import read_rig
from theodolite.synthetic.people.postures import Posture, rotation_deg
from theodolite.training.prepared import prepare_files, read_prepared

VERSION = 1
BUILDS = 48
CHILDREN = 7
"""How many of the builds (body shapes) are children. They come first."""

_GROUPS = {
    "skin": ["body"],
    "eyes": ["helper-l-eye", "helper-r-eye"],
    "tights": ["helper-tights"],
    "skirt": ["helper-skirt"],
    "mane": ["helper-hair"],
}
_LIMB_JOINTS = ("upperarm", "lowerarm", "hand", "thigh", "calf", "foot")
_FINGERS = ("index", "middle", "ring", "pinky")
_READING = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Figure:
    """The mesh of V vertices and the skeleton of B bones that all bodies share."""

    template: np.ndarray
    """(V, 3) the neutral figure, on which hems and hairlines are measured."""
    builds: np.ndarray
    """(BUILDS, V, 3) each body shape, as offsets from the template."""
    men: np.ndarray
    """(BUILDS,) whether each build is a man."""
    faces: dict[str, np.ndarray]
    """The triangles of the "skin", the "eyes", and three shells: "tights", "skirt", "mane"."""
    bones: list[str]
    parents: np.ndarray
    pivots: np.ndarray
    weights: np.ndarray
    """(V, B) skinning weights. These, `parents` and `pivots` come from `read_rig`."""

    def skinning_weight(self, *stems: str) -> np.ndarray:
        """Each vertex's (V,) total weight for the bones whose names start with one of `stems`."""
        return self.weights @ np.array([bone.startswith(stems) for bone in self.bones], np.float32)

    @cached_property
    def face_points(self) -> np.ndarray:
        """(5, 12) indices of the vertices around the tip of the nose, the pupils and the ears."""
        marks = [(0, 0.694, 0.168), (0.031, 0.728, 0.139), (-0.031, 0.728, 0.139)]
        marks += [(0.078, 0.714, 0.052), (-0.078, 0.714, 0.052)]
        shells = "skin", "eyes", "eyes", "skin", "skin"
        return np.array([self._around(*place) for place in zip(marks, shells, strict=True)])

    @cached_property
    def foot_points(self) -> np.ndarray:
        """(6, 12) indices of the vertices around each big toe, small toe and heel, left first."""
        marks = [(0.196, -0.803, 0.191), (0.262, -0.806, 0.155), (0.224, -0.802, -0.052)]
        return np.array([self._around((s * x, y, z), "skin") for s in (1, -1) for x, y, z in marks])

    def _around(self, mark: tuple[float, float, float], shell: str) -> np.ndarray:
        among = np.unique(self.faces[shell])
        return among[np.linalg.norm(self.template[among] - mark, axis=1).argsort()[:12]]


@dataclass(frozen=True, kw_only=True)
class Body:
    """One body shape, in the rest pose."""

    figure: Figure
    vertices: np.ndarray
    man: bool

    @cached_property
    def normals(self) -> np.ndarray:
        faces = np.vstack(list(self.figure.faces.values()))
        return Mesh(vertices=self.vertices, faces=faces).vertex_normals

    def pivot(self, bone: str) -> np.ndarray:
        """The (3,) point that a bone rotates about."""
        return self.vertices[self.figure.pivots[self.figure.bones.index(bone)]].mean(0)

    def motions(self, posture: Posture) -> np.ndarray:
        """Compute each bone's (B, 3, 4) `posed_from_rest` transform for a posture."""
        bones, frames = self.figure.bones, self._limb_frames()
        pivots = self.vertices[self.figure.pivots].mean(1)
        held = np.tile(np.eye(3), (len(bones), 1, 1))
        motions = np.tile(np.eye(3, 4), (len(bones), 1, 1))
        for number, (bone, parent) in enumerate(zip(bones, self.figure.parents, strict=True)):
            if bone in posture.rotations:
                held[number] = held[parent] @ posture.rotations[bone]
                rotation = held[number] @ frames.get(bone, np.eye(3))
            elif bone.startswith(_FINGERS):
                rotation = motions[parent, :, :3] @ self._curl(bone[-1], posture.grips[bone[-1]])
            else:
                rotation = motions[parent, :, :3]
            place = motions[parent] @ np.append(pivots[number], 1)
            motions[number] = np.column_stack([rotation, place - rotation @ pivots[number]])
        return motions

    def joints(self, motions: np.ndarray) -> np.ndarray:
        """Compute the (17, 3) COCO joints, given the bones' transforms."""
        head = self.vertices[self.figure.face_points].mean(1)
        bones = [f"{bone}_{side}" for bone in _LIMB_JOINTS for side in "lr"]
        rest = np.vstack([head, *map(self.pivot, bones)])
        rest[[5, 6, 15, 16], 1] += 0.012  # COCO's shoulders and ankles lie above the rig's pivots.
        indices = [self.figure.bones.index(bone) for bone in ["head"] * 5 + bones]
        return transform_each(rest, motions[indices])

    def feet(self, motions: np.ndarray) -> np.ndarray:
        """Compute the (6, 3) big toes, small toes and heels, given the bones' transforms."""
        indices = np.repeat([self.figure.bones.index(f"foot_{side}") for side in "lr"], 3)
        return transform_each(self.vertices[self.figure.foot_points].mean(1), motions[indices])

    def _limb_frames(self) -> dict[str, np.ndarray]:
        """For each limb bone, the rotation that points it straight down, with its hinge along x."""

        def frame(down: np.ndarray, hinge: np.ndarray) -> np.ndarray:
            up, ahead = -down, np.cross(down, hinge)
            return unit(np.array([np.cross(up, ahead), up, ahead]))

        frames = {}
        for side in "lr":
            shoulder, elbow, wrist, hip, knee, ankle = (
                self.pivot(f"{b}_{side}") for b in _LIMB_JOINTS
            )
            hinge = np.cross(wrist - elbow, elbow - shoulder)
            frames[f"upperarm_{side}"] = frame(elbow - shoulder, hinge)
            frames[f"lowerarm_{side}"] = frames[f"hand_{side}"] = frame(wrist - elbow, hinge)
            frames[f"thigh_{side}"] = frame(knee - hip, np.eye(3)[0])
            frames[f"calf_{side}"] = frame(ankle - knee, np.eye(3)[0])
        return frames

    def _curl(self, side: str, angle: float) -> np.ndarray:
        knuckles = self.pivot(f"pinky_01_{side}") - self.pivot(f"index_01_{side}")
        axis = knuckles / np.linalg.norm(knuckles) * (1 if side == "l" else -1)
        return rotation_deg(*np.degrees(angle) * axis)


def transform_each(points: np.ndarray, motions: np.ndarray) -> np.ndarray:
    """Apply each of (N, 3, 4) transforms to the matching one of (N, 3) points."""
    return np.einsum("nij,nj->ni", motions[:, :, :3], points) + motions[:, :, 3]


def random_body(rng: np.random.Generator) -> Body:
    """Pick a random build, and stretch it slightly along each axis."""
    figure, build = read_figure(), rng.integers(BUILDS)
    stretch = np.exp(rng.normal(0.02, [0.05, 0.02, 0.06])).astype(np.float32)
    vertices = (figure.template + figure.builds[build]) * stretch
    return Body(figure=figure, vertices=vertices, man=bool(figure.men[build]))


def read_figure() -> Figure:
    """Load the figure, building its cache file from the `anny` package on first use.

    It is safe to call from several threads: one builds the figure while the others wait.
    """
    with _READING:
        return _read_figure()


@cache
def _read_figure() -> Figure:
    path = cache_folder("figure", anny=anny.VERSION, version=VERSION) / "figure.npz"
    prepare_files([path], lambda _: _build_arrays(), what="figures")
    arrays = read_prepared(path)
    faces = {name: arrays.pop(name).astype(np.int32) for name in _GROUPS}
    weights = arrays.pop("weights").astype(np.float32)
    return Figure(
        faces=faces,
        bones=arrays.pop("bones").tolist(),
        weights=weights / weights.sum(1, keepdims=True),
        **arrays,
    )


def _build_arrays() -> dict[str, np.ndarray]:
    mesh, rng = anny.read_base_mesh(), np.random.default_rng(0)
    rig, inner = read_rig(mesh), np.char.find(anny.body_parts(mesh), "cavity") >= 0
    arrays = {}
    for name, groups in _GROUPS.items():
        quads = mesh.quads[np.isin(mesh.groups, groups) & ~(inner & (name == "skin"))]
        arrays[name] = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3).astype(np.uint16)
    men = (np.arange(BUILDS) >= CHILDREN) & (np.arange(BUILDS) % 5 < 3)
    builds = [_random_build(rng, man=man, child=i < CHILDREN) for i, man in enumerate(men)]
    return arrays | {
        "template": mesh.vertices.astype(np.float32),
        "builds": np.array(builds, np.float16),
        "men": men,
        "bones": np.array(rig.names),
        "parents": rig.parents,
        "pivots": rig.pivots,
        "weights": rig.weights.astype(np.float16),
    }


def _random_build(rng: np.random.Generator, *, man: bool, child: bool) -> np.ndarray:
    shares = anny.adult_shares(
        male=0.5 if child else rng.uniform(0.8, 1) if man else rng.uniform(0, 0.2),
        old=0 if child else rng.random() ** 2,
        ancestry=rng.dirichlet([0.6, 0.6, 0.9]),
        muscle=rng.uniform(-0.7, 0.7),
        weight=rng.uniform(-0.6, 1),
    )
    if child:
        growth = rng.uniform(0, 0.3)
        young = {name.replace("young", "child"): (1 - growth) * s for name, s in shares.items()}
        baby = {name.replace("young", "baby"): growth * s for name, s in shares.items()}
        return anny.blend(young | baby)
    shares["stomach/stomach-pregnant-incr"] = 0.7 * rng.random() ** 3
    for limb in ("arms/measure-upperarm", "arms/measure-lowerarm"):
        shares[f"{limb}-length-incr"] = rng.uniform(0, 0.5)
    return anny.blend(shares)
