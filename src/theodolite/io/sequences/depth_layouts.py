"""Folders of depth maps and colour pictures: TUM's, 7-Scenes', Redwood's and plain ones."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.text import read_text
from theodolite.geometry.camera import Camera
from theodolite.io.filenames import frame_of, list_files, role_of
from theodolite.io.maps.scalar import MAP_SUFFIXES
from theodolite.io.sequences.recording import (
    Capture,
    Recording,
    capture_of,
    child,
    failed_capture,
    match_times,
)

_DEPTH_FOLDERS = "depth", "depths", "depth_images", "depth_maps"
_COLOUR_FOLDERS = "rgb", "color", "colour", "image", "images", "rgb_images", "color_images"
_INTRINSICS_FILES = (
    *("intrinsics.txt", "intrinsics.json", "intrinsic.json", "camera_intrinsic.json"),
    *("camera-intrinsics.txt", "intrinsic_depth.txt", "cam_K.txt", "K.txt"),
)
_TUM_CAMERAS = {
    "1": (517.3, 516.5, 318.6, 255.3),
    "2": (520.9, 521.0, 325.1, 249.7),
    "3": (535.4, 539.2, 320.1, 247.6),
}
_REDWOOD_NAME = re.compile(r"\d{7}-(\d{12})")
"""A frame number and microseconds."""
_SEVEN_SCENES_NAME = re.compile(r"frame-\d{6}\.depth")


def find(path: Path, second: Path | None, *, insist: bool) -> Recording | None:
    """The depth camera's recording at `path`, or None if there are no depth maps.

    Args:
        insist: take files for depth maps even if their names do not say so.
    """
    colours, depths = _list_frames(path, second, insist)
    if not depths:
        return None
    folder = path if path.is_dir() else path.parent
    depth_list, colour_list = child(path, "depth.txt"), child(path, "rgb.txt")
    depths, times = _with_times(depths, depth_list)
    colours, colour_times = _with_times(colours, colour_list)
    stamps = [None] * len(depths) if times is None else times.tolist()
    if not colours or len(colours) == len(depths) == 1:
        partner = colours[0] if colours else None
        captures = [capture_of(d.name, t, partner, d) for d, t in zip(depths, stamps, strict=True)]
    elif times is not None and colour_times is not None:
        captures = _pair_by_time(colours, colour_times, depths, times)
    else:
        captures = _pair_by_name(colours, depths)
    intrinsics, assumption = _find_intrinsics(folder, depths[0])
    # TUM's lists mark its layout, and so does its folder's name if only the pictures were kept.
    is_tum = child(depths[0].absolute().parents[1], "depth.txt") or _tum_camera(depths[0])
    return Recording(
        captures=lambda: iter(captures),
        length=len(captures),
        is_stereo=False,
        files=[*depths, *colours, *([intrinsics] if isinstance(intrinsics, Path) else [])],
        intrinsics=intrinsics,
        assumption=assumption,
        depth_scale=5000 if is_tum else 1000,
    )


def _list_frames(path: Path, second: Path | None, insist: bool) -> tuple[list[Path], list[Path]]:
    """The colour pictures, which may be none, and the depth maps."""

    def maps(place: Path) -> list[Path]:
        files = list_files(place, MAP_SUFFIXES) if place.is_dir() else [place]
        return [file for file in files if file.suffix.lower() in MAP_SUFFIXES]

    def named_depth(place: Path) -> list[Path]:
        return [file for file in maps(place) if role_of(file.absolute()) == "depth"]

    if second is not None:
        if named_depth(path) and not named_depth(second):
            path, second = second, path
        depths = maps(second) if insist else named_depth(second)
        return list_files(path) if path.is_dir() else [path], depths
    if (depth_folder := child(path, *_DEPTH_FOLDERS)) and depth_folder.is_dir():
        colour_folder = child(path, *_COLOUR_FOLDERS)
        return list_files(colour_folder) if colour_folder else [], maps(depth_folder)
    if depths := named_depth(path):
        pictures = list_files(path) if path.is_dir() else []
        return [file for file in pictures if role_of(file.absolute()) == "image"], depths
    return [], maps(path) if insist else []


def _with_times(files: list[Path], listing: Path | None) -> tuple[list[Path], np.ndarray | None]:
    """The files in order of time, with the times from TUM's list or from their names."""
    timed: list[tuple[float | None, Path]] = [(_time_in_name(file.stem), file) for file in files]
    if listing is not None and files:
        text = read_text(listing, "a list of frames", limit=100 << 20)
        lines = re.findall(r"^\s*(\d+(?:\.\d*)?)[\s,;]+([^#\r\n]*[^#\s])", text, re.MULTILINE)
        timed = [(float(t), listing.parent / name.replace("\\", "/")) for t, name in lines] or timed
    if not timed or any(time is None for time, _ in timed):
        return files, None
    timed.sort()
    return [file for _, file in timed], np.array([time for time, _ in timed])


