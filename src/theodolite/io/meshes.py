"""Read and write triangle meshes: PLY, OBJ, STL and GLB."""

import re
import warnings
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning, reading
from theodolite.geometry.cloud import PointCloud, Up
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.textured import TexturedMesh
from theodolite.io.gltf import encode_glb, encode_texture

MESH_SUFFIXES = (".ply", ".obj", ".stl", ".glb")


def check_mesh_path(path: Path) -> None:
    """Raise unless the path's suffix names a mesh format that can be written."""
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise TheodoliteError(
            f"cannot write a mesh as {path}; name a {', '.join(MESH_SUFFIXES)} file."
        )


def encode_mesh(mesh: Mesh, path: Path, *, up: Up | None = None) -> bytes:
    """Encode a mesh in the format of `path`, in its own units. Only GLB is rotated, to y up."""
    check_mesh_path(path)
    suffix, size = path.suffix.lower(), float(max(map(np.ptp, mesh.vertices.T)))
    largest = float(np.abs(mesh.vertices).max())
    # True if rounding to float32 loses under a millionth of the size, and under 0.0005 units.
    float32_is_enough = largest < min(16 * size, 8192)
    if suffix == ".ply":
        positions = mesh.vertices.astype(np.float32 if float32_is_enough else np.float64)
        return PointCloud(positions=positions, colours=mesh.colours, up=up).to_ply(mesh.faces)
    if suffix != ".obj" and largest > 1000 * size:
        warnings.warn(
            f"{suffix[1:].upper()} is read in single precision, which rounds coordinates near "
            f"{largest:.3g} to {np.spacing(np.float32(largest)):.2g}. {path.name} has every digit, "
            "but most programs will not keep them; write .ply or .obj.",
            TheodoliteWarning,
            stacklevel=2,
        )
    if suffix == ".glb":
        origin = (
            np.zeros(3) if float32_is_enough else mesh.vertices.mean(axis=0, dtype=float).round()
        )
        return encode_glb(mesh, up=up, origin=origin)

    import trimesh

    shape = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=mesh.colours, process=False)
    if suffix == ".obj":
        digits = max(4, 7 - int(np.floor(np.log10(size))))
        return trimesh.exchange.obj.export_obj(shape, digits=digits, header=None).encode()
    if largest > 1000 * size:
        return trimesh.exchange.stl.export_stl_ascii(shape).encode()
    return trimesh.exchange.stl.export_stl(shape)


def encode_textured_obj(mesh: TexturedMesh, path: Path) -> dict[Path, bytes]:
    """Encode an OBJ file, and its material and texture beside it. Vertices keep their order.

    trimesh would split the vertices at the texture's seams.
    """
    stem = re.sub(r"[\s#]", "_", path.stem)  # An OBJ file has no way to quote a name.
    material, image = f"{stem}.mtl", f"{stem}-texture.jpg"
    _, uv, corners = mesh.split_at_seams()
    faces = np.stack([mesh.faces, corners], axis=2).reshape(-1, 6) + 1
    lines = [f"mtllib {material}"]
    lines += ["v {:.7g} {:.7g} {:.7g}".format(*row) for row in mesh.vertices.tolist()]
    lines += ["vt {:.6f} {:.6f}".format(*row) for row in uv.tolist()]
    lines += ["usemtl matt", "s 1"]
    lines += ["f {}/{} {}/{} {}/{}".format(*row) for row in faces.tolist()]
    return {
        path.with_name(image): encode_texture(mesh),
        path.with_name(material): f"newmtl matt\nKd 1 1 1\nKs 0 0 0\nmap_Kd {image}\n".encode(),
        path: "\n".join([*lines, ""]).encode(),
    }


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
