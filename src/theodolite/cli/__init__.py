"""The `theodolite` command. Its modules parse, call and print, and import torch only then."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, Literal

import tyro

from theodolite.cli import eval as evaluations
from theodolite.cli.calibrate import calibrate
from theodolite.cli.demo import demo
from theodolite.cli.stereo import stereo
from theodolite.cli.surface import surface
from theodolite.cli.train import train
from theodolite.core.errors import TheodoliteError, TheodoliteWarning

EVALUATIONS: dict[str, Callable[..., int]] = {
    "stereo": evaluations.stereo,
    "surface": evaluations.surface,
}


def evaluate(task: Literal["stereo", "surface"], /) -> int:
    """Score a method against ground truth. 'theodolite eval TASK --help' lists a task's flags.

    Args:
        task: What to score.
    """
    return main(["eval", task])


COMMANDS: dict[str, Callable[..., int]] = {
    "demo": demo,
    "stereo": stereo,
    "calibrate": calibrate,
    "surface": surface,
    "train": train,
    "eval": evaluate,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0 if done, 1 if some inputs failed, and 2 if nothing could be done."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if list(arguments) == ["--version"]:
        print(f"theodolite {version('theodolite')}")
        return 0
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # Our own message names the file.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    with warnings.catch_warnings():
        warnings.simplefilter("always", TheodoliteWarning)
        warnings.showwarning = _show_warning
        try:
            return _run(arguments)
        except TheodoliteError as error:
            cause = str(error)
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        except MemoryError:
            cause = "there is not enough memory; give smaller pictures or a smaller batch."
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            return 130
    print(f"error: {cause}", file=sys.stderr)
    return 2


def _run(arguments: Sequence[str]) -> int:
    flags = (tyro.conf.FlagCreatePairsOff,)
    match arguments:
        case ["eval", task, *rest] if task in EVALUATIONS:
            return tyro.cli(
                EVALUATIONS[task], prog=f"theodolite eval {task}", args=rest, config=flags
            )
    return tyro.extras.subcommand_cli_from_dict(
        COMMANDS,
        prog="theodolite",
        description="3D geometry from ordinary cameras, on an ordinary computer.",
        args=arguments or ["--help"],
        config=flags,
    )


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