def _time_in_name(stem: str) -> float | None:
    if found := _REDWOOD_NAME.fullmatch(stem):
        return int(found[1]) / 1e6
    if re.fullmatch(r"\d{19}", stem):
        return int(stem) / 1e9
    return float(stem) if re.fullmatch(r"\d+\.\d+", stem) else None


def _pair_by_time(
    colours: Sequence[Path], colour_times: np.ndarray, depths: Sequence[Path], times: np.ndarray
) -> list[Capture]:
    """Each depth map with the nearest colour picture. Cameras do drop a frame now and then."""
    partners = match_times(times, colour_times)
    unpaired = [depth for depth, partner in zip(depths, partners, strict=True) if partner < 0]
    if len(unpaired) > 0.8 * len(depths):
        raise TheodoliteError(
            f"the frames do not pair up: {len(unpaired)} of {len(depths)} depth maps, such as "
            f"{unpaired[0]}, have no colour picture from the same moment. Check their time stamps."
        )
    if unpaired:
        warnings.warn(
            f"{len(unpaired)} of {len(depths)} depth maps, such as {unpaired[0].name}, have no "
            "colour picture from the same moment, and are skipped.",
            TheodoliteWarning,
            stacklevel=2,
        )
    return [
        capture_of(depth.name, float(time), colours[partner], depth)
        for depth, time, partner in zip(depths, times, partners, strict=True)
        if partner >= 0
    ]


def _pair_by_name(colours: Sequence[Path], depths: Sequence[Path]) -> list[Capture]:
    """Frames in the order of their names. One that lacks a view keeps its place, and fails."""
    frames: dict[str, list[Path | None]] = {}
    for view, files in enumerate((colours, depths)):
        for file in files:
            name = re.sub(r"^frame[ _.-]*", "", frame_of(file).name.lower())
            views = frames.setdefault(re.sub(r"\d+", lambda n: n[0].zfill(24), name), [None, None])
            if views[view] is not None:
                raise TheodoliteError(f"{views[view]} and {file.name} are one frame; remove one.")
            views[view] = file
    captures, errors = [], []
    for _, (colour, depth) in sorted(frames.items()):
        if colour and depth:
            captures.append(capture_of(depth.name, None, colour, depth))
        elif file := colour or depth:  # type: ignore[assignment]
            missing = "depth map" if colour else "colour picture"
            errors.append(f"the frames do not pair up: {file} has no {missing} of the same name.")
            captures.append(failed_capture(file.name, None, errors[-1]))
    if len(errors) > len(captures) / 2:
        raise TheodoliteError(f"{errors[0]} The same holds for {len(errors) - 1} more files.")
    return captures


def _find_intrinsics(folder: Path, depth: Path) -> tuple[Camera | Path | None, str | None]:
    """The intrinsics beside the frames or of their data set, and a warning if they are a guess."""
    folder = folder.absolute()
    for place in folder, folder / "intrinsic", folder.parent:
        if file := child(place, *_INTRINSICS_FILES):
            return file, None
    name, numbers = None, _tum_camera(depth)
    if _SEVEN_SCENES_NAME.fullmatch(depth.stem):
        name, numbers = "7-Scenes", (585, 585, 320, 240)
    elif _REDWOOD_NAME.fullmatch(depth.stem):
        name, numbers = "Redwood", (525, 525, 319.5, 239.5)
    if numbers is None:
        return None, None
    fx, fy, cx, cy = numbers
    return Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=(480, 640)), name and (
        f"the files are named as {name} names them, so its intrinsics are assumed: "
        f"{fx},{fy},{cx},{cy}. For another camera, give --intrinsics."
    )


def _tum_camera(depth: Path) -> tuple[float, float, float, float] | None:
    found = re.match(r"rgbd_dataset_freiburg([123])", depth.absolute().parent.parent.name)
    return _TUM_CAMERAS[found[1]] if found else None
