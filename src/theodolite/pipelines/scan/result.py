"""The result of a scan, and its folder of files."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.files import PathLike, check_folder, refuse_overwriting, write_atomically
from theodolite.geometry import se3
from theodolite.geometry.cloud import PointCloud, Up
from theodolite.geometry.mesh import Mesh
from theodolite.io.images import encode_png
from theodolite.io.meshes import encode_mesh
from theodolite.io.trajectory import encode_trajectory
from theodolite.pipelines.report import Section, encode_report
from theodolite.pipelines.scan.pictures import coarsen, draw_scan, upright_from_world
from theodolite.render.colours import contact_sheet

FORMAT_VERSION = 1
PART_FILES = "trajectory.txt", "mesh.ply", "mesh.glb", "cloud.ply"
FILES = *PART_FILES, "scan.json", "report.html"
REPORT_FACES = 200_000


@dataclass(frozen=True, kw_only=True, eq=False)
class FramePose:
    """Where a frame was taken, as known when it was added. A loop closure may correct it later."""

    world_from_camera: np.ndarray
    """(4, 4), in metres. The world is the first camera of the frame's part."""
    part: int
    """0 while the frame is joined to the first one. After tracking is lost, frames are in another
    part, with its own world, until a known place is seen again."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ScanResult:
    """A trajectory and a mesh in one world frame, in metres.

    The world is the first camera (x right, y down, z forward), or that of the given poses.
    """

    mesh: Mesh
    """It is coloured if the frames were, and its faces point towards the cameras."""
    poses: np.ndarray
    """(N, 4, 4) world from camera, of the frames that were tracked. For stereo, the left camera."""
    times: np.ndarray
    """(N,) their times in seconds, or their numbers if they have no times."""
    names: tuple[str, ...]
    """Their file names, or their numbers."""
    cell: float
    """The side of a voxel."""
    max_depth: float
    """More distant measurements were not meshed."""
    untracked: Mapping[str, str] = field(default_factory=dict)
    """The frames that have no pose, by name, each with the reason."""
    failed: Mapping[str, str] = field(default_factory=dict)
    """The frames that could not be read, by name, each with the error."""
    uncertain: tuple[str, ...] = ()
    """The frames whose view left one direction of motion unmeasured, as in a bare corridor."""
    parts: tuple["ScanResult", ...] = ()
    """Stretches that could not be joined to this one, largest first. Each has its own world."""
    loop_closures: int = 0
    """How many times a keyframe was tied to an earlier visit of its place."""
    colour_was_registered: bool = False
    """Whether the colour was found to be out of register with the depth, and was corrected."""
    disparity_offset: float = 0.0
    """The pixels that were added to a stereo camera's disparities, to correct its calibration."""
    volume: float | None = None
    """Of the closed object, in cubic metres. None if none was asked for, or too little was seen."""
    open_mesh: Mesh | None = None
    """The whole scan, if `mesh` is only the closed object."""
    interrupted: bool = False
    """Whether Ctrl-C ended the scan before the last frame."""
    sources: tuple[Path, ...] = ()
    """The input files, which `save` will not overwrite."""

    @cached_property
    def points(self) -> PointCloud:
        """The fused surface as points one cell apart, with colours and normals."""
        mesh = self.open_mesh or self.mesh
        normals = mesh.vertex_normals.astype(np.float32)
        return PointCloud(
            positions=mesh.vertices, colours=mesh.colours, normals=normals, up=self._up
        )

    @property
    def path_length(self) -> float:
        """How far the camera moved."""
        return float(np.linalg.norm(np.diff(self.poses[:, :3, 3], axis=0), axis=1).sum())

    def summary(self) -> str:
        """The main figures, in a few lines of text."""
        lines = [
            f"tracked {len(self.names):,} of {self._frame_count:,} frames over "
            f"{self.path_length:.3g} m; loop closures: {self.loop_closures}",
            f"a mesh of {len(self.mesh.faces):,} faces and {self.mesh.area:.4g} square metres, "
            f"with cells of {1000 * self.cell:.3g} mm, from depths up to {self.max_depth:g} m",
        ]
        if self.volume is not None:
            lines.append(
                f"volume {self.volume:.4g} cubic metres ({1000 * self.volume:,.5g} litres)"
            )
        if self.colour_was_registered:
            lines.append("the colour was out of register with the depth, and was corrected")
        if self.disparity_offset:
            lines.append(f"the disparities were corrected by {self.disparity_offset:+.2f} px")
        return "\n".join(lines)

    def problems(self) -> list[str]:
        """A sentence for each way in which the tracking is incomplete."""
        messages = []
        for reason in dict.fromkeys(self.untracked.values()):
            names = [name for name, why in self.untracked.items() if why == reason]
            messages.append(f"no pose for {_list_frames(names)}: {reason}.")
        for number, part in enumerate(self.parts, start=1):
            messages.append(
                f"{_list_frames(part.names)} could not be joined to the rest, and are kept apart "
                f"in parts/{number}."
            )
        if self.uncertain:
            messages.append(
                f"the camera may have slid in {_list_frames(self.uncertain)}: nothing in view "
                "shows motion along one direction."
            )
        return messages

    def figures(self) -> dict[str, Any]:
        """Everything but the mesh and the poses, as plain values: `scan.json`."""
        names = (
            *("path_length", "loop_closures", "cell", "max_depth", "volume"),
            *("colour_was_registered", "disparity_offset", "interrupted"),
        )
        return {
            "format": FORMAT_VERSION,
            "frames": self._frame_count,
            "tracked": len(self.names),
            **{name: getattr(self, name) for name in names},
            "faces": len(self.mesh.faces),
            "area": self.mesh.area,
            "untracked": dict(self.untracked),
            "failed": dict(self.failed),
            "uncertain": list(self.uncertain),
            "parts": [list(part.names) for part in self.parts],
        }

    def picture(self) -> np.ndarray:
        """The mesh and the camera's path, from an angle and from above, as one RGB picture."""
        return contact_sheet(draw_scan(*self._upright), columns=2)

    def save(self, folder: PathLike) -> None:
        """Write the trajectory, the mesh, the cloud, `scan.json` and `report.html` into `folder`.

        Each of `parts` goes into `parts/N/`.
        """
        folder = Path(folder)
        check_folder(folder)
        files = {folder / name: data for name, data in self._files().items()}
        for number, part in enumerate(self.parts, start=1):
            files |= {folder / f"parts/{number}/{n}": data for n, data in part._files().items()}
        files[folder / "scan.json"] = json.dumps(self.figures(), indent=2).encode() + b"\n"
        files[folder / "report.html"] = self._report()
        earlier = {file for name in PART_FILES for file in folder.glob(f"parts/[0-9]*/{name}")}
        refuse_overwriting([*files, *earlier], self.sources)
        write_atomically(files)
        for file in earlier - files.keys():  # They would be taken for parts of this scan.
            file.unlink()
            for parent in file.parents[:2]:
                if not any(parent.iterdir()):
                    parent.rmdir()

    def _files(self) -> dict[str, bytes]:
        files = {"trajectory.txt": encode_trajectory(self.times, self.poses)}
        if len(self.mesh.faces):
            for name in "mesh.ply", "mesh.glb":
                files[name] = encode_mesh(self.mesh, Path(name), up=self._up)
            files["cloud.ply"] = self.points.to_ply()
        return files

    def _report(self) -> bytes:
        mesh, poses = self._upright
        figures = {
            "Frames tracked": f"{len(self.names):,} of {self._frame_count:,}",
            "Path": f"{self.path_length:.3g} m",
            "Loop closures": str(self.loop_closures),
            "Faces": f"{len(self.mesh.faces):,}",
            "Area": f"{self.mesh.area:.4g} m²",
            "Cell": f"{1000 * self.cell:.3g} mm",
        }
        if self.volume is not None:
            figures["Volume"] = f"{1000 * self.volume:,.5g} litres"
        captions = "The camera's path is orange", "From above"
        section = Section(
            title="The mesh and the path",
            figures=figures,
            pictures=dict(zip(captions, draw_scan(mesh, poses), strict=True)),
            mesh=mesh,
            path=poses[:, :3, 3],
            up="-y",
        )
        left_out = {f"Frame {name}": why for name, why in {**self.failed, **self.untracked}.items()}
        for number, part in enumerate(self.parts, start=1):
            left_out[f"Part {number}"] = f"{_list_frames(part.names)} could not be joined"
        if self.interrupted:
            left_out["Later frames"] = "the scan was interrupted"
        title = self.sources[0].resolve().name if self.sources else "A scan"
        return encode_report(title, [section], left_out)

    @cached_property
    def _upright(self) -> tuple[Mesh, np.ndarray]:
        """A lighter mesh and the poses, levelled and seen from behind the first camera."""
        mesh = coarsen(self.mesh, REPORT_FACES)
        view = upright_from_world(mesh, self.poses)
        return replace(mesh, vertices=se3.apply(view, mesh.vertices)), view @ self.poses

    @property
    def _up(self) -> Up | None:
        x, y, z = -self.poses[:, :3, 1].mean(axis=0)
        if np.allclose(self.poses[0], np.eye(4), atol=1e-6) or -y > max(abs(x), abs(z)):
            return "-y"
        return "z" if z > max(abs(x), abs(y)) else None

    @property
    def _frame_count(self) -> int:
        posed = len(self.names) + sum(len(part.names) for part in self.parts)
        return posed + len(self.untracked) + len(self.failed)

    def _repr_png_(self) -> bytes:
        return encode_png(self.picture())


def _list_frames(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"frame {names[0]}"
    shown = names if len(names) <= 6 else [*names[:4], "...", names[-1]]
    return f"{len(names):,} frames ({', '.join(shown)})"
