"""Linear models of the human head. All are in metres, with y up, facing +z."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import PathLike
from theodolite.tasks.face.data.folders import NPZ_FAILURES

LANDMARKS7_OF_68 = [36, 39, 42, 45, 33, 48, 54]
NOSE_TIP_OF_68 = 30
_METRES = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001}
_LANDMARKS7_FROM_NOSE_TIP = 0.001 * np.array(
    [
        *([-45, 39, -35], [-17, 36, -30], [17, 36, -30], [45, 39, -35]),
        *([0, -13, -12], [-26, -34, -24], [26, -34, -24]),
    ]
)
"""Offsets in metres, measured on the default mean head."""
_FACE_RADIUS = 0.095


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Landmarks as weighted sums of vertices. Call it on (..., V, 3) heads to get (..., L, 3)."""

    weights: np.ndarray
    """(L, V) float32 weight of each vertex in each landmark."""

    @classmethod
    def at(cls, indices: Any, count: int, shares: Any = None) -> Self:
        """Place landmarks at (L,) of `count` vertices, or between (L, K), weighted by `shares`."""
        indices = np.reshape(indices, (len(indices), -1))
        shares = 1 / indices.shape[1] if shares is None else shares
        weights = np.zeros((len(indices), count), np.float32)
        np.add.at(weights, (np.arange(len(indices))[:, None], indices), shares)
        return cls(weights)

    def __call__(self, vertices: np.ndarray) -> np.ndarray:
        return self.weights @ vertices

    def __getitem__(self, which: Any) -> "Landmarks":
        return Landmarks(self.weights[which])


@dataclass(frozen=True, kw_only=True, eq=False)
class HeadModel:
    """A linear head model: a head is `mean` plus a weighted sum of `identity_basis`.

    Left and right are those of an image that shows the head from the front.
    """

    name: str
    """Names the model in messages and in weights."""
    mean: np.ndarray
    """(V, 3) float32 vertices of the mean head, in metres, with y up, facing +z."""
    identity_basis: np.ndarray
    """(M, V, 3) float32 modes, scaled so that people's coefficients are standard normal."""
    triangles: np.ndarray
    """(F, 3) int32 vertex indices."""
    landmarks7: Landmarks
    """The four eye corners from left to right, the nose base, and the mouth corners."""
    points5: Landmarks
    """The points that the detector finds: the eye centres, the nose tip and the mouth corners."""
    face_mask: np.ndarray
    """(V,) bool mask of the face's vertices."""
    eyeball_mask: np.ndarray
    """(V,) bool mask of both eyeballs."""
    ear_mask: np.ndarray | None = None
    """(V,) bool mask of both ears, if known."""
    mouth_mask: np.ndarray | None = None
    """(V,) bool mask of the inside of the mouth, if known."""
    uv: np.ndarray | None = None
    """(F, 3, 2) texture coordinates of each triangle's corners, origin bottom left, if known."""
    landmarks68: Landmarks | None = None
    """The 68 iBUG landmarks, if known."""
    expression_basis: np.ndarray | None = None
    """(E, V, 3) float32 blend shapes, if the model has any."""
    expression_names: tuple[str, ...] = ()
    """The blend shapes' ARKit names. Named ones have weights from 0 to 1, others standard
    normal."""

    @property
    def modes(self) -> int:
        """The number of identity coefficients, M."""
        return len(self.identity_basis)

    def vertices(self, identity: np.ndarray, expression: np.ndarray | None = None) -> np.ndarray:
        """Make (..., V, 3) heads from (..., M) coefficients and optional (..., E) expressions."""
        heads = self.mean + np.tensordot(np.asarray(identity, np.float32), self.identity_basis, 1)
        if expression is None or self.expression_basis is None:
            return heads
        return heads + np.tensordot(np.asarray(expression, np.float32), self.expression_basis, 1)

    def expressions(self, *groups: str) -> np.ndarray:
        """Make (G, V, 3) blend shapes. Each sums those whose names start with one of its words.

        A group such as "mouthSmile" moves both sides. One that the model lacks is all zero.
        """
        shapes = np.zeros((len(groups), *self.mean.shape), np.float32)
        for shape, group in zip(shapes, groups, strict=True):
            for number, name in enumerate(self.expression_names):
                if self.expression_basis is not None and name.startswith(tuple(group.split())):
                    shape += self.expression_basis[number]
        return shapes

    def truncated(self, modes: int) -> Self:
        """Return a copy with only the first `modes` modes."""
        return replace(self, identity_basis=self.identity_basis[:modes])

    @cached_property
    def pupils(self) -> Landmarks:
        """The two pupils: the front of each eyeball or, without eyeballs, each eye's centre."""
        rows = []
        left = self.mean[:, 0] < self.landmarks7(self.mean)[:4, 0].mean()
        for eye in (self.eyeball_mask & left, self.eyeball_mask & ~left):
            if not eye.any():
                return self.points5[:2]
            front = eye & (self.mean[:, 2] >= np.quantile(self.mean[eye, 2], 0.75) - 1e-6)
            rows.append(front / np.float32(front.sum()))
        return Landmarks(np.stack(rows))

    @cached_property
    def fingerprint(self) -> list[float]:
        """A few numbers that identify the model: its sizes, and projections of its arrays.

        Unlike a hash, they change little when the arrays are rounded. Compare them with `matches`.
        """
        shapes = np.concatenate([self.mean[None], self.identity_basis]).reshape(self.modes + 1, -1)
        probes = np.cos(np.arange(shapes.shape[1])[:, None] ** 2 * np.sqrt([2, 3, 5, 7]))
        unit = (shapes @ probes) / np.maximum(np.linalg.norm(shapes, axis=1, keepdims=True), 1e-12)
        mixed = np.cos(np.arange(self.modes) ** 2.0) @ unit[1:] / np.sqrt(self.modes)
        sizes = np.log(np.linalg.norm([shapes[0], np.linalg.norm(shapes[1:], axis=0)], axis=1))
        return [len(self.mean), self.modes, *np.r_[unit[0], mixed, sizes].round(4).tolist()]

    def record(self) -> dict[str, Any]:
        """The name and fingerprint, which weights store to identify their head model."""
        return {"name": self.name, "fingerprint": self.fingerprint}

    def matches(self, record: Mapping[str, Any]) -> bool:
        """Whether a stored `record` describes this model. The name is ignored."""
        theirs = record["fingerprint"]
        return len(theirs) == len(self.fingerprint) and np.allclose(
            theirs, self.fingerprint, rtol=0, atol=0.02
        )


