"""The `theodolite` command. Its modules parse, call and print, and import torch only then."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import tyro

from theodolite.cli.calibrate import calibrate
from theodolite.cli.demo import demo
from theodolite.cli.eval import evaluate
from theodolite.cli.stereo import stereo
from theodolite.cli.train import train
from theodolite.core.errors import TheodoliteError, TheodoliteWarning

COMMANDS: dict[str, Callable[..., int]] = {
    "demo": demo,
    "stereo": stereo,
    "calibrate": calibrate,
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
            return tyro.extras.subcommand_cli_from_dict(
                COMMANDS,
                prog="theodolite",
                description="3D geometry from ordinary cameras, on an ordinary computer.",
                args=arguments or ["--help"],
                config=(tyro.conf.FlagCreatePairsOff,),
            )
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


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
