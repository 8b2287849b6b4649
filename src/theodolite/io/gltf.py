"""Write a mesh as binary glTF 2.0 (GLB).

We encode it ourselves, because trimesh writes vertex colours in 8 bits and without a material.
"""

import json
import struct
from typing import Any

import cv2
import numpy as np

from theodolite.geometry.cloud import Up
from theodolite.geometry.mesh import Mesh, unit
from theodolite.geometry.textured import TexturedMesh
from theodolite.render.meshes import FRONT_COLOUR

GLTF_FROM = {
    None: np.eye(3),
    "-y": np.diag([1.0, -1, -1]),
    "z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
}
"""For each upward axis, the rotation to glTF's frame, in which y is up."""

_ROUGHNESS = 0.9
_SPECULAR = "KHR_materials_specular"
_FLOAT, _UNSIGNED_INT = 5126, 5125
_VERTEX_BUFFER, _INDEX_BUFFER = 34962, 34963
_CLAMP_TO_EDGE = 33071


def encode_glb(mesh: Mesh, *, up: Up | None, origin: np.ndarray) -> bytes:
    """Encode a mesh with normals and a matt material, which shows both sides of each face.

    Args:
        mesh: The mesh, in any unit. Its vertex colours are sRGB. A `TexturedMesh` keeps its
            texture, and its blend shapes become morph targets, named in `extras.targetNames`.
        up: The mesh's upward axis, which becomes y.
        origin: (3,) a point near the mesh. Vertices are stored relative to it, in float32.
    """
    rotation = GLTF_FROM[up]
    normals = unit(mesh.vertex_normals @ rotation.T)
    normals[~normals.any(axis=1)] = 0, 1, 0  # glTF needs a unit normal even where there is no area.
    attributes = {"POSITION": (mesh.vertices - origin) @ rotation.T, "NORMAL": normals}
    # Without a material, viewers use glTF's default, which is metal.
    surface: dict[str, Any] = {"metallicFactor": 0, "roughnessFactor": _ROUGHNESS}
    buffer, faces = _Buffer(), mesh.faces
    shapes: dict[str, np.ndarray] = {}
    textures: dict[str, Any] = {}
    if isinstance(mesh, TexturedMesh):
        source, uv, faces = mesh.split_at_seams()
        attributes = {name: values[source] for name, values in attributes.items()}
        attributes["TEXCOORD_0"] = uv * [1, -1] + [0, 1]  # glTF's origin is at the top left.
        shapes = {name: moves[source] @ rotation.T for name, moves in mesh.blend_shapes.items()}
        surface["baseColorTexture"] = {"index": 0}
        image = {"bufferView": buffer.add(encode_texture(mesh)), "mimeType": "image/jpeg"}
        textures = {
            "images": [image],
            "samplers": [{"wrapS": _CLAMP_TO_EDGE, "wrapT": _CLAMP_TO_EDGE}],
            "textures": [{"source": 0, "sampler": 0}],
        }
    elif mesh.colours is None:
        surface["baseColorFactor"] = [*_linear(np.array(FRONT_COLOUR)).tolist(), 1]
    else:  # These are floats: in 8 bits of linear light, dark colours would band.
        attributes["COLOR_0"] = _linear(np.arange(256))[mesh.colours]

    material = {
        "name": "matt",
        "pbrMetallicRoughness": surface,
        "doubleSided": True,
        "extensions": {_SPECULAR: {"specularFactor": 0}},  # Reflections turn dark colours grey.
    }
    primitive = {
        "attributes": {
            name: buffer.vectors(values, bounds=name == "POSITION")
            for name, values in attributes.items()
        },
        "indices": buffer.indices(faces),
        "material": 0,
    }
    entry: dict[str, Any] = {"name": "mesh", "primitives": [primitive]}
    if shapes:
        primitive["targets"] = [
            {"POSITION": buffer.vectors(v, bounds=True)} for v in shapes.values()
        ]
        entry |= {"weights": [0] * len(shapes), "extras": {"targetNames": list(shapes)}}
    document = {
        "asset": {"version": "2.0", "generator": "Theodolite"},
        "extensionsUsed": [_SPECULAR],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "mesh", "mesh": 0, "translation": (rotation @ origin).tolist()}],
        "meshes": [entry],
        "materials": [material],
        **textures,
        "accessors": buffer.accessors,
        "bufferViews": buffer.views,
        "buffers": [{"byteLength": buffer.size}],
    }
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    chunks = [struct.pack("<I4s", len(text), b"JSON"), text]
    chunks += [struct.pack("<I4s", buffer.size, b"BIN"), *buffer.chunks]
    return b"".join([struct.pack("<4sII", b"glTF", 2, 12 + sum(map(len, chunks))), *chunks])


def encode_texture(mesh: TexturedMesh) -> bytes:
    """Encode a mesh's texture as a JPEG file."""
    _, data = cv2.imencode(".jpg", mesh.texture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])
    return data.tobytes()


class _Buffer:
    """A GLB's binary chunk, with the views and accessors that describe it."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.views: list[dict[str, int]] = []
        self.accessors: list[dict[str, Any]] = []
        self.size = 0

    def add(self, data: bytes, **more: int) -> int:
        """Append bytes, and return the index of their view."""
        self.views.append({"buffer": 0, "byteOffset": self.size, "byteLength": len(data), **more})
        self.chunks.append(data + bytes(-len(data) % 4))
        self.size += len(self.chunks[-1])
        return len(self.views) - 1

    def vectors(self, values: np.ndarray, *, bounds: bool) -> int:
        """Append an (N, 2) or (N, 3) vertex attribute, and return the index of its accessor."""
        array = values.astype("<f4")
        limits = {"min": array.min(0).tolist(), "max": array.max(0).tolist()} if bounds else {}
        kind = f"VEC{array.shape[1]}"
        return self._accessor(array, _VERTEX_BUFFER, type=kind, componentType=_FLOAT, **limits)

    def indices(self, faces: np.ndarray) -> int:
        """Append (F, 3) faces, and return the index of their accessor."""
        array = faces.astype("<u4").ravel()
        return self._accessor(array, _INDEX_BUFFER, type="SCALAR", componentType=_UNSIGNED_INT)

    def _accessor(self, array: np.ndarray, target: int, **layout: Any) -> int:
        view = self.add(array.tobytes(), target=target)
        self.accessors.append({"bufferView": view, "count": len(array), **layout})
        return len(self.accessors) - 1


def _linear(colours: np.ndarray) -> np.ndarray:
    """Convert sRGB colours from 0 to 255 to linear light from 0 to 1."""
    level = colours / 255
    return np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
