"""The FLAME head (Li, Bolkart, Black, Li and Romero, 2017), with its expressions and joints."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

EXPRESSIONS = 100
JOINTS = ("root", "neck", "jaw", "left eye", "right eye")
BODY: tuple[str, ...]
BODY = ("v_template", "faces_tensor", "shapedirs", "posedirs", "J_regressor", "parents")
BODY += ("lbs_weights",)
LANDMARKS = tuple(
    f"{kind}_{part}"
    for kind in ("lmk", "dynamic_lmk", "full_lmk")
    for part in ("faces_idx", "bary_coords")
)


class Flame(nn.Module):
    """Differentiable heads in metres, with y up, facing +z.

    Args:
        tensors: those of `BODY` and, if there are any, of `LANDMARKS`, as in MICA's checkpoint.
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
        """(N, V, 3) vertices. What is not given is zero.

        Args:
            shape: (N, up to 300) coefficients.
            expression: (N, up to 100).
            rotations: (N, 5, 3) axes times angles, of the `JOINTS`, each relative to its parent.
        """
        directions = self.shapedirs.permute(2, 0, 1)
        shaped = self.v_template + torch.tensordot(shape, directions[: shape.shape[1]], dims=1)
        if expression is not None:
            used = directions[-EXPRESSIONS:][: expression.shape[1]]
            shaped = shaped + torch.tensordot(expression, used, dims=1)
        if rotations is None:
            return shaped

        turns, joints = rotation_matrices(rotations), self.J_regressor @ shaped
        bends = (turns[:, 1:] - torch.eye(3).to(turns)).flatten(1)
        corrected = shaped + (bends @ self.posedirs).view_as(shaped)
        chained, places = [turns[:, 0]], [joints[:, 0]]
        for joint, parent in enumerate(self.parents.tolist()[1:], start=1):
            bone = joints[:, joint] - joints[:, parent]
            chained.append(chained[parent] @ turns[:, joint])
            places.append(places[parent] + torch.einsum("nij,nj->ni", chained[parent], bone))
        arms = corrected[:, None] - joints[:, :, None]
        moved = arms @ torch.stack(chained, 1).mT + torch.stack(places, 1)[:, :, None]
        return torch.einsum("vj,njvi->nvi", self.lbs_weights, moved)

    def landmarks68(self, vertices: Tensor) -> Tensor:
        """(N, 68, 3): the iBUG points, fixed on the surface."""
        return self._on_surface(vertices, "full_lmk", torch.zeros(len(vertices), dtype=torch.long))

    def visible_landmarks(self, vertices: Tensor, rotations: Tensor) -> Tensor:
        """(N, 68, 3), of which the first 17 slide along the jaw to stay on the head's outline."""
        root, neck = rotation_matrices(rotations[:, :2]).unbind(1)
        across = (root @ neck)[:, :, 0]
        yaw = torch.atan2(-across[:, 2], across[:, :2].norm(dim=1))
        degrees = yaw.rad2deg().round().clamp(-39, 39).long()
        outline = self._on_surface(
            vertices, "dynamic_lmk", degrees.where(degrees >= 0, 39 - degrees)
        )
        return torch.cat([outline, self._on_surface(vertices, "lmk", None)], dim=1)

    def _on_surface(self, vertices: Tensor, kind: str, rows: Tensor | None) -> Tensor:
        """Each head's landmarks by its row of a table, or by a table that has no rows."""
        faces, shares = (self.get_buffer(f"{kind}_{p}")[rows] for p in ("faces_idx", "bary_coords"))
        heads = torch.arange(len(vertices), device=vertices.device)[:, None, None]
        return (vertices[heads, self.faces_tensor[faces]] * shares[..., None]).sum(dim=2)


def rotation_matrices(rotations: Tensor) -> Tensor:
    """(..., 3, 3) from (..., 3) axes times angles, by Rodrigues' formula. Smooth at zero."""
    x, y, z = rotations.unbind(-1)
    zero = torch.zeros_like(x)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=-1).unflatten(-1, (3, 3))
    turns = rotations.norm(dim=-1)[..., None, None] / torch.pi
    return torch.eye(3).to(x) + turns.sinc() * cross + (turns / 2).sinc() ** 2 / 2 * cross @ cross
