"""Unwrap the colours of a photo or a scan into a head's texture space."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.mesh import Mesh, dots, unit
from theodolite.render.meshes import nearest_faces
from theodolite.tasks.face.alignment import transform
from theodolite.tasks.face.avatar.atlas import SIDE, Atlas
from theodolite.tasks.face.fitting.solver import FitView, HeadFit, HeadFitter
from theodolite.tasks.face.fitting.terms import LandmarkTerm
from theodolite.tasks.face.head_models.linear import HeadModel, Landmarks
from theodolite.tasks.face.head_pose import HeadView, project
from theodolite.tasks.face.painting import PhotoCrops

_EXPRESSIONS = "mouthSmile", "mouthUpperUp", "mouthLowerDown", "jawOpen"
_INNER_LIPS = [62, 66]
_OCCLUSION_MM = 6.0
"""A vertex is occluded if it is this far behind the nearest surface."""
_GRAZING = 0.3, 0.6
"""Cosines of the viewing angle between which confidence rises from 0 to 1. At a grazing angle, the
sampled colour may be the background's."""
_SCAN_REACH_MM = 3.0, 6.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Shot:
    """A photo that colours a head."""

    view: HeadView
    crops: PhotoCrops
    posed: np.ndarray | None = None
    """The head's (V, 3) vertices with the photo's expression, if that was fitted."""

    @property
    def points(self) -> np.ndarray:
        """The face's (5, 2) points in the crop."""
        return transform(self.crops.crop_from_photo, self.view.points)


@dataclass(frozen=True, kw_only=True, eq=False)
class Layer:
    """What one photo or scan shows of a head's texture."""

    colours: np.ndarray
    """(`SIDE`, `SIDE`, 3) uint8 RGB."""
    confidence: np.ndarray
    """(`SIDE`, `SIDE`) from 0, where the surface is not seen, to 1."""
    preference: np.ndarray | float = 1.0
    """The layer's weight in a blend, beside its confidence."""


def photo_layer(head: HeadModel, atlas: Atlas, vertices: np.ndarray, shot: Shot) -> Layer:
    """Unwrap a photo. The head is first given the photo's smile, so that teeth miss its lips."""
    crop, camera = shot.crops.crop, shot.view.camera
    opening, lips = _mouth_opening(crop, shot.points)
    marks, targets = head.points5, shot.view.points
    if lips is not None and head.landmarks68 is not None and head.expression_names:
        marks = Landmarks(np.vstack([marks.weights, head.landmarks68.weights[_INNER_LIPS]]))
        photo_from_crop = cv2.invertAffineTransform(shot.crops.crop_from_photo)
        targets = np.vstack([targets, transform(photo_from_crop, lips)])
    pose, posed = shot.view.camera_from_head, shot.posed
    if posed is None:
        pose, posed = _fit_smile(head, vertices, shot.view, marks, targets)
    seen = project(posed, pose, camera)
    pixels = seen[:, :2]
    if shot.posed is None:
        pixels = _warp_to_landmarks(pixels, project(marks(posed), pose, camera)[:, :2], targets)
    in_crop = transform(shot.crops.crop_from_photo, pixels)

    side = len(crop) // 2
    faces = nearest_faces(np.c_[in_crop / 2, seen[:, 2]], head.triangles, side, side)
    nearest = np.where(faces < 0, np.inf, seen[head.triangles, 2].mean(axis=1)[faces])
    front = ndimage.map_coordinates(nearest, in_crop.T[::-1] / 2, order=0, cval=-np.inf)
    assert camera.size is not None
    inside = ((pixels >= 1) & (pixels <= np.subtract(camera.size[::-1], 2))).all(axis=1)
    normals = Mesh(vertices=posed, faces=head.triangles).vertex_normals
    facing = dots(normals, unit(-pose[:3, 3] @ pose[:3, :3] - posed)).clip(0)
    # Within the face, even a steep surface such as the side of the nose has skin behind it.
    hull = cv2.convexHull(in_crop[:, :2].astype(np.float32)[head.face_mask])
    middle = np.zeros((side, side), np.uint8)
    cv2.fillConvexPoly(middle, np.rint((0.7 * hull + 0.3 * shot.points[2]) / 2).astype(np.int32), 1)
    within = ndimage.map_coordinates(middle, in_crop.T[::-1] / 2, order=0)
    visible = inside & (seen[:, 2] < front + _OCCLUSION_MM)
    confidence = np.maximum(np.interp(facing, _GRAZING, (0, 1)), within) * visible

    where = atlas.image(in_crop)
    closed = 1 - cv2.remap(opening, where, None, cv2.INTER_LINEAR)
    return Layer(
        colours=cv2.remap(crop, where, None, cv2.INTER_LINEAR),
        confidence=atlas.image(confidence) * closed,
        preference=atlas.image(facing**4 + 1e-4),
    )


def scan_layer(atlas: Atlas, vertices: np.ndarray, cloud: PointCloud) -> Layer:
    """Unwrap the colours of a cloud that is in the head's frame."""
    assert cloud.colours is not None
    places = atlas.image(vertices)[::2, ::2]
    tree = KDTree(cloud.positions, balanced_tree=False, compact_nodes=False)
    gaps, nearest = tree.query(places, 3, distance_upper_bound=_SCAN_REACH_MM[1])
    weights = (1 / (gaps + 0.3) ** 2 + 1e-12)[..., None]
    colours = (weights * cloud.colours[nearest % len(cloud)]).sum(axis=2) / weights.sum(axis=2)
    confidence = np.interp(gaps[..., 0], _SCAN_REACH_MM, (1, 0)).astype(np.float32)
    return Layer(
        colours=cv2.resize(colours.astype(np.uint8), (SIDE, SIDE)),
        confidence=cv2.resize(confidence, (SIDE, SIDE)),
    )


