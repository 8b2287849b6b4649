"""DETR (Carion et al., 2020) with a ResNet-50, for inference with the authors' weights."""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from theodolite.networks.blocks import linear

WIDTH = 256
HEADS = 8
LAYERS = 6
QUERIES = 100
PERSON = 1
"""Its place among COCO's 91 classes, which are followed by "nothing"."""

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_RESNET = "backbone.conv_encoder.model."


class Detr(nn.Module):
    """Names follow the hub's file, except that each batch norm is part of its convolution."""

    def __init__(self) -> None:
        super().__init__()
        self.resnet = _resnet()
        self.input_projection = nn.Conv2d(2048, WIDTH, 1)
        self.query_position_embeddings = nn.Embedding(QUERIES, WIDTH)
        self.encoder = nn.ModuleList(_Layer(decodes=False) for _ in range(LAYERS))
        self.decoder = nn.ModuleList(_Layer(decodes=True) for _ in range(LAYERS))
        self.layernorm = nn.LayerNorm(WIDTH)
        self.class_labels_classifier = nn.Linear(WIDTH, 92)
        self.bbox_predictor = nn.ModuleList(nn.Linear(WIDTH, size) for size in (WIDTH, WIDTH, 4))

    @classmethod
    def from_hub_weights(cls, weights: Mapping[str, Tensor]) -> "Detr":
        """The network that the tensors of `facebook/detr-resnet-50` describe."""
        with torch.device("meta"):
            network = cls()
        network.load_state_dict(_convert(weights), assign=True)
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Look for people in (N, 3, H, W) RGB pictures in [0, 1].

        Returns:
            (N, QUERIES, 4) boxes as x0, y0, x1, y1 in shares of the picture's sides, and the
            (N, QUERIES) probability that each holds a person.
        """
        mean, deviation = images.new_tensor([_MEAN, _DEVIATION])[..., None, None]
        images = ((images - mean) / deviation).contiguous(memory_format=torch.channels_last)
        features = self.input_projection(self.resnet(images))
        places = position_code(*features.shape[2:]).to(features)
        memory = features.flatten(2).mT
        for layer in self.encoder:
            memory = layer(memory, places)

        queries = self.query_position_embeddings.weight
        found = memory.new_zeros(len(images), QUERIES, WIDTH)
        for layer in self.decoder:
            found = layer(found, queries, memory, places)
        found = self.layernorm(found)

        first, second, last = self.bbox_predictor
        centre, size = last(second(first(found).relu()).relu()).sigmoid().chunk(2, dim=-1)
        boxes = torch.cat([centre - size / 2, centre + size / 2], dim=-1)
        return boxes, self.class_labels_classifier(found).softmax(-1)[..., PERSON]


def position_code(rows: int, columns: int) -> Tensor:
    """(rows * columns, WIDTH) sines and cosines of each cell's row, and then of its column."""

    def code(cells: int) -> Tensor:
        turns = 2 * math.pi * torch.arange(1, cells + 1) / cells
        angles = turns[:, None] / 10000 ** (torch.arange(WIDTH // 4) / (WIDTH // 4))
        return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)

    halves = torch.broadcast_tensors(code(rows)[:, None], code(columns)[None])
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
        return (
            self.conv3(self.conv2(self.conv1(x).relu_()).relu_()).add_(self.downsample(x)).relu_()
        )


def _resnet() -> nn.Sequential:
    network, inputs = nn.Sequential(), 64
    network.add_module("conv1", nn.Conv2d(3, inputs, 7, 2, padding=3))
    # Pooling and rectifying commute, and this way round there is a quarter as much to rectify.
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


class _Layer(nn.Module):
    """Positions are added to queries and keys, never to values. Norms follow the sums."""

    def __init__(self, *, decodes: bool) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = _Attention(), nn.LayerNorm(WIDTH)
        if decodes:
            self.encoder_attn, self.encoder_attn_layer_norm = _Attention(), nn.LayerNorm(WIDTH)
        self.fc1, self.fc2 = nn.Linear(WIDTH, 2048), nn.Linear(2048, WIDTH)
        self.final_layer_norm = nn.LayerNorm(WIDTH)

    def forward(
        self, x: Tensor, places: Tensor, memory: Tensor | None = None, cells: Tensor | None = None
    ) -> Tensor:
        placed = x + places
        x = self.self_attn_layer_norm(x + self.self_attn(placed, placed, x))
        if memory is not None and cells is not None:
            seen = self.encoder_attn(x + places, memory + cells, memory)
            x = self.encoder_attn_layer_norm(x + seen)
        hidden = linear(x, self.fc1.weight, self.fc1.bias).relu()
        return self.final_layer_norm(x + linear(hidden, self.fc2.weight, self.fc2.bias))


def _convert(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The hub's tensors under our names, with each batch norm folded into its convolution."""
    weights = {key.removeprefix("model."): value.float() for key, value in weights.items()}
    state = {}
    for key, value in weights.items():
        if not key.startswith(_RESNET):
            name = key.replace(".layers.", ".").replace("decoder.layernorm", "layernorm")
            state[name] = value
        elif value.ndim == 4:
            name = key.removeprefix(_RESNET).removesuffix(".weight")
            norm = _RESNET + name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            gain = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + 1e-5).rsqrt()
            shift = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
            state[f"resnet.{name}.weight"] = value * gain[:, None, None, None]
            state[f"resnet.{name}.bias"] = shift
    return state
