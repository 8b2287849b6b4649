"""A head, and where it was seen."""

import io
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from theodolite.core.files import PathLike, refuse_overwriting, write_atomically, writing
from theodolite.geometry.camera import Camera
from theodolite.geometry.mesh import Mesh
from theodolite.io.calibration.intrinsics import Origin
from theodolite.io.images import encode_png
from theodolite.io.meshes import MESH_SUFFIXES, encode_mesh
from theodolite.tasks.face import painting
from theodolite.tasks.face.placement import angles_deg

FORMAT_VERSION = 1

_PORTRAIT_SIDE = 512


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """The head in one photo."""

    photo: str
    points: np.ndarray
    """(5, 2) pixels of the upright photo: the eyes, the nose's tip and the mouth's corners."""
    score: float
    """How sure the finder was, from 0 to 1."""
    camera: Camera
    camera_origin: Origin
    """With "guess", the head's distance is a guess too."""
    camera_from_head: np.ndarray
    """(4, 4), in millimetres. The camera has x right, y down and z forward."""
    yaw_deg: float = field(init=False)
    """Positive when the head looks to the picture's right."""
    pitch_deg: float = field(init=False)
    """Positive when it looks down."""
    roll_deg: float = field(init=False)
    """Positive when it leans anticlockwise."""

    def __post_init__(self) -> None:
        vars(self).update(angles_deg(self.camera_from_head))


@dataclass(frozen=True, kw_only=True, eq=False)
class FaceResult(Mesh):
    """A neutral head in millimetres, with y up, facing +z, in the head model's vertex order."""

    identity: np.ndarray
    """(M,) float32 coefficients. They make the head in metres, before `scale`."""
    landmarks7: np.ndarray
    """(7, 3): the eyes' corners from the picture's left, the nose's base, the mouth's corners."""
    landmarks68: np.ndarray | None
    """(68, 3) in iBUG order, if the head model has them."""
    head_model: str
    pupil_distance_mm: float
    size_is_measured: bool
    """Whether the pupils' distance was given. If not, the size is an estimate from appearance."""
    scale: float
    """What the estimate was multiplied by to reach that distance."""
    views: tuple[View, ...]
    """One for each photo that was used."""
    spread_mm: float | None = None
    """Of several photos: how far the face from each lies from this one, as a root mean square."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why photos were not used."""
    sources: tuple[Path, ...] = ()
    """Files that `save` will not write over."""
    _points5: np.ndarray = field(repr=False)
    _shots: tuple[painting.Shot, ...] = field(repr=False)
    """The one that faces the camera best comes first."""

    @cached_property
    def painted(self) -> Mesh:
        """A finer copy with the photos' colours, light included. Unseen parts are filled in."""
        return painting.paint(self, self._points5, self._shots)

    def figures(self) -> dict[str, Any]:
        """The size and the poses as plain values: what `pose.json` holds."""
        names = "head_model", "pupil_distance_mm", "size_is_measured", "scale", "spread_mm"
        views = [
            {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in asdict(view).items()}
            for view in self.views
        ]
        figures = {name: getattr(self, name) for name in names}
        return {"format": FORMAT_VERSION, **figures, "views": views, "skipped": self.skipped}

    def picture(self) -> np.ndarray:
        """The head laid over the photo, and beside that in colour and in profile, as RGB."""
        photo = painting.overlay(self, self._shots[0])
        heads = [(self.painted, 0.45), (self, -1.35)]
        beside = np.vstack([painting.portrait(m, _PORTRAIT_SIDE, yaw=yaw) for m, yaw in heads])
        height = len(photo)
        shrunk = cv2.resize(beside, (-(-height // 2), height), interpolation=cv2.INTER_AREA)
        return np.hstack([photo, shrunk])

    def save(self, path: PathLike) -> None:
        """Write the head alone as `.ply`, `.obj`, `.stl` or `.glb`, or else all its files."""
        path = Path(path)
        if not names_mesh(path):
            return self.save_folder(path)
        refuse_overwriting([path], self.sources)
        return write_atomically({path: self._encode(path)})

    def save_folder(self, folder: PathLike) -> None:
        """Write MICA's files into `folder`, and `pose.json`, `preview.png` and `head.glb`."""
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
            with writing(stale := folder / "kpt68.npy"):  # It would be another head's.
                stale.unlink(missing_ok=True)

    def _encode(self, path: Path) -> bytes:
        if path.suffix.lower() != ".glb":
            return encode_mesh(self, path)
        return encode_mesh(replace(self.painted, vertices=self.painted.vertices / 1000), path)

    def _repr_png_(self) -> bytes:
        return encode_png(self.picture())


def names_mesh(path: Path) -> bool:
    """Whether `path` is meant for a mesh, and not for a folder."""
    return path.suffix.lower() in MESH_SUFFIXES and not path.is_dir()


def encode_array(array: np.ndarray) -> bytes:
    """An `.npy` file."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
