"""Muon (Jordan et al. 2024) for the layers' matrices, and AdamW for the rest."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import torch
from torch import Tensor, nn

from dragoman.nn.hardware import DTYPES
from dragoman.training.settings import TrainingSettings
from dragoman.training.workers import Gradients, WorkerPool

_MUON_MOMENTUM = 0.95
_ADAM_BETAS = (0.9, 0.98)
_ADAM_EPSILON = 1e-9
_MIN_SCALE = 1e-3  # or a tensor of zeros could never move
_NEWTON_SCHULZ_COEFFICIENTS = [(3.4445, -4.7750, 2.0315)] * 5


def orthogonalized(matrices: Tensor) -> Tensor:
    """Return `matrices` [count, rows, columns] with their singular values near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    if x.dtype == torch.bfloat16 or x.shape[2] < 2 * x.shape[1]:
        for coefficients in _NEWTON_SCHULZ_COEFFICIENTS:
            x = _newton_schulz_factor(x @ x.mT, coefficients) @ x
        return x
    # Every factor is a polynomial in the Gram matrix, so a wide matrix can wait outside the loop while
    # the factors are multiplied up. That squares the rounding error, which only fp32 can afford.
    gram = x @ x.mT
    factor = _newton_schulz_factor(gram, _NEWTON_SCHULZ_COEFFICIENTS[0])
    product = factor
    for coefficients in _NEWTON_SCHULZ_COEFFICIENTS[1:]:
        gram = factor @ gram @ factor
        factor = _newton_schulz_factor(gram, coefficients)
        product = factor @ product
    return product @ x


def _newton_schulz_factor(gram: Tensor, coefficients: tuple[float, float, float]) -> Tensor:
    """Return a I + b G + c G^2 for each Gram matrix G."""
    a, b, c = coefficients
    factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    return factor


@dataclass
class _ParameterGroup:
    """Parameters of one shape, which one worker thread updates together."""

    moment_names: ClassVar[tuple[str, ...]]
    """The names of the optimiser's running averages, as a checkpoint has them."""

    parameters: list[Tensor]
    learning_rate: float
    weight_decay: float
    relative_rates: bool

    def __post_init__(self) -> None:
        self.moments = {
            name: torch.stack([torch.zeros_like(weight) for weight in self.parameters]) for name in self.moment_names
        }

    def update(self, partial_gradients: list[Gradients], lr_scale: float, step: int) -> None:
        """Take a step down the sum of `partial_gradients`, at `lr_scale` times the peak learning rate."""
        raise NotImplementedError

    def _rate_scales(self) -> list[float]:
        """Return each parameter's learning rate, as a multiple of the group's."""
        if not self.relative_rates:
            return [1.0] * len(self.parameters)
        norms = torch.stack(torch._foreach_norm(self.parameters))
        return (norms / self.parameters[0].numel() ** 0.5).clamp(min=_MIN_SCALE).tolist()


@dataclass
class _Muon(_ParameterGroup):
    """Muon, which orthogonalises the Nesterov momentum of each matrix."""

    moment_names = ("mean",)

    dtype: torch.dtype

    def update(self, partial_gradients: list[Gradients], lr_scale: float, step: int) -> None:
        first, *others = partial_gradients
        gradients = torch.stack([first[weight] for weight in self.parameters])
        for other in others:
            torch._foreach_add_(gradients.unbind(), [other[weight] for weight in self.parameters])
        momentum = self.moments["mean"].lerp_(gradients, 1 - _MUON_MOMENTUM)
        nesterov = gradients.lerp_(momentum, _MUON_MOMENTUM)
        # Written over the gradients, whose layout is the parameters' own.
        updates = gradients.copy_(orthogonalized(nesterov.to(self.dtype))).unbind()
        _, rows, columns = gradients.shape
        step_size = lr_scale * self.learning_rate
        factor = -step_size * max(1, rows / columns) ** 0.5
        torch._foreach_mul_(updates, [factor * scale for scale in self._rate_scales()])
        if self.weight_decay:
            torch._foreach_mul_(self.parameters, 1 - step_size * self.weight_decay)
        torch._foreach_add_(self.parameters, updates)


class _AdamW(_ParameterGroup):
    """Adam with decoupled weight decay (Loshchilov and Hutter 2019), fused into one pass over each parameter."""

    moment_names = ("mean", "square")

    def update(self, partial_gradients: list[Gradients], lr_scale: float, step: int) -> None:
        beta1, beta2 = _ADAM_BETAS
        steps = [self.parameters[0].new_tensor(step, dtype=torch.float32)]
        for weight, scale, mean, square in zip(
            self.parameters, self._rate_scales(), *self.moments.values(), strict=True
        ):
            gradient = reduce(torch.add, (gradients[weight] for gradients in partial_gradients)).contiguous()
            torch._fused_adamw_(
                *([weight], [gradient], [mean], [square], [], steps),
                lr=lr_scale * self.learning_rate * scale,
                beta1=beta1,
                beta2=beta2,
                weight_decay=self.weight_decay / scale,
                eps=_ADAM_EPSILON,
                amsgrad=False,
                maximize=False,
            )


class Optimizer:
    """The optimiser of a network. It stacks parameters of one shape and kind, and gives each stack to a thread."""

    def __init__(self, network: nn.Module, settings: TrainingSettings, workers: WorkerPool) -> None:
        self._workers = workers
        self._names: dict[Tensor, str] = {
            weight: name for name, weight in network.named_parameters() if weight.requires_grad
        }
        linear_weights = {module.weight for module in network.modules() if isinstance(module, nn.Linear)}
        stacks: defaultdict[tuple[bool, torch.Size], list[Tensor]] = defaultdict(list)
        for weight in self._names:
            stacks[weight in linear_weights, weight.shape].append(weight)

        self._groups: list[_ParameterGroup] = []
        for (is_linear, shape), stack in stacks.items():
            rate = settings.learning_rate if is_linear else settings.embedding_learning_rate
            decay = settings.weight_decay if len(shape) > 1 else 0.0
            for worker in range(min(workers.count, len(stack))):
                shard = stack[worker :: workers.count]
                if is_linear and settings.optimizer == "muon":
                    self._groups.append(_Muon(shard, rate, decay, settings.relative_rates, DTYPES[settings.precision]))
                else:
                    self._groups.append(_AdamW(shard, rate, decay, settings.relative_rates))
        # The longest jobs go first, so that the workers finish together.
        self._groups.sort(key=lambda group: -group.moments["mean"].numel())

    def step(self, partial_gradients: list[Gradients], lr_scale: float, step: int) -> None:
        """Descend the sum of `partial_gradients`, at `lr_scale` times the peak learning rates. Steps count from 1."""

        @torch.no_grad()
        def update(group: _ParameterGroup) -> None:
            group.update(partial_gradients, lr_scale, step)

        list(self._workers.map(update, self._groups))

    def state(self) -> dict[str, Tensor]:
        """Return the live moments by name. Reading them saves the state, and writing to them restores it."""
        return {
            f"{moment_name}.{self._names[weight]}": moment
            for group in self._groups
            for moment_name, moments in group.moments.items()
            for weight, moment in zip(group.parameters, moments, strict=True)
        }
