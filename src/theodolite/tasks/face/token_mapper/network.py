"""The default mapper, from the backbone's tokens of an aligned face to a head's coefficients."""

from torch import Tensor, nn

from theodolite.networks.backbone import extract_features, out_channels
from theodolite.networks.config import STRIDE
from theodolite.tasks.face.config import MapperConfig
from theodolite.tasks.face.mica.mapping import MappingNetwork


class TokenMapper(nn.Module):
    """The mapper. It concatenates the tokens instead of pooling, since position carries shape."""

    def __init__(self, backbone: nn.Module, config: MapperConfig, modes: int) -> None:
        super().__init__()
        self.config, self.backbone = config, backbone
        self.embed = nn.Sequential(
            nn.Conv2d(out_channels(backbone), config.channels, 1),
            nn.Flatten(),
            nn.Dropout(config.dropout),
            nn.Linear(config.channels * (config.side // STRIDE) ** 2, config.width),
            nn.LayerNorm(config.width),
        )
        self.mapping = MappingNetwork(config.width, modes, width=config.width, layers=0)

    def tokens(self, crops: Tensor) -> Tensor:
        """Run the backbone on (N, side, side, 3) uint8 crops."""
        return extract_features(self.backbone, crops.permute(0, 3, 1, 2) / 255)

    def forward(self, tokens: Tensor) -> Tensor:
        """Predict (N, modes) coefficients from the backbone's tokens."""
        return self.mapping(self.embed(tokens)).float()
