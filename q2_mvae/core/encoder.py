"""Teach an encoder to predict positions that were found by Newton steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from .blocks import Block, BlockedTable
from .compute import to_array
from .job import Job
from .minibatch import Schedule, Trainable, centre_first, train
from .model import Layer, Parameters
from .monitor import Monitor
from .network import deepen, fold_centring, forward, rate_share, to_layers, to_tensors
from .operators import elementwise, orthonormal
from .simulation import draw_counts

_KRYLOV_COLUMNS = 60
_RIDGE = 0.25  # times the input's total variance per sample
_SAMPLES_FOR_DEPTH = 5000
_MAX_DRAWN_ENTRIES = 5 * 10**7
_FIRST_RATE = 0.005  # relative to the size of its weights
_RATE = 0.02
_SCHEDULE = Schedule(0.02)


def regress_encoder(job: Job, parameters: Parameters, factors: np.ndarray) -> list[Layer]:
    settings = job.settings
    if settings.encoder_depth == 1:
        return [_ridge_regression(job, job.compute.tensor(factors))]
    job, targets = _with_drawn_samples(job, parameters, factors)
    weights = job.compute.tensor(parameters.scales / max(np.linalg.norm(parameters.scales), 1e-30))
    centre = job.log_table.feature_means()
    start = to_tensors(deepen(_ridge_regression(job, targets), settings.encoder_depth), job.compute)
    start[1] += centre @ start[0]

    def block_loss(layers: Sequence[Tensor], block: Block, rows: Tensor) -> Tensor:
        predicted = forward(block.dense(block.values.log1p()) - centre, layers, settings)
        return ((predicted - targets[rows]) * weights).square().sum()

    rates = [_FIRST_RATE * float(start[0].std())]
    rates += [_RATE * rate_share(parameters.rank)] * (len(start) - 1)
    job = replace(job, monitor=Monitor(settings.max_epochs))
    layers = train([*map(Trainable, start, rates)], centre_first, block_loss, job, _SCHEDULE)
    return fold_centring(layers, centre)


def _with_drawn_samples(
    job: Job, parameters: Parameters, factors: np.ndarray
) -> tuple[Job, Tensor]:
    """Add samples drawn from the model, since a deep encoder would learn a small table by heart."""
    table, (n, d) = job.table, job.table.counts.shape
    extra = min(_SAMPLES_FOR_DEPTH - n, _MAX_DRAWN_ENTRIES // d)
    if extra > 0:
        rows, depth_rows = job.generator.integers(n, size=(2, extra))
        drawn = factors[rows] + 0.2 * job.generator.normal(size=(extra, parameters.rank))
        inputs = np.hstack([drawn, to_array(job.covariates)[rows]])
        depths = np.ceil(to_array(table.reads)[depth_rows]).astype(np.int64)
        counts = draw_counts(parameters, inputs, depths, job.generator, job.compute.n_threads)
        table = BlockedTable(sp.vstack([table.counts, counts], format="csr"), job.compute)
        factors = np.vstack([factors, drawn])
    return replace(job, table=table), job.compute.tensor(factors)


def _ridge_regression(job: Job, factors: Tensor) -> Layer:
    """Ridge regression within a block Krylov space, at two products with the table per block."""
    table, logs = job.table, job.log_table
    squares = elementwise(table, lambda values: values.log1p().square()).feature_means()
    ridge = _RIDGE * (squares - logs.feature_means() ** 2).sum().abs() / table.n_samples + 1e-6
    centre = table.mean(factors)
    target = residual = factors - centre
    basis, scores = factors.new_zeros(table.n_features, 0), factors[:, :0]
    for _ in range(int(np.clip(_KRYLOV_COLUMNS // factors.shape[1], 2, 10))):
        directions = logs.transposed_times(residual)
        directions = directions - directions.mean(0)
        directions = orthonormal(directions - basis @ (basis.T @ directions))
        directions -= directions.mean(0)
        basis = torch.cat([basis, directions], 1)
        scores = torch.cat([scores, logs.times(directions)], 1)
        means = table.mean(scores)
        gram = table.moment(scores - means, scores - means)
        gram.diagonal().add_(ridge)
        weights = torch.linalg.solve(gram, table.moment(scores - means, target)).float()
        residual = target - (scores - means) @ weights
    return to_layers([basis @ weights, centre - means @ weights])[0]
