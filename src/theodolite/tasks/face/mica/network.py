"""MICA (Zielonka, Bolkart and Thies, 2022), which predicts a neutral head from an aligned face."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.mica.config import MicaConfig
from theodolite.tasks.face.mica.iresnet import EMBEDDING, IResNet
from theodolite.tasks.face.mica.mapping import MappingNetwork


class MicaOutput(NamedTuple):
    """MICA's predictions for a batch."""

    identity: Tensor
    """(N, M) coefficients."""
    vertices: Tensor
    """(N, V, 3) vertices in metres."""


class Mica(nn.Module):
    """MICA's encoder and mapping network. It predicts the first `n_shape` modes of `head`."""

    mean: Tensor
    basis: Tensor

    def __init__(self, config: MicaConfig, head: HeadModel) -> None:
        super().__init__()
        basis = torch.tensor(head.identity_basis[: config.n_shape])
        self.arcface = IResNet(
            config.blocks, width=config.width, frozen_statistics=config.frozen_statistics
        )
        self.regressor = MappingNetwork(EMBEDDING, len(basis), layers=config.mapping_layers)
        self.register_buffer("mean", torch.tensor(head.mean), persistent=False)
        self.register_buffer("basis", basis, persistent=False)

    def forward(self, crops: Tensor) -> MicaOutput:
        """Predict heads from (N, 3, 112, 112) aligned RGB crops from -1 to 1."""
        identity = self.regressor(self.arcface(crops)).float()
        with torch.autocast(crops.device.type, enabled=False):  # bfloat16 would round to 0.5 mm.
            return MicaOutput(identity, self.mean + torch.tensordot(identity, self.basis, dims=1))
