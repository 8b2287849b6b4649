"""Write marker trajectories as a TRC file, which OpenSim reads."""

from collections.abc import Sequence

import numpy as np

from theodolite.io.motion.table import encode_rows


def encode_trc(
    markers: Sequence[str], points: np.ndarray, times_s: np.ndarray, *, rate: float, name: str
) -> bytes:
    """Encode markers in metres.

    Args:
        markers: the names of the K markers, with no white space in them.
        points: (T, K, 3) positions, with y up. NaN marks a missing marker.
        times_s: (T,) the time of each frame.
        rate: frames per second.
        name: the file's own name, which its header repeats.
    """
    count = len(points)
    settings = {
        "DataRate": f"{rate:g}",
        "CameraRate": f"{rate:g}",
        "NumFrames": count,
        "NumMarkers": len(markers),
        "Units": "m",
        "OrigDataRate": f"{rate:g}",
        "OrigDataStartFrame": 1,
        "OrigNumFrames": count,
    }
    lines = [
        ["PathFileType", "4", "(X/Y/Z)", "_".join(name.split())],
        [*settings],
        [*map(str, settings.values())],
        ["Frame#", "Time", *(cell for marker in markers for cell in (marker, "", ""))],
        ["", "", *(f"{axis}{number + 1}" for number in range(len(markers)) for axis in "XYZ")],
        [],
    ]
    header = "".join("\t".join(line) + "\n" for line in lines)
    rows = np.column_stack([np.arange(count) + 1, times_s, points.reshape(count, -1)])
    # OpenSim also reads empty cells, but a reader that splits at white space would shift them.
    return header.encode() + encode_rows(rows, [0, 6, *[5] * (3 * len(markers))], "\t", "NaN")
