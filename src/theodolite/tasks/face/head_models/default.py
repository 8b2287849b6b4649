"""The default head model: a PCA of adult heads that are sampled from the `anny` body model."""

import re
from collections import defaultdict
from functools import cache

import numpy as np

from theodolite.core.cache import cache_folder
from theodolite.io import anny
from theodolite.tasks.face.head_models.linear import HeadModel, Landmarks, five_points
from theodolite.tasks.face.metrics import in_face
from theodolite.training.prepared import prepare_files, read_prepared

NAME = "anny"
MODES = 100

_VERSION = 1
_ADULTS = 400
_NECK_HEIGHT = 0.575
_SCALE = 1.08
"""Anny's head is small. This brings its outer eye corners to the human average, 91 mm apart."""
_SIZE_STD = 0.02
_LANDMARKS7 = [4854, 67, 6851, 11472, 343, 402, 7162]
_NOSE_TIP = 5054
_EYEBALLS = "helper-l-eye", "helper-r-eye"
_SLIDER_STDS = {
    **dict.fromkeys(("eyebrows", "eyes", "nose", "mouth", "cheek", "chin", "ears"), 0.2),
    **dict.fromkeys(("head", "forehead", "neck", "asym"), 0.1),
}
_NOT_IDENTITY = re.compile("head-trans|head-angle|neck-trans|neck-height|jaw-drop|asymm-")
_OPPOSITES = {
    "decr": "incr",
    "down": "up",
    "in": "out",
    "backward": "forward",
    "concave": "convex",
    "compress": "uncompress",
    "l": "r",
}


@cache
def default_head() -> HeadModel:
    """Load the default head model. Its origin is the centre of its seven landmarks.

    The first call builds and caches it, which takes a few seconds.
    """
    path = cache_folder("head", anny=anny.VERSION, version=_VERSION) / "head.npz"
    prepare_files([path], lambda _: _build(), what="head models")
    arrays = read_prepared(path)
    marks = Landmarks.at(arrays.pop("marks"), len(arrays["mean"]))
    return HeadModel(
        name=NAME,
        landmarks7=marks[:7],
        points5=five_points(marks[:7], marks[7:]),
        expression_names=tuple(map(str, arrays.pop("expression_names"))),
        **arrays,  # type: ignore[arg-type]
    )


def _build() -> dict[str, np.ndarray]:
    mesh = anny.read_base_mesh()
    above = (mesh.vertices[mesh.quads, 1] > _NECK_HEIGHT).all(axis=1)
    wanted = above & np.isin(mesh.groups, ["body", *_EYEBALLS])
    kept = np.unique(mesh.quads[wanted])
    quads = np.searchsorted(kept, mesh.quads[wanted])

    def centred(figure: np.ndarray) -> np.ndarray:
        return _SCALE * (figure[kept] - figure[_LANDMARKS7].mean(axis=0, dtype=float))

    adults = centred(mesh.vertices) + np.stack([centred(anny.blend(one)) for one in _adults()])
    mean = adults.mean(axis=0)
    sliders = [centred(anny.blend(shares)) for shares in _sliders()]
    variations = np.vstack([(adults - mean) / np.sqrt(_ADULTS), sliders, [_SIZE_STD * mean]])

    marks = np.searchsorted(kept, [*_LANDMARKS7, _NOSE_TIP])
    eyeballs = np.isin(kept, mesh.quads[np.isin(mesh.groups, _EYEBALLS)])
    skin = np.isin(kept, mesh.quads[(mesh.groups == "body") & (anny.body_parts(mesh) == "head")])
    face = skin & in_face(mean, mean[marks[:7]], reach=1.45)
    ears = np.abs(anny.read_target("ears/l-ear-trans-up") + anny.read_target("ears/r-ear-trans-up"))
    expressions = anny.read_expressions()
    return {
        "mean": mean.astype(np.float32),
        "identity_basis": _principal_modes(variations, np.where(face, 1, 0.1)),
        "triangles": np.vstack([quads[:, :3], quads[:, [0, 2, 3]]]).astype(np.int32),
        "marks": marks,
        "face_mask": face,
        "eyeball_mask": eyeballs,
        "ear_mask": ears[kept, 1] > 0.9 * ears.max(),
        "expression_basis": np.stack([_SCALE * moved[kept] for moved in expressions.values()]),
        "expression_names": np.array(list(expressions)),
    }


def _adults() -> list[dict[str, float]]:
    # NumPy promises that the legacy generator's numbers never change, and weights depend on these.
    rng = np.random.RandomState(0)
    return [
        anny.adult_shares(
            male=index % 2,
            old=rng.uniform(0, 0.6),
            ancestry=rng.dirichlet([0.5] * 3),
            muscle=rng.uniform(-0.6, 0.6),
            weight=rng.uniform(-0.6, 0.6),
        )
        for index in range(_ADULTS)
    ]


def _sliders() -> list[dict[str, float]]:
    """The blend shape weights that change each facial feature by one standard deviation."""
    sliders: dict[str, dict[str, float]] = defaultdict(dict)
    for folder, std in _SLIDER_STDS.items():
        for target in anny.target_names(folder):
            if not _NOT_IDENTITY.search(target):
                feature, _, end = re.sub("/[lr]-", "/", target).rpartition("-")
                share = -std / 2 if end in _OPPOSITES else std / 2
                sliders[f"{feature}-{_OPPOSITES.get(end, end)}"][target] = share
    return list(sliders.values())


def _principal_modes(variations: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute (`MODES`, V, 3) principal components of (N, V, 3) variations of unit variance."""
    weighted = (variations * weights[:, None]).reshape(len(variations), -1)
    mixtures = np.linalg.eigh(weighted @ weighted.T).eigenvectors[:, : -MODES - 1 : -1]
    # An eigenvector's sign is arbitrary. Fix it, so that coefficients mean the same everywhere.
    signs = np.sign(np.cos(np.arange(len(mixtures)) ** 2.0) @ mixtures)
    return np.tensordot((mixtures * signs).T, variations, 1).astype(np.float32)
