"""Stereo input in any form: image files, folders or videos, separate or side by side."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import TypeVar

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import describe_size
from theodolite.io import video
from theodolite.io.filenames import list_files
from theodolite.io.images import ImageLike, read_image
from theodolite.io.sides import pair_up, split_sides
from theodolite.io.video import VIDEO_SUFFIXES, is_video

Item = TypeVar("Item")
Views = tuple[ImageLike, ImageLike | None]
"""A left and a right view, or one side-by-side image and None."""


@dataclass(frozen=True)
class Footage:
    """An ordered sequence of named stereo frames, from either `pictures` or `videos`."""

    pictures: dict[str, tuple[Path, Path | None]]
    videos: tuple["video.Video", ...] = ()

    @classmethod
    def find(cls, left: Path, right: Path | None = None) -> "Footage":
        """Find the frames in two inputs of the same kind, or in one input that holds both views."""
        given = [left] if right is None else [left, right]
        for path in given:
            if not path.exists():
                raise TheodoliteError(f"{path} does not exist; check the path.")
        kinds = ["folder" if p.is_dir() else "video" if is_video(p) else "picture" for p in given]
        if len(set(kinds)) > 1:
            raise TheodoliteError(
                f"{left} is a {kinds[0]} and {right} a {kinds[1]}; give two of a kind."
            )
        if kinds[0] == "picture":
            return cls({left.stem: (left, right)})
        if kinds[0] == "video":
            videos = tuple(map(video.Video, given))
            lengths = [*map(len, videos)]
            if lengths[0] != lengths[-1] and not any(video.is_cut for video in videos):
                raise TheodoliteError(
                    f"the frames do not pair up: {left} has {lengths[0]} and {right} has "
                    f"{lengths[1]}. Trim the videos to the same frames."
                )
            return cls({}, videos)
        if right is None or right.samefile(left):
            return cls._in_one_folder(left)
        return cls({**pair_up(_pictures_in(left), _pictures_in(right))})

    @classmethod
    def _in_one_folder(cls, folder: Path) -> "Footage":
        videos = list_files(folder, VIDEO_SUFFIXES)
        lefts, rights = split_sides(path for path in folder.iterdir() if path.is_dir())
        if not lefts or not rights:
            lefts, rights = split_sides(videos)
        if len(lefts) == len(rights) == 1:
            return cls.find(lefts[0], rights[0])
        if videos and not list_files(folder):
            if len(videos) > 1 or lefts or rights:
                raise TheodoliteError(
                    f"the videos in {folder} do not pair up; give one with both views side by "
                    "side, or one with 'left' and one with 'right' in its name."
                )
            return cls.find(videos[0])
        files = _pictures_in(folder)
        lefts, rights = split_sides(files)
        if lefts or rights:
            return cls({**pair_up(lefts, rights)})
        distinct = len({path.stem.lower() for path in files}) == len(files)
        return cls({path.stem if distinct else path.name: (path, None) for path in files})

    @property
    def names(self) -> list[str]:
        """The names of the frames. Those of a video are their numbers."""
        return [f"{index:06}" for index in range(len(self))] if self.videos else [*self.pictures]

    @property
    def files(self) -> list[Path]:
        """All the files that the frames are read from."""
        pictures = [path for views in self.pictures.values() for path in views if path]
        return pictures + [video.path for video in self.videos]

    def __len__(self) -> int:
        return len(self.videos[0]) if self.videos else len(self.pictures)

    def __iter__(self) -> Iterator[tuple[str, Views]]:
        yield from self.pictures.items()
        streams = (video.frames(skip_damaged=len(self.videos) == 1) for video in self.videos)
        for index, frames in enumerate(zip_longest(*streams)):
            if any(frame is None for frame in frames):
                raise TheodoliteError(f"one of the two videos ends after {index} frames.")
            yield f"{index:06}", (frames[0], frames[1] if len(frames) > 1 else None)

    def sample(self, most: int) -> Iterator[tuple[str, Views]]:
        """Yield up to `most` evenly spaced frames. The others are not decoded."""
        for name in evenly_spaced(self.names, most):
            try:
                frames = [video.frame(int(name)) for video in self.videos]
            except TheodoliteError:  # A cut or damaged video is reported when it is read in order.
                continue
            yield name, self.pictures.get(name) or (frames[0], (*frames, None)[1])


def evenly_spaced(items: Sequence[Item], most: int | None) -> list[Item]:
    """Pick up to `most` items: split the sequence into equal parts, and take each one's middle."""
    count = len(items) if most is None else min(most, len(items))
    return [items[(2 * stretch + 1) * len(items) // (2 * count)] for stretch in range(count)]


def read_pair(left: ImageLike, right: ImageLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Read two RGB images of the same size. Without `right`, split `left` into its two halves."""
    names = [f" {view}" if isinstance(view, str | os.PathLike) else "" for view in (left, right)]
    first = read_image(left)
    if right is None:
        if first.shape[1] % 2:
            raise TheodoliteError(
                f"the picture{names[0]} is {describe_size(first.shape)}, so it cannot hold two "
                "views side by side; give the right view too."
            )
        first, second = map(np.ascontiguousarray, np.split(first, 2, axis=1))
        return first, second
    second = read_image(right)
    if first.shape != second.shape:
        raise TheodoliteError(
            f"the left view{names[0]} is {describe_size(first.shape)} and the right view{names[1]} "
            f"is {describe_size(second.shape)}; they must be the same size."
        )
    return first, second


def _pictures_in(folder: Path) -> list[Path]:
    for place in folder, folder / "data":  # EuRoC and KITTI keep a camera's frames in `data`.
        if place.is_dir() and (files := list_files(place)):
            return files
    raise TheodoliteError(f"{folder} holds no pictures.")
