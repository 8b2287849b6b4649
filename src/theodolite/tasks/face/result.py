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
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.textured import TexturedMesh
from theodolite.io.images import encode_png
from theodolite.io.meshes import MESH_SUFFIXES, encode_mesh, encode_textured_obj
from theodolite.tasks.face import painting
from theodolite.tasks.face.avatar.layers import Shot
from theodolite.tasks.face.avatar.texture import make_avatar
from theodolite.tasks.face.fitting.scan import ScanFit
from theodolite.tasks.face.head_models.linear import HeadModel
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
    """Whether that distance was given, or measured from depth. If not, the size is a guess."""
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
    scan: ScanFit | None = None
    """With a scan or a depth map: where the head lies in it, and how well it fits."""
    _points5: np.ndarray | None = field(default=None, repr=False)
    """Unused. The first release's constructor took it."""
    _head: HeadModel | None = field(default=None, repr=False)
    _shots: tuple[Shot, ...] = field(repr=False)
    """The photos that colour the head, the most frontal first."""
    _cloud: PointCloud | None = field(default=None, repr=False)
    """The scan's points around the head, in the head's frame."""

    @cached_property
    def avatar(self) -> TexturedMesh:
        """The head with a texture from its photos or its scan, and the model's blend shapes."""
        return make_avatar(self._model, self.vertices, self.scale, self._shots, self._cloud)

    def posed(self, view: HeadView) -> np.ndarray:
        """The (V, 3) vertices with the expression of one view, still in the head's own frame."""
        moves = self._model.expressions(*view.expression)
        return (
            self.vertices + np.tensordot([*view.expression.values()], moves, 1) * 1000 * self.scale
        )

    @property
    def _model(self) -> HeadModel:
        from theodolite.tasks.face.loading import named_head

        return self._head or named_head(self.head_model)

    @cached_property
    def painted(self) -> Mesh:
        """A finer mesh whose vertices have the colours of the avatar's texture."""
        return painting.with_vertex_colours(replace(self.avatar, vertices=self.vertices))

    def figures(self) -> dict[str, Any]:
        """The size and the poses as plain values, as `pose.json` holds them."""
        names = "head_model", "pupil_distance_mm", "size_is_measured", "scale", "spread_mm"
        figures = {name: getattr(self, name) for name in names}
        figures |= {"views": [*map(_plain, self.views)], "scan": self.scan and _plain(self.scan)}
        return {"format": FORMAT_VERSION, **figures, "skipped": self.skipped}

    def summary(self) -> str:
        """One line of text: the head's size, and its pose or how well it fits its inputs."""
        measured = "measured" if self.scan and self.scale == 1 else "as given"
        how = measured if self.size_is_measured else "estimated"
        size = f"pupils {self.pupil_distance_mm:.1f} mm apart ({how})"
        if scan := self.scan:
            return (
                f"{size}; the points, read in {scan.unit}, cover {scan.coverage:.0%} of the face "
                f"at a median distance of {scan.distance_mm:.1f} mm"
            )
        if self.spread_mm is not None:
            return f"{size}; {len(self.views)} pictures, which agree within {self.spread_mm:.1f} mm"
        view = self.views[0]
        yaw, pitch, roll = map(round, (view.yaw_deg, view.pitch_deg, view.roll_deg))
        return f"{size}; yaw {yaw}, pitch {pitch}, roll {roll} degrees"

    def picture(self) -> np.ndarray:
        """Draw an RGB preview: the head with its photo or scan, the avatar, and a profile."""
        if self._cloud is None:
            view, overview = self._shots[0].view, self._shots[0].crops.overview
            photo = painting.overlay(
                Mesh(vertices=self.posed(view), faces=self.faces), view, overview
            )
        else:
            photo = painting.scan_overlay(self, self._cloud.positions, 2 * _PORTRAIT_SIDE)
        heads = [(self.avatar, 0.45), (self, -1.35)]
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
        files = self._encode(path)
        refuse_overwriting(files, self.sources)
        return write_atomically(files)

    def save_folder(self, folder: PathLike) -> None:
        """Write MICA's files, `pose.json`, `preview.png` and `head.glb` into `folder`."""
        folder = Path(folder)
        arrays = {"identity.npy": self.identity, "kpt7.npy": self.landmarks7}
        if self.landmarks68 is not None:
            arrays["kpt68.npy"] = self.landmarks68[None]
        meshes = [self._encode(Path(name)) for name in ("mesh.ply", "mesh.obj", "head.glb")]
        contents = {
            **{file.name: data for files in meshes for file, data in files.items()},
            **{name: encode_array(array) for name, array in arrays.items()},
            "pose.json": json.dumps(self.figures(), indent=2).encode() + b"\n",
            "preview.png": encode_png(self.picture()),
        }
        refuse_overwriting([folder / name for name in contents], self.sources)
        write_atomically({folder / name: data for name, data in contents.items()})
        if self.landmarks68 is None:
            with writing(stale := folder / "kpt68.npy"):  # Left by an earlier head.
                stale.unlink(missing_ok=True)

    def _encode(self, path: Path) -> dict[Path, bytes]:
        """The mesh file, and for an OBJ its material and texture."""
        match path.suffix.lower():
            case ".obj":
                return encode_textured_obj(replace(self.avatar, vertices=self.vertices), path)
            case ".glb":
                shapes = {name: moves / 1000 for name, moves in self.avatar.blend_shapes.items()}
                metres = replace(
                    self.avatar, vertices=self.avatar.vertices / 1000, blend_shapes=shapes
                )
                return {path: encode_mesh(metres, path)}
        return {path: encode_mesh(self, path)}

    def _repr_png_(self) -> bytes:
        return encode_png(self.picture())


def _plain(record: HeadView | ScanFit) -> dict[str, Any]:
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in asdict(record).items()}


def names_mesh(path: Path) -> bool:
    """Whether `path` names a mesh file rather than a folder."""
    return path.suffix.lower() in MESH_SUFFIXES and not path.is_dir()


def encode_array(array: np.ndarray) -> bytes:
    """Encode an array as the bytes of an `.npy` file."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
