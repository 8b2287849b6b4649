"""MICA's mapping network, from an identity embedding to a head model's coefficients."""

import torch
from torch import Tensor, nn
from torch.nn import functional

SLOPE = 0.2


class MappingNetwork(nn.Module):
    """An MLP with `layers` + 1 hidden layers. If `layers` > 5, the input skips to the middle."""

    def __init__(
        self, inputs: int = 512, outputs: int = 300, *, width: int = 300, layers: int = 3
    ) -> None:
        super().__init__()
        self.rejoins = layers // 2 + 1 if layers > 5 else None
        widths = [inputs, *(width + inputs * (n == self.rejoins) for n in range(1, layers + 1))]
        hidden = [nn.Linear(each, width) for each in widths]
        self.network, self.output = nn.ModuleList(hidden), nn.Linear(width, outputs)
        for layer in hidden:
            nn.init.kaiming_normal_(layer.weight, a=SLOPE)
        with torch.no_grad():
            self.output.weight *= 0.25

    def forward(self, embedding: Tensor) -> Tensor:
        """Map (N, inputs) embeddings to (N, outputs) coefficients."""
        x = embedding
        for number, layer in enumerate(self.network):
            x = torch.cat([embedding, x], dim=-1) if number == self.rejoins else x
            x = functional.leaky_relu(layer(x), SLOPE)
        return self.output(x)
