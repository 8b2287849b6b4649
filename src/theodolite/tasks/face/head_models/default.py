"""The head model "anny": a PCA of adult heads that are sampled from the `anny` body model.

The shipped mapper predicts its coefficients, and training uses it unless another is named.
"""

import re
from collections import defaultdict
from functools import cache

import numpy as np

from theodolite.io import anny
from theodolite.tasks.face.head_models.anny_mesh import AnnyMesh, cached_head
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.metrics import in_face

NAME = "anny"
MODES = 100

_VERSION = 2
_ADULTS = 400
_SIZE_STD = 0.02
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
    """Load the head model "anny". Its origin is the centre of its seven landmarks.

    The first call builds and caches it, which takes a few seconds.
    """
    return cached_head(NAME, _VERSION, _build)


def _build() -> dict[str, np.ndarray]:
    mesh = AnnyMesh()
    base = mesh.head_of(mesh.body.vertices)
    adults = base + np.stack([mesh.head_of(anny.blend(one)) for one in adult_targets()])
    mean = adults.mean(axis=0)
    sliders = [mesh.head_of(anny.blend(shares)) for shares in slider_targets()]
    variations = np.vstack([(adults - mean) / np.sqrt(_ADULTS), sliders, [_SIZE_STD * mean]])
    face = mesh.touching("head") & in_face(mean, mean[mesh.marks[:7]], reach=1.45)
    return {
        "mean": mean.astype(np.float32),
        "identity_basis": _principal_modes(variations, np.where(face, 1, 0.1)),
        "face_mask": face,
        **mesh.arrays(),
    }


def adult_targets() -> list[dict[str, float]]:
    """The blend shape weights of a fixed sample of adults, of all ages, sexes and ancestries."""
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


def slider_targets() -> list[dict[str, float]]:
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
