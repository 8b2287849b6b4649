"""`theodolite scan`."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import UseAppendAction

from theodolite.cli import options
from theodolite.core.files import check_folder, refuse_overwriting, writing

Metres = Annotated[float | None, options.shown_as("METRES")]
Topics = Annotated[tuple[str, ...], UseAppendAction, options.shown_as("NAME", name="topic")]


def scan(
    source: Annotated[Path, options.shown_as("INPUT")],
    second: Annotated[Path | None, options.shown_as("SECOND")] = None,
    /,
    *,
    output: options.OutputFolder,
    intrinsics: Annotated[str | None, options.shown_as("FILE|FX,FY,CX,CY")] = None,
    calibration: options.Calibration = (),
    depth_scale: Annotated[float | None, options.shown_as("N")] = None,
    poses: options.File = None,
    cell: Metres = None,
    max_depth: Metres = None,
    closed: bool = False,
    topics: Topics = (),
    stereo_method: Literal["matcher", "network"] = "matcher",
) -> int:
    """Turn the frames of a moving depth or stereo camera into its trajectory and one mesh.

    Args:
        source: A folder of frames, a stereo video, a ROS bag, or one depth map.
        second: The depth or the right views, if INPUT has only the colour or the left ones.
        output: The folder for the results and their report.html.
        intrinsics: The depth camera's. Default: those in the recording.
        calibration: The stereo camera's. Repeat it for two files. Default: the recording's.
        depth_scale: Counts per metre in the depth maps. Default: 1000, or 5000 in TUM's layout.
        poses: A known trajectory, world from camera. The frames are then only fused.
        cell: The side of a voxel. Default: about 1/200 of the median depth.
        max_depth: Leave more distant measurements out of the mesh. Default: 2 to 4 median depths.
        closed: Mesh only the object that the camera went around, watertight and with its volume.
        topics: An image topic to use in a bag. Repeat it for the second view.
        stereo_method: How pairs become depth. The network is slower, and fills more of the mesh.
    """
    from theodolite.pipelines.scan.predictor import Scan
    from theodolite.pipelines.scan.result import FILES

    # A scan takes long, so a bad output should fail before it.
    check_folder(output)
    refuse_overwriting([output / name for name in FILES], [poses] if poses else [])
    scanner = Scan(
        intrinsics=intrinsics,
        calibration=calibration,
        depth_scale=depth_scale,
        cell=cell,
        max_depth=max_depth,
        closed=closed,
        stereo_method=stereo_method,
    )
    with writing(output):
        existing = next(
            folder for folder in (output, *output.absolute().parents) if folder.exists()
        )
        tempfile.TemporaryFile(dir=existing).close()
    result = scanner.predict(source, second, poses=poses, topics=topics, progress=True)
    result.save(output)
    for message in result.failed.values():
        print(f"error: {message}", file=sys.stderr)
    if result.interrupted:
        print("interrupted; the frames so far were saved", file=sys.stderr)
    print(result.summary())
    print(f"Open {output / 'report.html'}")
    return 130 if result.interrupted else 1 if result.failed else 0
