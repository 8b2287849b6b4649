"""`theodolite demo`."""

from pathlib import Path

from theodolite.cli import options
from theodolite.core.errors import TheodoliteError


def demo(
    *, output: options.OutputFolder = Path("theodolite-demo"), device: options.Device = "auto"
) -> int:
    """Run all five tasks on sample photos. A task that lacks a download or an extra is skipped.

    Args:
        output: Where to write the results.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    print("The first run compiles kernels, and downloads 255 MB of models.", flush=True)
    from theodolite.core.devices import choose_device
    from theodolite.core.files import write_atomically
    from theodolite.pipelines.demo import STEPS
    from theodolite.pipelines.report import encode_report

    choose_device(device)
    sections, left_out = [], {}
    for number, (name, make) in enumerate(STEPS.items(), start=1):
        print(f"[{number}/{len(STEPS)}] {name}", flush=True)
        try:
            result = make(device)
        except TheodoliteError as error:
            left_out[name] = str(error)
            print(f"      left out: {error}", flush=True)
            continue
        write_atomically({output / file: data for file, data in result.files.items()})
        print(f"      {result.summary}", flush=True)
        sections += result.sections
        left_out |= result.left_out
    report = output / "report.html"
    write_atomically({report: encode_report("Theodolite's demo", sections, left_out)})
    print(f"Open {report}")
    return 0
