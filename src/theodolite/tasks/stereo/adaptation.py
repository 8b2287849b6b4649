"""Tune a network to a few pairs in seconds, with no ground truth and no run folder.

CRD-Fusion learns from its self-supervised loss. That loss pulls towards the raw map, which the
default network has already improved on, so the default learns from its own consensus instead.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from theodolite.core.console import progress_bar
from theodolite.tasks.stereo.config import published_kitti
from theodolite.tasks.stereo.crd_fusion.loss import self_supervised_loss
from theodolite.tasks.stereo.crd_fusion.network import CrdFusion
from theodolite.tasks.stereo.data.augment import reframe, training_sample
from theodolite.tasks.stereo.loading import Network
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.running import batch_of_one, crd_fusion_inputs
from theodolite.tasks.stereo.selector.consensus import make_labels, with_labels
from theodolite.tasks.stereo.selector.loss import selector_loss
from theodolite.tasks.stereo.selector.network import Selector
from theodolite.training.config import OptimizerConfig
from theodolite.training.optim import build_optimizer

STEPS, MORE_STEPS = 40, 20
"""For the first pair, and for each further one."""
CROP = 160, 320
SELECTOR = OptimizerConfig(name="muon", lr=4e-4, betas=(0.8, 0.99))
CRD_FUSION = OptimizerConfig(name="adam", lr=2e-4)

Lesson = Callable[[np.random.Generator], dict[str, Tensor]]
"""The terms of the loss on a random crop of one pair."""


def adapt(network: Network, pairs: Sequence[Pair], steps: int | None = None) -> None:
    """Change the weights in place, in evaluation mode: batch norm is frozen."""
    steps = steps or STEPS + MORE_STEPS * (len(pairs) - 1)
    config = SELECTOR if isinstance(network, Selector) else CRD_FUSION
    optimizer = build_optimizer([{"params": list(network.parameters())}], config)
    rng = np.random.default_rng(0)
    with progress_bar() as bar, torch.enable_grad(), ExitStack() as stack:
        if isinstance(network, Selector):  # On crops this small, more threads mostly wait.
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(max(1, torch.get_num_threads() // 3))
        lessons = [
            _for_selector(network, pair)
            if isinstance(network, Selector)
            else _for_crd_fusion(network, pair)
            for pair in bar.track(pairs, description="labelling")
        ]
        for step in bar.track(range(steps), description="adapting"):
            share = min((step + 1) / 3, 1, 2 * (1 - step / steps))
            optimizer.param_groups[0]["lr"] = share * config.lr
            torch.stack([*lessons[step % len(lessons)](rng).values()]).sum().backward()
            if torch.nn.utils.clip_grad_norm_(network.parameters(), 1).isfinite():
                optimizer.step()
            optimizer.zero_grad()


def _for_selector(network: Selector, pair: Pair) -> Lesson:
    pair = with_labels(pair, make_labels(network, pair))

    def lesson(rng: np.random.Generator) -> dict[str, Tensor]:
        batch = batch_of_one(training_sample(reframe(pair, CROP, rng), rng), network)
        terms = selector_loss(network(batch), batch["truth"])
        del terms["certainty"]  # By its own labels, a network is right more often than it is.
        return terms

    return lesson


def _for_crd_fusion(network: CrdFusion, pair: Pair) -> Lesson:
    whole = crd_fusion_inputs(network, pair.left, pair.right, pair.raw)
    weights = replace(published_kitti().loss, occ_detection=not network.config.baseline)

    def lesson(rng: np.random.Generator) -> dict[str, Tensor]:
        top, first = rng.integers(np.maximum(np.subtract(whole["raw"].shape[2:], CROP), 0) + 1)
        crop = np.s_[..., top : top + CROP[0], first : first + CROP[1]]
        inputs = {name: values[crop] for name, values in whole.items()}
        return self_supervised_loss(
            network(**inputs), inputs, weights, disparities=network.config.disparities
        )

    return lesson
