"""`FaceResult`: a predicted head, its pose in each photo, and its files."""

import io
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from theodolite.core.files import (
    PathLike,
    check_folder,
    refuse_overwriting,
    write_atomically,
    writing,
)
from theodolite.geometry.mesh import Mesh
from theodolite.io.images import encode_png
from theodolite.io.meshes import MESH_SUFFIXES, encode_mesh
from theodolite.tasks.face import painting
from theodolite.tasks.face.head_pose import HeadView

FORMAT_VERSION = 1

_PORTRAIT_SIDE = 512


@dataclass(frozen=True, kw_only=True, eq=False)
class FaceResult(Mesh):
    """A neutral head in millimetres, with y up, facing +z, in the head model's vertex order."""

    identity: np.ndarray
    """(M,) float32 coefficients of the head model. They give the head in metres, before `scale`."""
    landmarks7: np.ndarray
    """(7, 3) landmarks: four eye corners from the left, the nose base, and the mouth corners."""
    landmarks68: np.ndarray | None
    """(68, 3) landmarks in iBUG order, if the head model has them."""
    head_model: str
    """The name of the head model."""
    pupil_distance_mm: float
    """The distance between this head's pupils."""
    size_is_measured: bool
    """Whether that distance was given. If not, the size is estimated from appearance."""
    scale: float
    """The factor by which the predicted head was scaled to reach that distance."""
    views: tuple[HeadView, ...]
    """The detection and the pose in each photo that was used."""
    spread_mm: float | None = None
    """With several photos: the root mean square distance of their faces from the fused one."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The error for each photo that could not be used."""
    sources: tuple[Path, ...] = ()
    """The input files, which `save` will not overwrite."""
    _points5: np.ndarray = field(repr=False)
    _shots: tuple[tuple[HeadView, painting.PhotoCrops], ...] = field(repr=False)
    """The photos that colour the head, the most frontal first."""

    @cached_property
    def painted(self) -> Mesh:
        """A finer mesh with the photos' colours and lighting. Unseen parts are inpainted."""
        return painting.paint(self, self._points5, self._shots)

    def figures(self) -> dict[str, Any]:
        """The size and the poses as plain values, as `pose.json` holds them."""
        names = "head_model", "pupil_distance_mm", "size_is_measured", "scale", "spread_mm"
        views = [
            {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in asdict(view).items()}
            for view in self.views
        ]
        figures = {name: getattr(self, name) for name in names}
        return {"format": FORMAT_VERSION, **figures, "views": views, "skipped": self.skipped}

    def summary(self) -> str:
        """One line of text: the head's size, and its pose or how well its photos agree."""
        how = "as given" if self.size_is_measured else "estimated"
        size, view = f"pupils {self.pupil_distance_mm:.1f} mm apart ({how})", self.views[0]
        if self.spread_mm is not None:
            return f"{size}; {len(self.views)} pictures, which agree within {self.spread_mm:.1f} mm"
        yaw, pitch, roll = map(round, (view.yaw_deg, view.pitch_deg, view.roll_deg))
        return f"{size}; yaw {yaw}, pitch {pitch}, roll {roll} degrees"

    def picture(self) -> np.ndarray:
        """Draw an RGB preview: the head over the photo, the coloured head, and a profile."""
        photo = painting.overlay(self, *self._shots[0])
        heads = [(self.painted, 0.45), (self, -1.35)]
        beside = np.vstack([painting.portrait(m, _PORTRAIT_SIDE, yaw=yaw) for m, yaw in heads])
        height = len(photo)
        shrunk = cv2.resize(beside, (-(-height // 2), height), interpolation=cv2.INTER_AREA)
        return np.hstack([photo, shrunk])

    def save(self, path: PathLike) -> None:
        """Write the mesh to a `.ply`, `.obj`, `.stl` or `.glb` file, or all files to a folder."""
        path = Path(path)
        if not names_mesh(path):
            check_folder(path, ", ".join(MESH_SUFFIXES))
            return self.save_folder(path)
        refuse_overwriting([path], self.sources)
        return write_atomically({path: self._encode(path)})

    def save_folder(self, folder: PathLike) -> None:
        """Write MICA's files, `pose.json`, `preview.png` and `head.glb` into `folder`."""
        folder = Path(folder)
        arrays = {"identity.npy": self.identity, "kpt7.npy": self.landmarks7}
        if self.landmarks68 is not None:
            arrays["kpt68.npy"] = self.landmarks68[None]
        contents = {
            **{name: self._encode(Path(name)) for name in ("mesh.ply", "mesh.obj", "head.glb")},
            **{name: encode_array(array) for name, array in arrays.items()},
            "pose.json": json.dumps(self.figures(), indent=2).encode() + b"\n",
            "preview.png": encode_png(self.picture()),
        }
        refuse_overwriting([folder / name for name in contents], self.sources)
        write_atomically({folder / name: data for name, data in contents.items()})
        if self.landmarks68 is None:
            with writing(stale := folder / "kpt68.npy"):  # Left by an earlier head.
                stale.unlink(missing_ok=True)

    def _encode(self, path: Path) -> bytes:
        if path.suffix.lower() != ".glb":
            return encode_mesh(self, path)
        return encode_mesh(replace(self.painted, vertices=self.painted.vertices / 1000), path)

    def _repr_png_(self) -> bytes:
        return encode_png(self.picture())


def names_mesh(path: Path) -> bool:
    """Whether `path` names a mesh file rather than a folder."""
    return path.suffix.lower() in MESH_SUFFIXES and not path.is_dir()


def encode_array(array: np.ndarray) -> bytes:
    """Encode an array as the bytes of an `.npy` file."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
