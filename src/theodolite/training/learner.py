"""One update of the weights, and everything that must be saved to make the next."""

import copy
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from math import isfinite
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import load_exactly
from theodolite.training.config import GroupConfig
from theodolite.training.distributed import World, saved_buffer_names
from theodolite.training.loading import to_device
from theodolite.training.recipe import Progress, Recipe
from theodolite.training.optim import Schedule, SpanConverter

_CONFIGURED = ("lr", "betas", "eps", "weight_decay")


@dataclass(frozen=True, kw_only=True)
class Update:
    """What one batch did. All ranks hold the same."""

    terms: dict[str, float]
    gradient_norm: float
    """Before clipping."""
    rates: dict[str, float]
    applied: bool
    rescaled: bool
    """It was skipped only because a dynamic loss scale was too high."""
    flags: list[bool]
    """Whether any rank raised each of the caller's flags."""


class Learner:
    """The model, optimiser, loss scale and weight average of one stage."""

    def __init__(
        self, recipe: Recipe[Any], model: nn.Module, world: World, clock: SpanConverter, length: int
    ) -> None:
        config = recipe.config
        self.recipe, self.model, self.world, self.clock = recipe, model, world, clock
        self.optimizer = recipe.build_optimizer(_parameter_groups(recipe, model))
        self.groups = {
            group["name"]: config.optimizer.groups.get(group["name"], GroupConfig())
            for group in self.optimizer.param_groups
        }
        self.schedules = {
            name: Schedule(group.schedule or config.schedule, clock, length)
            for name, group in self.groups.items()
        }
        self.scaler = torch.amp.GradScaler(
            world.device.type,
            init_scale=config.loss_scale or 2.0**16,
            enabled=config.loss_scale is not None or config.precision == "float16",
        )
        self.average = copy.deepcopy(model).requires_grad_(False) if config.ema_decay else None
        self._parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        self._buffer_names = saved_buffer_names(model)
        self._replica = model
        if world.size > 1:
            self._replica = DistributedDataParallel(
                model,
                find_unused_parameters=config.unused_parameters,
                broadcast_buffers=bool(self._buffer_names),
            )

    @property
    def published(self) -> nn.Module:
        """The model that is scored and saved: the average, if one is kept."""
        return self.model if self.average is None else self.average

    @property
    def _buffers(self) -> list[Tensor]:
        return [self.model.get_buffer(name) for name in self._buffer_names]

    def update(self, passes: list[Any], progress: Progress, flags: list[bool]) -> Update:
        """Learn from one batch, unless some rank's loss or the gradient is not finite.

        `flags` ride along on the one exchange between ranks, and the one read from the device.
        """
        config = self.recipe.config
        rates = self._set_rates(progress.step)
        buffers = [buffer.clone() for buffer in self._buffers]
        terms = self._backward(passes, progress)
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([p.grad for p in self._parameters if p.grad is not None])

        names, device = sorted(terms), self.world.device
        report = torch.stack([norm.to(device), *(terms[name] for name in names)])
        report = torch.cat([report, torch.tensor(flags, device=device)])
        gradient_norm, *values = self.world.mean(report).tolist()
        losses = dict(zip(names, values, strict=False))
        loss_is_finite = all(map(isfinite, losses.values()))

        applied = loss_is_finite and isfinite(gradient_norm)
        if applied:
            if config.optimizer.clip is not None:
                nn.utils.clip_grads_with_norm_(self._parameters, config.optimizer.clip, norm)
            self.optimizer.step()
            self._update_average(progress.step)
        else:
            for buffer, before in zip(self._buffers, buffers, strict=True):
                buffer.copy_(before)
        rescaled = (
            not applied and loss_is_finite and not config.loss_scale and self.scaler.get_scale() > 1
        )
        self.scaler.update(config.loss_scale and float(config.loss_scale))
        self.optimizer.zero_grad()
        return Update(
            terms=losses,
            gradient_norm=gradient_norm,
            rates=rates,
            applied=applied,
            rescaled=rescaled,
            flags=[value > 0 for value in values[len(names) :]],
        )

    def state(self) -> dict[str, Any]:
        """Tensors and plain values, which `restore` takes."""
        return {
            "model": self.model.state_dict(),
            "average": None if self.average is None else self.average.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "optimizer_layout": self._layout(),
            "scaler": self.scaler.state_dict(),
        }

    def restore(self, state: Mapping[str, Any], source: object) -> None:
        """Go on from a `state`, under today's settings. The model has its weights already."""
        if state["optimizer_layout"] != self._layout():
            raise TheodoliteError(
                f"{source} was made with another optimiser or other trainable parameters "
                f"({state['optimizer_layout']}, now {self._layout()}). Start a new run with --init."
            )
        groups = self.optimizer.param_groups
        configured = [{key: group[key] for key in _CONFIGURED if key in group} for group in groups]
        self.optimizer.load_state_dict(state["optimizer"])
        for group, settings in zip(self.optimizer.param_groups, configured, strict=True):
            group.update(settings)
        if state["scaler"] and self.recipe.config.loss_scale is None:
            self.scaler.load_state_dict(state["scaler"])
        if self.average is not None and state["average"] is not None:
            load_exactly(self.average, state["average"], source)

    def _layout(self) -> str:
        sizes = (f"{g['name']}: {len(g['params'])} tensors" for g in self.optimizer.param_groups)
        return f"{type(self.optimizer).__name__} over {', '.join(sizes)}"

    def _set_rates(self, step: int) -> dict[str, float]:
        for group in self.optimizer.param_groups:
            name = group["name"]
            schedule, settings = self.schedules[name], self.groups[name]
            rate = self.recipe.rate(name, min(step, schedule.length - 1), schedule.length)
            if rate is None:
                rate = self.recipe.config.optimizer.lr * schedule.factor(step)
                if (beta1 := schedule.beta1(step)) is not None and "betas" in group:
                    group["betas"] = beta1, *group["betas"][1:]
            waiting = step < self.clock.steps(settings.delay)
            group["lr"] = 0.0 if waiting else rate * settings.multiplier
        return {group["name"]: group["lr"] for group in self.optimizer.param_groups}

    def _backward(self, passes: list[Any], progress: Progress) -> dict[str, Tensor]:
        """Gather the gradient of the batch, and return this rank's mean of each loss term."""
        precision, device = self.recipe.config.precision, self.world.device
        means: dict[str, Tensor] = {}
        for number, batch in enumerate(passes, start=1):
            replica, last = self._replica, number == len(passes)
            exchanges = last or not isinstance(replica, DistributedDataParallel)
            with nullcontext() if exchanges else replica.no_sync():  # type: ignore[operator]
                mixed = precision != "float32"
                with (
                    torch.autocast(device.type, getattr(torch, precision))
                    if mixed
                    else nullcontext()
                ):
                    loss = self.recipe.loss(replica, to_device(batch, device), progress)
                named = {"loss": loss} if isinstance(loss, Tensor) else loss
                terms = {name: term.float() / len(passes) for name, term in named.items()}
                self.scaler.scale(torch.stack(list(terms.values())).sum()).backward()
            means = {name: term.detach() + means.get(name, 0) for name, term in terms.items()}
        return means

    @torch.no_grad()
    def _update_average(self, step: int) -> None:
        if self.average is None:
            return
        # The decay starts low, so that the average forgets the first, random weights.
        decay = min(self.recipe.config.ema_decay, (step + 1) / (step + 10))
        for mean, weight in zip(self.average.parameters(), self.model.parameters(), strict=True):
            mean.lerp_(weight, 1 - decay)
        for name in self._buffer_names:
            self.average.get_buffer(name).copy_(self.model.get_buffer(name))


def _parameter_groups(recipe: Recipe[Any], model: nn.Module) -> list[dict[str, Any]]:
    """The recipe's groups for PyTorch, after checking that they cover the model exactly."""
    settings = recipe.config.optimizer.groups
    named = {
        name: [parameter for parameter in parameters if parameter.requires_grad]
        for name, parameters in recipe.parameter_groups(model).items()
    }
    if unknown := sorted(settings.keys() - named.keys()):
        raise TheodoliteError(
            f"there is no parameter group optimizer.groups.{unknown[0]}; "
            f"this model has {', '.join(named)}."
        )
    uses = Counter(id(parameter) for parameters in named.values() for parameter in parameters)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad and uses[id(parameter)] != 1:
            raise TheodoliteError(
                f"the parameter {name} is in {uses[id(parameter)]} groups; "
                "the recipe must put it in exactly one."
            )
    if not uses:
        raise TheodoliteError("the model has no trainable parameters.")
    groups = []
    for name, parameters in named.items():
        decay = settings.get(name, GroupConfig()).weight_decay
        if parameters:
            own_decay = {} if decay is None else {"weight_decay": decay}
            groups.append({"name": name, "params": parameters, **own_decay})
    return groups
