"""Train and score CRD-Fusion with a different cost volume and a different loss.

python examples/swap_parts.py DATA runs/swapped steps=5000 batch.size=4
"""

import sys

import torch
import torch.nn.functional as F
from torch import nn

from theodolite import Stereo
from theodolite.tasks.stereo import PRESETS, CrdFusionRecipe, evaluate
from theodolite.training import override, parse_assignments, train


class Correlation(nn.Module):
    """Replaces the five 3-D convolutions by the cosine distance between the views' features."""

    def __init__(self):
        super().__init__()
        self.sharpness = nn.Parameter(torch.tensor(10.0))

    def forward(self, left, right, disparities):
        shifted = (F.pad(right, (shift, -shift)) for shift in range(disparities))
        return -self.sharpness * torch.stack([F.cosine_similarity(left, s) for s in shifted], 1)


class Swapped(CrdFusionRecipe):
    def build_model(self):
        model = super().build_model()
        model.disp_est = Correlation()
        return model

    def loss(self, model, batch, progress):
        """Replaces the four published terms by a robust distance to the truth."""
        pyramid = model(batch["left"], batch["right"], batch["raw"], batch["confidence"])
        error = pyramid.disparity[0] - batch["truth"].nan_to_num()
        return (error.abs().log1p() * batch["truth"].isfinite()).mean()


if __name__ == "__main__":
    data, folder, *settings = sys.argv[1:]
    changes = {"data.root": data, "loss.supervised": True, "unused_parameters": True}
    config = override(PRESETS["published"](), changes, parse_assignments(settings))
    outcome = train(Swapped, config, folder)

    recipe = Swapped(config)
    network = recipe.build_model()
    network.load_state_dict(recipe.read_weights(outcome.weights))
    print(evaluate(Stereo(weights=network), data, split="val").mean)
