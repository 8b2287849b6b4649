"""Cache data that is computed only once, such as generated scenes or frozen features."""

import io
import logging
import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from theodolite.core.console import progress_bar
from theodolite.core.errors import reading
from theodolite.core.files import write_atomically
from theodolite.core.threads import thread_map
from theodolite.training.stopping import stop_point

logger = logging.getLogger(__name__)


def prepare_files(
    paths: Sequence[Path], make: Callable[[int], Mapping[str, np.ndarray] | None], *, what: str
) -> None:
    """Save the arrays of `make(i)` to `paths[i]` for each missing file, using all cores.

    Files are written atomically, so a signal or a run's time limit loses only those in progress.
    If `make` returns None, no file is written. Each rank starts at a different index, and skips
    the files that other ranks have made. `what` labels the progress bar.
    """
    missing = [index for index, path in enumerate(paths) if not path.exists()]
    if not missing:
        return
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    start = len(missing) * rank // ranks
    logger.info("preparing %d of %d %s in %s", len(missing), len(paths), what, paths[0].parent)

    with progress_bar(enabled=rank == 0) as bar:
        task = bar.add_task(what, total=len(paths), completed=len(paths) - len(missing))

        def prepare(index: int) -> None:
            if not paths[index].exists() and (arrays := make(index)) is not None:
                buffer = io.BytesIO()
                np.savez(buffer, **cast(Any, arrays))
                write_atomically({paths[index]: buffer.getvalue()})
                stop_point()
            bar.advance(task)

        thread_map(prepare, missing[start:] + missing[:start])


def read_prepared(path: Path) -> dict[str, np.ndarray]:
    """Read the arrays in a file that `prepare_files` saved."""
    kind = "prepared data, which is made again if you delete it"
    with reading(path, kind, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as arrays:
        return dict(arrays)
