"""A guard for calibrations that do not say which picture size they were made for."""

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Size, describe_size


def require_central(
    point: tuple[float, float], size: Size | None, *, within: float, add: str
) -> None:
    """Raise unless the principal `point` lies `within` that share of `size` from its centre.

    Args:
        add: the entries with which the file's kind states its size.
    """
    if (
        size is not None
        and max(abs(point[0] / size[1] - 0.5), abs(point[1] / size[0] - 0.5)) > within
    ):
        raise TheodoliteError(
            f"it seems made at another resolution: its principal point ({point[0]:.0f}, "
            f"{point[1]:.0f}) is far from the centre of these {describe_size(size)} pictures. "
            f"State the size that it is for: {add}."
        )
