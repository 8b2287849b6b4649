"""Run the steps of the demo, and write their files and the report."""

from collections.abc import Callable
from pathlib import Path

from theodolite.core.devices import is_cpu
from theodolite.core.errors import TheodoliteError, enough_memory
from theodolite.core.files import PathLike, write_atomically
from theodolite.pipelines.demo import STEPS
from theodolite.pipelines.report import encode_report


def demo(
    output: PathLike = "theodolite-demo",
    *,
    device: str = "auto",
    log: Callable[[str], None] | None = None,
) -> Path:
    """Run all five tasks on sample photos, and return the path of the HTML report.

    A task that lacks a download or an extra is skipped, and the report says why.

    Args:
        output: The folder for the report and the results.
        device: auto, cpu, cuda, cuda:N or mps.
        log: Takes each line of progress, as `print` does.
    """
    is_cpu(device)  # This refuses an unknown device before any work is done.
    folder, log = Path(output), log or (lambda _: None)
    sections, left_out = [], {}
    for number, (name, make) in enumerate(STEPS.items(), start=1):
        log(f"[{number}/{len(STEPS)}] {name}")
        try:
            with enough_memory():
                result = make(device)
        except TheodoliteError as error:
            left_out[name] = str(error)
            log(f"      left out: {error}")
            continue
        write_atomically({folder / file: data for file, data in result.files.items()})
        log(f"      {result.summary}")
        sections += result.sections
        left_out |= result.left_out
    report = folder / "report.html"
    write_atomically({report: encode_report("Theodolite's demo", sections, left_out)})
    return report
