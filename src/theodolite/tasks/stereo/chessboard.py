"""Calibrate a stereo camera from images of a chessboard."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike, refuse_overwriting, write_atomically
from theodolite.geometry.camera import Size, describe_size
from theodolite.geometry.rig import Rig
from theodolite.inference.batch import process_each
from theodolite.io.calibration.common import StereoCalibration
from theodolite.io.calibration.opencv import encode_rig
from theodolite.io.footage import Footage, Views, read_pair
from theodolite.tasks.stereo.bundle_adjustment import Boards, Fit, Model, fit_cameras

MIN_PAIRS = 5
MAX_PAIRS = 60
"""Longer footage is reduced to this many evenly spaced frames."""
SEARCH_WIDTH = 1280
MAX_UNCERTAINTY = 0.01
"""A larger standard deviation of a focal length or the baseline, as a share, gives a warning."""

Corners = tuple[np.ndarray, np.ndarray]
"""The board's (N, 2) corners in the left view and in the right view, in pixels."""


@dataclass(frozen=True, kw_only=True)
class CalibrationResult:
    """A calibrated stereo camera, and how well it fits the images. Errors are in pixels."""

    rig: Rig
    """The calibration, which `Stereo(calibration=...)` takes."""
    rms: float
    """The RMS reprojection error of the corners in both views."""
    vertical_offset: float
    """The mean vertical distance between matching corners after rectification."""
    used: dict[str, float]
    """The RMS error of each pair that was used, by its name."""
    left_out: dict[str, str]
    """The reason why each other pair was not used, by its name."""
    parameters: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The value and standard deviation of each fitted parameter, such as "left fx" or "baseline".

    rx, ry, rz (radians) and tx, ty, tz (metres) are OpenCV's R and T between the cameras.
    """
    _cameras: StereoCalibration
    _sources: tuple[Path, ...]

    def save(self, path: PathLike) -> None:
        """Write the calibration as a rig file, in OpenCV's YAML format."""
        refuse_overwriting([Path(path)], self._sources)
        write_atomically({Path(path): encode_rig(self._cameras)})


def calibrate(
    left: PathLike,
    right: PathLike | None = None,
    *,
    board: tuple[int, int],
    square: float,
    model: Model = "pinhole",
) -> CalibrationResult:
    """Calibrate a stereo camera from images of a chessboard, and leave out pairs that do not fit.

    Args:
        left: a folder or video of the left views. Without `right`, it holds both views.
        right: a folder or video of the right views.
        board: the number of inner corners along the board's two sides, such as (9, 6).
        square: the side of one square, in metres.
        model: "pinhole", or "fisheye" (equidistant) for lenses that see about 120 degrees or more.
    """
    if model not in get_args(Model):
        raise TheodoliteError(f"'{model}' is not a lens model; choose pinhole or fisheye.")
    if min(board) < 3 or not 0 < square < np.inf:
        raise TheodoliteError(
            f"a board of {board[0]}x{board[1]} corners with {square:g} m squares is invalid; it "
            "needs at least 3 inner corners each way, and a positive size."
        )
    footage = Footage.find(Path(left), None if right is None else Path(right))
    corners, size, left_out = _find_boards(footage, board)
    total, names = len(corners) + len(left_out), [*corners]
    if len(names) >= MIN_PAIRS:
        points = np.mgrid[: board[0], : board[1], :1].T.reshape(-1, 3) * float(square)
        seen = np.array([*corners.values()], float)
        boards = Boards(points=points, corners=seen, size=size, model=model)
        fit, names = _fit_without_outliers(boards, names, left_out)
    if len(names) < MIN_PAIRS:
        raise TheodoliteError(
            f"only {len(names)} of {total} pairs are usable, and at least {MIN_PAIRS} are needed. "
            f"Show both cameras the whole {board[0]}x{board[1]} board, held still, at several "
            "angles."
        )
    for doubt in _doubts(fit):
        warnings.warn(doubt, TheodoliteWarning, stacklevel=2)
    rig = fit.cameras.rectified()
    return CalibrationResult(
        rig=rig,
        rms=fit.rms,
        vertical_offset=_vertical_offset(rig, fit.boards.corners),
        used=dict(zip(names, fit.errors.tolist(), strict=True)),
        left_out=left_out,
        parameters=fit.parameters,
        _cameras=fit.cameras,
        _sources=tuple(footage.files),
    )


def find_corners(image: np.ndarray, board: tuple[int, int]) -> np.ndarray | None:
    """Find the board's (N, 2) inner corners in an RGB image, row by row. None if it is absent."""
    grey, small, scale = _grey_images(image)
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
    found, rough = cv2.findChessboardCorners(small, board, flags=flags)
    if not found:
        return None
    rough = ((rough.reshape(-1, 2) + 0.5) * scale - 0.5).astype(np.float32)
    spacing = np.linalg.norm(np.diff(rough.reshape(board[1], board[0], 2), axis=1), axis=2).min()
    radius = int(np.clip(spacing / 3, 2, 5 * max(1, grey.shape[1] / 640)))
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-3
    return cv2.cornerSubPix(grey, rough, (radius, radius), (-1, -1), criteria).reshape(-1, 2)


