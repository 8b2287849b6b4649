"""Open3D's frame-to-model tracking and fusion, in a process of its own."""

import time
from pathlib import Path

import numpy as np
import open3d
from measuring import peak_megabytes, serve


def answer(frames, cell, out):
    """Read the frames, track and fuse them, and write the mesh. Other settings are the defaults."""
    began, frames = time.perf_counter(), Path(frames)
    fx, fy, cx, cy = np.loadtxt(frames / "intrinsics.txt", delimiter=",")
    intrinsics = open3d.core.Tensor([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    slam, device = open3d.t.pipelines.slam, open3d.core.Device("CPU:0")
    pose = open3d.core.Tensor(np.eye(4))
    model = slam.Model(cell, 16, 10_000, pose, device)
    files = zip(sorted(frames.glob("rgb/*")), sorted(frames.glob("depth/*")), strict=True)
    for number, pair in enumerate(files):
        colour, depth = (open3d.t.io.read_image(str(file)) for file in pair)
        if number == 0:
            seen, rendered = (
                slam.Frame(depth.rows, depth.columns, intrinsics, device) for _ in "ab"
            )
        seen.set_data_from_image("depth", depth)
        seen.set_data_from_image("color", colour)
        if number:
            pose = pose @ model.track_frame_to_model(seen, rendered).transformation
        model.update_frame_pose(number, pose)
        model.integrate(seen)
        model.synthesize_model_frame(rendered, enable_color=False)
    open3d.io.write_triangle_mesh(out, model.extract_trianglemesh().to_legacy())
    return {
        "seconds": time.perf_counter() - began,
        "cpu_seconds": time.process_time(),
        "peak": round(peak_megabytes()),
    }


if __name__ == "__main__":
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    serve(answer)
