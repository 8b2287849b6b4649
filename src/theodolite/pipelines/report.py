"""A self-contained HTML report that works offline. Meshes use trimesh's three.js viewer."""

import base64
import json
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
from theodolite.geometry.rotations import rotation
from theodolite.io.gltf import GLTF_FROM
from theodolite.render.colours import Palette, colourise

PATH_COLOUR = 255, 120, 0
_MAX_IMAGE_SIDE = 1400
_FOV_DEG = 40
"""The viewer's vertical field of view."""
_ASPECT = 3 / 2
"""The viewer's width over its height, as in `report.html`."""
_YAW, _PITCH = np.radians([20, -4])
"""The mesh is first seen from the right of its front, and a little above."""
_SCAN_PITCH, _MOTION_PITCH = np.radians([-35, -12])
_FLOOR_COLOUR = 200, 200, 200, 255


@dataclass(frozen=True)
class ColourBar:
    """The colours of a map: its values from `limits[0]` to `limits[1]` span the palette."""

    limits: tuple[float, float]
    unit: str = ""
    palette: Palette = "turbo"

    def colourise(self, values: np.ndarray) -> np.ndarray:
        """Draw (H, W) values as an RGB image."""
        return colourise(values, self.limits, self.palette)


@dataclass(frozen=True, kw_only=True)
class Animation:
    """Stick figures that move, with y up."""

    figures: Mapping[str, tuple[int, np.ndarray]]
    """Each figure's first frame and its (T, K, 3) points, by name. Missing points are NaN."""
    limbs: Sequence[tuple[int, int]]
    colours: Sequence[str]
    """Each point's colour, as in CSS."""
    rate: float
    """Frames per second."""


