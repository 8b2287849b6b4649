"""Carry a mapper's predictions over from one head model to another with the same vertices."""

import numpy as np

from theodolite.tasks.face.head_models.linear import HeadModel

_STD_M = 0.003
"""How closely each vertex must follow, against the new model's prior."""
_OFF_FACE_WEIGHT = 0.1


def change_of_basis(source: HeadModel, target: HeadModel) -> np.ndarray:
    """The (M source, M target) matrix that gives `target` the same differences from its mean."""
    face = target.face_mask
    weights = np.where(face, 1, _OFF_FACE_WEIGHT).astype(np.float32)[:, None] / np.float32(_STD_M)
    wanted = (source.identity_basis * weights).reshape(source.modes, -1)
    # The head may also shift, since both models are centred on their own landmarks.
    shifts = np.broadcast_to(np.eye(3, dtype=np.float32)[:, None], (3, *target.mean.shape))
    design = (np.concatenate([target.identity_basis, shifts]) * weights).reshape(
        -1, wanted.shape[1]
    )
    hessian = design @ design.T + np.diag(np.arange(len(design)) < target.modes)
    return np.linalg.solve(hessian, design @ wanted.T)[: target.modes].T.astype(np.float32)
