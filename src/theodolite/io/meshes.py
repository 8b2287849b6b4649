"""Read and write triangle meshes: PLY, OBJ, STL and GLB."""

import warnings
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning, reading
from theodolite.geometry.cloud import PointCloud, Up
from theodolite.geometry.mesh import Mesh

MESH_SUFFIXES = (".ply", ".obj", ".stl", ".glb")

_GLTF_FROM = {
    None: np.eye(3),
    "-y": np.diag([1.0, -1, -1]),
    "z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
}


def check_mesh_path(path: Path) -> None:
    """Raise unless the path's suffix names a mesh format that can be written."""
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise TheodoliteError(
            f"cannot write a mesh as {path}; name a {', '.join(MESH_SUFFIXES)} file."
        )


def encode_mesh(mesh: Mesh, path: Path, *, up: Up | None = None) -> bytes:
    """Encode a mesh in the format of `path`, in its own units. Only GLB is rotated, to y up."""
    check_mesh_path(path)
    suffix, size = path.suffix.lower(), float(np.ptp(mesh.vertices, axis=0).max())
    largest = float(np.abs(mesh.vertices).max())
    # True if rounding to float32 loses under a millionth of the size, and under 0.0005 units.
    float32_is_enough = largest < min(16 * size, 8192)
    if suffix == ".ply":
        positions = mesh.vertices.astype(np.float32 if float32_is_enough else np.float64)
        return PointCloud(positions=positions, colours=mesh.colours, up=up).to_ply(mesh.faces)

    import trimesh

    vertices, world_from_mesh = mesh.vertices, np.eye(4)
    if suffix == ".glb":
        vertices = vertices @ _GLTF_FROM[up].T
        world_from_mesh[:3, 3] = 0 if float32_is_enough else vertices.mean(axis=0).round()
        vertices = vertices - world_from_mesh[:3, 3]
    shape = trimesh.Trimesh(vertices, mesh.faces, vertex_colors=mesh.colours, process=False)
    if suffix == ".obj":
        digits = max(4, 7 - int(np.floor(np.log10(size))))
        return trimesh.exchange.obj.export_obj(shape, digits=digits, header=None).encode()
    if largest > 1000 * size:
        warnings.warn(
            f"{suffix[1:].upper()} is read in single precision, which rounds coordinates near "
            f"{largest:.3g} to {np.spacing(np.float32(largest)):.2g}. {path.name} has every digit, "
            "but most programs will not keep them; write .ply or .obj.",
            TheodoliteWarning,
            stacklevel=2,
        )
    if suffix == ".stl":
        if largest > 1000 * size:
            return trimesh.exchange.stl.export_stl_ascii(shape).encode()
        return trimesh.exchange.stl.export_stl(shape)
    if mesh.colours is not None:  # glTF's vertex colours are linear, and a camera's are sRGB.
        level = mesh.colours / 255
        linear = np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
        shape.visual = trimesh.visual.ColorVisuals(shape, None, np.rint(255 * linear).astype("u1"))
    shape.vertex_normals = mesh.vertex_normals @ _GLTF_FROM[up].T  # type: ignore[method-assign]
    scene = trimesh.Scene()
    scene.add_geometry(shape, geom_name="mesh", transform=world_from_mesh)
    return trimesh.exchange.gltf.export_glb(scene, include_normals=True)


def read_mesh(path: Path) -> Mesh | None:
    """Read a file's triangles. Return None if it has none, such as a point cloud."""
    if path.suffix.lower() not in (*MESH_SUFFIXES, ".off"):
        return None
    import trimesh

    with reading(path, "a mesh", ValueError, KeyError, IndexError, NameError, TypeError):
        shape = trimesh.load_scene(path, process=False, skip_materials=True).to_mesh()
    if not len(shape.faces):
        return None
    return Mesh(vertices=np.array(shape.vertices), faces=np.array(shape.faces, np.int32))
