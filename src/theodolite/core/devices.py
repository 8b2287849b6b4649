"""Convert a device name to a PyTorch device, and check that it is available."""

from __future__ import annotations

import ctypes
import os
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from theodolite.core.errors import TheodoliteError

if TYPE_CHECKING:
    import torch


def is_cpu(name: str | torch.device) -> bool:
    """Whether `choose_device` gives the CPU. Without a GPU, "auto" and "cpu" import no torch."""
    if name == "cpu" or (name == "auto" and "torch" not in sys.modules and not _may_have_cuda()):
        return True
    return choose_device(name).type == "cpu"


def choose_device(name: str | torch.device = "auto", *, index: int | None = None) -> torch.device:
    """Return the device "cpu", "cuda", "cuda:N" or "mps". "auto" prefers CUDA to the CPU.

    Args:
        index: The GPU to use if the name has no number. Default: torchrun's local rank.
    """
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).lower().partition(":")
    if kind not in ("cpu", "cuda", "mps") or not (number or "0").isdigit():
        raise TheodoliteError(f"'{name}' is not a device; choose auto, cpu, cuda, cuda:N or mps.")
    if kind == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count() if kind == "cuda" else int(torch.backends.mps.is_available())
    index = int(os.environ.get("LOCAL_RANK", 0)) % max(count, 1) if index is None else index
    wanted = int(number or index)
    if wanted >= count:
        raise TheodoliteError(
            f"device {kind}:{wanted} is not available: this PyTorch finds {count} {kind} devices. "
            "Choose another, or cpu."
        )
    return torch.device(kind, wanted)


def _may_have_cuda() -> bool:
    """Whether PyTorch was built for NVIDIA's or AMD's GPUs, and that maker's driver is present."""
    spec = find_spec("torch")
    if spec is None or spec.origin is None or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        build = runpy.run_path(str(Path(spec.origin).with_name("version.py")))
    except OSError:  # As in a frozen application. Only torch itself can tell.
        return True
    if build.get("hip"):
        return sys.platform == "win32" or any(Path("/dev", x).exists() for x in ("kfd", "dxg"))
    if not build.get("cuda"):
        return False
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
