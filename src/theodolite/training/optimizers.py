"""The optimisers that a config can name."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from theodolite.training.config import OptimizerConfig


def build_optimizer(groups: list[dict[str, Any]], config: OptimizerConfig) -> torch.optim.Optimizer:
    """The optimiser that `config` describes, over PyTorch parameter groups."""
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "muon": Muon}[config.name]
    return kind(
        groups, lr=config.lr, betas=config.betas, eps=config.eps, weight_decay=config.weight_decay
    )


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum (Jordan et al., 2024) for weight matrices, and AdamW for vectors.

    PyTorch's own takes only two-dimensional parameters, so neither convolutions nor biases.
    Updates are scaled to AdamW's typical size, so that one rate serves both kinds. A parameter
    of three dimensions is taken as a stack of matrices.
    """

    def __init__(self, params: Any, **defaults: Any) -> None:
        super().__init__(params, defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for parameter in group["params"]:
                if (gradient := parameter.grad) is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state.update(step=0, mean=torch.zeros_like(parameter))
                state["step"] += 1
                mean = state["mean"].lerp_(gradient, 1 - beta1)
                if parameter.ndim > 1:
                    matrix = gradient.lerp(mean, beta1)
                    matrix = matrix if matrix.ndim == 3 else matrix.flatten(1)[None]
                    update = _orthogonalise(matrix).view(parameter.shape)
                    update *= 0.2 * max(matrix.shape[1:]) ** 0.5
                else:
                    square = state.setdefault("square", torch.zeros_like(parameter))
                    square.lerp_(gradient * gradient, 1 - beta2)
                    spread = (square / (1 - beta2 ** state["step"])).sqrt() + group["eps"]
                    update = mean / (1 - beta1 ** state["step"]) / spread
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(update, alpha=group["lr"])


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value of (N, R, C) matrices near 1 by five Newton-Schulz steps."""
    if matrix.shape[1] > matrix.shape[2]:
        return _orthogonalise(matrix.mT).mT.contiguous()
    matrix = matrix / (matrix.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.baddbmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
