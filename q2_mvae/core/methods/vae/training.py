"""What the paper's two objectives share: the weights, their start and their learning rates.

Priors on the parameters are flat.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Block
from q2_mvae.core.engine.compute import Compute, to_array
from q2_mvae.core.engine.minibatch import Problem, Schedule, Tensors
from q2_mvae.core.engine.network import Network, deepen, rate_share
from q2_mvae.core.engine.operators import Subspace
from q2_mvae.core.methods.job import Job
from q2_mvae.core.methods.point_estimates import FINE_TUNING_PACE, train_network
from q2_mvae.core.model import Layer

# The rates and the schedule were chosen on simulations of rank 10.
_DECODER_RATE = 0.1
_ENCODER_RATE = 0.2  # relative to the size of its first weights
_HIDDEN_RATE = 0.005
_SCHEDULE = Schedule(tolerance=0.03, window_steps=40, rate_cuts=(1.0, 0.2, 0.02))
_DAMPED_DIRECTIONS = 20  # beyond the rank
_START_LOG_SPREAD = -3  # small, so that the first draws of z stay near the encoder's mean
LEAST_NOISE = 1e-4  # σ² = 0 is an infinite peak of the Gaussian's density
_FIRST_WEIGHT = "encoder.0.weight"


class Basis(NamedTuple):
    """Both act on the first axis, which runs over the features."""

    origin: Callable[[Tensor], Tensor]  # what the log-ratios are taken against
    for_encoder: Callable[[Tensor], Tensor]  # makes the first weights see only those log-ratios
    constraints: int  # how many fewer dimensions than features it has


# Isotropic noise makes every orthonormal basis the same, so ILR needs only centring, and no tree.
BASES = {
    "ilr": Basis(lambda w: w.mean(0), lambda w: w - w.mean(0), 1),
    "alr": Basis(lambda w: w[-1].clone(), lambda w: torch.cat([w[:-1], -w[:-1].sum(0)[None]]), 1),
    "log": Basis(lambda w: 0 * w[0], lambda w: w, 0),
}


class Vae(NamedTuple):
    intercept: Tensor  # μ
    loadings: Tensor  # W
    spread: Tensor  # D, the variance of z about the encoder's output
    noise: Tensor  # σ²

    @classmethod
    def among(cls, weights: Tensors) -> "Vae":
        return cls(**{name: weights[name] for name in cls._fields})


class TrainedVae(NamedTuple):
    vae: Vae
    encoder: Network
    factors: Tensor
    converged: bool


# The loss summed over a block, from the model, the block, its z and its rows in the table.
Loss = Callable[[Vae, Block, Tensor, Tensor], Tensor]


def expected_counts(logits: Tensor, reads: Tensor, compute: Compute) -> Tensor:
    return torch.softmax(logits, 1, out=compute.scratch("expected", *logits.shape)).mul_(reads)


def train_vae(
    job: Job, loss: Loss, pace: float, each_epoch: Callable[[], None] = lambda: None
) -> TrainedVae:
    """`pace` multiplies the learning rates."""
    assert job.rank
    logs, basis, activation = job.log_table, BASES[job.settings.basis], job.method.activation
    centre = logs.feature_means()
    subspace = Subspace(
        logs, job.rank + _DAMPED_DIRECTIONS, job.generator, clr=basis.constraints > 0
    )
    leading = subspace.improve(4).loadings
    start = _start(job, centre, leading[:, : job.rank])

    # The input's leading directions would set a learning rate too low for the rest. Damp them.
    sizes = leading.norm(dim=0) + 1e-6
    directions = leading / sizes
    damped = directions * (1 - sizes[-1] / sizes)

    def assemble(tensors: Tensors) -> Tensors:
        intercept, loadings = tensors["intercept"], tensors["loadings"]
        learned = tensors[_FIRST_WEIGHT] - start[_FIRST_WEIGHT]
        first = tensors[_FIRST_WEIGHT] - damped @ (directions.T @ learned)
        return {
            **Network.among(tensors, "encoder", activation).tensors("encoder"),
            _FIRST_WEIGHT: _by_column(basis.for_encoder(first)),
            "intercept": intercept - basis.origin(intercept),
            "loadings": _by_column(loadings - basis.origin(loadings)),
            "spread": tensors["log_spread"].exp(),
            "noise": tensors["log_noise"].exp() + LEAST_NOISE,
        }

    def block_loss(weights: Tensors, block: Block, rows: Tensor) -> Tensor:
        encoder = Network.among(weights, "encoder", activation)
        inputs = block.dense(job.method.log(block.values)).sub_(centre)
        return loss(Vae.among(weights), block, encoder(inputs), rows)

    problem = Problem(start, _rates(job, start, pace), assemble, block_loss, each_epoch)
    feature_axes = {"intercept": 0, "loadings": 0, _FIRST_WEIGHT: 0}
    weights, converged = train_network(job, problem, _SCHEDULE, feature_axes)
    encoder = Network.among(weights, "encoder", activation).shifted(-centre)
    return TrainedVae(Vae.among(weights), encoder, encoder.of_table(logs), converged)


def _rates(job: Job, start: Tensors, pace: float) -> dict[str, float]:
    share = rate_share(start["loadings"].shape[1])
    pace *= FINE_TUNING_PACE if job.pretrained else 1
    linear_pace = pace * math.sqrt(share)
    return dict.fromkeys(start, pace * share * _HIDDEN_RATE) | {
        "intercept": linear_pace * _DECODER_RATE,
        "loadings": linear_pace * _DECODER_RATE,
        "log_spread": _DECODER_RATE,
        "log_noise": _DECODER_RATE,
        _FIRST_WEIGHT: linear_pace * _ENCODER_RATE * float(start[_FIRST_WEIGHT].std()),
    }


def _by_column(weights: Tensor) -> Tensor:
    """Laid out so that autograd takes their gradient in the order that suits `blocks.product`."""
    return weights.T.contiguous().T


def _start(job: Job, centre: Tensor, loadings: Tensor) -> Tensors:
    """The leading directions of the logged table, or a pretrained model."""
    compute, activation, log_noise = job.compute, job.method.activation, torch.zeros_like(centre[0])
    if job.pretrained:
        old = job.pretrained.parameters
        intercept, loadings = map(compute.tensor, (old.intercept, old.loadings))
        encoder = Network.load(old.encoder, activation, compute).shifted(centre)
        log_noise += math.log(old.noise.mean())
    else:
        weight = to_array(loadings / ((loadings**2).sum(0) + 1e-3))
        layers = deepen(Layer(weight, 0 * weight[0]), job.settings.encoder_depth)
        intercept, encoder = centre, Network.load(layers, activation, compute)
    return {
        "intercept": intercept,
        "loadings": loadings,
        "log_spread": torch.full_like(loadings[0], _START_LOG_SPREAD),
        "log_noise": log_noise,
        **encoder.tensors("encoder"),
    }
