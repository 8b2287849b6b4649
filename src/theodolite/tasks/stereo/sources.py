"""The pairs that a run trains and validates on: real ones, generated ones, or both."""

from collections.abc import Sequence
from dataclasses import dataclass

from theodolite.core.errors import TheodoliteError
from theodolite.tasks.stereo.config import DataConfig
from theodolite.tasks.stereo.datasets import find_frames
from theodolite.tasks.stereo.frame import Frame
from theodolite.tasks.stereo.synthetic import GeneratedPair, generated_pairs, render_missing

Source = Frame | GeneratedPair
"""Either has a `load` that gives a `Pair`."""

GENERATED_FOR_VALIDATION = 16


@dataclass(frozen=True)
class Sources:
    """A run's two sets. Real training pairs may stand in theirs several times."""

    training: Sequence[Source]
    validation: Sequence[Source]

    @classmethod
    def find(cls, data: DataConfig, *, need_truth: bool) -> "Sources":
        """List the pairs without reading any. Raises if there is nothing to train on."""
        if data.root is None and not data.generated:
            raise TheodoliteError("there is nothing to train on; give a folder with --data.")
        frames = [] if data.root is None else find_frames(data.root)
        splits = ("train", "val") if data.full or data.validation else ("train",)
        real = [f for f in frames if f.split in splits and (f.truth or not need_truth)]
        if frames and not real:
            kind = "training pair with true disparities" if need_truth else "training pair"
            raise TheodoliteError(f"{data.root} holds no {kind}.")

        validation: Sequence[Source] = [f for f in frames if f.truth and f.split not in splits]
        if data.validation is not None:
            validation = [frame for frame in find_frames(data.validation) if frame.truth]
            if not validation:
                raise TheodoliteError(f"{data.validation} holds no true disparities to score.")
        elif data.generated and not validation:
            count = min(GENERATED_FOR_VALIDATION, -(-data.generated // 4))
            validation = generated_pairs(count, data.scene_size, series=1)

        wanted = data.generated * data.real_share / (1 - data.real_share)
        repeats = max(1, round(wanted / len(real))) if real else 0
        return cls([*generated_pairs(data.generated, data.scene_size), *real * repeats], validation)

    def prepare(self) -> None:
        """Render the generated scenes that are not in the cache."""
        everything = (*self.training, *self.validation)
        render_missing([source for source in everything if isinstance(source, GeneratedPair)])
