"""Progress bars on standard error, drawn only for a terminal."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


def progress_bar(*, enabled: bool = True) -> Progress:
    """Make a progress bar that is erased when it ends. Without a terminal, `disable` is true."""
    console = Console(stderr=True)
    console.quiet = not (enabled and console.is_terminal)  # Older rich prints a line on stopping.
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=console.quiet,
    )
