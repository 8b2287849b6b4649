"""The `theodolite` command. Each module parses, calls and prints, and imports torch lazily."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, get_args

import tyro

from theodolite import __version__
from theodolite.cli.options import Task
from theodolite.core.errors import TheodoliteError, TheodoliteWarning, enough_memory
from theodolite.core.reads import recording_reads

COMMANDS = (
    "demo",
    "stereo",
    "calibrate",
    "surface",
    "normals",
    "pose",
    "face",
    "scene",
    "scan",
    "train",
    "export",
    "fetch",
)
"""Each command is a function in a module of the same name. Those of `eval` are in `cli.eval`."""


def evaluate(task: Task, /) -> int:
    """Score a method against ground truth. 'theodolite eval TASK --help' lists a task's flags.

    Args:
        task: The task to evaluate.
    """
    return main(["eval", task])


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0 if done, 1 if some inputs failed, and 2 if nothing could be done."""
    if arguments is None:  # This process is the command.
        arguments = sys.argv[1:]
        atexit.register(gc.freeze)  # The last garbage collections would take a third of a second.
    if list(arguments) == ["--version"]:
        print(f"theodolite {__version__}")
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that its encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # It warns at each retry of a download.
    with warnings.catch_warnings():
        warnings.simplefilter("always", TheodoliteWarning)
        warnings.filterwarnings("ignore", "Image size .* decompression bomb")  # We set the limit.
        warnings.showwarning = _show_warning
        try:
            with enough_memory(), recording_reads():
                return _run(arguments)
        except TheodoliteError as error:
            cause = str(error)
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            return 130
    print(f"error: {cause}", file=sys.stderr)
    return 2


def _run(arguments: Sequence[str]) -> int:
    flags = (tyro.conf.FlagCreatePairsOff,)
    match arguments:
        case ["eval", task, *rest] if task in get_args(Task):
            return tyro.cli(
                _command(f"eval.{task}"), prog=f"theodolite eval {task}", args=rest, config=flags
            )
        case [name, *rest] if name in COMMANDS:
            return tyro.cli(_command(name), prog=f"theodolite {name}", args=rest, config=flags)
    return tyro.extras.subcommand_cli_from_dict(
        {name: _command(name) for name in COMMANDS} | {"eval": evaluate},
        prog="theodolite",
        description="3D geometry from ordinary cameras, on an ordinary computer.",
        args=arguments or ["--help"],
        config=flags,
    )


def _command(module: str) -> Callable[..., int]:
    return getattr(import_module(f"{__name__}.{module}"), module.rpartition(".")[2])


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
