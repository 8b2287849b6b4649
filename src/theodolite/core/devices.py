"""Convert a device name to a PyTorch device, and check that it is available."""

import os

import torch

from theodolite.core.errors import TheodoliteError


def choose_device(name: str | torch.device = "auto", *, index: int | None = None) -> torch.device:
    """Return the device "cpu", "cuda", "cuda:N" or "mps". "auto" prefers CUDA to the CPU.

    Args:
        index: The GPU to use if the name has no number. Default: torchrun's local rank.
    """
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