def _grey_images(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The image in grey, a copy small enough to search, and the ratio of their sizes."""
    grey, scale = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), max(1, image.shape[1] / SEARCH_WIDTH)
    small = cv2.resize(grey, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA)
    return grey, small, scale


def _find_boards(
    footage: Footage, board: tuple[int, int]
) -> tuple[dict[str, Corners], Size, dict[str, str]]:
    """Find the corners in each frame. Also returns the image size, and why frames have none."""
    sizes: list[Size] = []
    seen_boards: Counter[tuple[int, ...]] = Counter()

    def examine(_: str, views: Views) -> Corners | str:
        pictures = read_pair(*views)
        sizes.append(pictures[0].shape[:2])
        if sizes[-1] != sizes[0]:
            return f"it is {describe_size(sizes[-1])}, and the first is {describe_size(sizes[0])}"
        if seen_boards.total() < 3 and (shape := _board_shape(pictures[0])):
            seen_boards[shape] += 1
        left, right = (find_corners(picture, board) for picture in pictures)
        if left is None or right is None:
            return f"the board was not found in the {'left' if left is None else 'right'} view"
        return left, _match_corner_order(left, right, board)

    step = -(-len(footage) // MAX_PAIRS) or 1
    taken = (frame for index, frame in enumerate(footage) if index % step == 0)
    report = process_each(taken, examine, total=-(-len(footage) // step))
    # OpenCV may accept part of a larger board, and a different part in each view.
    if seen_boards and tuple(sorted(board, reverse=True)) not in seen_boards:
        (long, short), times = seen_boards.most_common(1)[0]
        if times > 1 and (
            long * short > board[0] * board[1]
            or all(isinstance(v, str) for v in report.done.values())
        ):
            raise TheodoliteError(
                f"the board in the pictures has {long}x{short} inner corners, not "
                f"{board[0]}x{board[1]}. Count where four squares meet, and give that as the board."
            )
    corners = {name: found for name, found in report.done.items() if not isinstance(found, str)}
    causes = {name: found for name, found in report.done.items() if isinstance(found, str)}
    return corners, sizes[0], causes | report.failed


def _board_shape(image: np.ndarray) -> tuple[int, ...] | None:
    """Count the inner corners along each side of any board in the image, longer side first."""
    found, _, grid = cv2.findChessboardCornersSBWithMeta(
        _grey_images(image)[1], (3, 3), cv2.CALIB_CB_LARGER
    )
    return tuple(sorted(grid.shape, reverse=True)) if found else None


def _match_corner_order(left: np.ndarray, right: np.ndarray, board: tuple[int, int]) -> np.ndarray:
    """Order the right view's corners like the left's. A symmetric board can be found rotated."""
    grid = right.reshape(board[1], board[0], 2)
    turns = (
        np.rot90(grid, turn).reshape(-1, 2)
        for turn in range(0, 4, 1 if board[0] == board[1] else 2)
    )
    return max(turns, key=lambda turned: np.sum(turned * (left - left.mean(axis=0)))).copy()


def _fit_without_outliers(
    boards: Boards, names: list[str], left_out: dict[str, str]
) -> tuple[Fit, list[str]]:
    """Drop the worst pair while the others fit far better without it, and note it in `left_out`."""
    fit = fit_cameras(boards)
    while len(names) >= MIN_PAIRS and (error := fit.errors.max()) > 0.5:
        worst = int(fit.errors.argmax())
        others = replace(boards, corners=np.delete(fit.boards.corners, worst, axis=0))
        if error <= 2.5 * np.median((without := fit_cameras(others)).errors):
            break
        left_out[names[worst]] = (
            f"it does not fit the other pairs ({error:.2f} px); the board may have moved"
        )
        fit, names = without, names[:worst] + names[worst + 1 :]
    return fit, names


def _doubts(fit: Fit) -> Iterator[str]:
    """A warning for each sign that the calibration is not to be trusted."""
    width = fit.boards.size[1]
    shares = {name: sigma / abs(value or 1) for name, (value, sigma) in fit.parameters.items()}
    focal, baseline = max(shares["left fx"], shares["right fx"]), shares["baseline"]
    if not max(focal, baseline) <= MAX_UNCERTAINTY:
        yield (
            f"the focal length is uncertain by {focal:.1%} and the baseline by {baseline:.1%}. "
            "Show the board at more angles: tilt it by 30 degrees or more, in every direction."
        )
    elif fit.boards.model == "pinhole" and (other := _better_as_fisheye(fit)):
        yield (
            f"the lenses seem to be fisheyes, which the pinhole model does not fit (its error is "
            f"{fit.rms:.2f} px, and the fisheye model's {other.rms:.2f} px). Use --model fisheye, "
            "or model= in Python."
        )
        return
    if fit.rms > max(1, width / 1280):
        yield (
            f"an error of {fit.rms:.2f} px is high. The board may be bent, or the cameras out of "
            "sync."
        )


def _better_as_fisheye(pinhole: Fit) -> Fit | None:
    """Fit the fisheye model, and return it if it is the one that suits these lenses."""
    fit = fit_cameras(replace(pinhole.boards, model="fisheye"))
    # Boards near the centre fit either model, but still show how a wide lens bends. In the fisheye
    # model, k1 is 1/3 for a lens without distortion, and near 0 for a fisheye.
    (focal, _), (k1, sigma) = fit.parameters["left fx"], fit.parameters["left k1"]
    bends = focal < max(fit.boards.size) / 2 and k1 + 2 * sigma < 0.1
    return fit if fit.rms < (1.05 if bends else 0.8) * pinhole.rms else None


def _vertical_offset(rig: Rig, corners: np.ndarray) -> float:
    rows = [
        (cv2.fisheye if lens.fisheye else cv2)
        .undistortPoints(
            side.reshape(-1, 1, 2),
            lens.camera.matrix,
            lens.distortion,
            R=lens.rectified_from_camera,
            P=rig.camera.matrix,
        )
        .reshape(-1, 2)[:, 1]
        for lens, side in zip(rig.lenses or (), corners.swapaxes(0, 1), strict=True)
    ]
    return float(np.abs(rows[0] - rows[1]).mean())
