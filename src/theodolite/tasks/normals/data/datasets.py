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
from theodolite.tasks.normals.config import DataConfig
from theodolite.tasks.normals.conventions import Convention
from theodolite.tasks.normals.data.facing import FacingCheck
from theodolite.tasks.normals.data.frame import Frame
from theodolite.tasks.normals.depth import DEPTH_SUFFIXES
from theodolite.tasks.normals.dsine.config import DepthConfig

BENCHMARKS = ("nyuv2", "scannet", "ibims", "sintel", "vkitti", "oasis")

_SUFFIXES: dict[Role, tuple[str, ...]] = {
    "image": IMAGE_SUFFIXES,
    "depth": DEPTH_SUFFIXES,
    "normal": (".png", ".exr", ".npy", ".tif", ".tiff", ".pkl"),
}
_SPLITS = {"train": "train", "training": "train", "val": "val", "validation": "val", "test": "test"}


def find_frames(
    root: PathLike, *, convention: Convention | None = None, depth: DepthConfig | None = None
) -> list[Frame]:
    """Every photo under `root` that has a normal map or else a depth map, in order.

    Args:
        convention: of the normal maps. Unset: what each file says, or else DSINE's.
        depth: how depth maps become labels. Unset: the method `fit`.
    """
    root = Path(root).expanduser()
    if not root.is_dir():
        raise TheodoliteError(f"{root} is not a folder; give a folder of photos and their labels.")
    frames, lonely = [], []
    for name, files in _files_by_frame(root).items():
        role: Role = "normal" if "normal" in files else "depth"
        if "image" not in files or role not in files:
            lonely += files["image"]
            continue
        for first, *others in (files["image"], files[role]):
            if others:
                raise TheodoliteError(f"{first} and {others[0]} are the same frame; remove one.")
        folders = [part.lower() for part in name.parts[:-1]]
        known = [part for part in (root.resolve().name.lower(), *folders) if part in BENCHMARKS]
        frames.append(
            Frame(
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
            f"{root} has no photo with labels. They are named as ID_img.jpg with ID_normal.png or "
            "ID_depth.png, or as rgb/ID.jpg with depth/ID.png."
        )
    if lonely:
        more = f" and {len(lonely) - 1} more" if len(lonely) > 1 else ""
        message = f"left out for want of normals or depth: {lonely[0]}{more}."
        warnings.warn(message, TheodoliteWarning, stacklevel=2)
    return frames


def training_frames(data: DataConfig) -> tuple[list[Frame], list[Frame]]:
    """The frames to train on and those to validate on. A test split is never either by itself."""
    if data.root is None:
        raise TheodoliteError("this run needs labelled photos; give --data DIR.")
    frames = find_frames(data.root, convention=data.convention, depth=data.depth)
    training = [frame for frame in frames if frame.split == "train"]
    training = training or [frame for frame in frames if frame.split is None]
    if not training:
        raise TheodoliteError(
            f"{data.root} has frames for testing alone; to train on them, name their own folder."
        )
    check = FacingCheck()
    for frame in training[:: ceil(len(training) / 5)]:
        if not frame.from_depth:
            with suppress(TheodoliteError):  # A bad frame is reported when its turn comes.
                check.add(frame.load())
    check.warn(data.root, data.convention, "--set data.convention=")
    if data.validation is not None:
        return training, find_frames(data.validation, convention=data.convention, depth=data.depth)
    # Neighbours show the same room, so the frames that are held out lie together.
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
