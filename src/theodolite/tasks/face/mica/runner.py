"""Run MICA on a photo, with the published alignment."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from theodolite.inference.runtime import Runtime
from theodolite.tasks.face.alignment import align

if TYPE_CHECKING:
    from theodolite.tasks.face.mica.network import Mica


@dataclass(frozen=True)
class MicaRunner:
    """Predicts a head model's coefficients with `network`, which `runtime` runs."""

    runtime: Runtime
    network: "Mica"

    def __call__(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return (M,) float32 coefficients for the face at (5, 2) `points` of an RGB image."""
        return self.runtime(align(image, points)[None])[0][0]
