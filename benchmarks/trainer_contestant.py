"""One training loop in a process of its own: `bare`, `lightning` or `theodolite`.

All three train the same network on the same samples with AdamW, clipping and a cosine rate. The
two frameworks also log every 20 steps.
"""

import logging
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import torch
from measuring import peak_megabytes, serve
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

BATCH = 16
LR = 1e-4


class Task:
    """A network of a million weights, whose loss records the time of each call."""

    def __init__(self, rows):
        self.rows, self.starts = rows, []
        self.data = TensorDataset(torch.randn(4096, 512, generator=torch.Generator()))

    def network(self):
        return nn.Sequential(*(m for _ in range(4) for m in (nn.Linear(512, 512), nn.ReLU())))

    def loss(self, network, batch):
        self.starts.append(time.perf_counter())
        inputs = batch[0].repeat(self.rows, 1)
        return (network(inputs) - inputs).square().mean()

    def optimiser(self, network, steps):
        optimiser = torch.optim.AdamW(network.parameters(), LR, weight_decay=0)
        return optimiser, torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)


def bare(task, steps, folder):
    network = task.network()
    optimiser, schedule = task.optimiser(network, steps)
    for _, batch in zip(range(steps), DataLoader(task.data, BATCH, shuffle=True), strict=False):
        task.loss(network, batch).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()


def lightning(task, steps, folder):
    from lightning import LightningModule, Trainer

    logging.disable(logging.WARNING)

    class Module(LightningModule):
        def __init__(self):
            super().__init__()
            self.network = task.network()

        def training_step(self, batch):
            self.log("loss", loss := task.loss(self.network, batch))
            return loss

        def configure_optimizers(self):
            optimiser, schedule = task.optimiser(self.network, steps)
            return [optimiser], [{"scheduler": schedule, "interval": "step"}]

    trainer = Trainer(
        accelerator="cpu",
        max_steps=steps,
        gradient_clip_val=1,
        log_every_n_steps=20,
        default_root_dir=folder,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Module(), DataLoader(task.data, BATCH, shuffle=True))


def theodolite(task, steps, folder):
    from theodolite.training import Recipe, TrainConfig, override, train

    logging.disable(logging.WARNING)

    class Plain(Recipe):
        def build_model(self):
            return task.network()

        def training_data(self):
            return task.data

        def loss(self, model, batch, progress):
            return task.loss(model, batch)

    optimiser = {"lr": LR, "clip": 1}
    settings = {"batch.size": BATCH, "optimizer": optimiser, "schedule.kind": "cosine"}
    train(Plain, override(TrainConfig(steps=steps, device="cpu"), settings), folder)


def answer(rows, steps, folder=None):
    """The mean time from one step to the next, and the time until the first."""
    task, loop = Task(rows), {f.__name__: f for f in (bare, lightning, theodolite)}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        loop(task, steps, Path(folder or scratch))
    gaps = [later - earlier for earlier, later in pairwise(task.starts)][2:]
    return {"step": fmean(gaps or [0]), "first": task.starts[0] - began, "peak": peak_megabytes()}


if __name__ == "__main__":
    serve(answer)
