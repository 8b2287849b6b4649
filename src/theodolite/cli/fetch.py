"""`theodolite fetch`."""

from pathlib import Path
from typing import Annotated

from theodolite.cli import options


def fetch(*, output: Annotated[Path | None, options.shown_as("DIR", aliases=["-o"])] = None) -> int:
    """Download the third-party models now, so that every task can run offline.

    Args:
        output: A folder for the models, to set as THEODOLITE_MODELS. Default: the hub's cache.
    """
    import shutil

    from theodolite.core.files import atomic_path, check_folder, writing
    from theodolite.networks.hub import DETR, DINOV2, locate_hub_model

    if output is not None:
        check_folder(output)
    for model in DINOV2, DETR:
        path = locate_hub_model(model)
        if output is not None:
            source, path = path, output / model.relative_path
            with atomic_path(path) as temporary, writing(path):
                shutil.copyfile(source, temporary)
        print(f"{model.id}: {path}", flush=True)
    if output is not None:
        print(f"To use them, set THEODOLITE_MODELS to {output.resolve()}")
    return 0
