"""What either network finds in one picture."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True, eq=False)
class People:
    """N people, in the picture's pixels."""

    joints: np.ndarray
    """(N, 17, 3) in COCO's order: x, y and a confidence. With confidence 0 the place is a guess."""
    scores: np.ndarray
    """(N,) from 0 to about 1."""
    boxes: np.ndarray
    """(N, 4) as x0, y0, x1, y1."""
    necks: np.ndarray | None = None
    """(N, 3), from the network that finds them."""

    def __len__(self) -> int:
        return len(self.joints)