def five_points(landmarks7: Landmarks, nose_tip: Landmarks) -> Landmarks:
    """Derive a model's `points5` from its seven landmarks and its nose tip."""
    seven = landmarks7.weights
    eyes = (seven[[0, 2]] + seven[[1, 3]]) / 2
    return Landmarks(np.vstack([eyes, nose_tip.weights, seven[5:]]))


def assemble(
    *,
    mean: np.ndarray,
    identity_basis: np.ndarray,
    triangles: np.ndarray,
    landmarks68: Landmarks | None,
    face_mask: np.ndarray | None,
    eyeball_mask: np.ndarray,
    landmarks7: Landmarks | None = None,
    **rest: Any,
) -> HeadModel:
    """Build a head model from a file's arrays. Missing landmarks and face masks are estimated.

    Raises:
        ValueError: if the arrays do not fit together.
    """
    if mean.shape[1:] != (3,) or identity_basis.shape[1:] != mean.shape or not identity_basis.size:
        raise ValueError(f"a basis of {identity_basis.shape} does not fit a mean of {mean.shape}")
    if triangles.shape[1:] != (3,) or not 0 <= triangles.min() <= triangles.max() < len(mean):
        raise ValueError("its triangles do not fit its vertices")
    if not (np.isfinite(mean).all() and np.isfinite(identity_basis).all()):
        raise ValueError("its arrays are not finite")
    foremost = mean[:, 2].argmax()
    nose_tip = Landmarks.at([foremost], len(mean))
    if landmarks68 is not None:
        landmarks7, nose_tip = landmarks68[LANDMARKS7_OF_68], landmarks68[[NOSE_TIP_OF_68]]
    elif landmarks7 is None:
        gaps = cdist(mean[foremost] + _LANDMARKS7_FROM_NOSE_TIP, mean) + eyeball_mask
        landmarks7 = Landmarks.at(linear_sum_assignment(gaps)[1], len(mean))
    if face_mask is None:
        middle = landmarks7(mean)[[1, 2, 4]].T @ [0.15, 0.15, 0.7]
        face_mask = (np.linalg.norm(mean - middle, axis=1) < _FACE_RADIUS) & ~eyeball_mask
    return HeadModel(
        mean=mean,
        identity_basis=identity_basis,
        triangles=triangles.astype(np.int32),
        landmarks7=landmarks7,
        points5=five_points(landmarks7, nose_tip),
        landmarks68=landmarks68,
        face_mask=face_mask,
        eyeball_mask=eyeball_mask,
        **rest,
    )


def read_head_model(source: PathLike) -> HeadModel:
    """Read a head model from an `.npz` file, or from FLAME's `.pkl` file or folder."""
    path = Path(source).expanduser()
    if path.is_dir() and len(own := sorted(path.glob("*.npz"))) == 1 and not [*path.glob("*.pkl")]:
        path = own[0]
    if path.suffix.lower() != ".npz":
        from theodolite.tasks.face.head_models.flame_files import read_flame_head

        return read_flame_head(path)
    with reading(path, "a head model", *NPZ_FAILURES), np.load(path) as arrays:
        if missing := {"mean", "identity_basis", "triangles"} - set(arrays):
            raise TheodoliteError(f"{path} is not a head model: it has no '{min(missing)}'.")
        head = _from_arrays(dict(arrays), name=path.stem)
    if not 0.05 < (width := np.ptp(head.mean[:, 0])) < 1:
        raise TheodoliteError(
            f"the head in {path} is {width:.3g} m wide; state its 'units': {', '.join(_METRES)}."
        )
    return head


def _from_arrays(arrays: Mapping[str, np.ndarray], *, name: str) -> HeadModel:
    metres = _METRES[str(arrays.get("units", "m")).lower()]
    step, count = np.float32(metres * arrays.get("basis_step", 1)), len(arrays["mean"])

    def basis(key: str) -> Any:
        return arrays[key].astype(np.float32) * step if key in arrays else None

    def landmarks(number: int) -> Landmarks | None:
        given = arrays.get(f"landmarks{number}")
        return None if given is None else Landmarks.at(given.reshape(number), count)

    def mask(key: str) -> np.ndarray | None:
        return arrays[key].reshape(count).astype(bool) if key in arrays else None

    eyeballs = mask("eyeball_mask")
    return assemble(
        name=name,
        mean=(arrays["mean"] * metres).astype(np.float32),
        identity_basis=basis("identity_basis"),
        expression_basis=basis("expression_basis"),
        expression_names=tuple(map(str, arrays.get("expression_names", ()))),
        triangles=arrays["triangles"],
        landmarks68=landmarks(68),
        landmarks7=landmarks(7),
        face_mask=mask("face_mask"),
        eyeball_mask=np.zeros(count, bool) if eyeballs is None else eyeballs,
        ear_mask=mask("ear_mask"),
    )
