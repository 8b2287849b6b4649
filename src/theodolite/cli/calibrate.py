"""`theodolite calibrate`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from theodolite.cli import options
from theodolite.core.errors import TheodoliteError


def calibrate(
    left: options.LeftInput,
    right: options.RightInput = None,
    /,
    *,
    board: Annotated[str, arg(metavar="9x6")],
    square: Annotated[float, arg(metavar="METRES")],
    output: Annotated[Path, arg(aliases=["-o"], metavar="RIG.yaml")],
    model: Literal["pinhole", "fisheye"] = "pinhole",
) -> int:
    """Make a rig file from a stereo camera's images of a chessboard.

    Args:
        left: The left folder or video. Without RIGHT, it holds both views.
        right: The right folder or video.
        board: The number of inner corners, where four squares meet, along each side.
        square: The side of one square, in metres.
        output: The rig file to write, for use with --calibration.
        model: The lens model. Choose fisheye for lenses that see about 120 degrees or more.
    """
    from theodolite.geometry.camera import describe_size
    from theodolite.tasks.stereo import chessboard

    counts = re.fullmatch(r"\s*(\d+)\s*[x\N{MULTIPLICATION SIGN},*]\s*(\d+)\s*", board.lower())
    if counts is None:
        raise TheodoliteError(f"--board {board} should count the inner corners, like 9x6.")
    result = chessboard.calibrate(
        left, right, board=(int(counts[1]), int(counts[2])), square=square, model=model
    )
    result.save(output)
    for name, cause in result.left_out.items():
        print(f"left out {name}: {cause}", file=sys.stderr)
    rig = result.rig
    print(
        f"{output}: {len(result.used)} pairs of {describe_size(rig.size or ())}, RMS error "
        f"{result.rms:.3f} px, vertical offset after rectification "
        f"{result.vertical_offset:.3f} px, focal length {rig.focal_length:.1f} px, "
        f"baseline {rig.baseline:.4g} m"
    )
    print("Each parameter and its standard deviation, in pixels, radians and metres:")
    for name, (value, deviation) in result.parameters.items():
        print(f"  {name:<9} {value:>11.5g} +/- {deviation:.2g}")
    return 0
