"""The settings of shared networks."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class BackboneConfig:
    """DINOv2-small, and how much of it is tuned."""

    depth: int = 12
    """How many of its 12 blocks are used."""
    rank: int = 0
    """Of the trainable update to each matrix of each block. With 0 the backbone is frozen."""
    frozen_blocks: int = 0
    """So many of the first blocks have no update, and so cost a third as much to train."""
    drop_path: float = 0.0
    """In training, the chance that a picture skips a branch of the last block; less before it."""
    stand_in: bool = False
    """A narrow network with fixed random weights takes its place, so nothing is downloaded."""

    def __post_init__(self) -> None:
        if not 1 <= self.depth <= 12:
            raise ValueError(f"backbone.depth={self.depth} must be from 1 to 12.")
        if not 0 <= self.frozen_blocks < self.depth:
            raise ValueError(f"backbone.frozen_blocks must be from 0 to {self.depth - 1}.")
        if not 0 <= self.drop_path < 1:
            raise ValueError(f"backbone.drop_path={self.drop_path} must be from 0 to under 1.")
        if not 0 <= self.rank <= 384:
            raise ValueError(f"backbone.rank={self.rank} must be from 0 to 384.")

    def check_taps(self, taps: tuple[int, ...], setting: str) -> None:
        """Raise unless `taps` names blocks in rising order, up to the last that is used."""
        if not taps or list(taps) != sorted(set(taps)) or taps[-1] != self.depth:
            raise ValueError(
                f"{setting}={list(taps)} must rise and end with backbone.depth={self.depth}."
            )
