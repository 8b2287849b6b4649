"""A self-contained HTML report that works offline. Meshes use trimesh's three.js viewer."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from html import escape
from pathlib import Path
from string import Template

import cv2
import numpy as np
import trimesh
from trimesh.viewer import scene_to_html

from theodolite.geometry.cloud import Up
from theodolite.geometry.mesh import Mesh

_MAX_IMAGE_SIDE = 1400


@dataclass(frozen=True, kw_only=True)
class Section:
    """One section of a report. All its strings are escaped, so they are shown as plain text."""

    title: str
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict)
    """RGB images, by caption."""
    figures: Mapping[str, str] = field(default_factory=dict)
    mesh: Mesh | None = None
    up: Up | None = None
    """With "-y" the mesh is first shown from the origin. Otherwise it is shown from +z, y up."""


def encode_report(title: str, sections: Sequence[Section], left_out: Mapping[str, str]) -> bytes:
    """Encode the report as HTML. It ends with the parts that were `left_out`, and why."""
    body = [*map(_section, sections)]
    if left_out:
        body.append("<h2>Left out</h2>")
        body += [f"<p><b>{escape(name)}</b>: {escape(why)}</p>" for name, why in left_out.items()]
    page = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    return page.substitute(title=escape(title), body="\n".join(body)).encode(errors="replace")


def _section(section: Section) -> str:
    figures = "".join(
        f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>"
        for name, value in section.figures.items()
    )
    pictures = "".join(
        f'<figure><img alt="{escape(caption)}" src="{_data_url(picture)}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for caption, picture in section.pictures.items()
    )
    parts = [f"<h2>{escape(section.title)}</h2><dl>{figures}</dl><section>{pictures}</section>"]
    if section.mesh is not None:
        page = escape(_viewer(section.mesh, section.up))
        parts.append('<p class="hint">Drag to rotate the mesh, and scroll to zoom.</p>')
        parts.append(f'<iframe title="The mesh" srcdoc="{page}"></iframe>')
    return "\n".join(parts)


def _data_url(picture: np.ndarray) -> str:
    shrink = min(_MAX_IMAGE_SIDE / max(picture.shape), 1)
    small = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    data = cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"


def _viewer(mesh: Mesh, up: Up | None) -> str:
    vertices = mesh.vertices * ((1, -1, -1) if up == "-y" else 1)
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    centre, extent = (low + high) / 2, (high - low).max()
    eye = np.zeros(3) if up == "-y" else centre + np.array([0, 0, 1.6 * extent])
    shape = trimesh.Trimesh(
        (vertices - centre) / extent, mesh.faces, vertex_colors=mesh.colours, process=False
    )
    # The colours already include the photo's lighting, and an open mesh needs both its sides.
    unlit = {"extensions": {"KHR_materials_unlit": {}}, "doubleSided": True}
    scene = trimesh.Scene(shape)
    scene.camera = trimesh.scene.Camera(fov=(60, 40), z_near=0.01, z_far=100)
    scene.camera_transform = trimesh.transformations.translation_matrix((eye - centre) / extent)

    def add_material(tree: dict) -> None:
        tree["materials"], tree["extensionsUsed"] = [unlit], ["KHR_materials_unlit"]
        tree["meshes"][0]["primitives"][0]["material"] = 0

    scene.export = partial(scene.export, tree_postprocessor=add_material)  # type: ignore[method-assign]
    return scene_to_html(scene)
