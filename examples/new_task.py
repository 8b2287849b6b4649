"""A task of your own: find the centre of a disc. Stop it at any time; run it again to resume.

python examples/new_task.py runs/disc steps=2000 optimizer.lr=1e-3
torchrun --nproc-per-node 2 examples/new_task.py runs/disc steps=4000
"""

import sys

import numpy as np
from torch import nn

from theodolite.training import Recipe, TrainConfig, override, parse_assignments, train


class DiscFinder(Recipe):
    task = "disc"

    def build_model(self):
        return nn.Sequential(nn.Flatten(), nn.Linear(16 * 16, 64), nn.ReLU(), nn.Linear(64, 2))

    def training_data(self):
        return np.random.default_rng(0).uniform(3, 12, (1000, 2))

    def validation_data(self):
        return np.random.default_rng(1).uniform(3, 12, (50, 2))

    def transform(self, centre, draw):
        y, x = np.indices((16, 16))
        picture = np.clip(3 - np.hypot(x - centre[0], y - centre[1]), 0, 1)
        if draw is not None:  # In training. Use this generator, so that resuming is exact.
            picture += draw.rng.normal(0, 0.05, picture.shape)
        return {"picture": np.float32(picture), "centre": np.float32(centre)}

    def loss(self, model, batch, progress):
        return nn.functional.mse_loss(model(batch["picture"]), batch["centre"])

    def measure(self, model, batch):
        errors = (model(batch["picture"]) - batch["centre"]).norm(dim=1)
        return {"error_px": (errors.sum(), len(errors))}


if __name__ == "__main__":
    folder, *settings = sys.argv[1:]
    defaults = TrainConfig(steps=1000, validate_every=(200,), best=("lowest error_px",))
    train(DiscFinder, override(defaults, parse_assignments(settings)), folder)