@dataclass(frozen=True, kw_only=True)
class Section:
    """One section of a report. All its strings are escaped, so they are shown as plain text."""

    title: str
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict)
    """RGB images, by caption."""
    bars: Mapping[str, ColourBar] = field(default_factory=dict)
    """The colour bars of the pictures that are maps, by caption."""
    figures: Mapping[str, str] = field(default_factory=dict)
    table: Sequence[Sequence[str]] = ()
    """Rows of cells. The first row has the headings."""
    animation: Animation | None = None
    mesh: Mesh | None = None
    path: np.ndarray | None = None
    """(N, 3) positions of a camera, drawn as a line in the view of the mesh."""
    up: Up | None = None
    """The mesh's upward axis. If it is None, y is up and the front faces +z."""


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
        f"{_bar(section.bars[caption]) if caption in section.bars else ''}"
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for caption, picture in section.pictures.items()
    )
    parts = [f"<h2>{escape(section.title)}</h2><dl>{figures}</dl><section>{pictures}</section>"]
    if section.table:
        rows = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in section.table)
        parts.append(f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>")
    if section.animation is not None:
        page = escape(_player(section.animation))
        parts.append('<p class="hint">Drag to turn the view, and scroll to zoom.</p>')
        parts.append(f'<iframe title="The motion" srcdoc="{page}"></iframe>')
    if section.mesh is not None:
        page = escape(_viewer(section.mesh, section.up, section.path))
        parts.append('<p class="hint">Drag to rotate the mesh, and scroll to zoom.</p>')
        parts.append(f'<iframe title="The mesh" srcdoc="{page}"></iframe>')
    return "\n".join(parts)


def _bar(bar: ColourBar) -> str:
    low, high = sorted(bar.limits)
    colours = bar.colourise(np.linspace(low, high, 32)[None])[0]
    stops = ", ".join(f"#{colour.tobytes().hex()}" for colour in colours)
    digits = max(0, 1 - int(np.floor(np.log10((high - low) / 4))))
    ticks = [f"{round(value, digits):g}{escape(bar.unit)}" for value in np.linspace(low, high, 5)]
    labels = "".join(f"<span>{tick}</span>" for tick in ticks)
    return f'<div class="bar" style="--colours: {stops}">{labels}</div>'


def _data_url(picture: np.ndarray) -> str:
    shrink = min(_MAX_IMAGE_SIDE / max(picture.shape), 1)
    small = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    data = cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"


def _viewer(mesh: Mesh, up: Up | None, path: np.ndarray | None) -> str:
    vertices = mesh.vertices @ GLTF_FROM[up].T
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    centre, extent = (low + high) / 2, (high - low).max()
    vertices = (vertices - centre) / extent
    shape = trimesh.Trimesh(vertices, mesh.faces, vertex_colors=mesh.colours, process=False)
    # The colours already include the photo's lighting, and an open mesh needs both its sides.
    # A scanned room does not: it is seen from above, through its ceiling and its near walls.
    unlit = {"extensions": {"KHR_materials_unlit": {}}, "doubleSided": path is None}
    scene = trimesh.Scene(shape)
    if path is not None and len(path) > 1:
        points = (path @ GLTF_FROM[up].T - centre) / extent
        line = trimesh.path.entities.Line(np.arange(len(points)), color=(*PATH_COLOUR, 255))
        scene.add_geometry(trimesh.path.Path3D([line], points, process=False))
        vertices = np.vstack([vertices, points])
    scene.camera = trimesh.scene.Camera(fov=(_FOV_DEG, _FOV_DEG), z_near=0.01, z_far=100)
    scene.camera_transform = _opening_view(vertices, _PITCH if path is None else _SCAN_PITCH)

    def add_material(tree: dict) -> None:
        tree["materials"], tree["extensionsUsed"] = [unlit], ["KHR_materials_unlit"]
        for drawn in tree["meshes"]:
            drawn["primitives"][0]["material"] = 0

    scene.export = partial(scene.export, tree_postprocessor=add_material)  # type: ignore[method-assign]
    return scene_to_html(scene)


def _player(animation: Animation) -> str:
    """The viewer with a floor in it, and the script that moves the figures over that floor."""
    starts, tracks = zip(*animation.figures.values(), strict=True)
    # The view is framed for the first figure, without its few wildest points.
    low, high = np.nanquantile(tracks[0].reshape(-1, 3), [0.002, 0.998], axis=0)
    centre, extent = (low + high) / 2, max((high - low).max(), 1e-6)
    corners = (
        np.stack(np.meshgrid(*zip(low, high, strict=True)), -1).reshape(-1, 3) - centre
    ) / extent
    side = 10 ** np.round(np.log10(extent / 2)) / 2 / extent  # Squares of 0.5 m for one person.
    ticks = side * np.arange(-np.ceil(1 / side), np.ceil(1 / side) + 1)
    ends = np.array([(at, corners[:, 1].min(), end) for at in ticks for end in ticks[[0, -1]]])
    pairs = np.arange(2 * len(ends)).reshape(-1, 2)
    lines = [trimesh.path.entities.Line(pair, color=_FLOOR_COLOUR) for pair in pairs]
    scene = trimesh.Scene(
        trimesh.path.Path3D(lines, np.vstack([ends, ends[:, ::-1]]), process=False)
    )
    scene.camera = trimesh.scene.Camera(fov=(_FOV_DEG, _FOV_DEG), z_near=0.01, z_far=100)
    side_on = np.pi / 2 * ((high - low)[2] > (high - low)[0])
    scene.camera_transform = _opening_view(1.1 * corners, _MOTION_PITCH, _YAW + side_on)

    # A joint is no thicker than its shortest limb allows, so that fingers and faces stay clear.
    radii = np.full(len(animation.colours), 0.008 * (high - low)[1] / extent)
    for limb in map(list, animation.limbs):
        lengths = np.linalg.norm(np.diff(tracks[0][:, limb], axis=1), axis=-1) / extent
        if len(lengths := lengths[lengths > 0]):
            radii[limb] = np.minimum(radii[limb], np.median(lengths) / 8)
    encoded = [((track - centre) / extent).astype("<f4").tobytes() for track in tracks]
    motion = {
        "figures": [
            {"name": name, "first": int(start), "points": base64.b64encode(data).decode()}
            for name, start, data in zip(animation.figures, starts, encoded, strict=True)
        ],
        "first": int(min(starts)),
        "last": int(max(start + len(track) for start, track in animation.figures.values())) - 1,
        "radii": radii.tolist(),
    } | {name: getattr(animation, name) for name in ("limbs", "colours", "rate")}
    script = Template(Path(__file__).with_name("animation.html").read_text(encoding="utf-8"))
    player = script.substitute(motion=json.dumps(motion).replace("<", r"\u003c"))
    page, _, end = scene_to_html(scene).rpartition("</body>")
    return f"{page}{player}</body>{end}"


def _opening_view(vertices: np.ndarray, pitch: float, yaw: float = _YAW) -> np.ndarray:
    """Pose a glTF camera, which looks along -z, to face the origin and just see every vertex."""
    world_from_camera = np.eye(4)
    world_from_camera[:3, :3] = turn = rotation(yaw=yaw) @ rotation(pitch=pitch)
    x, y, z = (vertices @ turn).T
    half_height = 0.95 * np.tan(np.radians(_FOV_DEG) / 2)
    distance = (z + np.maximum(np.abs(x) / _ASPECT, np.abs(y)) / half_height).max()
    world_from_camera[:3, 3] = distance * turn[:, 2]
    return world_from_camera
