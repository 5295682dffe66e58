"""`clr-ae` and `coda-ae`: an encoder of two hidden layers and a decoder of one."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Block
from q2_mvae.core.engine.compute import to_array
from q2_mvae.core.engine.minibatch import Problem, Schedule, Tensors, centre_encoder, with_gradient
from q2_mvae.core.engine.network import Dense, Network
from q2_mvae.core.methods.job import Draft, Job
from q2_mvae.core.methods.point_estimates import (
    FINE_TUNING_PACE,
    clr,
    point_parameters,
    train_network,
)

from .losses import Loss, Target

_HIDDEN = 100  # as in the authors' code
_INPUT_NOISE = 0.1  # the same
_NOISE_WINDOWS = 2**16  # so many that two samples of a batch seldom share one
# These reach a lower loss than the authors' schedule does, in a third of its time.
_RATE = 8e-3
_SCHEDULE = Schedule(tolerance=4e-3)
# A sum over d inputs moves as d if they move together, and as √d if not. Real tables lie between.
_WIDE_INPUT_POWER = 0.75


def fit_autoencoder(job: Job, loss_name: str, tether: float) -> Draft:
    loss, activation = Loss(loss_name, tether), job.method.activation
    n_features = job.table.n_features
    centre = job.log_table.feature_means()
    centre -= centre.mean()

    # Each sample's input noise is a window on one long draw, which is far cheaper than its own.
    noise = job.compute.normal(job.generator, n_features + _NOISE_WINDOWS).mul_(_INPUT_NOISE)
    windows = torch.zeros_like(job.table.reads, dtype=torch.int64)

    def redraw() -> None:
        windows.copy_(torch.from_numpy(job.generator.integers(_NOISE_WINDOWS, size=len(windows))))

    def block_loss(weights: Tensors, block: Block, rows: Tensor) -> Tensor:
        c = clr(block)
        inputs = noise.unfold(0, n_features, 1).index_select(0, windows[rows]).add_(c).sub_(centre)
        factors = Network.among(weights, "encoder", activation)(inputs)
        y = Network.among(weights, "decoder", activation)(factors)
        y = y - y.mean(1, keepdim=True)
        terms = loss(y.detach() - c, Target(c))
        return with_gradient(terms.loss.sum(), y, terms.slope.neg_())

    encoder, decoder = _start(job, centre)
    start = encoder.tensors("encoder") | decoder.tensors("decoder")
    rates = dict.fromkeys(start, _RATE * (FINE_TUNING_PACE if job.pretrained else 1))
    rates["encoder.0.weight"] *= min(_HIDDEN / n_features, 1) ** _WIDE_INPUT_POWER
    problem = Problem(start, rates, centre_encoder, block_loss, redraw)
    feature_axes = {"encoder.0.weight": 0, "decoder.1.weight": 1, "decoder.1.bias": 0}
    weights, converged = train_network(job, problem, _SCHEDULE, feature_axes)

    encoder = Network.among(weights, "encoder", activation).shifted(-centre)
    hidden, output = Network.among(weights, "decoder", activation).layers
    centred_output = Dense(*(part - part.mean(-1, keepdim=True) for part in output))
    decoder = Network([hidden, centred_output], activation)
    factors = encoder.of_table(job.log_table)
    intercept, loadings = _first_order(job, decoder, factors)
    parameters = point_parameters(job, intercept, loadings, factors, encoder, decoder)
    return Draft(parameters, to_array(factors), converged, spread=np.zeros(parameters.rank))


def _first_order(job: Job, decoder: Network, factors: Tensor) -> tuple[Tensor, Tensor]:
    """The least-squares linear map from z to the decoder's output, over the training samples.

    For Gaussian z this is the mean Jacobian. Unlike it, it also spans the gaps between clusters.
    """
    table, (first, output) = job.table, decoder.layers
    hidden = torch.nn.functional.elu(torch.addmm(first.bias, factors, first.weight))
    centred = factors - table.mean(factors)
    inverse = torch.linalg.pinv(table.moment(centred, centred), rtol=1e-8, hermitian=True)
    slopes = (inverse @ table.moment(centred, hidden - table.mean(hidden))).float() @ output.weight
    return table.mean(hidden) @ output.weight + output.bias - table.mean(factors) @ slopes, slopes.T


def _start(job: Job, centre: Tensor) -> tuple[Network, Network]:
    assert job.rank
    activation, compute = job.method.activation, job.compute
    if job.pretrained:
        old = job.pretrained.parameters
        encoder = Network.load(old.encoder, activation, compute).shifted(centre)
        return encoder, Network.load(old.decoder, activation, compute)

    def random_layers(*widths: int) -> list[Dense]:
        """With the variance that torch.nn.Linear starts from."""
        weights = [
            compute.normal(job.generator, inputs, outputs) / (3 * inputs) ** 0.5
            for inputs, outputs in pairwise(widths)
        ]
        return [Dense(weight, torch.zeros_like(weight[0])) for weight in weights]

    encoder = Network(random_layers(len(centre), _HIDDEN, _HIDDEN, job.rank), activation)
    hidden, output = random_layers(job.rank, _HIDDEN, len(centre))
    with_spread_bends = hidden._replace(bias=compute.normal(job.generator, _HIDDEN) / 2)
    near_the_mean = Dense(output.weight / 10, centre)
    return encoder, Network([with_spread_bends, near_the_mean], activation)
