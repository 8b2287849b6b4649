"""CRD-Fusion, as published.

Fan, Jeon and Fidan, "Occlusion-Aware Self-Supervised Stereo Matching with Confidence Guided Raw
Disparity Fusion", Conference on Robots and Vision, 2022. Level s has 1/2^s of the full size.
"""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from theodolite.tasks.stereo.crd_fusion.baseline import BaselineFeatures, BaselineRefinement
from theodolite.tasks.stereo.crd_fusion.blocks import (
    WIDTH,
    ConvNormAct,
    CostVolume,
    Residual,
    plain,
)
from theodolite.tasks.stereo.crd_fusion.config import CrdFusionConfig
from theodolite.tasks.stereo.crd_fusion.filters import box, enlarge, published_warp

SEARCH = range(-4, 5)
CARRIED = 16
DENSE_LAYERS = ((32, 1), (32, 2), (32, 4), (16, 1), (16, 1))
"""The output channels and the dilation of each layer in a dense block."""


class Pyramid(NamedTuple):
    """The network's outputs. Each map is (B, 1, h, w), in the pixels of its own level."""

    disparity: dict[int, Tensor]
    """The disparity by level. Level 0 is the final result."""
    visibility: dict[int, Tensor]
    """By level: 1 where both cameras see the point, 0 where occluded. Empty for the baseline."""
    preliminary: Tensor
    """The coarsest level's disparity before refinement."""


class CrdFusion(nn.Module):
    """The CRD-Fusion network. Its three submodules match the files of a published checkpoint."""

    def __init__(self, config: CrdFusionConfig | None = None) -> None:
        super().__init__()
        self.config = config = config or CrdFusionConfig()
        coarsest = config.feature_downscale
        levels = range(0, coarsest + 1, 1 if config.multi_step_upsample else coarsest)
        self.extractor = BaselineFeatures(coarsest) if config.baseline else Features(coarsest)
        self.disp_est = CostVolume()
        self.disp_refine = BaselineRefinement(levels) if config.baseline else Refinement(levels)
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.Conv3d):
                nn.init.normal_(module.weight, std=0.01)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def forward(self, left: Tensor, right: Tensor, raw: Tensor, confidence: Tensor) -> Pyramid:
        """Estimate the left view's disparity. H and W must be multiples of the coarsest stride.

        Args:
            left: (B, 3, H, W) left view, normalised as the config says.
            right: the right view, in the same form.
            raw: (B, 1, H, W) raw disparity divided by the range, from 0 to 1.
            confidence: (B, 1, H, W) confidence in `raw`; 0 below `conf_threshold`.
        """
        coarsest = self.config.feature_downscale
        step, count = 2**coarsest, self.config.disparities >> coarsest
        of_left, of_right = self.extractor(left), self.extractor(right)
        cost = self.disp_est(of_left[coarsest], of_right[coarsest], count).float()
        shifts = torch.arange(count, device=cost.device)[:, None, None]
        preliminary = ((-cost).softmax(dim=1) * shifts).sum(dim=1, keepdim=True)
        if self.config.fusion:
            trust = confidence[..., ::step, ::step]
            preliminary = (1 - trust) * preliminary + trust * raw[..., ::step, ::step] * count
        disparity, visibility = self.disp_refine(preliminary, of_left, of_right)
        return Pyramid(disparity, visibility, preliminary)


class Features(nn.Module):
    """Extracts an image's features at each level. Level 0 is the image itself."""

    def __init__(self, coarsest: int) -> None:
        super().__init__()
        self.extractor = nn.ModuleList(
            nn.Sequential(
                ConvNormAct(WIDTH if level else 3, WIDTH, kernel=5, stride=2),
                Residual(),
                plain(WIDTH, WIDTH),
            )
            for level in range(coarsest)
        )

    def forward(self, image: Tensor) -> dict[int, Tensor]:
        features = {0: image}
        for level, halve in enumerate(self.extractor):
            features[level + 1] = halve(features[level])
        return features


class Refinement(nn.Module):
    """Refines disparity and predicts visibility, coarse to fine, from local correlations."""

    def __init__(self, levels: Sequence[int]) -> None:
        super().__init__()
        self.levels = levels
        self.processor, self.disp_pred, self.mask_pred, self.up_feat, self.feat_match = (
            nn.ModuleDict() for _ in range(5)
        )
        coarser_width = 0
        for level in reversed(levels):
            features = WIDTH if level else 3
            if coarser_width:
                carry = OrderedDict[str, nn.Module](conv=ConvNormAct(coarser_width, CARRIED))
                self.up_feat[f"up{level}"] = nn.Sequential(carry)
                self.feat_match[f"match{level}"] = plain(CARRIED, features)
            dense = _Dense(len(SEARCH) + features + (CARRIED if coarser_width else 0) + 1)
            self.processor[f"proc{level}"] = dense
            self.disp_pred[f"disp{level}"] = plain(dense.width, 1)
            self.mask_pred[f"mask{level}"] = plain(dense.width, 1)
            coarser_width = dense.width

    def forward(
        self, start: Tensor, left: dict[int, Tensor], right: dict[int, Tensor]
    ) -> tuple[dict[int, Tensor], dict[int, Tensor]]:
        disparity: dict[int, Tensor] = {}
        visibility: dict[int, Tensor] = {}
        gate, offset, stack = start.new_ones(()), start.new_zeros(()), start
        for level in reversed(self.levels):
            carried = []
            if disparity:
                coarser = min(disparity)
                factor = 2 ** (coarser - level)
                start = factor * enlarge(disparity[coarser], factor)
                gate = enlarge(visibility[coarser], factor)
                carried = [self.up_feat[f"up{level}"](enlarge(stack, factor))]
                offset = self.feat_match[f"match{level}"](carried[0])
            seen = (gate * published_warp(right[level].float(), start + j) + offset for j in SEARCH)
            products = torch.stack([(left[level] * view).sum(dim=1) for view in seen], dim=1)
            stack = torch.cat([9 * box(products, 3), left[level], *carried, start], dim=1)
            stack = self.processor[f"proc{level}"](stack)
            disparity[level] = (start + self.disp_pred[f"disp{level}"](stack)).relu()
            visibility[level] = self.mask_pred[f"mask{level}"](stack).float().sigmoid()
        return disparity, visibility


class _Dense(nn.Module):
    """A dense block: each layer's output is concatenated to its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        for number, (outputs, dilation) in enumerate(DENSE_LAYERS, start=1):
            self.add_module(f"conv{number}", ConvNormAct(width, outputs, dilation=dilation))
            width += outputs
        self.width = width

    def forward(self, stack: Tensor) -> Tensor:
        for layer in self.children():
            stack = torch.cat([stack, layer(stack)], dim=1)
        return stack
