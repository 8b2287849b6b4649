"""DSINE (Bae and Davison, CVPR 2024) and its variants, with the checkpoints' layer names."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.networks import imagenet
from theodolite.tasks.normals.dsine.config import DsineConfig
from theodolite.tasks.normals.dsine.decoder import Decoder, convex_upsample, head
from theodolite.tasks.normals.dsine.efficientnet import EfficientNet
from theodolite.tasks.normals.dsine.refinement import ConvGru, neighbourhoods, refine
from theodolite.tasks.normals.ops import ray_encoding, ray_relu, unit, unit_rays

STRIDE = 32
"""Photos are padded to multiples of this."""


class Dsine(nn.Module):
    """Predicts normals that point away from the camera, from a photo and its intrinsics."""

    def __init__(self, config: DsineConfig | None = None) -> None:
        super().__init__()
        self.config = config = config or DsineConfig()
        backbone = EfficientNet(config.encoder)
        self.encoder = nn.ModuleDict({"original_model": backbone})
        self.decoder = Decoder(config, backbone.widths)
        if config.refines:
            width, neighbours = config.hidden_width + 2, config.prop_ps**2
            self.gru = ConvGru(config.hidden_width, config.feature_width + 2, config.prop_ps)
            self.prob_head = head(width, 64, neighbours)
            self.xy_head = head(width, 64, 2 * neighbours)
            self.angle_head = head(width, 64, neighbours)
            if config.has_kappa:
                self.kappa_head = head(width, 64, 1)
            self.up_prob_head = head(width, 64, 9 * config.decoder_down**2)

    def forward(self, images: Tensor, intrinsics: Tensor, *, every: bool = True) -> list[Tensor]:
        """Return each iteration's (N, 3, H, W) normals, with any kappa as a fourth channel.

        Args:
            images: (N, 3, H, W) RGB from 0 to 1. H and W are multiples of `decoder_down`.
            intrinsics: (N, 3, 3) in pixels; the top-left pixel's centre is (0, 0).
            every: if False, only the last and best prediction is upsampled and returned.
        """
        config, size = self.config, (images.shape[2], images.shape[3])
        features = self.encoder["original_model"](imagenet.normalise(images))
        strides = () if config.architecture == "v00" else (32, *self.decoder.strides)
        encodings = {s: ray_encoding(intrinsics, size, features[s].shape[2:]) for s in strides}
        x = self.decoder(features, encodings)
        if not config.refines:
            return [self._without_refinement(x)]

        focal = intrinsics.diagonal(dim1=1, dim2=2)[:, :2] / config.decoder_down
        rounds = list(self.rounds(x, encodings[config.decoder_down], focal))
        predictions = []
        for number in range(0 if every else len(rounds) - 1, len(rounds)):
            coarse, state = rounds[number]
            if config.has_kappa:
                kappa = self.kappa_head(state) if number else self.decoder.kappa_head(x)
                coarse = torch.cat([coarse, _positive(kappa)], dim=1)
            mask = self.up_prob_head(state).contiguous()
            predictions.append(_normalised(convex_upsample(coarse, mask)))
        return predictions

    def rounds(self, x: Tensor, encoding: Tensor, focal: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the coarse normals and the heads' input, before and after each refinement."""
        config, decoder = self.config, self.decoder
        rays = unit_rays(encoding) if config.ray_relu else None
        encodings = neighbourhoods(encoding, config.prop_ps)

        def with_rays(values: Tensor) -> Tensor:
            return torch.cat([values, encoding.to(values.dtype)], dim=1)

        normals = unit(decoder.normal_head(x).to(encoding.dtype).contiguous())
        normals, hidden = (
            normals if rays is None else ray_relu(normals, rays),
            decoder.hidden_head(x),
        )
        yield normals, with_rays(hidden)
        step = self.gru(with_rays(decoder.feature_head(x)))
        for _ in range(config.training_rounds if self.training else config.rounds):
            state = with_rays(hidden := step(hidden))
            predicted = self.prob_head(state), self.xy_head(state), self.angle_head(state)
            normals = refine(normals, predicted, encodings=encodings, focal=focal, rays=rays)
            yield normals, state

    @torch.no_grad()
    def fold(self) -> "Dsine":
        """Fuse layers for faster inference. Afterwards the network cannot be trained or saved."""
        self.eval()
        for part in (self.encoder["original_model"], self.decoder):
            assert isinstance(part, EfficientNet | Decoder)
            part.fold()
        return self.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _without_refinement(self, x: Tensor) -> Tensor:
        coarse = _normalised(self.decoder.pred_head(x).contiguous())
        coarse = torch.cat([coarse[:, :3], _positive(coarse[:, 3:])], dim=1)
        if self.config.learned_upsampling:
            fine = convex_upsample(coarse, self.decoder.mask_head(x).contiguous(), "constant")
        else:
            fine = functional.interpolate(coarse, None, self.config.decoder_down, "bilinear")
        return _normalised(fine)


def _normalised(prediction: Tensor) -> Tensor:
    return torch.cat([unit(prediction[:, :3]), prediction[:, 3:]], dim=1)


def _positive(values: Tensor) -> Tensor:
    """The activation of kappa."""
    return functional.elu(values) + 1
