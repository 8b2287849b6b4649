"""A network as a function from arrays to arrays: what a runtime runs, and what is exported."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(frozen=True, kw_only=True)
class Graph:
    """A trained network, with its tensor pre- and post-processing, and its documentation."""

    name: str
    """Names the exported files."""
    network: nn.Module
    forward: Callable[..., Sequence[Tensor]]
    """Takes the network and the `inputs`, and returns the `outputs`, in their order.

    It is no lambda or closure, so that a predictor can be pickled and sent to another process.
    """
    inputs: Mapping[str, str]
    """A description of each input, by name."""
    outputs: Mapping[str, str]
    """A description of each output, by name."""
    examples: Callable[[], Sequence[tuple[Tensor, ...]]]
    """Makes two sets of inputs. The first is traced, and the second checks the conversion.

    An axis whose length differs between them is left free, in multiples of the two lengths'
    greatest common divisor. Axes that change by the same ratio are taken to change together.
    """
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else someone needs who runs the exported file without Theodolite."""

    def module(self) -> nn.Module:
        """The network and `forward` as one module, in evaluation mode."""
        return _GraphModule(self).eval()


class _GraphModule(nn.Module):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.network, self.function = graph.network, graph.forward

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(self.network, *inputs))


def random_images(count: int, height: int, width: int) -> Tensor:
    """Make (count, height, width, 3) uint8 noise with detail at two scales. It is seeded."""
    rng = torch.Generator().manual_seed(0)
    noises = (torch.rand(count, 3, height // k + 1, width // k + 1, generator=rng) for k in (2, 16))
    fine, coarse = (nn.functional.interpolate(x, (height, width), mode="bilinear") for x in noises)
    return (127 * (fine + coarse)).permute(0, 2, 3, 1).contiguous().byte()
