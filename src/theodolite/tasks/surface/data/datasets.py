"""Read shapes for training and evaluation: the ShapeNet layout, or a folder of closed meshes."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import PathLike
from theodolite.core.text import read_text
from theodolite.geometry.mesh import Mesh
from theodolite.io.meshes import MESH_SUFFIXES, read_mesh
from theodolite.tasks.surface.metrics import SAMPLES

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True, kw_only=True)
class ShapeFiles:
    """The files that describe one shape."""

    name: str
    category: str
    clouds: tuple[Path, ...]
    """One or more `.npz` files of points and normals, or one mesh file."""
    split: Split | None = None
    """The split whose `.lst` file lists the shape, or None if there are no lists."""

    def load(self, which: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Read (N, 3) float32 points within [-0.5, 0.5], and their outward normals."""
        path = self.clouds[which]
        if path.suffix == ".npz":
            points, normals = _read_arrays(path, "points", "normals")
            if points.shape != normals.shape or points.shape[1:] != (3,) or not len(points):
                raise TheodoliteError(f"{path} should hold N x 3 points and as many normals.")
            return points, normals
        if (mesh := read_mesh(path)) is None:
            raise TheodoliteError(f"{path} has no faces; give a closed mesh.")
        return sample_shape(mesh, SAMPLES, np.random.default_rng(0))

    def stored_field(self, which: int = 0) -> np.ndarray | None:
        """Read the true indicator field (the `psr` file) of a cloud, if there is one."""
        cloud = self.clouds[which]
        name = cloud.name.replace("pointcloud", "psr")
        path = cloud.with_name(name) if name == "psr.npz" else cloud.parent.parent / "psr" / name
        return _read_arrays(path, "psr")[0] if cloud.suffix == ".npz" and path.is_file() else None


def find_shapes(folder: PathLike, categories: tuple[str, ...] = ()) -> list[ShapeFiles]:
    """List the shapes in a folder, or in its `categories`. It is an error if there are none."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise TheodoliteError(f"the data folder {root} does not exist; check the path.")
    if missing := [name for name in categories if not (root / name).is_dir()]:
        raise TheodoliteError(f"{root} has no category '{missing[0]}'.")
    folders = [root / name for name in categories] or [root, *_folders(root)]
    shapes = [shape for place in folders for shape in _shapenet_category(place)]
    if shapes := shapes or [shape for place in folders for shape in _meshes(place)]:
        return shapes
    raise TheodoliteError(
        f"{root} holds no shapes. Give a folder of closed meshes, or one laid out as "
        "CATEGORY/MODEL/pointcloud.npz."
    )


def sample_shape(mesh: Mesh, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw oriented points from a mesh, after centring it and scaling it to a longest side of 1."""
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    points, normals = mesh.sample(count, rng)
    points = (points - (low + high) / 2) / (high - low).max()
    return points.astype(np.float32), (np.sign(mesh.signed_volume()) * normals).astype(np.float32)


def corrupt(
    points: np.ndarray, count: int, rng: np.random.Generator, *, noise: float, outliers: float
) -> np.ndarray:
    """Make an input cloud as published: draw with replacement, add noise, then add outliers."""
    drawn = points[rng.integers(len(points), size=count)] + rng.normal(0, noise, (count, 3))
    overwritten = rng.integers(count, size=int(outliers * count))
    drawn[overwritten] = rng.uniform(-0.55, 0.55, (len(overwritten), 3))
    return drawn.astype(np.float32)


def _folders(place: Path) -> list[Path]:
    return sorted(path for path in place.iterdir() if path.is_dir() and path.name[0] != ".")


def _shapenet_category(place: Path) -> list[ShapeFiles]:
    listed: list[tuple[Path, Split | None]] = [
        (place / name.strip(), split)
        for split in SPLITS
        if (listing := place / f"{split}.lst").is_file()
        for name in read_text(listing, "a list of models").splitlines()
        if name.strip()
    ]
    shapes = []
    for model, split in listed or [(model, None) for model in _folders(place)]:
        single = model / "pointcloud.npz"
        clouds = [single] if single.is_file() else sorted(model.glob("*/pointcloud_*.npz"))
        if clouds or split:  # If a listed model is missing, reading it later reports the path.
            name, files = f"{place.name}/{model.name}", tuple(clouds or [single])
            shapes.append(ShapeFiles(name=name, category=place.name, clouds=files, split=split))
    return shapes


def _meshes(place: Path) -> list[ShapeFiles]:
    files = sorted(p for p in place.iterdir() if p.suffix.lower() in (*MESH_SUFFIXES, ".off"))
    return [
        ShapeFiles(name=f"{place.name}/{path.name}", category=place.name, clouds=(path,))
        for path in files
        if path.name[0] != "."
    ]


def _read_arrays(path: Path, *names: str) -> list[np.ndarray]:
    failures = ValueError, KeyError, EOFError, zipfile.BadZipFile
    with reading(path, f"an archive of {' and '.join(names)}", *failures), np.load(path) as arrays:
        return [arrays[name].astype(np.float32) for name in names]