def iris_colour(shot: Shot) -> np.ndarray:
    """Estimate the RGB colour of the irises, from the darker pixels around the eyes' centres."""
    eyes = shot.points[:2]
    radius = round(0.08 * np.linalg.norm(eyes[1] - eyes[0]))
    patches = [
        cv2.getRectSubPix(shot.crops.crop, (2 * radius, radius), eye.tolist()) for eye in eyes
    ]
    pixels = np.reshape(patches, (-1, 3))
    order = pixels.sum(axis=1).argsort()
    return pixels[order[len(order) // 5 : 3 * len(order) // 5]].mean(axis=0)


def _fit_smile(
    head: HeadModel, vertices: np.ndarray, view: HeadView, marks: Landmarks, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the mouth's expression to landmarks. Return the pose and the posed vertices."""
    if not head.expression_names:
        return view.camera_from_head, vertices
    rigid = replace(head.truncated(1), mean=vertices / 1000)
    fitter = HeadFitter(rigid, head.expressions(*_EXPRESSIONS))
    whitening = np.eye(2) / (0.025 * view.eye_distance)
    term = LandmarkTerm(landmarks=marks, pixels=pixels, whitening=whitening, camera=view.camera)
    fit = HeadFit(
        identity=np.zeros(1),
        views=[
            FitView(
                terms=[term],
                sensor_from_head=view.camera_from_head,
                expression=np.zeros(len(_EXPRESSIONS)),
                expression_std=0.5,
                varying=np.r_[True, [len(pixels) > 5] * 3],
                turning=False,  # So few points cannot tell pitch from a smile.
            )
        ],
    )
    for _ in range(4):
        fit = fitter.step(fit, modes=0)
    return fit.views[0].sensor_from_head, fitter.vertices(fit.identity, fit.views[0].expression)


def _mouth_opening(crop: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Find the teeth, and the dark gap beside them, in an upright crop.

    Returns:
        A soft mask of the opening, and its (2, 2) top and bottom, or None if no teeth show.
    """
    mask = np.zeros(crop.shape[:2], np.float32)
    span, centre = np.linalg.norm(points[1] - points[0]), points[3:].mean(axis=0)
    half_width = np.linalg.norm(points[4] - points[3]) / 2
    low = (centre - [half_width, 0.2 * span]).clip(0, len(crop) - 2).astype(int)
    high = np.maximum(np.add(centre, [half_width, 0.3 * span]).astype(int), low + 1)
    box = np.s_[low[1] : high[1], low[0] : high[0]]
    mouth = cv2.GaussianBlur(crop[box], (0, 0), span / 150).astype(np.float32) + 1
    cheeks = (points[:2] + points[3:]) / 2
    size = round(span / 5) + 1
    skin = [cv2.getRectSubPix(crop, (size, size), cheek.tolist()) for cheek in cheeks]
    red, green, _ = np.median(np.reshape(skin, (-1, 3)), axis=0) + 1
    # Teeth are far less red than lips or skin, and not much darker.
    teeth = np.log(mouth[..., 0] / mouth[..., 1]) < 0.65 * np.log(red / green)
    teeth &= mouth[..., 1] > 0.7 * green
    kernel = np.ones((round(span / 40) + 1,) * 2, np.uint8)
    labels, _ = ndimage.label(cv2.morphologyEx(teeth.astype(np.uint8), cv2.MORPH_OPEN, kernel))
    # Only a patch near the line between the corners counts. The chin may be pale too.
    line = round(centre[1] - low[1])
    band = labels[max(line - round(0.08 * span), 0) : line + round(0.08 * span)]
    outer = np.r_[labels[0], labels[-1]]
    teeth = np.isin(labels, np.setdiff1d(band, [0, *outer]))
    if teeth.sum() < 0.012 * span**2:
        return mask, None
    dark = mouth[..., 1] < 0.3 * green
    opening = ndimage.binary_dilation(teeth, iterations=round(0.08 * span) + 1, mask=dark | teeth)
    hull = cv2.convexHull(np.argwhere(opening)[:, ::-1].astype(np.int32)) + low.astype(np.int32)
    cv2.fillConvexPoly(mask, hull, 1)
    rows = np.flatnonzero(mask[:, round(centre[0])])
    if not len(rows):
        return mask, None
    lips = np.array([[centre[0], rows[0]], [centre[0], rows[-1]]])
    return cv2.blur(cv2.dilate(mask, kernel), kernel.shape), lips


def _warp_to_landmarks(pixels: np.ndarray, anchors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Warp `pixels` smoothly, so that the head's eyes and mouth land on those in the photo."""
    bandwidth = 0.5 * anchors.var(axis=0).sum()

    def kernel(points: np.ndarray) -> np.ndarray:
        return np.exp(-np.square(points[:, None] - anchors).sum(axis=2) / bandwidth)

    weights = np.linalg.solve(kernel(anchors) + 0.1 * np.eye(len(anchors)), targets - anchors)
    return pixels + kernel(pixels) @ weights
