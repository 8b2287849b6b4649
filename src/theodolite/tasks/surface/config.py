"""The settings of the published fit, the network and its training, and the presets."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from theodolite.core.config import (
    BaseConfig,
    NonNegative,
    Positive,
)
from theodolite.core.limits import MAX_GRID
from theodolite.training.config import (
    BatchConfig,
    OptimizerConfig,
    ScheduleConfig,
    TrainConfig,
)

if TYPE_CHECKING:
    from theodolite.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class FitConfig(BaseConfig):
    """Fitting one cloud, with the published values."""

    resolution: Literal[32, 64, 128, 256] = 128
    """The finest level. The published settings for real scans go on to 256."""
    coarsest: Literal[32, 64, 128, 256] = 32
    """The first level. The published single-level run has 1600 steps at a rate of 0.02."""
    steps: Positive[int | None] = None
    """At each level, which makes one more. Unset: 1000, and 200 at 256."""
    lr: Positive[float] = 2e-3
    """At the first level. Each later one has 0.7 of the one before, down to `min_lr`."""
    min_lr: NonNegative[float] = 1e-3
    halve_every: Positive[int] = 700
    smoothing: NonNegative[float] = 2
    finest_smoothing: NonNegative[float] = 3
    """At 256. Use 5 for noisy clouds."""
    points: Positive[int] = 20_000
    resample_every: Positive[int] = 200
    added_points: NonNegative[int] = 2000
    largest_part: bool = True
    """Resample the largest part alone, as published. That deletes second objects and cavities."""
    vertices: Positive[int | None] = None
    """How many, drawn anew at each step, the loss sees. Unset: all."""
    seed: NonNegative[int] = 1457
    snapshots: str | None = None
    """A folder for the mesh and the oriented points of every hundredth step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.coarsest > self.resolution:
            raise ValueError(
                f"coarsest={self.coarsest} is finer than resolution={self.resolution}."
            )


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(BaseConfig):
    """The published network and its solver."""

    planes: tuple[Literal["xz", "xy", "yz"], ...] = ()
    """Feature planes in place of the volume."""
    grid: Positive[int | None] = None
    """Feature cells along an axis. Unset: 32 for the volume, 64 for planes."""
    width: Positive[int] = 32
    offsets: NonNegative[int] = 7
    """Output points for each input point. With 0, the inputs stay where they are."""
    unet: bool = True
    local: bool = True
    """Describe a point by its place within its cell."""
    pooling: Literal["max", "mean"] = "max"
    sampling: Literal["bilinear", "nearest"] = "bilinear"
    leaky: bool = False
    unit_normals: bool = False
    points: Positive[int] = 3000
    """How many are drawn from a cloud."""
    resolution: Positive[int] = 128
    """Of the solver."""
    smoothing: NonNegative[float] = 2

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
        """`grid`, or its published value."""
        return self.grid or (64 if self.planes else 32)

    @property
    def axes(self) -> list[tuple[int, ...]]:
        """The coordinates that each feature grid spans."""
        return [tuple(map("xyz".index, names)) for names in self.planes or ("xyz",)]


@dataclass(frozen=True, kw_only=True)
class LossConfig(BaseConfig):
    """The weight of each term."""

    field: NonNegative[float] = 1.0
    tanh: bool = True
    surface_weighted: bool = False
    """Weigh the field's error by how near the true surface it is."""
    points: NonNegative[float] = 0.0
    normals: NonNegative[float] = 0.0
    mesh: NonNegative[float] = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.field or self.normals or self.mesh):
            raise ValueError("nothing teaches the normals; set loss.field, .normals or .mesh.")


@dataclass(frozen=True, kw_only=True)
class DataConfig(BaseConfig):
    """What is trained on. Lengths are for shapes whose longest side is 1."""

    root: str | None = None
    """A folder in the ShapeNet layout, or of closed meshes."""
    categories: tuple[str, ...] = ()
    """Unset: every folder in `root`."""
    generated: NonNegative[int] = 0
    """How many shapes to make up, if there is no `root`."""
    noise: NonNegative[float] = 0.005
    outliers: NonNegative[float] = 0.0
    """Draws, with replacement, of points to overwrite, as a share of all. Published: 0.5."""
    true_points: Positive[int] = 10_000
    """For the losses on points, normals and the mesh."""


@dataclass(frozen=True, kw_only=True)
class SurfaceConfig(TrainConfig):
    """A run of the Shape As Points network."""

    network: NetworkConfig = NetworkConfig()
    loss: LossConfig = LossConfig()
    data: DataConfig = field(default_factory=DataConfig)


def tiny() -> SurfaceConfig:
    """Seconds of training on a few generated shapes, to try the machinery."""
    return replace(
        default(),
        steps=60,
        network=NetworkConfig(grid=8, width=8, offsets=1, points=500, resolution=32),
        data=DataConfig(generated=8, true_points=1000),
        checkpoint_every=20,
        validate_every=(20,),
        log_every=1,
        previews=1,
    )


def default() -> SurfaceConfig:
    """A small network that two cores train in minutes, on generated shapes or `data.root`."""
    return SurfaceConfig(
        steps=1000,
        network=NetworkConfig(grid=16, offsets=2, resolution=64),
        loss=LossConfig(normals=0.02),
        data=DataConfig(generated=300, true_points=5000),
        batch=BatchConfig(size=2),
        optimizer=OptimizerConfig(name="muon", lr=3e-3, clip=1.0),
        schedule=ScheduleConfig(kind="cosine", warmup=10),
        best=("lowest psr_l2",),
        checkpoint_every=100,
        validate_every=(250,),
    )


def published() -> SurfaceConfig:
    """The recipe for ShapeNet with noise of 0.005. It runs until it is stopped."""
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


def published_noisy() -> SurfaceConfig:
    """With noise of 0.025."""
    return replace(published(), data=DataConfig(noise=0.025))


def published_outliers() -> SurfaceConfig:
    """With outliers."""
    return replace(published(), data=DataConfig(outliers=0.5))


def published_planes() -> SurfaceConfig:
    """The three-plane model, with outliers."""
    return replace(
        published_outliers(), network=NetworkConfig(planes=("xz", "xy", "yz"), offsets=5)
    )


PRESETS = {
    "tiny": tiny,
    "default": default,
    "published": published,
    "published-noisy": published_noisy,
    "published-outliers": published_outliers,
    "published-planes": published_planes,
}


def make_recipe(config: SurfaceConfig) -> "Recipe[SurfaceConfig]":
    """The recipe that trains this config's network. Calling it imports torch."""
    from theodolite.tasks.surface.sap.recipe import SurfaceRecipe

    return SurfaceRecipe(config)
