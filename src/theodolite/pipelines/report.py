"""One HTML file that needs no other and no network. Meshes turn in trimesh's three.js viewer."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from html import escape

import cv2
import numpy as np
import trimesh
from trimesh.viewer import scene_to_html

from theodolite.geometry.cloud import Up
from theodolite.geometry.mesh import Mesh

_LONGEST_SIDE = 1400
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 72rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h1, h2 { font-weight: 600 }
h2 { margin: 2.5rem 0 .75rem; border-bottom: 1px solid #ddd }
.pictures { display: flex; flex-wrap: wrap; gap: 1rem }
figure { flex: 1 1 18rem; margin: 0 }
figure:only-child { flex-grow: 0; flex-basis: 36rem }
img { width: 100%; display: block; border-radius: 4px }
figcaption, dt, .hint { color: #666; font-size: .875rem }
dl { display: flex; flex-wrap: wrap; gap: .5rem 2.5rem }
dd { margin: 0; font-size: 1.25rem }
iframe { width: 100%; height: 34rem; border: 1px solid #ddd; border-radius: 4px }
"""


@dataclass(frozen=True, kw_only=True)
class Section:
    """Every string is shown as the text that it is."""

    title: str
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict)
    """RGB, by caption."""
    figures: Mapping[str, str] = field(default_factory=dict)
    mesh: Mesh | None = None
    up: Up | None = None
    """With "-y" the mesh is first seen from its camera. Otherwise y is up, and it faces +z."""


def encode_report(title: str, sections: Sequence[Section], left_out: Mapping[str, str]) -> bytes:
    """The page, which ends with the reasons for what was `left_out`."""
    body = [f"<h1>{escape(title)}</h1>", *map(_section, sections)]
    if left_out:
        body.append("<h2>Left out</h2>")
        body += [f"<p><b>{escape(name)}</b>: {escape(why)}</p>" for name, why in left_out.items()]
    head = [
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style>",
    ]
    return "\n".join([*head, *body, "</html>\n"]).encode(errors="replace")


def _section(section: Section) -> str:
    figures = "".join(
        f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>"
        for name, value in section.figures.items()
    )
    pictures = "".join(
        f'<figure><img alt="{escape(caption)}" src="{_address(picture)}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for caption, picture in section.pictures.items()
    )
    parts = [
        f'<h2>{escape(section.title)}</h2><dl>{figures}</dl><div class="pictures">{pictures}</div>'
    ]
    if section.mesh is not None:
        page = escape(_viewer(section.mesh, section.up))
        parts.append('<p class="hint">Drag to turn the mesh, and scroll to come closer.</p>')
        parts.append(f'<iframe title="The mesh" srcdoc="{page}"></iframe>')
    return "\n".join(parts)


def _address(picture: np.ndarray) -> str:
    shrink = min(_LONGEST_SIDE / max(picture.shape), 1)
    small = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    data = cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"


def _viewer(mesh: Mesh, up: Up | None) -> str:
    vertices = mesh.vertices * ((1, -1, -1) if up == "-y" else 1)
    middle, reach = (
        (vertices.min(axis=0) + vertices.max(axis=0)) / 2,
        np.ptp(vertices, axis=0).max(),
    )
    eye = np.zeros(3) if up == "-y" else middle + np.array([0, 0, 1.6 * reach])
    shape = trimesh.Trimesh(
        (vertices - middle) / reach, mesh.faces, vertex_colors=mesh.colours, process=False
    )
    # The colours hold the photo's own light, and an open mesh is seen from both sides.
    unlit = {"extensions": {"KHR_materials_unlit": {}}, "doubleSided": True}
    scene = trimesh.Scene(shape)
    scene.camera = trimesh.scene.Camera(fov=(60, 40), z_near=0.01, z_far=100)
    scene.camera_transform = trimesh.transformations.translation_matrix((eye - middle) / reach)

    def dress(tree: dict) -> None:
        tree["materials"], tree["extensionsUsed"] = [unlit], ["KHR_materials_unlit"]
        tree["meshes"][0]["primitives"][0]["material"] = 0

    scene.export = partial(scene.export, tree_postprocessor=dress)  # type: ignore[method-assign]
    return scene_to_html(scene)
