"""Blend a head's photos into one texture of its skin, and fill in what they do not show."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.mesh import lengths
from theodolite.geometry.textured import TexturedMesh
from theodolite.tasks.face.avatar.atlas import SIDE, Atlas, atlas_of
from theodolite.tasks.face.avatar.layers import Layer, Shot, iris_colour, photo_layer, scan_layer
from theodolite.tasks.face.head_models import default
from theodolite.tasks.face.head_models.anny_mesh import smooth_neck
from theodolite.tasks.face.head_models.linear import HeadModel

_CLAY = np.array([190.0, 185, 180])
"""The colour of a head whose scan has no colours."""
_MOUTH, _SCLERA = np.array([0.45, 0.22, 0.25]), np.array([1, 0.95, 0.92])
_IRIS_MM, _PUPIL_MM = 5.9, 1.9
_MASK_STEP = 4
"""Skin is told from hair and clothes on every n-th texel."""
_SKIN_TOLERANCE = np.array([0.13, 0.13])
"""How far skin strays from the cheeks' colour, in the logarithms of R / G and G / B."""
_SKIN_BRIGHTNESS = -0.6, 0.45
"""The same for the logarithm of brightness."""
_MAX_ROUGHNESS = 0.07
"""The same for the local variation of that logarithm. Fair hair has the colour of skin."""


def make_avatar(
    head: HeadModel,
    vertices: np.ndarray,
    scale: float,
    shots: Sequence[Shot],
    cloud: PointCloud | None,
) -> TexturedMesh:
    """Texture a head, and give it its model's named blend shapes.

    Args:
        vertices: (V, 3) millimetres.
        scale: the head's size over that of its model, by which the blend shapes are scaled.
        shots: its photos, the most frontal first.
        cloud: its scan, in the head's frame.
    """
    atlas = atlas_of(head)
    layers = [photo_layer(head, atlas, vertices, shot) for shot in shots]
    if cloud is not None and cloud.colours is not None:
        layers.append(scan_layer(atlas, vertices, cloud))
    texture, skin = _blend(head, atlas, layers)
    if head.uv is not None:  # Only then do the eyeballs have texels of their own.
        _draw_eyes(
            texture, head, atlas, vertices, skin, iris_colour(shots[0]) if shots else skin / 3
        )
    if head.name == default.NAME:
        smooth_neck(metres := vertices[None] / 1000, head.triangles)
        vertices = 1000 * metres[0]
    shapes = [] if head.expression_basis is None else 1000 * scale * head.expression_basis
    return TexturedMesh(
        vertices=vertices,
        faces=head.triangles,
        uv=atlas.uv,
        texture=cv2.convertScaleAbs(texture),
        blend_shapes=dict(zip(head.expression_names, shapes, strict=False)),
    )


def _blend(head: HeadModel, atlas: Atlas, layers: list[Layer]) -> tuple[np.ndarray, np.ndarray]:
    """Return the float32 texture, and the RGB colour of the skin."""
    features, cheeks, bare = _regions(head)
    features, bare = atlas.image(features), atlas.image(bare)
    on_cheeks = atlas.image(cheeks)[::_MASK_STEP, ::_MASK_STEP] > 0.5
    total, weights = np.zeros((SIDE, SIDE, 3), np.float32), np.full((SIDE, SIDE), 1e-12, np.float32)
    alpha, skin = np.zeros((SIDE, SIDE), np.float32), None
    for layer in layers:
        small = cv2.resize(layer.colours, on_cheeks.shape, interpolation=cv2.INTER_AREA)
        seeds = on_cheeks & (layer.confidence[::_MASK_STEP, ::_MASK_STEP] > 0.5)
        if not seeds.any():
            continue
        own = np.median(small[seeds], axis=0) + 1
        skin = own if skin is None else skin
        confidence = layer.confidence * np.maximum(features, bare * _skin_mask(small, own, seeds))
        weight = confidence * layer.preference
        # Each photo has its own exposure and white balance.
        total += weight[..., None] * (layer.colours * (skin / own).astype(np.float32))
        weights += weight
        alpha = np.maximum(alpha, confidence)
    skin = _CLAY if skin is None else skin
    seen = total * (alpha / weights)[..., None]
    sums = atlas.gather(np.dstack([seen, alpha, np.ones_like(alpha)])) + 1e-9
    fill = _inpaint(head, sums[:, :3] / sums[:, 3:4], (sums[:, 3] / (sums[:, 4] + 1e-3)) ** 2, skin)
    if head.mouth_mask is not None:
        fill[head.mouth_mask] = _MOUTH * skin.max()
    return seen + (1 - alpha)[..., None] * atlas.image(fill), skin


