"""The demo's pair, which comes with scikit-image, and its picture."""

import io

import numpy as np
from matplotlib.figure import Figure
from skimage.data import stereo_motorcycle

from theodolite.geometry.rig import Rig
from theodolite.render.clouds import draw_cloud
from theodolite.render.colours import value_range
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.result import StereoResult

MOTORCYCLE_RIG = Rig(
    focal_length=994.978,
    baseline=0.193001,
    principal_point=(311.193, 254.877),
    size=(500, 741),
    disparity_offset=31.086,
)


def motorcycle() -> Pair:
    """Middlebury 2014's Motorcycle (Scharstein et al.) at quarter size, with its truth."""
    left, right, truth = stereo_motorcycle()
    return Pair(left=left, right=right, truth=np.where(np.isfinite(truth), truth, np.nan))


def draw_overview(result: StereoResult) -> bytes:
    """A PNG of a calibrated result: the view, depth, confidence, and the cloud from one side."""
    height, width = result.disparity.shape
    figure = Figure((12, 11 * height / width + 0.6), layout="constrained")
    view, depth, cloud, confidence = figure.subplots(2, 2).flat
    near, far = value_range(result.depth)
    view.imshow(result.image)
    cloud.imshow(
        draw_cloud(result.points, result.camera, yaw=np.radians(-28), pitch=np.radians(12))
    )
    figure.colorbar(depth.imshow(result.depth, cmap="turbo_r", vmin=near, vmax=far), shrink=0.9)
    figure.colorbar(confidence.imshow(result.confidence, vmin=0, vmax=1), shrink=0.9)
    titles = "left view", "depth in metres", "point cloud, turned", "confidence"
    for axes, title in zip((view, depth, cloud, confidence), titles, strict=True):
        axes.set_title(title)
        axes.set_axis_off()
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
