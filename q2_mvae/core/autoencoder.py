"""`clr-ae` and `coda-ae`: an encoder of two hidden layers and a decoder of one, with ELU."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from .blocks import Block
from .coda_loss import LOSSES
from .job import Draft, Job
from .minibatch import Schedule, Trainable, centre_first, train, with_gradient
from .network import encode, fold_centring, forward, to_layers, to_tensors
from .pointwise import clr, point_draft

_HIDDEN = 100
_INPUT_NOISE = 0.1
_NOISE_WINDOWS = 2**16
_ENCODER_TENSORS = 6
_RATE = 8e-3
_FINE_TUNING_SHARE = 0.1
_SCHEDULE = Schedule(4e-3)


def fit_autoencoder(job: Job) -> Draft:
    loss, settings, n_features = LOSSES[job.settings.kind], job.settings, job.table.n_features
    centre = job.log_table.feature_means()
    centre -= centre.mean()

    # The authors' input noise. Each sample takes a window on one long draw, which is far cheaper.
    windows = job.compute.normal(job.generator, n_features + _NOISE_WINDOWS).mul_(_INPUT_NOISE)
    chosen = torch.zeros_like(job.table.reads, dtype=torch.int64)

    def redraw() -> None:
        chosen.copy_(torch.from_numpy(job.generator.integers(_NOISE_WINDOWS, size=len(chosen))))

    def block_loss(tensors: Sequence[Tensor], block: Block, rows: Tensor) -> Tensor:
        c = clr(block)
        inputs = windows.unfold(0, n_features, 1).index_select(0, chosen[rows]).add_(c).sub_(centre)
        factors = forward(inputs, tensors[:_ENCODER_TENSORS], settings)
        y = forward(factors, tensors[_ENCODER_TENSORS:], settings)
        y = y - y.mean(1, keepdim=True)
        terms = loss(y.detach(), c)
        return with_gradient(terms.loss.sum(), y, terms.slope.neg_())

    start = _start(job, centre)
    rate = _RATE * (_FINE_TUNING_SHARE if job.pretrained else 1)
    rates = [rate * min(_HIDDEN / n_features, 1) ** 0.75] + [rate] * (len(start) - 1)
    feature_axes = [0] + [None] * (len(start) - 3) + [1, 0]
    trainables = [*map(Trainable, start, rates, feature_axes)]
    trained = train(trainables, centre_first, block_loss, job, _SCHEDULE, redraw)

    # Fold the centring of the output into the last layer.
    trained[-2:] = [part - part.mean(-1, keepdim=True) for part in trained[-2:]]
    encoder, decoder = fold_centring(trained[:_ENCODER_TENSORS], centre), trained[_ENCODER_TENSORS:]
    factors = encode(job.log_table, encoder, settings)
    intercept, loadings = _first_order(job, decoder, factors)
    return point_draft(job, intercept, loadings, factors, encoder, to_layers(decoder), spread=0)


def _first_order(job: Job, decoder: list[Tensor], factors: Tensor) -> tuple[Tensor, Tensor]:
    """The least-squares linear map from z to the decoder's output, over the training samples.

    For Gaussian z this is the mean Jacobian. Unlike it, it also spans the gaps between clusters.
    """
    table, (weight, bias, output_weight, output_bias) = job.table, decoder
    hidden = torch.nn.functional.elu(torch.addmm(bias, factors, weight))
    centred = factors - table.mean(factors)
    inverse = torch.linalg.pinv(table.moment(centred, centred), rtol=1e-8, hermitian=True)
    slopes = (inverse @ table.moment(centred, hidden - table.mean(hidden))).float() @ output_weight
    return table.mean(hidden) @ output_weight + output_bias - table.mean(factors) @ slopes, slopes.T


def _start(job: Job, centre: Tensor) -> list[Tensor]:
    assert job.rank
    if job.pretrained:
        old = job.pretrained.parameters
        tensors = to_tensors(old.encoder + old.decoder, job.compute)
        tensors[1] += centre @ tensors[0]
        return tensors
    widths = [len(centre), _HIDDEN, _HIDDEN, job.rank, _HIDDEN, len(centre)]
    tensors = []
    for inputs, outputs in pairwise(widths):
        weight = job.compute.normal(job.generator, inputs, outputs) / (3 * inputs) ** 0.5
        tensors += [weight, torch.zeros_like(weight[0])]
    tensors[-3] = job.compute.normal(job.generator, _HIDDEN) / 2  # spread the decoder's bends
    tensors[-2:] = [tensors[-2] / 10, centre]
    return tensors
