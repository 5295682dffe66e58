"""Adam on mini-batches, for the models that are networks."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .blocks import Block, BlockedTable, Blocks
from .monitor import Monitor

_BATCH_SIZES = (250, 1000)  # smaller ones are mostly Python's overhead; larger, too few steps
_BLOCK_RANK = 40  # keeps blocks about 128 rows tall, as if for a product of this rank
_WARM_UP_STEPS = 20  # until Adam's estimate of the gradient's size can be trusted
_MOMENTUM, _MEMORY = 0.97, 0.99  # Adam's β₁ and β₂, for fits of hundreds of steps
_MAX_GRADIENT = 1e15  # its square must stay within float32

Tensors = Mapping[str, Tensor]
# The model's weights, from the tensors that are trained. All blocks of a batch share this work.
Assemble = Callable[[Tensors], Tensors]
# The loss summed over a block, given the weights, the block and its samples' rows in the table.
BlockLoss = Callable[[Tensors, Block, Tensor], Tensor]


class Schedule(NamedTuple):
    tolerance: float
    window_steps: int = 60  # an epoch's loss is too noisy to judge on its own when epochs are short
    rate_cuts: tuple[float, ...] = (1.0, 0.3, 0.08)


class Problem(NamedTuple):
    start: Tensors
    rates: Mapping[str, float]
    assemble: Assemble
    block_loss: BlockLoss
    each_epoch: Callable[[], None] = lambda: None


class Trained(NamedTuple):
    tensors: Tensors  # like the start, so not yet assembled
    converged: bool


def with_gradient(value: Tensor, inputs: Tensor, gradient: Tensor) -> Tensor:
    """A loss whose gradient is already known, which spares autograd the block-sized arrays."""
    linear = inputs.reshape(-1) @ gradient.reshape(-1)
    return value + (linear - linear.detach())


def centre_encoder(tensors: Tensors) -> Tensors:
    """A first layer whose weights sum to zero sees only log-ratios."""
    first = tensors["encoder.0.weight"]
    return {**tensors, "encoder.0.weight": first - first.mean(0)}


class _Adam:
    """The tensors are views of one vector, so a step is a few calls however many there are.

    torch.optim's first step imports torch's compiler, which took 1.2 s: ten small fits.
    """

    def __init__(self, start: Tensors, rates: Mapping[str, float]) -> None:
        self._flat = torch.cat([tensor.flatten() for tensor in start.values()])
        self._rates = torch.cat(
            [torch.full_like(start[key], rates[key]).flatten() for key in start]
        )
        self._mean, self._square = torch.zeros_like(self._flat), torch.zeros_like(self._flat)
        self._steps = 0
        parts = self._flat.split([tensor.numel() for tensor in start.values()])
        self.tensors = {
            name: part.view(start[name].shape).detach().requires_grad_()
            for name, part in zip(start, parts, strict=True)
        }

    def step(self, gradient: Tensor, rate_cut: float) -> None:
        self._steps += 1
        gradient.clamp_(-_MAX_GRADIENT, _MAX_GRADIENT)
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(gradient.mul_(gradient), 1 - _MEMORY)
        length = rate_cut * min(self._steps / _WARM_UP_STEPS, 1) / (1 - _MOMENTUM**self._steps)
        scale = (self._square / (1 - _MEMORY**self._steps)).add_(1e-16).rsqrt_().mul_(self._rates)
        self._flat.addcmul_(self._mean, scale, value=-length)

    def result(self, converged: bool) -> Trained:
        return Trained({name: tensor.detach() for name, tensor in self.tensors.items()}, converged)


def train(
    problem: Problem,
    schedule: Schedule,
    table: BlockedTable,
    monitor: Monitor,
    generator: np.random.Generator,
) -> Trained:
    """The learning rate is cut whenever the loss stops falling, and the fit ends at the last cut.

    It has converged unless the loss has by then risen above its best.
    """
    adam, batches = _Adam(problem.start, problem.rates), _batches(table, generator)
    window = math.ceil(schedule.window_steps / len(batches))
    for rate_cut in schedule.rate_cuts:
        monitor.next_stage()
        while monitor.gain(window) > schedule.tolerance:
            if monitor.exhausted:
                return adam.result(converged=False)
            problem.each_epoch()
            losses = []
            for index in generator.permutation(len(batches)):
                loss, gradient = batch_gradient(adam.tensors, problem, *batches[index])
                losses.append(loss)
                adam.step(gradient, rate_cut)
            monitor.record(float(torch.stack(losses).double().sum()) / table.n_samples)
    return adam.result(converged=not monitor.has_risen(window, schedule.tolerance))


def _batches(table: BlockedTable, generator: np.random.Generator) -> list[tuple[Blocks, Tensor]]:
    """The samples, dealt once into batches, each with its rows in the table."""
    compute, n_samples = table.compute, table.n_samples
    size = min(max(n_samples // 10, _BATCH_SIZES[0]), _BATCH_SIZES[1])
    dealt = np.array_split(generator.permutation(n_samples), math.ceil(n_samples / size))
    return [
        (
            Blocks(table.counts[rows], compute, _BLOCK_RANK, 1 / len(dealt)),
            compute.tensor(rows, torch.int64),
        )
        for rows in dealt
    ]


def batch_gradient(
    tensors: Tensors, problem: Problem, blocks: Blocks, rows: Tensor
) -> tuple[Tensor, Tensor]:
    """A batch's loss and flat gradient. Blocks are differentiated only as far as the weights."""
    with torch.enable_grad():
        weights = problem.assemble(tensors)
    leaves = {name: weight.detach().requires_grad_() for name, weight in weights.items()}

    def loss_and_gradients(block: Block) -> list[Tensor]:
        with torch.enable_grad():
            loss = problem.block_loss(leaves, block, rows[block.rows])
        slopes = torch.autograd.grad(loss, [*leaves.values()], materialize_grads=True)
        return [loss.detach(), *slopes]

    loss, *slopes = reduce(
        lambda total, more: [*map(torch.add, total, more)], blocks.each(loss_and_gradients)
    )
    gradients = torch.autograd.grad(
        [*weights.values()], [*tensors.values()], slopes, materialize_grads=True
    )
    return loss, torch.cat([gradient.flatten() for gradient in gradients])
