"""The head of the `anny` body mesh: what the two built-in head models have in common."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from theodolite.core.cache import cache_folder
from theodolite.geometry.topology import label_parts, next_on_border, outgoing_edges
from theodolite.io import anny
from theodolite.tasks.face.head_models.linear import HeadModel, Landmarks, five_points
from theodolite.training.prepared import prepare_files, read_prepared

PRIOR_FILE = Path(__file__).with_name("realistic.npz")
"""What `tools/make_head_prior.py` learnt: weights of Anny's targets, and the 68 landmarks."""

_NECK_HEIGHT = 0.575
_NECK_HARMONICS = 2
_SCALE = 1.08
"""Anny's head is small. This brings its outer eye corners to the human average, 91 mm apart."""
_LANDMARKS7 = [4854, 67, 6851, 11472, 343, 402, 7162]
_NOSE_TIP = 5054
_EYEBALLS = "helper-l-eye", "helper-r-eye"
_STRIP = 0.14
"""The height of the strip at the bottom of the texture, which holds all but the head's skin."""


class AnnyMesh:
    """The quads of Anny's body and eyeballs that lie above the neck."""

    def __init__(self) -> None:
        self.body = body = anny.read_base_mesh()
        above = (body.vertices[body.quads, 1] > _NECK_HEIGHT).all(axis=1)
        self._wanted = above & np.isin(body.groups, ["body", *_EYEBALLS])
        self.kept = np.unique(body.quads[self._wanted])
        self._quads = np.searchsorted(self.kept, body.quads[self._wanted])
        self.triangles = _split(self._quads).astype(np.int32)
        self.marks = np.searchsorted(self.kept, [*_LANDMARKS7, _NOSE_TIP])
        """The vertices of the seven landmarks and the nose tip."""

    def head_of(self, figure: np.ndarray) -> np.ndarray:
        """Take the head from a whole body, or from its displacements, centred on its landmarks."""
        return _SCALE * (figure[self.kept] - figure[_LANDMARKS7].mean(axis=0, dtype=float))

    def touching(self, *parts: str) -> np.ndarray:
        """Mask the vertices of the quads whose body part starts with one of `parts`."""
        chosen = np.any([np.char.startswith(self._parts, part) for part in parts], axis=0)
        return np.isin(self.kept, self.body.quads[chosen & (self.body.groups == "body")])

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays of a head model that do not depend on its mean and modes."""
        ears = np.abs(sum(anny.read_target(f"ears/{side}-ear-trans-up") for side in "lr"))
        expressions = anny.read_expressions()
        eyeballs = np.isin(self.kept, self.body.quads[np.isin(self.body.groups, _EYEBALLS)])
        return {
            "triangles": self.triangles,
            "marks": self.marks,
            "uv": _split(self._packed_uv()).astype(np.float32),
            "eyeball_mask": eyeballs,
            "ear_mask": ears[self.kept, 1] > 0.9 * ears.max(),
            "mouth_mask": self.touching("mouth_cavity") & ~self.touching("head"),
            "expression_basis": np.stack([_SCALE * one[self.kept] for one in expressions.values()]),
            "expression_names": np.array(list(expressions)),
        }

    @cached_property
    def _parts(self) -> np.ndarray:
        return anny.body_parts(self.body)

    def _packed_uv(self) -> np.ndarray:
        """Rearrange the head's UV islands to fill a texture, with the face upright and enlarged."""
        uv = self.body.uv[self._wanted].copy()
        corners = np.c_[self._quads.ravel(), uv.reshape(-1, 2)]
        links = np.unique(corners, axis=0, return_inverse=True)[1].reshape(-1, 4).astype(np.int32)
        island = label_parts(links, links.max() + 1)[links[:, 0]]
        skin = np.bincount(island).argmax()
        # The eyeballs' fronts need room for an iris, so they are projected from the front.
        fronts = np.char.startswith(self._parts[self._wanted], "eye_front")
        uv[fronts] = self.body.vertices[self.body.quads[self._wanted][fronts], :2]
        for number in range(island.max() + 1):
            own = uv[island == number]
            own = (own - own.min(axis=(0, 1))) / np.ptp(own, axis=(0, 1))
            if number == skin:
                across = np.arcsinh(7 * (2 * own[..., 1] - 1)) / np.arcsinh(7) / 2 + 0.5
                low, high = np.arcsinh([-1.2, 3.8])
                up = (np.arcsinh(3.8 - 5 * own[..., 0]) - low) / (high - low)
                own = np.stack([across, up], axis=-1) * [0.98, 0.98 - _STRIP] + [
                    0.01,
                    _STRIP + 0.01,
                ]
            else:
                slot = number - (number > skin)
                own = (0.05 + 0.9 * own + [slot, 0]) * [1 / island.max(), _STRIP]
            uv[island == number] = own
        return uv


def cached_head(name: str, version: int, build: Callable[[], dict[str, np.ndarray]]) -> HeadModel:
    """Load a head model of Anny's mesh. The first call builds and caches its arrays."""
    path = cache_folder("head", name=name, anny=anny.VERSION, version=version) / "head.npz"
    prepare_files([path], lambda _: build(), what="head models")
    arrays = read_prepared(path)
    count = len(arrays["mean"])
    marks = Landmarks.at(arrays.pop("marks"), count)
    with np.load(PRIOR_FILE) as prior:
        landmarks68 = Landmarks.at(prior["landmark_vertices"], count, prior["landmark_shares"])
    return HeadModel(
        name=name,
        landmarks7=marks[:7],
        landmarks68=landmarks68,
        points5=five_points(marks[:7], marks[7:]),
        expression_names=tuple(map(str, arrays.pop("expression_names"))),
        **arrays,
    )


def smooth_neck(shapes: np.ndarray, triangles: np.ndarray) -> None:
    """Move the neck's ragged edge onto a smooth curve, in a head and its displacements.

    `shapes` is (N, V, 3) metres, with the head first. It is changed in place.
    """
    mean = shapes[0]
    following = next_on_border(*outgoing_edges(triangles, len(mean)))
    border = following >= 0
    low = mean[:, 1] < mean[border, 1].min() + 0.07
    edge, near = np.flatnonzero(border & low), np.flatnonzero(~border & low)
    loop = [edge[0]]
    while len(loop) < len(edge):
        loop.append(following[loop[-1]])
    # The edge runs back and forth, so its points are spread by length, and not by their angle.
    steps = np.linalg.norm(np.diff(mean[[*loop, loop[0]]], axis=0), axis=1)
    turns = 2 * np.pi * (np.cumsum(steps) - steps) / steps.sum()
    angles = turns[:, None] * np.arange(_NECK_HARMONICS + 1)
    waves = np.c_[np.cos(angles), np.sin(angles[:, 1:])]
    moves = waves @ np.linalg.pinv(waves) - np.eye(len(loop))

    ends = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    links = sparse.coo_array((np.ones(triangles.size), ends), shape=(len(mean),) * 2)
    laplacian = sparse.csr_array(sparse.csgraph.laplacian(links + links.T))[near]
    inner = laplacian[:, near] + 0.5 * sparse.eye_array(len(near))  # The move fades up the neck.
    spread = splu(inner.tocsc()).solve(-laplacian[:, loop].toarray())
    shapes[:, [*loop, *near]] += np.vstack([moves, spread @ moves]) @ shapes[:, loop]


def _split(quads: np.ndarray) -> np.ndarray:
    """Split values at the corners of quads into those of triangles."""
    return np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]])