def _regions(head: HeadModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three (V,) masks: the features, the skin around the nose, and where skin may be bare."""
    seven = head.landmarks7(head.mean)
    x, y, z = 1000 * (head.mean - seven.mean(axis=0)).T

    def below(values: np.ndarray, limit: np.ndarray | float, fade: float = 8) -> np.ndarray:
        return ((limit - values) / fade + 0.5).clip(0, 1)

    half_width = np.interp(y, [-80, -55, -20, 10, 25], [22, 38, 42, 46, 56])
    features = below(np.abs(x), half_width) * below(y, 56) * below(-y, 76) * below(-z, 35)
    cheeks = (np.abs(x) < np.where(y < 14, 45, 12)) & (y > -14) & (y < 55) & (z > -30)
    bare = below(y, 85, 20) * below(-y, 105, 20) * below(-z, 75, 20)
    outside = np.ones(len(x), bool) if head.mouth_mask is None else ~head.mouth_mask
    return features * outside, cheeks & outside, bare * outside


def _skin_mask(colours: np.ndarray, skin: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Make a soft, full-size mask of what looks like `skin` and is connected to the `seeds`."""
    logs = np.log((colours + 8.0) / (skin + 8)).astype(np.float32)
    brightness = logs.mean(axis=2)
    roughness = cv2.blur(np.abs(brightness - cv2.blur(brightness, (5, 5))), (3, 3))
    alike = (np.abs(np.diff(logs, axis=2)) < _SKIN_TOLERANCE).all(axis=2)
    alike &= (brightness > _SKIN_BRIGHTNESS[0]) & (brightness < _SKIN_BRIGHTNESS[1])
    alike &= roughness < _MAX_ROUGHNESS
    alike = cv2.erode(cv2.medianBlur(alike.astype(np.uint8), 5), np.ones((7, 7), np.uint8))
    labels, _ = ndimage.label(alike | seeds)
    connected = np.isin(labels, labels[seeds]).astype(np.float32)
    return cv2.resize((2 * cv2.GaussianBlur(connected, (0, 0), 4) - 1).clip(0), (SIDE, SIDE))


def _inpaint(
    head: HeadModel, colours: np.ndarray, confidence: np.ndarray, skin: np.ndarray
) -> np.ndarray:
    """Diffuse confident colours over the mesh. Far from any, the colour tends to `skin`."""
    ends = head.triangles.ravel(), np.roll(head.triangles, 1, axis=1).ravel()
    edges = sparse.coo_array((np.ones(head.triangles.size), ends), shape=(len(confidence),) * 2)
    system = sparse.csgraph.laplacian(edges + edges.T) + sparse.diags_array(20 * confidence + 0.1)
    return spsolve(system.tocsc(), 20 * confidence[:, None] * colours + 0.1 * 0.92 * skin)


def _draw_eyes(
    texture: np.ndarray,
    head: HeadModel,
    atlas: Atlas,
    vertices: np.ndarray,
    skin: np.ndarray,
    iris: np.ndarray,
) -> None:
    """Draw whole eyeballs, which can turn. A photo shows only the part between the eyelids."""
    texels = np.flatnonzero(atlas.image(head.eyeball_mask) > 0.5)
    offsets = (atlas.weights[texels] @ vertices)[:, None] - head.pupils(vertices)
    offsets = offsets[np.arange(len(texels)), lengths(offsets).argmin(axis=1)]
    radius = np.where(offsets[:, 2] > -8, lengths(offsets[:, :2]), 99)
    angle = np.arctan2(offsets[:, 1], offsets[:, 0])
    fibres = 1 + 0.08 * np.sin(23 * angle) * np.sin(37 * angle)
    edges = [_PUPIL_MM - 0.2, _PUPIL_MM + 0.2, _IRIS_MM - 1, _IRIS_MM]
    coloured = iris * (fibres * np.interp(radius, edges, [0.1, 1.05, 1, 0.5]))[:, None]
    white = np.interp(radius, [_IRIS_MM - 0.2, _IRIS_MM + 0.4], [0, 1])[:, None]
    sclera = _SCLERA * min(60 + 0.62 * skin.max(), 225)
    texture.reshape(-1, 3)[texels] = white * sclera + (1 - white) * coloured
