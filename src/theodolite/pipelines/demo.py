"""The demo: run all five tasks on the sample photos that come with scikit-image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from skimage import data

from theodolite.io.meshes import encode_mesh
from theodolite.pipelines.report import Section
from theodolite.pipelines.scene.predictor import Scene
from theodolite.tasks.face.predictor import Face
from theodolite.tasks.pose.predictor import Pose
from theodolite.tasks.stereo.data.sample import MOTORCYCLE_RIG, motorcycle
from theodolite.tasks.stereo.metrics import disparity_errors


@dataclass(frozen=True, kw_only=True)
class DemoResult:
    """What one step of the demo adds to the output folder and to the report."""

    summary: str
    files: dict[str, bytes]
    sections: list[Section]
    left_out: dict[str, str] = field(default_factory=dict)


def _scene(device: str) -> DemoResult:
    pair = motorcycle()
    assert pair.truth is not None
    result = Scene(calibration=MOTORCYCLE_RIG, device=device).predict(pair.left, pair.right)
    bad2 = disparity_errors(result.stereo.disparity, pair.truth)["bad2"]
    error_mm = 1000 * np.nanmedian(np.abs(result.stereo.depth - MOTORCYCLE_RIG.depth(pair.truth)))
    depth, *others = result.sections()
    truth = {"Error over 2 px": f"{bad2:.1f} %", "Median depth error": f"{error_mm:.1f} mm"}
    return DemoResult(
        summary=f"against ground truth: bad-2 {bad2:.1f} %, median depth error {error_mm:.1f} mm",
        files=result.files(),
        sections=[replace(depth, figures={**depth.figures, **truth}), *others],
        left_out={name: why for name, why in result.left_out.items() if name != "people"},
    )


def _pose(device: str) -> DemoResult:
    pose = Pose(device=device)
    results = {name: pose.predict(getattr(data, name)()) for name in ("camera", "astronaut")}
    pictures = {f"scikit-image's {name}": result.picture() for name, result in results.items()}
    joints = sum(int((result.joints[..., 2] > 0).sum()) for result in results.values())
    return DemoResult(
        summary=f"{joints} joints of {sum(map(len, results.values()))} people",
        files={f"{name}_keypoints.json": r.encode("openpose") for name, r in results.items()},
        sections=[Section(title="Pose", pictures=pictures)],
    )


def _face(device: str) -> DemoResult:
    head = Face(device=device).predict(data.astronaut())
    pupils = f"{head.pupil_distance_mm:.0f} mm"
    section = Section(
        title="Head",
        pictures={"The neutral head, drawn over the photo": head.picture()},
        figures={"Estimated pupil distance": pupils},
        mesh=head.painted,
    )
    return DemoResult(
        summary=f"{len(head.vertices):,} vertices, with pupils about {pupils} apart",
        files={"head.ply": encode_mesh(head.painted, Path("head.ply"))},
        sections=[section],
    )


STEPS: dict[str, Callable[[str], DemoResult]] = {
    "depth, a mesh and normals of a motorcycle": _scene,
    "the pose of two people": _pose,
    "an astronaut's head": _face,
}
