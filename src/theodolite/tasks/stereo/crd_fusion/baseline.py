"""The parts of CRD-Fusion's `baseline` variant, which is like StereoNet."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from theodolite.tasks.stereo.crd_fusion.blocks import WIDTH, Residual, plain
from theodolite.tasks.stereo.crd_fusion.filters import enlarge


class BaselineFeatures(nn.Module):
    """Extracts features by level: the image at level 0, and features at the coarsest."""

    def __init__(self, coarsest: int) -> None:
        super().__init__()
        self.downsampling = nn.Sequential(
            *(nn.Conv2d(WIDTH if level else 3, WIDTH, 5, 2, 2) for level in range(coarsest))
        )
        self.extractor = nn.Sequential(*(Residual() for _ in range(6)), plain(WIDTH, WIDTH))

    def forward(self, image: Tensor) -> dict[int, Tensor]:
        return {0: image, len(self.downsampling): self.extractor(self.downsampling(image))}


class BaselineRefinement(nn.Module):
    """Refines a disparity from the left image alone. It returns no visibilities."""

    def __init__(self, levels: Sequence[int]) -> None:
        super().__init__()
        self.levels = levels
        self.conv_feature = nn.ModuleList(plain(4, WIDTH) for _ in levels)
        self.dilated_conv = nn.ModuleList(_Dilated() for _ in levels)
        self.conv_out = nn.ModuleList(plain(WIDTH, 1) for _ in levels)

    def forward(
        self, disparity: Tensor, left: dict[int, Tensor], right: dict[int, Tensor]
    ) -> tuple[dict[int, Tensor], dict[int, Tensor]]:
        disparities, coarser = {}, self.levels[-1]
        for index, level in reversed(list(enumerate(self.levels))):
            factor, step = 2 ** (coarser - level), 2**level
            start = factor * enlarge(disparity, factor)
            features = self.conv_feature[index](torch.cat([start, left[0][..., ::step, ::step]], 1))
            disparity = (start + self.conv_out[index](self.dilated_conv[index](features))).relu()
            disparities[level], coarser = disparity, level
        return disparities, {}


class _Dilated(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Sequential(*map(Residual, (1, 2, 4, 8, 1, 1)))

    def forward(self, features: Tensor) -> Tensor:
        return self.conv(features)
