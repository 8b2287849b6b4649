"""Tune a network to a few pairs in seconds, with no ground truth and no run folder.

CRD-Fusion learns from its self-supervised loss. That loss pulls towards the raw map, which is
worse than the default network's output. So the default learns from pseudo-labels instead.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.console import progress_bar
from theodolite.tasks.stereo.config import published_kitti
from theodolite.tasks.stereo.crd_fusion.loss import self_supervised_loss
from theodolite.tasks.stereo.crd_fusion.runner import CrdFusionRunner, pair_inputs
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.selector.augment import random_crop, training_sample
from theodolite.tasks.stereo.selector.consensus import pseudo_labels, with_labels
from theodolite.tasks.stereo.selector.loss import selector_loss
from theodolite.tasks.stereo.selector.network import Selector
from theodolite.tasks.stereo.selector.runner import SelectorRunner
from theodolite.training.config import OptimizerConfig
from theodolite.training.optim import build_optimizer

STEPS, MORE_STEPS = 40, 20
"""The default number of updates for the first pair, and for each further pair."""
CROP = 160, 320
SELECTOR = OptimizerConfig(name="muon", lr=4e-4, betas=(0.8, 0.99))
CRD_FUSION = OptimizerConfig(name="adam", lr=2e-4)

CropLoss = Callable[[np.random.Generator], dict[str, Tensor]]
"""Computes the terms of the loss on a random crop of one pair."""


def adapt(
    network: nn.Module,
    runner: SelectorRunner | CrdFusionRunner,
    pairs: Sequence[Pair],
    steps: int | None,
) -> None:
    """Change the weights in place. The network stays in evaluation mode: batch norm is frozen."""
    if isinstance(network, Selector):  # It learns at every pixel, so it must predict there too.
        network.config = replace(network.config, edges_only=False)
    steps = steps or STEPS + MORE_STEPS * (len(pairs) - 1)
    config = SELECTOR if isinstance(runner, SelectorRunner) else CRD_FUSION
    optimizer = build_optimizer([{"params": list(network.parameters())}], config)
    rng = np.random.default_rng(0)
    with progress_bar() as bar, torch.enable_grad(), ExitStack() as stack:
        if isinstance(runner, SelectorRunner):  # On crops this small, more threads mostly wait.
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(max(1, torch.get_num_threads() // 3))
        losses = [
            _selector_loss(network, runner, pair)
            if isinstance(runner, SelectorRunner)
            else _crd_fusion_loss(network, runner, pair)
            for pair in bar.track(pairs, description="labelling")
        ]
        for step in bar.track(range(steps), description="adapting"):
            lr_factor = min((step + 1) / 3, 1, 2 * (1 - step / steps))
            optimizer.param_groups[0]["lr"] = lr_factor * config.lr
            torch.stack([*losses[step % len(losses)](rng).values()]).sum().backward()
            if torch.nn.utils.clip_grad_norm_(network.parameters(), 1).isfinite():
                optimizer.step()
            optimizer.zero_grad()


def batch_of_one(arrays: dict[str, np.ndarray], network: nn.Module) -> dict[str, Tensor]:
    """Convert one sample's arrays to a batch on the network's device."""
    device = next(network.parameters()).device
    return {name: torch.from_numpy(array)[None].to(device) for name, array in arrays.items()}


def _selector_loss(network: nn.Module, runner: SelectorRunner, pair: Pair) -> CropLoss:
    pair = with_labels(pair, pseudo_labels(runner, pair))

    def loss(rng: np.random.Generator) -> dict[str, Tensor]:
        batch = batch_of_one(training_sample(random_crop(pair, CROP, rng), rng), network)
        terms = selector_loss(network(batch), batch["truth"])
        del terms["certainty"]  # Its own labels would make the network overconfident.
        return terms

    return loss


def _crd_fusion_loss(network: nn.Module, runner: CrdFusionRunner, pair: Pair) -> CropLoss:
    config = runner.config
    whole = batch_of_one(pair_inputs(pair, config), network)
    terms = replace(published_kitti().loss, occ_detection=not config.baseline)

    def loss(rng: np.random.Generator) -> dict[str, Tensor]:
        top, left = rng.integers(np.maximum(np.subtract(whole["raw"].shape[2:], CROP), 0) + 1)
        crop = np.s_[..., top : top + CROP[0], left : left + CROP[1]]
        batch = {name: values[crop] for name, values in whole.items()}
        return self_supervised_loss(network(**batch), batch, terms, disparities=config.disparities)

    return loss
