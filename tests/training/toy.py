"""A small task with everything that makes resuming hard: augmentation, dropout and batch norm.

As a program: `python -m tests.training.toy RUN KEY=VALUE...`.
"""

import json
import os
import random
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from theodolite import TheodoliteError
from theodolite.training import (
    BatchConfig,
    ModelFile,
    OptimizerConfig,
    Recipe,
    ScheduleConfig,
    TrainConfig,
    override,
    parse_assignments,
    train,
)


@dataclass(frozen=True, kw_only=True)
class ToyConfig(TrainConfig):
    samples: int = 11
    held_out: int = 7
    width: int = 6
    plain: bool = False
    """No dropout and no batch norm."""
    frozen: bool = False
    poisoned: tuple[int, ...] = ()
    """Samples that are NaN."""
    missing: tuple[int, ...] = ()
    trace: str | None = None
    """A folder in which every rank lists what it trains on."""
    pause: float = 0.0
    signal_at: int | None = None
    """The last rank alone sends itself SIGTERM at this step."""


class Points:
    def __init__(self, count, config):
        self.count, self.config = count, config

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if index in self.config.missing:
            raise TheodoliteError(f"point-{index}.npy is gone.")
        x = np.random.default_rng(index).normal(size=3).astype(np.float32)
        return {"index": index, "x": x, "y": np.float32(x[0] - 2 * x[1])}


class Toy(Recipe):
    task = "toy"

    def build_model(self):
        width = self.config.width
        extras = [] if self.config.plain else [nn.BatchNorm1d(width), nn.Dropout(0.2)]
        body = nn.Sequential(nn.Linear(3, width, bias=self.config.plain), *extras, nn.Tanh())
        return nn.Sequential(body, nn.Linear(width, 1))

    def parameter_groups(self, model):
        model[0].requires_grad_(not self.config.frozen)
        return {"body": model[0].parameters(), "head": model[1].parameters()}

    def training_data(self):
        return Points(self.config.samples, self.config)

    def validation_data(self):
        return Points(self.config.held_out, ToyConfig(steps=1))

    def transform(self, item, draw):
        if draw is None:
            return item
        # Other people's augmentations draw from the global streams.
        legacy = random.random() + np.random.rand() + torch.rand(()).item()  # noqa: NPY002
        own, shared = draw.rng.random(), draw.batch_rng.random()
        noise = np.nan if item["index"] in self.config.poisoned else 0.01 * (legacy + own + shared)
        return item | {"x": item["x"] + np.float32(noise), "own": own, "shared": shared}

    def loss(self, model, batch, progress):
        rank, ranks = (int(os.environ.get(*name)) for name in [("RANK", 0), ("WORLD_SIZE", 1)])
        if self.config.trace:
            seen = {name: batch[name].tolist() for name in ("index", "own", "shared")}
            with (Path(self.config.trace) / f"trace-{rank}.jsonl").open("a") as file:
                print(json.dumps(seen | vars(progress)), file=file)
        if progress.step == self.config.signal_at and rank == ranks - 1:
            os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(self.config.pause)
        output = model(batch["x"])[:, 0].float()
        return {"fit": (output - batch["y"]).square().mean(), "size": 0.01 * output.square().mean()}

    def measure(self, model, batch):
        torch.rand(3)  # Looking may draw random numbers, and must still change nothing.
        error = (model(batch["x"])[:, 0] - batch["y"]).abs()
        return {"error": (error.sum(), len(error)), "index": (batch["index"].sum(), len(error))}

    def preview(self, model, batch):
        torch.rand(3)
        model(batch["x"])
        return {"picture": np.zeros((4, 4, 3), np.uint8), "notes.txt": b"seen"}


def config(*layers, **changes):
    base = ToyConfig(
        steps=12,
        batch=BatchConfig(size=4),
        optimizer=OptimizerConfig(lr=0.02),
        schedule=ScheduleConfig(kind="cosine", length=12),
        checkpoint_every=4,
        validate_every=(4,),
        best=("lowest error",),
        log_every=1,
        device="cpu",
    )
    return override(base, *layers, changes)


def run(folder, *layers, recipe=Toy, **changes):
    return train(recipe, config(*layers, **changes), folder)


def weights(folder, name="model.safetensors"):
    return dict(ModelFile.read(folder / name).parts["network"].weights)


def model_bytes(folder):
    return (folder / "model.safetensors").read_bytes()


def lines(folder, name="metrics.jsonl"):
    return [json.loads(line) for line in (folder / name).read_text().splitlines()]


def steps(folder):
    return [line["step"] for line in lines(folder)]


if __name__ == "__main__":
    try:
        run(sys.argv[1], parse_assignments(sys.argv[2:]))
    except TheodoliteError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
