"""ArcFace's improved ResNet (iResNet), which is MICA's identity encoder."""

from typing import Self

from torch import Tensor, nn
from torch.nn import functional

from theodolite.tasks.face.alignment import SIDE

EMBEDDING = 512


class IBasicBlock(nn.Module):
    """A residual block that begins with batch norm, and has no activation after the sum."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.bn2, self.prelu = nn.BatchNorm2d(outputs), nn.PReLU(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, stride, padding=1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.prelu(self.bn2(self.conv1(self.bn1(x))))
        return self.bn3(self.conv2(y)) + self.downsample(x)


class IResNet(nn.Module):
    """The identity encoder, by default iResNet-100. All but its last stage and head are frozen.

    Args:
        frozen_statistics: whether the frozen part's batch norms stay in evaluation mode.
    """

    def __init__(
        self,
        blocks: tuple[int, int, int, int] = (3, 13, 30, 3),
        *,
        width: int = 64,
        frozen_statistics: bool = True,
    ) -> None:
        super().__init__()
        self.frozen_statistics = frozen_statistics
        self.conv1 = nn.Conv2d(3, width, 3, padding=1, bias=False)
        self.bn1, self.prelu = nn.BatchNorm2d(width), nn.PReLU(width)
        self.layer1 = _stage(width, width, blocks[0])
        self.layer2 = _stage(width, 2 * width, blocks[1])
        self.layer3 = _stage(2 * width, 4 * width, blocks[2])
        self.layer4 = _stage(4 * width, 8 * width, blocks[3])
        self.bn2 = nn.BatchNorm2d(8 * width)
        self.fc = nn.Linear(8 * width * (SIDE // 16) ** 2, EMBEDDING)
        self.features = nn.BatchNorm1d(EMBEDDING)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.normal_(module.weight, std=0.1)
        for module in self._frozen():
            module.requires_grad_(False)
        self.features.weight.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen():
            module.train(mode and not self.frozen_statistics)
        return self

    def forward(self, crops: Tensor) -> Tensor:
        """Embed (N, 3, 112, 112) RGB crops from -1 to 1 as (N, 512) unit vectors."""
        x = crops
        for module in (*self._frozen(), self.layer4, self.bn2):
            x = module(x)
        return functional.normalize(self.features(self.fc(x.flatten(1))))

    def _frozen(self) -> tuple[nn.Module, ...]:
        return self.conv1, self.bn1, self.prelu, self.layer1, self.layer2, self.layer3


def _stage(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    rest = (IBasicBlock(outputs, outputs, 1) for _ in range(blocks - 1))
    return nn.Sequential(IBasicBlock(inputs, outputs, 2), *rest)
