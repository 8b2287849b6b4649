"""The result of the scene pipeline, and the files that it is saved as."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.files import PathLike, check_folder, refuse_overwriting, write_atomically
from theodolite.io.images import encode_png
from theodolite.io.maps.normals import normal_colours
from theodolite.io.meshes import encode_mesh
from theodolite.pipelines.report import ColourBar, Section, encode_report
from theodolite.render.colours import colourise, contact_sheet, value_range
from theodolite.tasks.normals.result import NormalsResult
from theodolite.tasks.pose.result import PoseResult
from theodolite.tasks.pose.skeleton import JOINTS
from theodolite.tasks.stereo.result import StereoResult
from theodolite.tasks.surface.result import SurfaceResult

FORMAT_VERSION = 1
_OPTIONAL_FILES = "mesh.ply", "mesh.glb", "normals.png"


@dataclass(frozen=True, kw_only=True, eq=False)
class SceneResult:
    """A scene in metres, in the rectified left camera's frame: x right, y down, z forward."""

    stereo: StereoResult
    """The left `image`, its `camera`, the `depth` and the coloured `points`."""
    mesh: SurfaceResult | None
    """The coloured mesh of the visible surfaces."""
    normals: NormalsResult | None
    """The surface normals, predicted from the left image alone."""
    people: PoseResult | None
    """The 2D poses in the left image."""
    skeletons: np.ndarray
    """The (N, 17, 3) 3D joints of `people`, in COCO's order. NaN where unknown."""
    left_out: dict[str, str]
    """For each part that is None, the reason why."""

    def figures(self) -> dict[str, Any]:
        """Return the contents of `scene.json`: the camera, mesh statistics and the skeletons."""
        scores = () if self.people is None else self.people.scores
        people = [
            {
                "score": round(float(score), 3),
                "joints": {
                    name: np.asarray(position, float).round(4).tolist()
                    for name, position in zip(JOINTS, skeleton, strict=True)
                    if np.isfinite(position).all()
                },
            }
            for skeleton, score in zip(self.skeletons, scores, strict=True)
        ]
        return {
            "format": FORMAT_VERSION,
            "frame": "metres; x right, y down, z forward from the left camera",
            "camera": asdict(self.stereo.camera),
            "mesh": None if self.mesh is None else self.mesh.figures(),
            "people": people,
            "left_out": self.left_out,
        }

    def sections(self) -> list[Section]:
        """Make the sections of the HTML report."""
        stereo, (near, far) = self.stereo, value_range(self.stereo.depth)
        bars = {
            "Depth": ColourBar((far, near), " m"),
            "Confidence": ColourBar((0, 1), palette="viridis"),
        }
        pictures = {
            "The left view": stereo.image,
            "Depth": bars["Depth"].colourise(stereo.depth),
            "Confidence": bars["Confidence"].colourise(stereo.confidence),
        }
        depths = stereo.points.positions[:, 2]
        figures = {"Points": f"{len(depths):,}", "Median depth": f"{np.median(depths):.3g} m"}
        sections = [Section(title="Depth", pictures=pictures, bars=bars, figures=figures)]
        if (mesh := self.mesh) is not None:
            figures = {
                "Faces": f"{len(mesh.faces):,}",
                "Area": f"{mesh.area:.3g} m²",
                "Detail": f"{1000 * mesh.cell:.3g} mm",
            }
            sections.append(Section(title="Surface", figures=figures, mesh=mesh, up="-y"))
        if self.normals is not None:
            pictures = {"Red faces right, green up, blue the camera": self._normals_picture()}
            bars = {"Expected error": ColourBar((0, 60), "°", "hot")}
            if (error := self.normals.expected_error_deg) is not None:
                pictures["Expected error"] = bars["Expected error"].colourise(error)
            sections.append(Section(title="Normals", pictures=pictures, bars=bars))
        if self.people:
            figures = {
                f"Person {number}": f"{np.nanmedian(np.linalg.norm(joints, axis=1)):.2f} m away"
                for number, joints in enumerate(self.skeletons, start=1)
                if np.isfinite(joints).any()
            }
            pictures = {"Joints": self.people.picture()}
            sections.append(Section(title="People", pictures=pictures, figures=figures))
        return sections

    def picture(self) -> np.ndarray:
        """Draw the left view with its skeletons, the depth and the normals as one RGB image."""
        photo = self.stereo.image if self.people is None else self.people.picture()
        normals = [] if self.normals is None else [self._normals_picture()]
        panels = [photo, colourise(-self.stereo.depth), *normals]
        return contact_sheet(panels, columns=len(panels))

    def files(self) -> dict[str, bytes]:
        """Encode the files that `save` writes, except the report, by file name."""
        files = {
            "image.png": encode_png(self.stereo.image),
            "depth.pfm": self.stereo.encode(Path("depth.pfm"), "depth"),
            "confidence.pfm": self.stereo.encode(Path("confidence.pfm"), "confidence"),
            "cloud.ply": self.stereo.points.to_ply(),
            "scene.json": json.dumps(self.figures(), indent=2).encode() + b"\n",
        }
        if self.mesh is not None:
            files |= {n: encode_mesh(self.mesh, Path(n), up="-y") for n in ("mesh.ply", "mesh.glb")}
        if self.normals is not None:
            files["normals.png"] = self.normals.encode(Path("normals.png"), bits=16)
        return files

    def save(self, folder: PathLike) -> None:
        """Write the maps, the cloud, the mesh, `scene.json` and `report.html` into `folder`."""
        check_folder(folder := Path(folder))
        sources = self.stereo.sources
        title = ", ".join(dict.fromkeys(source.name for source in sources)) or "A scene"
        files = self.files() | {"report.html": encode_report(title, self.sections(), self.left_out)}
        refuse_overwriting([folder / name for name in (*files, *_OPTIONAL_FILES)], sources)
        write_atomically({folder / name: data for name, data in files.items()})
        for name in set(_OPTIONAL_FILES) - files.keys():  # Left over from an earlier scene.
            (folder / name).unlink(missing_ok=True)

    def _normals_picture(self) -> np.ndarray:
        assert self.normals is not None
        return normal_colours(self.normals.in_convention("opengl").normals)

    def _repr_png_(self) -> bytes:
        return encode_png(self.picture())
