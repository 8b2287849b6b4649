"""`theodolite fetch`."""

from pathlib import Path
from typing import Annotated

from tyro.conf import arg


def fetch(
    *,
    output: Annotated[
        Path | None, arg(aliases=["-o"], metavar="DIR", help_behavior_hint="")
    ] = None,
) -> int:
    """Download other people's models now, so that every task then runs with no network.

    Args:
        output: A plain folder for them, to name in THEODOLITE_MODELS. Unset: the hub's cache.
    """
    import shutil

    from theodolite.core.files import appearing_whole, writing
    from theodolite.networks.hub import DETR, DINOV2, locate_hub_model

    for model in DINOV2, DETR:
        path = locate_hub_model(model)
        if output is not None:
            source, path = path, output / model.place
            with appearing_whole(path) as waiting, writing(path):
                shutil.copyfile(source, waiting)
        print(f"{model.id}: {path}", flush=True)
    if output is not None:
        print(f"To use them, set THEODOLITE_MODELS to {output.resolve()}")
    return 0
