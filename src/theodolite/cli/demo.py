"""`theodolite demo`."""

from pathlib import Path

from theodolite.cli import options


def demo(
    *, output: options.OutputFolder = Path("theodolite-demo"), device: options.Device = "auto"
) -> int:
    """Turn a real stereo pair into depth and a coloured cloud. Nothing is downloaded.

    Args:
        output: Where to write the results.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    print(
        "Matching Middlebury's Motorcycle pair. The first run also compiles the matcher.",
        flush=True,
    )
    import numpy as np

    from theodolite.cli.stereo import summarise
    from theodolite.core.files import write_atomically
    from theodolite.tasks.stereo.metrics import disparity_errors
    from theodolite.tasks.stereo.predict import Stereo
    from theodolite.tasks.stereo.sample import MOTORCYCLE_RIG, draw_overview, motorcycle

    pair = motorcycle()
    assert pair.truth is not None
    result = Stereo(calibration=MOTORCYCLE_RIG, device=device).predict(pair.left, pair.right)
    files = {
        output / "depth.pfm": result.encode(output / "depth.pfm", "depth"),
        output / "confidence.pfm": result.encode(output / "confidence.pfm", "confidence"),
        output / "cloud.ply": result.points.to_ply(),
        output / "overview.png": draw_overview(result),
    }
    write_atomically(files)

    errors = disparity_errors(result.disparity, pair.truth)
    depth_error = np.nanmedian(np.abs(result.depth - MOTORCYCLE_RIG.depth(pair.truth)))
    print(f"{summarise(result)}, {len(result.points):,} points")
    print(
        f"Error against the truth: EPE {errors['epe']:.2f} px, bad-2 {errors['bad2']:.1f} %, "
        f"median depth error {1000 * depth_error:.1f} mm"
    )
    print("Wrote", *files, sep="\n  ")
    return 0
