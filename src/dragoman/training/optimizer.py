"""Muon (Jordan et al. 2024) for the layers' matrices, and AdamW for the rest."""

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dragoman.nn.hardware import DTYPES
from dragoman.training.settings import TrainingSettings
from dragoman.training.workers import Gradients, Workers

_MUON_MOMENTUM = 0.95
_ADAM_BETAS, _ADAM_EPSILON = (0.9, 0.98), 1e-9
_LEAST_SCALE = 1e-3  # or a tensor of zeros could never move
_QUINTICS = [(3.4445, -4.7750, 2.0315)] * 5


def orthogonalized(matrices: Tensor) -> Tensor:
    """`matrices` [count, rows, columns] with their singular values pushed to about 1 (Newton-Schulz)."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    if x.dtype == torch.bfloat16 or x.shape[2] < 2 * x.shape[1]:
        for quintic in _QUINTICS:
            x = _factor(x @ x.mT, quintic) @ x
        return x
    # Every factor is a polynomial in the Gram matrix, so a wide matrix can wait outside the loop while
    # the factors are multiplied up. That squares the rounding error, which only fp32 can afford.
    gram = x @ x.mT
    product = factor = _factor(gram, _QUINTICS[0])
    for quintic in _QUINTICS[1:]:
        gram = factor @ gram @ factor
        factor = _factor(gram, quintic)
        product = factor @ product
    return product @ x


def _factor(gram: Tensor, quintic: tuple[float, float, float]) -> Tensor:
    a, b, c = quintic
    factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    return factor


@dataclass
class _Group:
    """Parameters that one worker updates together."""

    parameters: list[Tensor]
    learning_rate: float
    weight_decay: float
    relative: bool

    def __post_init__(self) -> None:
        self.moments = {"mean": torch.stack([torch.zeros_like(weight) for weight in self.parameters])}

    def update(self, gradients: Tensor, rate: float, step: int) -> None:
        """`gradients` is [parameters, ...], and `rate` the share of the peak learning rate."""
        size = rate * self.learning_rate
        directions = self.direction(gradients, step).mul_(-size)
        if self.relative:
            norms = torch.stack(torch._foreach_norm(self.parameters))
            scales = (norms / directions[0].numel() ** 0.5).clamp(min=_LEAST_SCALE)
            directions.flatten(1).mul_(scales[:, None])
        if self.weight_decay:
            torch._foreach_mul_(self.parameters, 1 - size * self.weight_decay)
        torch._foreach_add_(self.parameters, directions.unbind())

    def direction(self, gradients: Tensor, step: int) -> Tensor:
        raise NotImplementedError


@dataclass
class _Muon(_Group):
    dtype: torch.dtype

    def direction(self, gradients: Tensor, step: int) -> Tensor:
        mean = self.moments["mean"].lerp_(gradients, 1 - _MUON_MOMENTUM)
        nesterov = gradients.lerp_(mean, _MUON_MOMENTUM)
        _, rows, columns = gradients.shape
        # Written over the gradients, whose layout is the parameters' own.
        return gradients.copy_(orthogonalized(nesterov.to(self.dtype))).mul_(max(1, rows / columns) ** 0.5)


class _AdamW(_Group):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.moments["square"] = torch.zeros_like(self.moments["mean"])

    def direction(self, gradients: Tensor, step: int) -> Tensor:
        first, second = _ADAM_BETAS
        mean = self.moments["mean"].lerp_(gradients, 1 - first)
        square = self.moments["square"].lerp_(gradients.square_(), 1 - second)
        spread = torch.sqrt(square, out=gradients).add_(_ADAM_EPSILON)
        return torch.div(mean, spread, out=gradients).mul_((1 - second**step) ** 0.5 / (1 - first**step))


class Optimizer:
    """Parameters of one shape and kind are stacked and updated at once, a stack to a worker."""

    def __init__(self, network: nn.Module, settings: TrainingSettings, workers: Workers) -> None:
        self._workers = workers
        self._names: dict[Tensor, str] = {
            weight: name for name, weight in network.named_parameters() if weight.requires_grad
        }
        in_layers = {module.weight for module in network.modules() if isinstance(module, nn.Linear)}
        stacks: defaultdict[tuple[bool, torch.Size], list[Tensor]] = defaultdict(list)
        for weight in self._names:
            stacks[weight in in_layers, weight.shape].append(weight)

        self._groups: list[_Group] = []
        for (in_layer, shape), stack in stacks.items():
            rate = settings.learning_rate if in_layer else settings.embedding_learning_rate
            decay = settings.weight_decay if len(shape) > 1 else 0.0
            for share in (stack[worker :: workers.count] for worker in range(min(workers.count, len(stack)))):
                if in_layer and settings.optimizer == "muon":
                    self._groups.append(_Muon(share, rate, decay, settings.relative_rates, DTYPES[settings.precision]))
                else:
                    self._groups.append(_AdamW(share, rate, decay, settings.relative_rates))
        # The longest jobs go first, so that the workers finish together.
        self._groups.sort(key=lambda group: -group.moments["mean"].numel())

    def step(self, terms: list[Gradients], rate: float, step: int) -> None:
        """Descend the sum of `terms`, at the share `rate` of the peak rates. Steps count from 1."""

        @torch.no_grad()
        def update(group: _Group) -> None:
            gradients = torch.stack([terms[0][weight] for weight in group.parameters])
            for term in terms[1:]:
                torch._foreach_add_(gradients.unbind(), [term[weight] for weight in group.parameters])
            group.update(gradients, rate, step)

        list(self._workers.map(update, self._groups))

    def state(self) -> dict[str, Tensor]:
        """The live moments by name: reading them saves the state, and writing to them restores it."""
        return {
            f"{kind}.{self._names[weight]}": moment
            for group in self._groups
            for kind, moments in group.moments.items()
            for weight, moment in zip(group.parameters, moments, strict=True)
        }
