"""`theodolite demo`."""

from functools import partial
from pathlib import Path

from theodolite.cli import options
from theodolite.core.files import check_folder


def demo(
    *, output: options.OutputFolder = Path("theodolite-demo"), device: options.Device = "auto"
) -> int:
    """Run all five tasks on sample photos. A task that lacks a download or an extra is skipped.

    Args:
        output: Where to write the results.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    check_folder(output)
    print("The first run compiles kernels, and downloads 255 MB of models.", flush=True)
    from theodolite.pipelines.run_demo import demo as run

    report = run(output, device=device, log=partial(print, flush=True))
    print(f"Open {report}")
    return 0
