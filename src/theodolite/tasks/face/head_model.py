"""Linear models of the human head. All are in metres, with y up, facing +z."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import PathLike

SEVEN_OF_68 = [36, 39, 42, 45, 33, 48, 54]
NOSE_TIP_OF_68 = 30
_METRES = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001}


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Points fixed on a head, each a weighted sum of vertices. Call it with (..., V, 3) heads."""

    weights: np.ndarray
    """(L, V) float32."""

    @classmethod
    def at(cls, indices: Any, count: int, shares: Any = None) -> Self:
        """At (L,) of a head's `count` vertices, or between (L, K) of them, by default midway."""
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
    """A head is `mean` plus a weighted sum of `identity_basis`. Left is the picture's left."""

    name: str
    mean: np.ndarray
    """(V, 3) float32."""
    identity_basis: np.ndarray
    """(M, V, 3) float32, scaled so that people's coefficients are standard normal."""
    triangles: np.ndarray
    """(F, 3) int32."""
    landmarks7: Landmarks
    """The four eye corners from left to right, the base of the nose, and the mouth's corners."""
    points5: Landmarks
    """What the finder finds: the middle of each eye, the nose's tip, and the mouth's corners."""
    face_mask: np.ndarray
    """(V,) bool."""
    eyeball_mask: np.ndarray
    """(V,) bool, of both eyes."""
    ear_mask: np.ndarray | None = None
    landmarks68: Landmarks | None = None
    """In iBUG order."""
    expression_basis: np.ndarray | None = None
    """(E, V, 3) float32."""
    expression_names: tuple[str, ...] = ()
    """With names, as ARKit has them, weights run from 0 to 1. Without, they are standard normal."""

    @property
    def modes(self) -> int:
        """How many coefficients make a head: M."""
        return len(self.identity_basis)

    def vertices(self, identity: np.ndarray, expression: np.ndarray | None = None) -> np.ndarray:
        """(..., V, 3) heads from (..., M) coefficients, and from (..., E) weights if given."""
        heads = self.mean + np.tensordot(np.asarray(identity, np.float32), self.identity_basis, 1)
        if expression is None or self.expression_basis is None:
            return heads
        return heads + np.tensordot(np.asarray(expression, np.float32), self.expression_basis, 1)

    def truncated(self, modes: int) -> Self:
        """The same model with its first `modes` modes alone."""
        return replace(self, identity_basis=self.identity_basis[:modes])

    @cached_property
    def pupils(self) -> Landmarks:
        """The front of each eyeball or, in a model without any, the middle of each eye."""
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
        """The sizes, and a few projections of the mean and the basis.

        Unlike a hash they change little when the arrays are rounded, so compare by `matches`.
        """
        shapes = np.concatenate([self.mean[None], self.identity_basis]).reshape(self.modes + 1, -1)
        probes = np.cos(np.arange(shapes.shape[1])[:, None] ** 2 * np.sqrt([2, 3, 5, 7]))
        unit = (shapes @ probes) / np.maximum(np.linalg.norm(shapes, axis=1, keepdims=True), 1e-12)
        mixed = np.cos(np.arange(self.modes) ** 2.0) @ unit[1:] / np.sqrt(self.modes)
        sizes = np.log(np.linalg.norm([shapes[0], np.linalg.norm(shapes[1:], axis=0)], axis=1))
        return [len(self.mean), self.modes, *np.r_[unit[0], mixed, sizes].round(4).tolist()]

    def record(self) -> dict[str, Any]:
        """What weights keep of the model that they were trained for, as plain values."""
        return {"name": self.name, "fingerprint": self.fingerprint}

    def matches(self, record: Mapping[str, Any]) -> bool:
        """Whether a `record` is of this model, under whatever name."""
        theirs = record["fingerprint"]
        return len(theirs) == len(self.fingerprint) and np.allclose(
            theirs, self.fingerprint, rtol=0, atol=0.02
        )


def five_points(landmarks7: Landmarks, nose_tip: Landmarks) -> Landmarks:
    """A model's `points5`: between each eye's corners, `nose_tip`, and the mouth's corners."""
    seven = landmarks7.weights
    eyes = (seven[[0, 2]] + seven[[1, 3]]) / 2
    return Landmarks(np.vstack([eyes, nose_tip.weights, seven[5:]]))


def read_head_model(source: PathLike) -> HeadModel:
    """The model in an `.npz` file."""
    path = Path(source).expanduser()
    failures = ValueError, IndexError, TypeError, EOFError, zipfile.BadZipFile
    with reading(path, "a head model", *failures), np.load(path) as arrays:
        if missing := {"mean", "identity_basis", "triangles", "landmarks68"} - set(arrays):
            raise TheodoliteError(f"{path} is not a head model: it has no {min(missing)}.")
        metres = _METRES[str(arrays.get("units", "m"))]
        step = np.float32(metres * arrays.get("basis_step", 1))
        mean = (arrays["mean"] * metres).astype(np.float32)
        landmarks68 = Landmarks.at(arrays["landmarks68"], len(mean))
        expressions = arrays.get("expression_basis")
        return HeadModel(
            name=path.stem,
            mean=mean,
            identity_basis=arrays["identity_basis"].astype(np.float32) * step,
            triangles=arrays["triangles"].astype(np.int32),
            landmarks7=landmarks68[SEVEN_OF_68],
            points5=five_points(landmarks68[SEVEN_OF_68], landmarks68[[NOSE_TIP_OF_68]]),
            face_mask=arrays["face_mask"],
            eyeball_mask=arrays["eyeball_mask"],
            landmarks68=landmarks68,
            expression_basis=None if expressions is None else expressions.astype(np.float32) * step,
            expression_names=tuple(map(str, arrays.get("expression_names", ()))),
        )
