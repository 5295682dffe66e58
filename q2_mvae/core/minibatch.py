"""Adam on mini-batches, for the models that are networks."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .blocks import Block, Blocks
from .job import Job

_BATCH_SIZES = (250, 1000)
_BLOCK_RANK = 40  # keeps blocks about 128 rows tall, as if for a product of this rank
_WARM_UP_STEPS = 20
_MOMENTUM, _MEMORY = 0.97, 0.99

# The model's weights, from the tensors that are trained. All blocks of a batch share this work.
Assemble = Callable[[Sequence[Tensor]], list[Tensor]]
# The loss summed over a block, given the weights, the block and its samples' rows in the table.
BlockLoss = Callable[[Sequence[Tensor], Block, Tensor], Tensor]


class Schedule(NamedTuple):
    tolerance: float
    window_steps: int = 60  # an epoch's loss is too noisy to judge on its own when epochs are short
    rate_cuts: tuple[float, ...] = (1.0, 0.3, 0.08)


class Trainable(NamedTuple):
    start: Tensor
    rate: float
    feature_axis: int | None = None


def with_gradient(value: Tensor, inputs: Tensor, gradient: Tensor) -> Tensor:
    """A loss whose gradient is already known, which spares autograd the block-sized arrays."""
    linear = inputs.reshape(-1) @ gradient.reshape(-1)
    return value + (linear - linear.detach())


def centre_first(tensors: Sequence[Tensor]) -> list[Tensor]:
    """A first layer whose weights sum to zero sees only log-ratios."""
    return [tensors[0] - tensors[0].mean(0), *tensors[1:]]


def train(
    trainables: list[Trainable],
    assemble: Assemble,
    block_loss: BlockLoss,
    job: Job,
    schedule: Schedule,
    each_epoch: Callable[[], None] = lambda: None,
) -> list[Tensor]:
    """Return the trained weights.

    The learning rate is cut whenever the loss stalls, and the fit has converged at the last stall.
    The tensors are views of one vector, so a step is a few calls however many there are. That is
    faster than torch.optim, whose import alone takes longer than a small fit.
    """
    monitor, compute, n_samples = job.monitor, job.compute, job.table.n_samples
    flat = torch.cat([item.start.flatten() for item in trainables])
    rates = torch.cat([torch.full_like(item.start, item.rate).flatten() for item in trainables])
    tensors = [
        part.view(item.start.shape).detach().requires_grad_()
        for part, item in zip(
            flat.split([t.start.numel() for t in trainables]), trainables, strict=True
        )
    ]
    batch_size = min(max(n_samples // 10, _BATCH_SIZES[0]), _BATCH_SIZES[1])
    shuffled = np.array_split(
        job.generator.permutation(n_samples), math.ceil(n_samples / batch_size)
    )
    batches = [
        (
            Blocks(job.table.counts[rows], compute, _BLOCK_RANK, 1 / len(shuffled)),
            compute.tensor(rows, torch.int64),
        )
        for rows in shuffled
    ]
    window = math.ceil(schedule.window_steps / len(batches))

    mean, square, steps = torch.zeros_like(flat), torch.zeros_like(flat), 0
    for cut in schedule.rate_cuts:
        monitor.next_stage()
        while monitor.gain(window) > schedule.tolerance:
            if monitor.exhausted:
                return assemble(_finished(tensors, trainables, job))
            each_epoch()
            losses = []
            for index in job.generator.permutation(len(batches)):
                loss, gradient = batch_gradient(tensors, assemble, block_loss, *batches[index])
                losses.append(loss)
                steps += 1
                gradient.clamp_(-1e15, 1e15)  # its square must stay finite
                mean.lerp_(gradient, 1 - _MOMENTUM)
                square.lerp_(gradient.mul_(gradient), 1 - _MEMORY)
                length = cut * min(steps / _WARM_UP_STEPS, 1) / (1 - _MOMENTUM**steps)
                scale = (square / (1 - _MEMORY**steps)).add_(1e-16).rsqrt_().mul_(rates)
                flat.addcmul_(mean, scale, value=-length)
            monitor.record(float(torch.stack(losses).double().sum()) / n_samples)
    monitor.converged = True
    return assemble(_finished(tensors, trainables, job))


def batch_gradient(
    tensors: list[Tensor], assemble: Assemble, block_loss: BlockLoss, blocks: Blocks, rows: Tensor
) -> tuple[Tensor, Tensor]:
    """A batch's loss and flat gradient. Blocks are differentiated only as far as the weights."""
    with torch.enable_grad():
        weights = assemble(tensors)
    leaves = [weight.detach().requires_grad_() for weight in weights]

    def loss_and_gradients(block: Block) -> list[Tensor]:
        with torch.enable_grad():
            loss = block_loss(leaves, block, rows[block.rows])
        return [loss.detach(), *torch.autograd.grad(loss, leaves, materialize_grads=True)]

    loss, *slopes = reduce(
        lambda total, more: [*map(torch.add, total, more)], blocks.each(loss_and_gradients)
    )
    gradients = torch.autograd.grad(weights, tensors, slopes, materialize_grads=True)
    return loss, torch.cat([gradient.flatten() for gradient in gradients])


def _finished(tensors: list[Tensor], trainables: list[Trainable], job: Job) -> list[Tensor]:
    """A fine-tuned network would forget, so average it with the old one, by their samples.

    The weights of new features have nothing to be averaged with.
    """
    trained = [tensor.detach() for tensor in tensors]
    if not job.pretrained:
        return trained
    old_share = job.pretrained.n_samples / (job.pretrained.n_samples + job.table.n_samples)
    by_feature = old_share * job.compute.tensor(job.pretrained.known[:, 0])
    for tensor, (start, _, axis) in zip(trained, trainables, strict=True):
        if axis is None:
            tensor.lerp_(start, old_share)
        else:
            tensor.movedim(axis, -1).lerp_(start.movedim(axis, -1), by_feature)
    return trained
