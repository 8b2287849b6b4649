"""What motion capture gives, and its files."""

import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike, check_folder, refuse_overwriting, write_atomically
from theodolite.io.images import encode_png
from theodolite.io.video import Video
from theodolite.tasks.pose.mocap.files import to_bvh, to_csv, to_trc
from theodolite.tasks.pose.mocap.motion import Motion
from theodolite.tasks.pose.mocap.multiview.reconstruction import CameraFit
from theodolite.tasks.pose.mocap.tables import write_angle_video
from theodolite.tasks.pose.result import describe_count
from theodolite.tasks.pose.skeleton import Skeleton

Format = Literal["csv", "trc", "bvh"]

_SUFFIXES = ".csv", ".trc", ".bvh", ".html", ".png", ".mp4"


@dataclass(frozen=True, kw_only=True, eq=False)
class MotionCaptureResult:
    """Everyone's motion in one scene."""

    people: list[Motion]
    """The most prominent person comes first: the one who is seen largest and longest."""
    skeleton: Skeleton
    """The names of the keypoints."""
    cameras: list[CameraFit] = field(default_factory=list)
    """The time offset and the reprojection error of each camera that was used. Empty in 2D."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why a camera was not used, by its name."""
    failed: dict[str, str] = field(default_factory=dict)
    """The error of each video that is damaged. Its readable frames were used."""
    world_from_calibration: np.ndarray | None = None
    """(4, 4) from the calibration's coordinates to those of the points, scale included."""
    unit: str = ""
    """The unit that the calibration was found to be in: "m", "cm" or "mm"."""
    up: str = ""
    """The calibration's axis that points up, such as "z". Empty if it had to be levelled."""
    videos: tuple[Path, ...] = ()
    sources: tuple[Path, ...] = ()
    """The files that were read. `save` will not overwrite them."""

    def summary(self) -> str:
        """Describe the cameras and the people, a line each."""
        lines = [f"{name}: {text}" for name, text in self._camera_figures().items()]
        lines += [f"person {motion.person}: {motion.summary()}" for motion in self.people]
        return "\n".join(lines if self.people else [describe_count(0)])

    def picture(self) -> np.ndarray:
        """Plot the main angles of the first two people, as (H, W, 3) uint8 RGB."""
        from theodolite.tasks.pose.mocap.plot import plot_angles

        if not (self.people and self.people[0].angles_deg):
            raise TheodoliteError("there are no angles to plot; they need a human skeleton.")
        return plot_angles(self.people).image

    def save(self, path: PathLike, *, format: Format | None = None) -> list[Path]:
        """Write the results, and return their paths.

        Args:
            path: a folder gets `motion.csv`, `report.html`, and in 3D `personN.trc` and
                `personN.bvh`. Or name one such file, a `.png` for the plot, or in 2D an `.mp4` for
                the overlay beside the plot. A single TRC or BVH file holds the first person.
            format: write only these files into the folder, and the report.
        """
        path = Path(path)
        if (suffix := check_output(path, format)) == "mp4":
            return self._save_video(path)
        if not suffix:
            files = {path / name: data for name, data in self._files(format).items()}
            kinds = format or "trc|bvh"
            earlier = {
                f for f in path.glob("person*") if re.fullmatch(rf"person\d+\.({kinds})", f.name)
            }
        else:
            files, earlier = {path: self._encode(suffix, path.name)}, set()
        refuse_overwriting([*files, *earlier], self.sources)
        write_atomically(files)
        for file in earlier - files.keys():  # They would be taken for people of this scene.
            file.unlink()
        return [*files]

    def _save_video(self, path: Path) -> list[Path]:
        if self.cameras or not (self.videos and self.people and self.people[0].angles_deg):
            raise TheodoliteError(f"cannot write {path}: it needs the 2D angles of one video.")
        refuse_overwriting([path], self.sources)
        write_angle_video(path, Video(self.videos[0]), self.people)
        return [path]

    def _files(self, format: Format | None) -> dict[str, bytes]:
        if format in ("trc", "bvh"):
            self._require_3d(format)
        files = {"motion.csv": self._encode("csv")} if format in (None, "csv") else {}
        errors = []
        for motion in self.people if self.cameras else []:
            if format in (None, "trc"):
                name = f"person{motion.person}.trc"
                files[name] = to_trc(motion, name)
            if format in (None, "bvh"):
                try:
                    files[f"person{motion.person}.bvh"] = to_bvh(motion)
                except TheodoliteError as error:
                    errors.append(str(error))
        if not files:
            raise TheodoliteError(errors[0])
        for message in dict.fromkeys(errors):
            warnings.warn(message, TheodoliteWarning, stacklevel=3)
        return files | {"report.html": self._encode("html")}

    def _encode(self, kind: str, name: str = "") -> bytes:
        match kind:
            case "csv":
                return to_csv(self.people, self.skeleton, is_3d=bool(self.cameras))
            case "png":
                return encode_png(self.picture())
            case "html":
                from theodolite.pipelines.mocap.page import encode_page

                return encode_page(self)
        self._require_3d(kind)
        if len(self.people) > 1:
            message = f"{name} holds the first of {len(self.people)} people; name a folder for all."
            warnings.warn(message, TheodoliteWarning, stacklevel=3)
        return to_trc(self.people[0], name) if kind == "trc" else to_bvh(self.people[0])

    def _require_3d(self, kind: str) -> None:
        if not self.cameras:
            raise TheodoliteError(f"{kind.upper()} holds 3D points, which need a calibration.")

    def _camera_figures(self) -> dict[str, str]:
        figures = {
            camera.name: f"offset {camera.offset_frames:+.1f} frames, reprojection error "
            f"{camera.error_px:.1f} px, {camera.used:.0%} of its keypoints used, left and right "
            f"mended in {camera.swapped:.0%}"
            + (f", turned by {camera.turned_deg:.2f} degrees" if camera.turned_deg else "")
            for camera in self.cameras
        }
        axes = f"with {self.up} up" if self.up else "levelled by the cameras and the people"
        world = f"in {self.unit}, {axes}; the results are in metres, with y up"
        return figures | ({"calibration": world} if self.cameras else {})


def check_output(path: Path, format: str | None) -> str:
    """Raise unless `path` can take the results. Return the kind of file it names, if it does."""
    if format not in (None, *get_args(Format)):
        raise TheodoliteError(f"motion cannot be written as '{format}'; choose csv, trc or bvh.")
    if (suffix := path.suffix.lower()) not in _SUFFIXES or path.is_dir():
        check_folder(path, ", ".join(_SUFFIXES))
        return ""
    if format not in (None, suffix[1:]):
        raise TheodoliteError(f"cannot write {path}: {format} is a .{format} file.")
    return suffix[1:]
