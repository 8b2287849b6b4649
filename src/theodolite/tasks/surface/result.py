"""A reconstructed mesh and its measurements."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.files import PathLike, refuse_overwriting, write_atomically
from theodolite.geometry.cloud import Up
from theodolite.geometry.mesh import Mesh
from theodolite.io.meshes import encode_mesh
from theodolite.render.meshes import draw_mesh


@dataclass(frozen=True, kw_only=True, eq=False)
class SurfaceResult(Mesh):
    """A mesh in its cloud's units and axes, with measurements of how well it fits the points."""

    cell: float
    """The size of the smallest detail. If objects were meshed separately, the largest such size."""
    volume: float | None
    """The enclosed volume. None if the mesh is open, or too much of it is far from the points."""
    volume_uncertainty: float | None
    """A rough bound on the volume's error, from the noise, the cell size and gaps in the scan."""
    unsupported: float
    """The share of the area that is far from any point."""
    distance: float
    """The median distance from the points to the mesh."""
    distance_95: float
    """The 95th percentile of the distance from the points to the mesh."""
    points: int
    """The number of finite points in the cloud."""
    dropped: int
    """The number of rows that were dropped because they were not finite."""
    strays: int
    """The number of outliers that were ignored. For a large cloud, it is an estimate."""
    missed: float = 0.0
    """The share of the points that are far from the mesh. Points on the ground are not counted."""
    cut: float | None = None
    """With `ground`: the volume above the ground, which levelling the site would remove."""
    fill: float | None = None
    """With `ground`: the volume of the pits below the ground, which levelling would fill."""
    viewpoint: np.ndarray | None = None
    """With `trim`: the (3,) position of the sensor that the faces turn to, if there is one."""
    up: Up | None = None
    """The axis that points up, as in `PointCloud.up`. GLB files and pictures are rotated by it."""
    sources: tuple[Path, ...] = ()
    """The input files, which `save` refuses to overwrite."""

    def figures(self) -> dict[str, Any]:
        """Collect the measurements as plain values, as `--json` prints them."""
        names = [
            *("cell", "closed", "parts", "area", "volume", "volume_uncertainty", "unsupported"),
            *("distance", "distance_95", "points", "dropped", "strays", "missed", "cut", "fill"),
        ]
        sizes = {"vertices": len(self.vertices), "faces": len(self.faces)}
        viewpoint = {"viewpoint": None if self.viewpoint is None else self.viewpoint.tolist()}
        return {name: getattr(self, name) for name in names} | viewpoint | sizes

    def picture(self) -> np.ndarray:
        """Draw three views in one image. A scene is seen from its sensor. Back faces are blue."""
        return draw_mesh(self, up=self.up, viewpoint=self.viewpoint)

    def summary(self) -> str:
        """Describe the measurements in a few lines of text, as the command prints them."""
        ignored = [f"{self.dropped:,} non-finite rows dropped"] * bool(self.dropped)
        ignored += [f"{self.strays:,} outliers ignored"] * bool(self.strays)
        if self.volume is not None:
            volume = f"{self.volume:.5g} +/- {self.volume_uncertainty:.2g}"
        elif not self.closed:
            volume = "none, because the mesh is open"
        else:
            cause = f"{self.unsupported:.0%} of the surface is far from any point"
            volume = (
                f"withheld: {cause if self.unsupported > 0.02 else 'the shape is too thin'}.\n"
                "            Use --trim for an open scan, or --ground for a shape on open ground."
            )
        parts = "1 part" if self.parts == 1 else f"{self.parts} parts"
        lines = {
            "points": ", ".join([f"{self.points:,}", *ignored]),
            "mesh": f"{'closed' if self.closed else 'open'}, {parts}, {len(self.faces):,} faces",
            "cell": f"{self.cell:.3g} (all figures are in the cloud's units)",
            "distance": f"from points to mesh: median {self.distance:.2g}, "
            f"95% within {self.distance_95:.2g}",
            "area": f"{self.area:.5g}",
            "volume": volume,
        }
        if self.cut is not None:
            lines["cut"] = f"{self.cut:.5g} above the ground"
        if self.fill is not None:
            lines["fill"] = f"{self.fill:.5g} below the ground"
        if self.viewpoint is not None:
            place = ", ".join(f"{value:.9g}" for value in self.viewpoint)
            lines["viewpoint"] = f"{place} (the faces turn to it)"
        return "\n".join(f"  {name:<10}{text}" for name, text in lines.items())

    def save(self, path: PathLike, *, picture: bool = False) -> None:
        """Write a `.ply`, `.obj`, `.stl` or `.glb` file. `picture` adds `NAME-picture.png`."""
        path = Path(path)
        files = {path: encode_mesh(self, path, up=self.up)}
        if picture:
            files[path.with_name(f"{path.stem}-picture.png")] = self._repr_png_()
        refuse_overwriting(files, self.sources)
        write_atomically(files)

    def _repr_png_(self) -> bytes:
        from theodolite.io.images import encode_png

        return encode_png(self.picture())
