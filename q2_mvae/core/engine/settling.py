"""Step each sample until it stops moving, whatever the other samples do."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .blocks import BlockedTable, Blocks

TOLERANCE = 2e-3  # of the first axis's spread, for a sample's last step. A tenth of it is left.
MAX_STEPS = 100  # most samples need under ten
_RECUT_SHARE = 0.8  # cutting new blocks pays once a fifth of the rows have stopped

# From blocks of samples, their values and their rows in the table: the change in the values, and
# then anything else that should be kept from a sample's last step.
StepFunction = Callable[[Blocks, Tensor, Tensor], tuple[Tensor, ...]]


class Settled(NamedTuple):
    values: Tensor
    at_rest: Tensor  # false for a sample that was still moving when the steps ran out
    reports: list[Tensor]


def settle(
    table: BlockedTable, start: Tensor, scales: Tensor, step: StepFunction, tolerance: float
) -> Settled:
    """`scales` say how much a change in each column matters."""
    compute, blocks, values = table.compute.alone(), table.by_sample, start.clone()
    weights = scales / scales.max().clamp(min=1e-30)
    rows = torch.arange(len(values), device=compute.device)
    moving = torch.ones_like(rows, dtype=torch.bool)
    length, before = torch.ones_like(values[:, :1]), torch.zeros_like(values)
    reports: list[Tensor] = []
    for _ in range(MAX_STEPS):
        change, *latest = step(blocks, values[rows], rows)
        reports = reports or latest
        for report, part in zip(reports, latest, strict=True):
            report[rows[moving]] = part[moving]
        weighted = change * weights
        undoes_half_the_last_step = (weighted * before).sum(1) < -(before**2).sum(1) / 2
        length[undoes_half_the_last_step] /= 2
        values[rows] += change * length * moving[:, None]
        moving &= (weighted * length).norm(dim=1) > tolerance
        before, remaining = weighted, int(moving.sum())
        if not remaining:
            break
        if remaining < _RECUT_SHARE * len(rows):
            rows, length, before, moving = (part[moving] for part in (rows, length, before, moving))
            blocks = Blocks(table.counts[rows.cpu().numpy()], compute, values.shape[1])
    at_rest = torch.ones_like(values[:, 0], dtype=torch.bool)
    at_rest[rows] = ~moving
    return Settled(values, at_rest, reports)
