"""The FLAME head (Li, Bolkart, Black, Li and Romero, 2017), with its expressions and joints."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

EXPRESSIONS = 100
JOINTS = ("root", "neck", "jaw", "left eye", "right eye")
BODY: tuple[str, ...] = (
    *("v_template", "faces_tensor", "shapedirs", "posedirs"),
    *("J_regressor", "parents", "lbs_weights"),
)
LANDMARKS = tuple(
    f"{kind}_{part}"
    for kind in ("lmk", "dynamic_lmk", "full_lmk")
    for part in ("faces_idx", "bary_coords")
)


class Flame(nn.Module):
    """The differentiable FLAME model. Its heads are in metres, with y up, facing +z.

    Args:
        tensors: the tensors named in `BODY`, and optionally `LANDMARKS`, as in MICA's checkpoint.
    """

    v_template: Tensor
    faces_tensor: Tensor
    shapedirs: Tensor
    posedirs: Tensor
    J_regressor: Tensor
    parents: Tensor
    lbs_weights: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.has_landmarks = all(name in tensors for name in LANDMARKS)
        for name in BODY + LANDMARKS * self.has_landmarks:
            self.register_buffer(name, tensors[name])

    def forward(
        self, shape: Tensor, expression: Tensor | None = None, rotations: Tensor | None = None
    ) -> Tensor:
        """Compute (N, V, 3) vertices. Parameters that are not given are zero.

        Args:
            shape: (N, up to 300) identity coefficients.
            expression: (N, up to 100) expression coefficients.
            rotations: (N, 5, 3) axis-angle rotations of the `JOINTS`, each relative to its parent.
        """
        directions = self.shapedirs.permute(2, 0, 1)
        shaped = self.v_template + torch.tensordot(shape, directions[: shape.shape[1]], dims=1)
        if expression is not None:
            used = directions[-EXPRESSIONS:][: expression.shape[1]]
            shaped = shaped + torch.tensordot(expression, used, dims=1)
        if rotations is None:
            return shaped

        matrices, joints = rotation_matrices(rotations), self.J_regressor @ shaped
        pose_features = (matrices[:, 1:] - torch.eye(3).to(matrices)).flatten(1)
        corrected = shaped + (pose_features @ self.posedirs).view_as(shaped)
        chained, positions = [matrices[:, 0]], [joints[:, 0]]
        for joint, parent in enumerate(self.parents.tolist()[1:], start=1):
            bone = joints[:, joint] - joints[:, parent]
            chained.append(chained[parent] @ matrices[:, joint])
            positions.append(positions[parent] + torch.einsum("nij,nj->ni", chained[parent], bone))
        offsets = corrected[:, None] - joints[:, :, None]
        moved = offsets @ torch.stack(chained, 1).mT + torch.stack(positions, 1)[:, :, None]
        return torch.einsum("vj,njvi->nvi", self.lbs_weights, moved)

    def landmarks68(self, vertices: Tensor) -> Tensor:
        """Return the (N, 68, 3) iBUG landmarks, at fixed places on the surface."""
        return self._on_surface(vertices, "full_lmk", torch.zeros(len(vertices), dtype=torch.long))

    def visible_landmarks(self, vertices: Tensor, rotations: Tensor) -> Tensor:
        """Return (N, 68, 3) landmarks. The first 17 slide along the jaw to follow the contour."""
        root, neck = rotation_matrices(rotations[:, :2]).unbind(1)
        across = (root @ neck)[:, :, 0]
        yaw = torch.atan2(-across[:, 2], across[:, :2].norm(dim=1))
        degrees = yaw.rad2deg().round().clamp(-39, 39).long()
        outline = self._on_surface(
            vertices, "dynamic_lmk", degrees.where(degrees >= 0, 39 - degrees)
        )
        return torch.cat([outline, self._on_surface(vertices, "lmk", None)], dim=1)

    def _on_surface(self, vertices: Tensor, kind: str, rows: Tensor | None) -> Tensor:
        """Interpolate landmarks on the surface. `rows` picks each head's row of the embedding."""
        faces, bary = (self.get_buffer(f"{kind}_{p}")[rows] for p in ("faces_idx", "bary_coords"))
        heads = torch.arange(len(vertices), device=vertices.device)[:, None, None]
        return (vertices[heads, self.faces_tensor[faces]] * bary[..., None]).sum(dim=2)


def rotation_matrices(rotations: Tensor) -> Tensor:
    """Convert (..., 3) axis-angle rotations to (..., 3, 3) matrices. It is smooth at zero."""
    x, y, z = rotations.unbind(-1)
    zero = torch.zeros_like(x)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=-1).unflatten(-1, (3, 3))
    angle = rotations.norm(dim=-1)[..., None, None] / torch.pi
    return torch.eye(3).to(x) + angle.sinc() * cross + (angle / 2).sinc() ** 2 / 2 * cross @ cross
