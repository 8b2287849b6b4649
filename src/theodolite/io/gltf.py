"""Write a mesh as binary glTF 2.0 (GLB).

We encode it ourselves, because trimesh writes vertex colours in 8 bits and without a material.
"""

import json
import struct
from typing import Any

import numpy as np

from theodolite.geometry.cloud import Up
from theodolite.geometry.mesh import Mesh, unit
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


def encode_glb(mesh: Mesh, *, up: Up | None, origin: np.ndarray) -> bytes:
    """Encode a mesh with normals and a matt material, which shows both sides of each face.

    Args:
        mesh: The mesh, in any unit. Its vertex colours are sRGB.
        up: The mesh's upward axis, which becomes y.
        origin: (3,) a point near the mesh. Vertices are stored relative to it, in float32.
    """
    rotation = GLTF_FROM[up]
    normals = unit(mesh.vertex_normals @ rotation.T)
    normals[~normals.any(axis=1)] = 0, 1, 0  # glTF needs a unit normal even where there is no area.
    attributes = {"POSITION": (mesh.vertices - origin) @ rotation.T, "NORMAL": normals}
    # Without a material, viewers use glTF's default, which is metal.
    surface: dict[str, Any] = {"metallicFactor": 0, "roughnessFactor": _ROUGHNESS}
    if mesh.colours is None:
        surface["baseColorFactor"] = [*_linear(np.array(FRONT_COLOUR)).tolist(), 1]
    else:  # These are floats: in 8 bits of linear light, dark colours would band.
        attributes["COLOR_0"] = _linear(np.arange(256))[mesh.colours]

    vectors = [values.astype("<f4") for values in attributes.values()]
    indices = mesh.faces.astype("<u4").ravel()
    layouts = [(array, "VEC3", _FLOAT, _VERTEX_BUFFER) for array in vectors]
    layouts.append((indices, "SCALAR", _UNSIGNED_INT, _INDEX_BUFFER))
    accessors: list[dict[str, Any]] = []
    views: list[dict[str, int]] = []
    size = 0
    for array, kind, component, target in layouts:
        accessors.append(
            {
                "bufferView": len(views),
                "count": len(array),
                "type": kind,
                "componentType": component,
            }
        )
        views.append(
            {"buffer": 0, "byteOffset": size, "byteLength": array.nbytes, "target": target}
        )
        size += array.nbytes
    accessors[0] |= {"min": vectors[0].min(axis=0).tolist(), "max": vectors[0].max(axis=0).tolist()}
    material = {
        "name": "matt",
        "pbrMetallicRoughness": surface,
        "doubleSided": True,
        "extensions": {_SPECULAR: {"specularFactor": 0}},  # Reflections turn dark colours grey.
    }
    primitive = {
        "attributes": {name: index for index, name in enumerate(attributes)},
        "indices": len(attributes),
        "material": 0,
    }
    document = {
        "asset": {"version": "2.0", "generator": "Theodolite"},
        "extensionsUsed": [_SPECULAR],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "mesh", "mesh": 0, "translation": (rotation @ origin).tolist()}],
        "meshes": [{"name": "mesh", "primitives": [primitive]}],
        "materials": [material],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": size}],
    }
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    chunks = [struct.pack("<I4s", len(text), b"JSON"), text, struct.pack("<I4s", size, b"BIN")]
    chunks += [array.tobytes() for array in (*vectors, indices)]
    return b"".join([struct.pack("<4sII", b"glTF", 2, 12 + sum(map(len, chunks))), *chunks])


def _linear(colours: np.ndarray) -> np.ndarray:
    """Convert sRGB colours from 0 to 255 to linear light from 0 to 1."""
    level = colours / 255
    return np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
