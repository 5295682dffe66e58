"""Teach an encoder to predict positions that were found by Newton steps."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Block, BlockedTable
from q2_mvae.core.engine.compute import to_array
from q2_mvae.core.engine.minibatch import Problem, Schedule, Tensors, centre_encoder, train
from q2_mvae.core.engine.monitor import Monitor
from q2_mvae.core.engine.network import Network, deepen, rate_share
from q2_mvae.core.engine.operators import elementwise, orthonormal
from q2_mvae.core.model import Layer, Parameters
from q2_mvae.core.simulation import draw_counts

from .job import Job

_KRYLOV_COLUMNS = 60  # the encoder is only a first guess, so it gets a few products' worth of time
_RIDGE = 0.25  # times the input's total variance per sample
_SAMPLES_FOR_DEPTH = 5000  # a deep encoder would learn fewer by heart
_MAX_DRAWN_ENTRIES = 5 * 10**7  # drawing more would take longer than the fit
_JITTER = 0.2  # of a drawn sample's z about a training sample's
_FIRST_RATE = 0.005  # relative to the size of its weights
_RATE = 0.02
_SCHEDULE = Schedule(tolerance=0.02)


def regress_encoder(job: Job, parameters: Parameters, factors: np.ndarray) -> list[Layer]:
    depth, activation, compute = job.settings.encoder_depth, job.method.activation, job.compute
    if depth == 1:
        return [ridge_regression(job, compute.tensor(factors))]
    job, targets = _with_drawn_samples(job, parameters, factors)
    importance = compute.tensor(parameters.scales / max(np.linalg.norm(parameters.scales), 1e-30))
    centre = job.log_table.feature_means()
    layers = deepen(ridge_regression(job, targets), depth)
    start = Network.load(layers, activation, compute).shifted(centre).tensors("encoder")

    def block_loss(weights: Tensors, block: Block, rows: Tensor) -> Tensor:
        encoder = Network.among(weights, "encoder", activation)
        predicted = encoder(block.dense(job.method.log(block.values)) - centre)
        return ((predicted - targets[rows]) * importance).square().sum()

    rates = dict.fromkeys(start, _RATE * rate_share(parameters.rank))
    rates["encoder.0.weight"] = _FIRST_RATE * float(start["encoder.0.weight"].std())
    problem = Problem(start, rates, centre_encoder, block_loss)
    trained = train(problem, _SCHEDULE, job.table, Monitor(job.settings.max_epochs), job.generator)
    encoder = Network.among(centre_encoder(trained.tensors), "encoder", activation)
    return encoder.shifted(-centre).saved()


def _with_drawn_samples(
    job: Job, parameters: Parameters, factors: np.ndarray
) -> tuple[Job, Tensor]:
    """Add samples drawn from the model, since a deep encoder would learn a small table by heart."""
    table, (n, d) = job.table, job.table.counts.shape
    extra = min(_SAMPLES_FOR_DEPTH - n, _MAX_DRAWN_ENTRIES // d)
    if extra > 0:
        rows, depth_rows = job.generator.integers(n, size=(2, extra))
        drawn = factors[rows] + _JITTER * job.generator.normal(size=(extra, parameters.rank))
        inputs = np.hstack([drawn, to_array(job.covariates)[rows]])
        depths = np.ceil(to_array(table.reads)[depth_rows]).astype(np.int64)
        counts = draw_counts(parameters, inputs, depths, job.generator, job.compute.n_threads)
        table = BlockedTable(sp.vstack([table.counts, counts], format="csr"), job.compute)
        factors = np.vstack([factors, drawn])
    return replace(job, table=table), job.compute.tensor(factors)


def ridge_regression(job: Job, factors: Tensor) -> Layer:
    """Ridge regression within a block Krylov space, at two products with the table per block."""
    table, logs = job.table, job.log_table
    squares = elementwise(table, lambda values: job.method.log(values).square()).feature_means()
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
    return Layer(to_array(basis @ weights), to_array(centre - means @ weights))
