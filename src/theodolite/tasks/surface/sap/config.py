"""The settings of Shape As Points' fit, network and training, and the training presets."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from theodolite.core.config import BaseConfig, NonNegative, Positive
from theodolite.core.limits import MAX_GRID
from theodolite.training.config import BatchConfig, OptimizerConfig, ScheduleConfig, TrainConfig


@dataclass(frozen=True, kw_only=True)
class FitConfig(BaseConfig):
    """The settings for fitting one cloud. The defaults are the published values."""

    resolution: Literal[32, 64, 128, 256] = 128
    """The grid size of the finest level. The published settings for real scans use 256."""
    coarsest: Literal[32, 64, 128, 256] = 32
    """The grid size of the first level. Each later level doubles it."""
    steps: Positive[int | None] = None
    """Each level makes this many updates, plus one. None means 1000, or 200 at grid 256."""
    lr: Positive[float] = 2e-3
    """The learning rate of the first level. Each later level multiplies it by 0.7."""
    min_lr: NonNegative[float] = 1e-3
    """The learning rate never goes below this."""
    halve_every: Positive[int] = 700
    """Within a level, the learning rate is halved at this interval, in steps."""
    smoothing: NonNegative[float] = 2
    """The solver's Gaussian smoothing, as in `solve_poisson`."""
    finest_smoothing: NonNegative[float] = 3
    """The solver's smoothing at grid 256, in place of `smoothing`. Use 5 for noisy clouds."""
    points: Positive[int] = 20_000
    """The number of oriented points at the start of each level."""
    resample_every: Positive[int] = 200
    """The points are drawn again from the current mesh at this interval, in steps."""
    added_points: NonNegative[int] = 2000
    """Each resampling within a level adds this many points."""
    largest_part: bool = True
    """Resample only the largest part, as published. This deletes other objects and cavities."""
    vertices: Positive[int | None] = None
    """The number of mesh vertices that the loss draws at each step. None means all."""
    seed: NonNegative[int] = 1457
    """The seed for the initial points and the resampling."""
    snapshots: str | None = None
    """A folder in which to save the mesh and the oriented points every 100 steps."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.coarsest > self.resolution:
            raise ValueError(f"coarsest={self.coarsest} exceeds resolution={self.resolution}.")


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(BaseConfig):
    """The settings of the network and its Poisson solver. The defaults are the published values."""

    planes: tuple[Literal["xz", "xy", "yz"], ...] = ()
    """The feature planes to use. If there are none, a feature volume is used."""
    grid: Positive[int | None] = None
    """The number of feature cells along an axis. None means 32 for a volume, 64 for planes."""
    width: Positive[int] = 32
    """The number of feature channels."""
    offsets: NonNegative[int] = 7
    """The number of output points for each input point. With 0, the input points are not moved."""
    unet: bool = True
    """Run a U-Net over the feature volume or planes."""
    local: bool = True
    """Encode a point by its position within its cell, rather than within the whole cube."""
    pooling: Literal["max", "mean"] = "max"
    """How the encoder pools the features of the points in one cell."""
    sampling: Literal["bilinear", "nearest"] = "bilinear"
    """How features are interpolated at a point."""
    leaky: bool = False
    """Use a leaky ReLU before each decoder's last layer."""
    unit_normals: bool = False
    """Normalise the predicted normals."""
    points: Positive[int] = 3000
    """The number of input points that are drawn from a cloud."""
    resolution: Positive[int] = 128
    """The grid size of the Poisson solver."""
    smoothing: NonNegative[float] = 2
    """The solver's Gaussian smoothing, as in `solve_poisson`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cells > MAX_GRID // 2 or self.resolution > MAX_GRID:
            raise ValueError(
                f"network.grid may be at most {MAX_GRID // 2}, and network.resolution {MAX_GRID}."
            )
        if self.cells % 8 or self.width % 8:
            raise ValueError("network.grid and network.width must be multiples of 8.")

    @property
    def cells(self) -> int:
        """Feature cells along an axis: `grid`, or else 64 for planes and 32 for a volume."""
        return self.grid or (64 if self.planes else 32)

    @property
    def axes(self) -> list[tuple[int, ...]]:
        """The coordinates that each feature grid spans."""
        return [tuple(map("xyz".index, names)) for names in self.planes or ("xyz",)]


@dataclass(frozen=True, kw_only=True)
class SurfaceLossConfig(BaseConfig):
    """The weights of the loss terms, and their options."""

    field: NonNegative[float] = 1.0
    """The weight of the indicator field's mean squared error."""
    tanh: bool = True
    """Apply tanh to the fields before they are compared or meshed."""
    surface_weighted: bool = False
    """Give the field's error more weight near the true surface."""
    points: NonNegative[float] = 0.0
    """The weight of the Chamfer distance of the predicted points."""
    normals: NonNegative[float] = 0.0
    """The weight of the L1 error of the predicted normals."""
    mesh: NonNegative[float] = 0.0
    """The weight of the Chamfer distance of the mesh's vertices."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.field or self.normals or self.mesh):
            raise ValueError("no loss trains the normals; set loss.field, .normals or .mesh.")


@dataclass(frozen=True, kw_only=True)
class SurfaceDataConfig(BaseConfig):
    """The training data. Lengths are for shapes whose longest side is 1."""

    root: str | None = None
    """A folder in the ShapeNet layout, or a folder of closed meshes."""
    categories: tuple[str, ...] = ()
    """The subfolders of `root` to use. Empty means all of them."""
    generated: NonNegative[int] = 0
    """The number of shapes to generate if there is no `root`."""
    noise: NonNegative[float] = 0.005
    """The standard deviation of the Gaussian noise that is added to the input points."""
    outliers: NonNegative[float] = 0.0
    """The number of random draws that replace a point by an outlier, per point. Published: 0.5."""
    true_points: Positive[int] = 10_000
    """The number of ground-truth points for the `points`, `normals` and `mesh` losses."""


@dataclass(frozen=True, kw_only=True)
class SurfaceConfig(TrainConfig):
    """The settings for training the Shape As Points network."""

    network: NetworkConfig = NetworkConfig()
    """The architecture and the solver."""
    loss: SurfaceLossConfig = SurfaceLossConfig()
    """The loss terms and their weights."""
    data: SurfaceDataConfig = field(default_factory=SurfaceDataConfig)
    """The training shapes, and the noise that is added to them."""


def tiny() -> SurfaceConfig:
    """Train for a few seconds on generated shapes, as a smoke test."""
    return replace(
        default(),
        steps=60,
        network=NetworkConfig(grid=8, width=8, offsets=1, points=500, resolution=32),
        data=SurfaceDataConfig(generated=8, true_points=1000),
        checkpoint_every=20,
        validate_every=(20,),
        log_every=1,
        previews=1,
    )


def default() -> SurfaceConfig:
    """Train a small network in minutes on two cores, on generated shapes or `data.root`."""
    return SurfaceConfig(
        steps=1000,
        network=NetworkConfig(grid=16, offsets=2, resolution=64),
        loss=SurfaceLossConfig(normals=0.02),
        data=SurfaceDataConfig(generated=300, true_points=5000),
        batch=BatchConfig(size=2),
        optimizer=OptimizerConfig(name="muon", lr=3e-3, clip=1.0),
        schedule=ScheduleConfig(kind="cosine", warmup=10),
        best=("lowest psr_l2",),
        checkpoint_every=100,
        validate_every=(250,),
    )


def published() -> SurfaceConfig:
    """Train by the published recipe for ShapeNet, with noise of 0.005, until you stop it."""
    return SurfaceConfig(
        epochs=400_000,
        seed=1,
        batch=BatchConfig(size=32),
        optimizer=OptimizerConfig(name="adam", lr=5e-4),
        best=("lowest psr_l2",),
        checkpoint_every=200,
        keep_every=10_000,
        validate_every=(5000,),
        log_every=100,
        previews=5,
    )


PRESETS: dict[str, Callable[[], SurfaceConfig]] = {
    "tiny": tiny,
    "default": default,
    "published": published,
    "published-noisy": lambda: replace(published(), data=SurfaceDataConfig(noise=0.025)),
    "published-outliers": lambda: replace(published(), data=SurfaceDataConfig(outliers=0.5)),
    "published-planes": lambda: replace(
        PRESETS["published-outliers"](), network=NetworkConfig(planes=("xz", "xy", "yz"), offsets=5)
    ),
}
