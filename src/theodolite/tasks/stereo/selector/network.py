"""The default network, which repairs a matcher's map by choosing among candidate disparities.

A U-Net reads the left view and the matcher's map. Its decoder runs a round at strides 8, 4, 2 and
1. In a round, each cell scores several candidates and takes the best: its current estimate, its
neighbours' estimates, planes fitted to them, and the matcher's proposals. The network sees only
differences of disparities, so it works for any range, including negative disparities.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from theodolite.tasks.stereo.config import SelectorConfig
from theodolite.tasks.stereo.selector.candidates import (
    agreeing_weight,
    fit_planes,
    match_evidence,
    near_edges,
    neighbours,
    repeat,
    signed_log,
    upsample_disparity,
    wide_match_evidence,
)
from theodolite.tasks.stereo.selector.layout import (
    EVIDENCE,
    HEAD_GAIN,
    LAYOUTS,
    PIXEL_FEATURES,
    SAME_SURFACE,
    CandidateLayout,
    dilations,
    receptive_radius,
)

BAND_CELLS = 50_000
"""About how many cells `predict` processes at a time."""


class Choice(NamedTuple):
    """The output of one round. Cell (i, j) is the pixel (stride * i, stride * j)."""

    disparity: Tensor
    """(B, 1, h, w) chosen disparity, in pixels of the full image."""
    certainty: Tensor
    """(B, 1, h, w): the logit of being within 2 px of the truth."""
    candidates: Tensor
    """(B, K, h, w) candidate disparities."""
    scores: Tensor
    """(B, K, h, w): the logit of each candidate being right."""

    @property
    def belief(self) -> Tensor:
        """(B, 2, h, w): the disparity, and the probability that it is right."""
        return torch.cat([self.disparity, self.certainty.sigmoid()], dim=1)


class Selector(nn.Module):
    """The default stereo network, which refines the matcher's disparity map.

    It takes the arrays of `network_inputs` as tensors, of any size. It returns a `Choice` for each
    round, finest first, and a last one that rates the matcher's own map at stride 8.
    """

    def __init__(self, config: SelectorConfig | None = None) -> None:
        super().__init__()
        self.config = config = config or SelectorConfig()
        widths = config.widths
        self.down = nn.ModuleList([_downsample(PIXEL_FEATURES, widths[1])])
        self.down.extend(
            nn.Sequential(*_downsample(fine, coarse), _Residual(coarse))
            for fine, coarse in pairwise(widths[1:])
        )
        self.up = nn.Conv2d(widths[5], widths[4], 1)
        self.context = _Residual(widths[4])
        self.spread = nn.Conv2d(widths[4], widths[3], 1)
        self.judge = nn.Sequential(nn.ReLU(), nn.Conv2d(widths[3], 1, 3, padding=1))
        self.rounds = nn.ModuleList(
            _Round(layout, widths[level + 1], widths[level], config.blocks[level])
            for level, layout in enumerate(LAYOUTS)
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, guides: Mapping[str, Tensor], *, edges_only: bool = False) -> list[Choice]:
        """With `edges_only`, the two finest rounds change the map only near depth edges."""
        features, skips, choice = self._encode(guides)
        choices = [choice]
        for level in (3, 2, 1, 0):
            features, choice = self.rounds[level](
                features, skips.pop(), choice.belief.detach(), guides, edges_only and level < 2
            )
            choices.insert(0, choice)
        return choices

    @torch.no_grad()
    def predict(
        self, guides: Mapping[str, Tensor], *, edges_only: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Predict the final disparity and confidence, (B, 1, H, W) each, without gradients.

        The two finest rounds run in bands of rows. That gives the same numbers as `forward`, with
        less memory and in less time, because small tensors stay in the CPU's cache.
        """
        features, skips, choice = self._encode(guides)
        for level in (3, 2):
            features, choice = self.rounds[level](features, skips.pop(), choice.belief, guides)
        belief = choice.belief
        for level in (1, 0):
            skip, halo, bands = (
                skips.pop(),
                _halo(LAYOUTS[level], self.config.blocks[level]),
                [],
            )
            height, width = skip.shape[-2:]
            rows = 2 * max(2 * halo, BAND_CELLS // (2 * width)) if skip.is_cpu else 2 * height
            for top in range(0, height, rows):
                start, stop = max(top - halo, 0), top + rows + halo
                coarse, pixels = slice(start // 2, stop // 2), slice(start << level, stop << level)
                band, choice = self.rounds[level](
                    features[:, :, coarse],
                    skip[:, :, start:stop],
                    belief[:, :, coarse],
                    {
                        name: guide[:, :, pixels]
                        for name, guide in guides.items()
                        if name != "far_proposals"
                    },
                    edges_only,
                )
                kept = (choice.belief, band) if level else (choice.belief,)
                bands.append([maps[:, :, top - start :][:, :, :rows] for maps in kept])
            belief, *finer = (torch.cat(maps, dim=2) for maps in zip(*bands, strict=True))
            features = finer[0] if finer else features
        return belief[:, :1], belief[:, 1:]

    def _encode(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, list[Tensor], Choice]:
        """Features at stride 16, skip features at strides 1 to 8, and the matcher's map, rated."""
        skips = [_pixel_features(inputs)]
        for down in self.down:
            skips.append(down(skips[-1]))
        widest, skip = skips.pop(), skips.pop()
        features = self.context(repeat(self.up(widest), skip.shape[-2:]) + skip)
        certainty = self.judge(
            repeat(self.spread(features), skips[-1].shape[-2:]) + skips[-1]
        ).float()
        dense = inputs["proposals"][:, :1, ::8, ::8]
        return features, skips, Choice(dense, certainty, dense, certainty)


class _Round(nn.Module):
    def __init__(self, layout: CandidateLayout, coarser: int, width: int, blocks: int) -> None:
        super().__init__()
        self.layout = layout
        self.up = nn.Conv2d(coarser, width, 1)
        self.skip = nn.Conv2d(PIXEL_FEATURES, width, 1) if layout.stride == 1 else nn.Identity()
        self.read = nn.Linear(EVIDENCE * layout.count, width, bias=False)
        self.think = nn.Sequential(*(_Residual(width, dilation) for dilation in dilations(blocks)))
        if not blocks:
            self.think.extend([nn.Conv2d(width, width, 3, padding=1), nn.ReLU(inplace=True)])
        self.decide = nn.Linear(width, layout.count + EVIDENCE + 2)
        # At first, a round prefers candidates that match, are trusted and agree with others.
        with torch.no_grad():
            self.decide.weight.zero_()
            self.decide.bias.zero_()[layout.count : -2] = (
                torch.tensor([0, -0.3, 0, 0, 1, -0.5, 1]) / HEAD_GAIN
            )

    def forward(
        self,
        coarser: Tensor,
        skip: Tensor,
        belief: Tensor,
        inputs: Mapping[str, Tensor],
        edges_only: bool = False,
    ) -> tuple[Tensor, Choice]:
        """Refine the coarser round's features and `belief` (its disparity and confidence).

        With `edges_only`, a cell that is not near a depth edge keeps its belief, and passes on
        features of 0.
        """
        batch, _, height, width = skip.shape
        with _float32_without_gradients(skip.device):
            estimate, trust = belief.split(1, dim=1)
            if self.layout.stride < 8:
                estimate, trust = (
                    upsample_disparity(estimate, (height, width)),
                    repeat(trust, (height, width)),
                )
            candidates, evidence = self._candidates(estimate, trust, inputs)

        # Evidence is planar and features are channels-last; a matrix product converts for free.
        read = torch.bmm(
            evidence.view(batch, -1, height * width).mT, self.read.weight.T.expand(batch, -1, -1)
        )
        features = read.view(batch, height, width, -1).permute(0, 3, 1, 2)
        features += repeat(self.up(coarser), (height, width)).add_(self.skip(skip))
        features = self.think(features)
        decided = torch.baddbmm(
            self.decide.bias[:, None], self.decide.weight.expand(batch, -1, -1), features.flatten(2)
        )
        scores, gains, correction, certainty = (
            decided.float()
            .mul_(HEAD_GAIN)
            .view(batch, -1, height, width)
            .split([self.layout.count, EVIDENCE, 1, 1], dim=1)
        )
        # Each cell predicts a weight for each kind of evidence, shared by all its candidates.
        if torch.compiler.is_exporting():  # The loop is faster to run, but slow to export.
            scores = scores + (evidence * gains[:, :, None]).sum(dim=1)
        else:
            scores = scores.clone()
            for kind, gain in zip(evidence.unbind(1), gains.split(1, dim=1), strict=True):
                scores.addcmul_(kind, gain)

        odds = (scores - scores.detach().amax(dim=1, keepdim=True)).exp_()
        # At coarse strides, similar candidates add up their odds, so that no outlier wins.
        votes = agreeing_weight(candidates, odds.detach()) if self.layout.coarse else odds.detach()
        chosen = candidates.gather(1, votes.max(dim=1, keepdim=True).indices)
        offsets = candidates - chosen
        weights = (odds + 1e-12) * (offsets.abs() < SAME_SURFACE)
        mean = (weights * offsets).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
        disparity = chosen + mean + correction / HEAD_GAIN
        if edges_only:
            near = near_edges(candidates, inputs["trust"], self.layout)
            features, disparity = features * near, torch.where(near, disparity, estimate)
            certainty = torch.where(near, certainty, trust.logit(1e-6))
        return features, Choice(disparity, certainty, candidates, scores)

    def _candidates(
        self, estimate: Tensor, trust: Tensor, inputs: Mapping[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """(B, K, h, w) disparities, and (B, EVIDENCE, K, h, w) evidence for them."""
        layout, stride = self.layout, self.layout.stride
        colour, proposals, checked = (
            inputs[name][..., ::stride, ::stride] for name in ("colour", "proposals", "trust")
        )
        if layout.coarse:
            far = inputs["far_proposals"][..., :: stride // 4, :: stride // 4]
            proposals = torch.cat([proposals, far], dim=1)
        planes = [fit_planes(estimate, trust**4 + 1e-4, radius) for radius in layout.planes]
        around = neighbours(torch.cat([estimate, trust, colour], dim=1), layout.distances)
        candidates = torch.cat(
            [estimate, proposals[:, : layout.proposals], *planes, around[:, 0]], 1
        )
        local = layout.count - around.shape[2]
        difference = signed_log(candidates - estimate)
        matching = (
            wide_match_evidence(candidates, inputs)
            if stride == 8
            else match_evidence(candidates, inputs, stride)
        )
        # The half-size map's trust goes with its two proposals, and the dense map's with the rest.
        dense, halved = checked.split(1, dim=1)
        own = [halved if n in (3, 4) else dense for n in range(1, local)]
        trusted = torch.cat([trust, *own, around[:, 1]], dim=1)
        colour_gap = (around[:, 2:] - colour[:, :, None]).abs_().sum(1).mul_(4).log1p_()
        colour_gap = F.pad(colour_gap, (0, 0, 0, 0, local, 0))
        if layout.coarse:
            influence = (trusted.square() + 0.02) * (-colour_gap).exp()
            influence /= influence.sum(dim=1, keepdim=True)
            support = agreeing_weight(candidates, influence).add_(0.03).log_().add_(1)
        else:
            support = difference.abs().neg_()
        evidence = [difference, *matching, trusted.mul_(2).sub_(1), colour_gap, support]
        return candidates, torch.stack(evidence, dim=1)


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


@contextmanager
def _float32_without_gradients(device: torch.device) -> Iterator[None]:
    if torch.compiler.is_exporting():  # Both hold already, and switching modes slows the export.
        yield
    else:
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            yield


def _halo(layout: CandidateLayout, blocks: int) -> int:
    """The overlap that bands need: the receptive radius of a round without planes, made even."""
    reach = max(layout.distances) + 1 + receptive_radius(blocks)
    return reach + reach % 2


def _downsample(fine: int, coarse: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(fine, coarse, 3, stride=2, padding=1), nn.ReLU(inplace=True))


def _pixel_features(inputs: Mapping[str, Tensor]) -> Tensor:
    dense, others = inputs["proposals"][:, :1], inputs["proposals"][:, 1:]
    padded = F.pad(dense, (1, 0, 1, 0), mode="replicate")
    steps = [dense - padded[..., 1:, :-1], dense - padded[..., :-1, 1:], others - dense]
    planes = [
        inputs["colour"],
        inputs["left_detail"],
        2 * inputs["trust"] - 1,
        *map(signed_log, steps),
    ]
    return torch.cat(planes, dim=1).contiguous(memory_format=torch.channels_last)
