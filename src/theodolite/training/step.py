"""One training step: the forward and backward passes, and the update of the weights."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from math import isfinite
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import load_exactly
from theodolite.training.config import GroupConfig
from theodolite.training.distributed import DistributedContext, saved_buffer_names
from theodolite.training.loading import to_device
from theodolite.training.optim import Schedule
from theodolite.training.recipe import Progress, Recipe
from theodolite.training.stages import Stage

_HYPERPARAMETERS = ("lr", "betas", "eps", "weight_decay")


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """The result of training on one batch. It is the same on all ranks."""

    losses: dict[str, float]
    gradient_norm: float
    """The norm before clipping."""
    lrs: dict[str, float]
    applied: bool
    overflowed: bool
    """Whether the update was skipped only because the dynamic loss scale was too high."""
    flags: list[bool]
    """For each of the caller's flags, whether it was set on any rank."""


class TrainStep:
    """Trains a model on a batch. It owns one stage's optimiser, loss scaler and EMA weights."""

    def __init__(self, stage: Stage, model: nn.Module, ranks: DistributedContext, length: int):
        config = self.config = stage.recipe.config
        self.recipe, self.spans, self.model, self.ranks = stage.recipe, stage.spans, model, ranks
        self.optimizer = self.recipe.build_optimizer(_parameter_groups(self.recipe, model))
        self.groups = {
            group["name"]: config.optimizer.groups.get(group["name"], GroupConfig())
            for group in self.optimizer.param_groups
        }
        self.schedules = {
            name: Schedule(group.schedule or config.schedule, self.spans, length)
            for name, group in self.groups.items()
        }
        self.scaler = torch.amp.GradScaler(
            ranks.device.type,
            init_scale=config.loss_scale or 2.0**16,
            enabled=config.loss_scale is not None or config.precision == "float16",
        )
        self.ema = copy.deepcopy(model).requires_grad_(False) if config.ema_decay else None
        self.eval_model = model if self.ema is None else self.ema
        """The model that is validated and saved."""
        self._parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        self._buffer_names = saved_buffer_names(model)
        self._ddp: DistributedDataParallel | None = None

    @contextmanager
    def data_parallel(self) -> Iterator[None]:
        """Average the gradients over the ranks, for the steps taken inside this context."""
        if self.ranks.world_size > 1:
            self._ddp = DistributedDataParallel(
                self.model,
                find_unused_parameters=self.config.unused_parameters,
                broadcast_buffers=bool(self._buffer_names),
            )
        try:
            yield
        finally:
            # The wrapper must not be the last owner of the process group. It would join gloo's
            # threads while it holds the GIL, which they need in order to finish: a deadlock.
            self._ddp = None

    def __call__(self, micro_batches: list, progress: Progress, flags: list[bool]) -> StepResult:
        """Update the weights, unless the gradient or any rank's loss is not finite.

        `flags` are reduced together with the losses, so that a step synchronises only once.
        """
        config, device = self.config, self.ranks.device
        lrs = self._set_lrs(progress.step)
        buffers = {name: self.model.get_buffer(name).clone() for name in self._buffer_names}
        terms = self._backward(micro_batches, progress)
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([p.grad for p in self._parameters if p.grad is not None])

        names = sorted(terms)
        report = torch.stack([norm.to(device), *(terms[name] for name in names)])
        report = torch.cat([report, torch.tensor(flags, device=device)])
        gradient_norm, *values = self.ranks.all_reduce_mean(report).tolist()
        losses = dict(zip(names, values, strict=False))
        loss_is_finite = all(map(isfinite, losses.values()))

        if applied := loss_is_finite and isfinite(gradient_norm):
            if config.optimizer.clip is not None:
                nn.utils.clip_grads_with_norm_(self._parameters, config.optimizer.clip, norm)
            self.optimizer.step()
            self._update_ema(progress.step)
        else:
            for name, before in buffers.items():
                self.model.get_buffer(name).copy_(before)
        overflowed = (
            not applied and loss_is_finite and not config.loss_scale and self.scaler.get_scale() > 1
        )
        self.scaler.update(config.loss_scale and float(config.loss_scale))
        self.optimizer.zero_grad()
        return StepResult(
            losses=losses,
            gradient_norm=gradient_norm,
            lrs=lrs,
            applied=applied,
            overflowed=overflowed,
            flags=[value > 0 for value in values[len(names) :]],
        )

    def state_dict(self) -> dict[str, Any]:
        """Return the tensors and plain values that a checkpoint stores."""
        return {
            "model": self.model.state_dict(),
            "average": None if self.ema is None else self.ema.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "optimizer_layout": self._layout(),
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any], source: object) -> None:
        """Restore all but the model's weights. Hyperparameters keep their configured values."""
        if state["optimizer_layout"] != self._layout():
            raise TheodoliteError(
                f"{source} was made with another optimiser or other trainable parameters "
                f"({state['optimizer_layout']}, now {self._layout()}). Start a new run with --init."
            )
        configured = self.optimizer.param_groups
        self.optimizer.load_state_dict(state["optimizer"])  # It makes a new list of groups.
        for group, settings in zip(self.optimizer.param_groups, configured, strict=True):
            group.update({key: settings[key] for key in _HYPERPARAMETERS if key in settings})
        if state["scaler"] and self.config.loss_scale is None:
            self.scaler.load_state_dict(state["scaler"])
        if self.ema is not None and state["average"] is not None:
            load_exactly(self.ema, state["average"], source)

    def _layout(self) -> str:
        sizes = (f"{g['name']}: {len(g['params'])} tensors" for g in self.optimizer.param_groups)
        return f"{type(self.optimizer).__name__} over {', '.join(sizes)}"

    def _set_lrs(self, step: int) -> dict[str, float]:
        for group in self.optimizer.param_groups:
            name = group["name"]
            schedule, settings = self.schedules[name], self.groups[name]
            lr = self.recipe.rate(name, min(step, schedule.length - 1), schedule.length)
            if lr is None:
                lr = self.config.optimizer.lr * schedule.factor(step)
                if (beta1 := schedule.beta1(step)) is not None and "betas" in group:
                    group["betas"] = beta1, *group["betas"][1:]
            delayed = step < self.spans.steps(settings.delay)
            group["lr"] = 0.0 if delayed else lr * settings.multiplier
        return {group["name"]: group["lr"] for group in self.optimizer.param_groups}

    def _backward(self, micro_batches: list, progress: Progress) -> dict[str, Tensor]:
        """Accumulate the batch's gradient, and return this rank's mean of each loss term."""
        device, dtype = self.ranks.device, getattr(torch, self.config.precision)
        means: dict[str, Tensor] = {}
        for number, batch in enumerate(micro_batches, start=1):
            is_last = number == len(micro_batches)
            with self._ddp.no_sync() if self._ddp and not is_last else nullcontext():
                with (
                    nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)
                ):
                    batch = to_device(batch, device)
                    loss = self.recipe.loss(self._ddp or self.model, batch, progress)
                named = {"loss": loss} if isinstance(loss, Tensor) else loss
                terms = {name: term.float() / len(micro_batches) for name, term in named.items()}
                self.scaler.scale(torch.stack(list(terms.values())).sum()).backward()
            means = {name: term.detach() + means.get(name, 0) for name, term in terms.items()}
        return means

    @torch.no_grad()
    def _update_ema(self, step: int) -> None:
        if self.ema is None:
            return
        # The decay starts low, so that the average forgets the initial random weights.
        decay = min(self.config.ema_decay, (step + 1) / (step + 10))
        for mean, weight in zip(self.ema.parameters(), self.model.parameters(), strict=True):
            mean.lerp_(weight, 1 - decay)
        for name in self._buffer_names:
            self.ema.get_buffer(name).copy_(self.model.get_buffer(name))


def _parameter_groups(recipe: Recipe[Any], model: nn.Module) -> list[dict[str, Any]]:
    """Convert the recipe's groups to PyTorch's form. Each parameter must be in exactly one."""
    groups = {
        name: {"name": name, "params": [p for p in parameters if p.requires_grad]}
        for name, parameters in recipe.parameter_groups(model).items()
    }
    for name, settings in recipe.config.optimizer.groups.items():
        if name not in groups:
            raise TheodoliteError(
                f"there is no parameter group optimizer.groups.{name}; "
                f"this model has {', '.join(groups)}."
            )
        if settings.weight_decay is not None:
            groups[name]["weight_decay"] = settings.weight_decay
    uses = Counter(id(parameter) for group in groups.values() for parameter in group["params"])
    for name, parameter in model.named_parameters():
        if parameter.requires_grad and uses[id(parameter)] != 1:
            raise TheodoliteError(
                f"the parameter {name} is in {uses[id(parameter)]} groups; "
                "the recipe must put it in exactly one."
            )
    if not uses:
        raise TheodoliteError("the model has no trainable parameters.")
    return [group for group in groups.values() if group["params"]]
