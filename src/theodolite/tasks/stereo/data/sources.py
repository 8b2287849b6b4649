"""The pairs that a run trains and validates on: real ones, generated ones, or both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.io.filenames import partners_by_name
from theodolite.io.footage import evenly_spaced
from theodolite.tasks.stereo.config import StereoDataConfig
from theodolite.tasks.stereo.data.datasets import find_frames
from theodolite.tasks.stereo.data.frame import Frame
from theodolite.tasks.stereo.data.generated import GeneratedPair
from theodolite.tasks.stereo.preprocess import Intake
from theodolite.training.generated import render_missing

Source = Frame | GeneratedPair
"""Either has a `load` that gives a `Pair`."""

GENERATED_FOR_VALIDATION = 16


@dataclass(frozen=True)
class Sources:
    """A run's two sets. Real training pairs may stand in theirs several times."""

    training: Sequence[Source]
    validation: Sequence[Source]

    @classmethod
    def find(cls, data: StereoDataConfig, *, unlabelled: int | None) -> "Sources":
        """List the pairs without reading any. Raises if there is nothing to train on.

        Args:
            unlabelled: how many training pairs without truth are of use. None: all.
        """
        if data.root is None and not data.generated:
            raise TheodoliteError("there is nothing to train on; give a folder with --data.")
        frames = _own_frames(data)
        splits = ("train", "val") if data.full or data.validation else ("train",)
        offered = [frame for frame in frames if frame.split in splits]
        bare = set(evenly_spaced([frame for frame in offered if not frame.truth], unlabelled))
        real = [frame for frame in offered if frame.truth or frame in bare]
        if offered and not real:
            raise TheodoliteError(
                f"{data.root} holds no training pair with true disparities. Without them, tune "
                "the shipped weights (--init default) or use the self-supervised published recipe."
            )
        if frames and not real:
            raise TheodoliteError(f"{data.root} holds no training pair.")

        validation: Sequence[Source] = [f for f in frames if f.truth and f.split not in splits]
        if data.validation is not None:
            validation = [frame for frame in find_frames(data.validation) if frame.truth]
            if not validation:
                raise TheodoliteError(f"{data.validation} holds no true disparities to score.")
        elif data.generated and not validation:
            count = min(GENERATED_FOR_VALIDATION, -(-data.generated // 4))
            validation = GeneratedPair.first(count, size=data.scene_size, series=1)

        wanted = data.generated * data.real_share / (1 - data.real_share)
        repeats = max(1, round(wanted / len(real))) if real else 0
        return cls(
            [*GeneratedPair.first(data.generated, size=data.scene_size), *real * repeats],
            validation,
        )

    def prepare(self) -> None:
        """Render the generated scenes that are not in the cache."""
        everything = (*self.training, *self.validation)
        render_missing([source for source in everything if isinstance(source, GeneratedPair)])


def _own_frames(data: StereoDataConfig) -> list[Frame]:
    """The frames of `data.root`, each with the cameras' calibration and its depth map."""
    if data.root is None:
        return []
    frames, intake = find_frames(data.root), Intake(data.calibration)
    names = [Path(frame.name).name for frame in frames]
    maps = {} if data.raw_depth is None else partners_by_name(names, Path(data.raw_depth))
    return [
        replace(frame, intake=intake, raw_depth=maps.get(name))
        for frame, name in zip(frames, names, strict=True)
    ]
