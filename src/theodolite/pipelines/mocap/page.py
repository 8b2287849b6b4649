"""The HTML report of a motion capture."""

from typing import TYPE_CHECKING

from theodolite.pipelines.report import Animation, Section, encode_report
from theodolite.tasks.pose.mocap.markers import SIDES, plain_names
from theodolite.tasks.pose.mocap.plot import COLOURS, plot_angles

if TYPE_CHECKING:
    from theodolite.pipelines.mocap.result import MotionCaptureResult

_MAX_PLOTS = 6
"""The angles of at most so many people are plotted."""


def encode_page(result: "MotionCaptureResult") -> bytes:
    """Encode the animated people, the cameras' errors, and each person's angles."""
    sections = [_motion(result), _cameras(result)] if result.cameras else []
    for motion in result.people[:_MAX_PLOTS]:
        if motion.angles_deg:
            pictures = {motion.summary(): plot_angles([motion], height=1080).image}
            sections.append(Section(title=f"Person {motion.person}", pictures=pictures))
    title = ", ".join(video.name for video in result.videos) or "Motion capture"
    return encode_report(title, sections, result.left_out | result.failed)


def _motion(result: "MotionCaptureResult") -> Section:
    names = plain_names(result.skeleton)
    necks = [(f"{side}_ear", f"{side}_shoulder") for side in SIDES if "neck" not in names]
    added = [(names.index(a), names.index(b)) for a, b in necks if {a, b} <= {*names}]
    animation = Animation(
        figures={f"Person {m.person}": (m.frames[0], m.points) for m in result.people},
        limbs=[*result.skeleton.limbs, *added],
        colours=[COLOURS[next(filter(name.startswith, COLOURS))] for name in names],
        rate=result.people[0].rate,
    )
    return Section(title="Motion", animation=animation)


def _cameras(result: "MotionCaptureResult") -> Section:
    fits = result.cameras
    columns = {
        "Camera": [fit.name for fit in fits],
        "Offset (frames)": [f"{fit.offset_frames:+.1f}" for fit in fits],
        "Reprojection error (px)": [f"{fit.error_px:.1f}" for fit in fits],
        "Keypoints used": [f"{fit.used:.0%}" for fit in fits],
        "Left and right mended": [f"{fit.swapped:.0%}" for fit in fits],
    }
    return Section(title="Cameras", table=[[*columns], *zip(*columns.values(), strict=True)])
