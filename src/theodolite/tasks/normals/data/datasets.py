"""Find the labelled photos in a folder.

One rule covers DSINE's six benchmarks and a depth camera's own frames: a photo and its labels have
the same path, apart from words such as `img`, `rgb`, `depth` and `normal`.
"""

import os
import warnings
from collections import defaultdict
from contextlib import suppress
from math import ceil
from pathlib import Path

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.io.filenames import Role, frame_of, list_files, role_of
from theodolite.io.images import IMAGE_SUFFIXES
from theodolite.tasks.normals.config import DepthConfig, NormalsDataConfig
from theodolite.tasks.normals.conventions import Convention
from theodolite.tasks.normals.data.convention_check import ConventionCheck
from theodolite.tasks.normals.data.frame import NormalsFrame
from theodolite.tasks.normals.depth import DEPTH_SUFFIXES

BENCHMARKS = ("nyuv2", "scannet", "ibims", "sintel", "vkitti", "oasis")

_SUFFIXES: dict[Role, tuple[str, ...]] = {
    "image": IMAGE_SUFFIXES,
    "depth": DEPTH_SUFFIXES,
    "normal": (".png", ".exr", ".npy", ".tif", ".tiff", ".pkl"),
}
_SPLITS = {"train": "train", "training": "train", "val": "val", "validation": "val", "test": "test"}


def find_frames(
    root: PathLike, *, convention: Convention | None = None, depth: DepthConfig | None = None
) -> list[NormalsFrame]:
    """List every photo under `root` that has a normal map or a depth map, sorted by name.

    Args:
        root: the folder to search, including its subfolders.
        convention: the axes of the normal maps. Unset: those that each file names, else "dsine".
        depth: how depth maps are converted to labels. Unset: the method `fit`.
    """
    root = Path(root).expanduser()
    if not root.is_dir():
        raise TheodoliteError(f"{root} is not a folder; give a folder of photos and their labels.")
    frames, unlabelled = [], []
    for name, files in _files_by_frame(root).items():
        role: Role = "normal" if "normal" in files else "depth"
        if "image" not in files or role not in files:
            unlabelled += files["image"]
            continue
        for first, *others in (files["image"], files[role]):
            if others:
                raise TheodoliteError(f"{first} and {others[0]} are the same frame; remove one.")
        folders = [part.lower() for part in name.parts[:-1]]
        known = [part for part in (root.resolve().name.lower(), *folders) if part in BENCHMARKS]
        frames.append(
            NormalsFrame(
                name=name.as_posix(),
                group=(known or name.parts[:-1] or [root.resolve().name])[0],
                split=next((_SPLITS[part] for part in folders if part in _SPLITS), None),
                image=files["image"][0],
                labels=files[role][0],
                from_depth=role == "depth",
                convention=convention,
                depth=depth or DepthConfig(),
            )
        )
    if not frames:
        raise TheodoliteError(
            f"{root} has no photo with labels. Name them ID_img.jpg with ID_normal.png or "
            "ID_depth.png, or rgb/ID.jpg with depth/ID.png."
        )
    if unlabelled:
        more = f" and {len(unlabelled) - 1} more" if len(unlabelled) > 1 else ""
        message = f"skipped because it has no normal map or depth map: {unlabelled[0]}{more}."
        warnings.warn(message, TheodoliteWarning, stacklevel=2)
    return frames


def training_frames(data: NormalsDataConfig) -> tuple[list[NormalsFrame], list[NormalsFrame]]:
    """Split the data into training and validation frames. A `test` folder is never chosen."""
    if data.root is None:
        raise TheodoliteError("this run needs labelled photos; give --data DIR.")
    frames = find_frames(data.root, convention=data.convention, depth=data.depth)
    training = [frame for frame in frames if frame.split == "train"]
    training = training or [frame for frame in frames if frame.split is None]
    if not training:
        raise TheodoliteError(
            f"{data.root} has only test frames; to train on them, name their own folder."
        )
    check = ConventionCheck()
    for frame in training[:: ceil(len(training) / 5)]:
        if not frame.from_depth:
            with suppress(TheodoliteError):  # A bad frame is reported later, during training.
                check.add(frame.load())
    check.warn(data.root, data.convention, "--set data.convention=")
    if data.validation is not None:
        return training, find_frames(data.validation, convention=data.convention, depth=data.depth)
    # Consecutive frames show the same room, so one block at the end is held out.
    kept = max(len(training) - ceil(data.held_out * len(training)), 1)
    return training[:kept], training[kept:]


def _files_by_frame(root: Path) -> dict[Path, dict[Role, list[Path]]]:
    found: dict[Path, dict[Role, list[Path]]] = defaultdict(lambda: defaultdict(list))
    suffixes, seen = {suffix for kind in _SUFFIXES.values() for suffix in kind}, set()
    for place, folders, _ in os.walk(root, followlinks=True):
        seen.add(Path(place).resolve())
        folders[:] = sorted(
            name for name in folders if name[0] != "." and Path(place, name).resolve() not in seen
        )
        for path in list_files(Path(place), suffixes):
            inside = path.relative_to(root)
            role = role_of(inside)
            if path.suffix.lower() in _SUFFIXES[role]:
                found[frame_of(inside)][role].append(path)
    return found
