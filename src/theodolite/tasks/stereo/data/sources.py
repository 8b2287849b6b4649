"""The pairs that a run trains and validates on: real ones, generated ones, or both."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.io.filenames import partners_by_name
from theodolite.io.footage import evenly_spaced
from theodolite.tasks.stereo.config import StereoDataConfig
from theodolite.tasks.stereo.data.datasets import find_frames
from theodolite.tasks.stereo.data.generated import GeneratedPair
from theodolite.tasks.stereo.data.pair_files import PairFiles
from theodolite.tasks.stereo.matcher.inspection import inspect_pair
from theodolite.tasks.stereo.preprocess import PairReader
from theodolite.training.generated import repeat_real

PairSource = PairFiles | GeneratedPair
"""A real or a generated pair. Both have a `load` method that returns a `Pair`."""

MAX_GENERATED_FOR_VALIDATION = 16


class Sources(NamedTuple):
    """A run's training and validation sets. A real training pair may appear several times."""

    training: Sequence[PairSource]
    validation: Sequence[PairSource]


def find_sources(data: StereoDataConfig, *, max_unlabelled: int | None) -> Sources:
    """List a run's pairs. Raises if there is nothing to train on."""
    if data.root is None and not data.generated:
        raise TheodoliteError("there is nothing to train on; give a folder with --data.")
    frames = _real_frames(data)
    splits = ("train", "val") if data.full or data.validation else ("train",)
    in_split = [frame for frame in frames if frame.split in splits]
    unlabelled = set(evenly_spaced([f for f in in_split if not f.truth], max_unlabelled))
    real = [frame for frame in in_split if frame.truth or frame in unlabelled]
    if in_split and not real:
        raise TheodoliteError(
            f"{data.root} holds no training pair with true disparities. Without them, tune "
            "the shipped weights (--init default) or use the self-supervised published recipe."
        )
    if frames and not real:
        raise TheodoliteError(f"{data.root} holds no training pair.")

    held_out = {"val", "test"}.difference(splits)
    validation: Sequence[PairSource] = [f for f in frames if f.truth and f.split in held_out]
    if data.validation is not None:
        validation = [frame for frame in find_frames(data.validation) if frame.truth]
        if not validation:
            raise TheodoliteError(f"{data.validation} holds no true disparities to score.")
    elif data.generated and not validation:
        count = min(MAX_GENERATED_FOR_VALIDATION, -(-data.generated // 4))
        validation = GeneratedPair.first(count, series=1, size=data.scene_size)
    generated = GeneratedPair.first(data.generated, size=data.scene_size)
    return Sources([*generated, *repeat_real([real], data.generated, data.real_share)], validation)


def _real_frames(data: StereoDataConfig) -> list[PairFiles]:
    """The frames of `data.root`, each with the cameras' calibration and its depth map."""
    if data.root is None:
        return []
    frames, reader = find_frames(data.root), PairReader(data.calibration, data.depth_scale)
    names = [Path(frame.name).name for frame in frames]
    maps = {} if data.raw_depth is None else partners_by_name(names, Path(data.raw_depth))
    frames = [
        replace(frame, reader=reader, raw_depth=maps.get(name))
        for frame, name in zip(frames, names, strict=True)
    ]
    if maps:  # Maps in the wrong unit would spoil the whole run, so one is checked first.
        pair = frames[len(frames) // 2].load()
        for problem in inspect_pair(pair.left, pair.right).raw_depth_problems(pair):
            warnings.warn(problem, TheodoliteWarning, stacklevel=2)
    return frames
