"""The state of a `marginal` fit: θ[n, j] = a[n] + b[j] + v[j]·z[n] + effects[j]·covariates[n]."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from q2_mvae.core.engine.blocks import BlockedTable
from q2_mvae.core.engine.operators import principal, whitener
from q2_mvae.core.methods.job import Samples
from q2_mvae.core.model import Parameters

from .entries import NOISE_RANGE
from .newton import Gaussian, Regression
from .noise import Noise

_OFFSET_VARIANCE = 1e4  # the prior on a sample's depth offset is all but flat


@dataclass
class Posterior:
    samples: Gaussian  # columns: a, z
    features: Gaussian  # columns: b, v, effects
    covariates: Tensor
    noise: Noise

    @property
    def rank(self) -> int:
        return self.samples.mean.shape[1] - 1

    @property
    def axes(self) -> slice:
        """The columns of z and of v."""
        return slice(1, 1 + self.rank)

    def for_samples(self) -> Regression:
        mean, variance = self.features
        return Regression(
            self.samples.mean,
            pad(mean[:, self.axes], (1, 0), value=1),
            pad(variance[:, self.axes], (1, 0)),
            pad(self.covariates, (1, 0), value=1),
            torch.cat([mean[:, :1], mean[:, self.axes.stop :]], 1),
        )

    def for_features(self) -> Regression:
        mean, variance = self.samples
        return Regression(
            self.features.mean,
            pad(torch.cat([mean[:, 1:], self.covariates], 1), (1, 0), value=1),
            pad(variance[:, 1:], (1, self.covariates.shape[1])),
            torch.ones_like(self.features.mean[:, :1]),
            mean[:, :1],
        )

    def prior_scale(self) -> Tensor:
        """A noisy feature responds more to everything, so its prior variances grow with its σ.

        Over 20 studies, that gave a higher bound than no growth, or growth with σ².
        """
        relative = self.noise.relative_sd[:, None].expand_as(self.features.mean[:, 1:])
        return pad(relative, (1, 0), value=1)

    def sample_prior(self) -> Gaussian:
        variance = self.samples.mean.new_ones(1 + self.rank)
        variance[0] = _OFFSET_VARIANCE
        return Gaussian(torch.zeros_like(variance), variance)

    def normalise(self, table: BlockedTable, fixed_axes: int, new_terms: Tensor) -> None:
        """Move along the directions that the likelihood cannot see, where steps would only crawl.

        The first `fixed_axes`, and the terms not marked new, belong to a pretrained model, whose
        prior holds them in place.
        """
        samples, features = self.samples.mean, self.features.mean
        free = slice(1 + fixed_axes, self.axes.stop)
        if self.covariates.shape[1]:
            self._clear_of(self.covariates, free, table)
            self._clear_of(self.covariates * new_terms, slice(1, free.start), table)

        centre = table.mean(samples[:, free])
        samples[:, free] -= centre
        features[:, 0] += features[:, free] @ centre
        if not fixed_axes:
            precision = 1 / self.prior_scale()
            centre = (features * precision).sum(0) / precision.sum(0)
            features -= centre
            samples[:, 0] += self.for_features().design @ centre
        if free.start < free.stop:
            self._whiten_and_rotate(table, free)

    def _clear_of(self, covariates: Tensor, axes: slice, table: BlockedTable) -> None:
        """Move what the covariates explain of z into their effects, or it stays in the axes."""
        z, features = self.samples.mean[:, axes], self.features.mean
        centre = table.mean(covariates.double())
        centred = covariates - centre
        whiten = whitener(table.moment(centred, centred))
        slopes = whiten @ whiten.T @ table.moment(centred, z)
        z -= (centred @ slopes).float()
        moved = features[:, axes] @ slopes.T.float()
        features[:, self.axes.stop :] += moved
        features[:, 0] -= moved @ centre.float()

    def _whiten_and_rotate(self, table: BlockedTable, free: slice) -> None:
        z, z_variance = (part[:, free] for part in self.samples)
        v, v_variance = (part[:, free] for part in self.features)
        values, vectors = principal(table.moment(z, z) + table.mean(z_variance).diag())
        root = vectors * values.sqrt() @ vectors.T
        relative = self.noise.relative_sd[:, None]
        spread = (v / relative).double().T @ v.double() + (v_variance / relative).sum(0).diag()
        turn = principal(root @ spread @ root)[1]
        for_z = (vectors * values.rsqrt() @ vectors.T @ turn).float()
        for mean, variance, change in [
            (z, z_variance, for_z),
            (v, v_variance, (root @ turn).float()),
        ]:
            mean.copy_(mean @ change)
            variance.copy_(variance @ change**2)


def posterior_of(parameters: Parameters, samples: Samples) -> Posterior:
    """A model's features with these samples. Offsets default to those that match their reads."""
    table, tensor = samples.table, samples.table.compute.tensor
    mean, offsets = pad(samples.guessed_factors, (1, 0)), samples.guessed_offsets
    features = Gaussian(tensor(parameters.coefficients), tensor(parameters.variances))
    log_noise = tensor(parameters.noise.clip(*NOISE_RANGE)).log()
    posterior = Posterior(
        Gaussian(mean, 0 * mean), features, samples.covariates, Noise(log_noise, log_noise)
    )
    if offsets is None:
        theta = posterior.for_samples().theta
        expected = table.by_sample.join(lambda block: theta(block, table.compute).logsumexp(1))
        offsets = table.reads.log() - expected
    mean[:, 0] = offsets
    return posterior
