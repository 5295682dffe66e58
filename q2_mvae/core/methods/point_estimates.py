"""What the methods with no posterior share: Adam's training, and stand-ins for the variances."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Block
from q2_mvae.core.engine.compute import to_array
from q2_mvae.core.engine.minibatch import Problem, Schedule, Tensors, train
from q2_mvae.core.engine.network import Decoder, Network
from q2_mvae.core.model import Parameters

from .job import Job

FINE_TUNING_PACE = 0.1  # of the learning rates, so that a network keeps most of what it knew


def clr(block: Block) -> Tensor:
    """The centred logs of a block in which zeros stand for ones."""
    logs = block.dense(block.values.log())
    return logs.sub_(logs.mean(1, keepdim=True))


def train_network(
    job: Job, problem: Problem, schedule: Schedule, feature_axes: Mapping[str, int]
) -> tuple[Tensors, bool]:
    """The assembled weights, and whether the fit converged.

    A fine-tuned network would forget, so it is averaged with the old one, by their samples. The
    weights of new features, along `feature_axes`, have nothing to be averaged with.
    """
    tensors, converged = train(problem, schedule, job.table, job.monitor, job.generator)
    if job.pretrained:
        old_share = job.pretrained.n_samples / (job.pretrained.n_samples + job.table.n_samples)
        by_feature = old_share * job.compute.tensor(job.pretrained.known[:, 0])
        for name, tensor in tensors.items():
            if (axis := feature_axes.get(name)) is None:
                tensor.lerp_(problem.start[name], old_share)
            else:
                tensor.movedim(axis, -1).lerp_(problem.start[name].movedim(axis, -1), by_feature)
    return problem.assemble(tensors), converged


def point_parameters(
    job: Job,
    intercept: Tensor,
    loadings: Tensor,
    factors: Tensor,
    encoder: Network | None = None,
    decoder: Network | None = None,
    noise: float | None = None,
) -> Parameters:
    """Unless `noise` is given, σ² is the variance of the residuals."""
    n_features, rank = loadings.shape
    parameters = Parameters(
        intercept=to_array(intercept),
        axes=to_array(loadings),
        scales=np.ones(rank),
        effects=np.zeros((n_features, 0)),
        variances=np.zeros((n_features, 1 + rank)),
        noise=np.zeros(n_features),
        encoder=encoder.saved() if encoder else [],
        decoder=decoder.saved() if decoder else [],
    )
    if noise is None:
        noise = _residual_variance(job, parameters, factors)
    return replace(parameters, noise=np.full(n_features, noise))


def with_stand_in_variances(parameters: Parameters, prevalence: np.ndarray) -> Parameters:
    """Each sample that holds a feature counts as one reading of its coefficients.

    Without these, rare features would pass for proportional.
    """
    readings = np.repeat(1.0 + prevalence[:, None], 1 + parameters.rank, 1)
    return replace(parameters, variances=parameters.noise[:, None] / readings)


def _residual_variance(job: Job, parameters: Parameters, factors: Tensor) -> float:
    """Of the log-ratios: among all parts if zeros are replaced, or else among those seen."""
    decoder = Decoder(parameters, job.method.activation, factors, job.covariates, job.compute)

    def sums(block: Block) -> tuple[Tensor, Tensor]:
        residuals = clr(block) - decoder(block.rows)
        used = block.dense() > 0 if job.method.models_reads else torch.ones_like(residuals)
        count = used.sum(1, keepdim=True)
        residuals -= (residuals * used).sum(1, keepdim=True) / count
        return (residuals * used).square().sum(1), count[:, 0] - 1

    squares, count = (part.double().sum() for part in job.table.by_sample.join(sums))
    return max(float(squares / count.clamp(min=1)), 1e-12)
