"""DETR (Carion et al., 2020) with a ResNet-50, for inference with the authors' weights."""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor, nn

from theodolite.networks import imagenet
from theodolite.networks.blocks import linear
from theodolite.tasks.pose.top_down.detr_weights import convert_hub_weights

WIDTH = 256
HEADS = 8
LAYERS = 6
QUERIES = 100
PERSON = 1
"""Index of the person class among COCO's 91. The class after those means "no object"."""


class Detr(nn.Module):
    """The detector, with the hub's layer names. Batch norms are folded into convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.resnet = _resnet()
        self.input_projection = nn.Conv2d(2048, WIDTH, 1)
        self.query_position_embeddings = nn.Embedding(QUERIES, WIDTH)
        self.encoder = nn.ModuleList(
            _TransformerLayer(cross_attention=False) for _ in range(LAYERS)
        )
        self.decoder = nn.ModuleList(_TransformerLayer(cross_attention=True) for _ in range(LAYERS))
        self.layernorm = nn.LayerNorm(WIDTH)
        self.class_labels_classifier = nn.Linear(WIDTH, 92)
        self.bbox_predictor = nn.ModuleList(nn.Linear(WIDTH, size) for size in (WIDTH, WIDTH, 4))

    @classmethod
    def from_hub_weights(cls, weights: Mapping[str, ArrayLike]) -> "Detr":
        """Build the network from the tensors of `facebook/detr-resnet-50`."""
        with torch.device("meta"):
            network = cls()
        state = {name: torch.from_numpy(x) for name, x in convert_hub_weights(weights).items()}
        network.load_state_dict(state, assign=True)
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Detect people in (N, 3, H, W) RGB images from 0 to 1.

        Returns:
            (N, QUERIES, 4) boxes as x0, y0, x1, y1 in fractions of the image's sides, and the
            (N, QUERIES) probability that each holds a person.
        """
        images = imagenet.normalise(images).contiguous(memory_format=torch.channels_last)
        features = self.input_projection(self.resnet(images))
        pos = position_encoding(*features.shape[2:]).to(features)
        memory = features.flatten(2).mT
        for layer in self.encoder:
            memory = layer(memory, pos)

        queries = self.query_position_embeddings.weight
        decoded = memory.new_zeros(len(images), QUERIES, WIDTH)
        for layer in self.decoder:
            decoded = layer(decoded, queries, memory, pos)
        decoded = self.layernorm(decoded)

        first, second, last = self.bbox_predictor
        centre, size = last(second(first(decoded).relu()).relu()).sigmoid().chunk(2, dim=-1)
        boxes = torch.cat([centre - size / 2, centre + size / 2], dim=-1)
        return boxes, self.class_labels_classifier(decoded).softmax(-1)[..., PERSON]


def position_encoding(rows: int, columns: int) -> Tensor:
    """Compute (rows * columns, WIDTH) sine encodings of each cell's row, and then its column."""

    def encode(cells: int) -> Tensor:
        phases = 2 * math.pi * torch.arange(1, cells + 1) / cells
        angles = phases[:, None] / 10000 ** (torch.arange(WIDTH // 4) / (WIDTH // 4))
        return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)

    halves = torch.broadcast_tensors(encode(rows)[:, None], encode(columns)[None])
    return torch.cat(halves, dim=-1).flatten(0, 1)


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, width, 1)
        self.conv2 = nn.Conv2d(width, width, 3, stride, padding=1)
        self.conv3 = nn.Conv2d(width, 4 * width, 1)
        self.downsample = nn.Sequential()
        if inputs != 4 * width:
            self.downsample.append(nn.Conv2d(inputs, 4 * width, 1, stride))

    def forward(self, x: Tensor) -> Tensor:
        branch = self.conv3(self.conv2(self.conv1(x).relu_()).relu_())
        return branch.add_(self.downsample(x)).relu_()


def _resnet() -> nn.Sequential:
    network, inputs = nn.Sequential(), 64
    network.add_module("conv1", nn.Conv2d(3, inputs, 7, 2, padding=3))
    # Max pooling and ReLU commute. In this order the ReLU has a quarter of the work.
    network.add_module("pool", nn.MaxPool2d(3, 2, padding=1))
    network.add_module("relu", nn.ReLU(inplace=True))
    for number, (width, depth) in enumerate([(64, 3), (128, 4), (256, 6), (512, 3)], start=1):
        blocks = [_Bottleneck(inputs, width, stride=min(number, 2))]
        blocks += [_Bottleneck(4 * width, width, stride=1) for _ in range(depth - 1)]
        network.add_module(f"layer{number}", nn.Sequential(*blocks))
        inputs = 4 * width
    return network


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            nn.Linear(WIDTH, WIDTH) for _ in range(4)
        )

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        projected = self.q_proj(queries), self.k_proj(keys), self.v_proj(values)
        query, key, value = (x.unflatten(-1, (HEADS, -1)).transpose(1, 2) for x in projected)
        attended = F.scaled_dot_product_attention(query, key, value)
        return self.out_proj(attended.transpose(1, 2).flatten(2))


class _TransformerLayer(nn.Module):
    """A post-norm layer. Position encodings are added to queries and keys, never to values."""

    def __init__(self, *, cross_attention: bool) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = _Attention(), nn.LayerNorm(WIDTH)
        if cross_attention:
            self.encoder_attn, self.encoder_attn_layer_norm = _Attention(), nn.LayerNorm(WIDTH)
        self.fc1, self.fc2 = nn.Linear(WIDTH, 2048), nn.Linear(2048, WIDTH)
        self.final_layer_norm = nn.LayerNorm(WIDTH)

    def forward(
        self, x: Tensor, pos: Tensor, memory: Tensor | None = None, memory_pos: Tensor | None = None
    ) -> Tensor:
        positioned = x + pos
        x = self.self_attn_layer_norm(x + self.self_attn(positioned, positioned, x))
        if memory is not None and memory_pos is not None:
            attended = self.encoder_attn(x + pos, memory + memory_pos, memory)
            x = self.encoder_attn_layer_norm(x + attended)
        hidden = linear(x, self.fc1.weight, self.fc1.bias).relu()
        return self.final_layer_norm(x + linear(hidden, self.fc2.weight, self.fc2.bias))
