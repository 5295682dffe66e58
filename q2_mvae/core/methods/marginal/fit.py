"""A `marginal` fit in progress: its epochs, its priors, and the evidence for each axis."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from q2_mvae.core.engine.blocks import Blocks
from q2_mvae.core.engine.checkpoint import State
from q2_mvae.core.engine.compute import to_array
from q2_mvae.core.methods.job import Draft, Job
from q2_mvae.core.model import Parameters

from .entries import Entries, rounded, saturated_loss
from .newton import Gaussian, newton_step
from .noise import noise_sums
from .start import START_VARIANCE, Piloted, fresh_start, start_from, unexplained_factors

_EPOCHS_WITH_ONE_NOISE = 3  # or a feature's own σ² would take in what the axes have yet to learn
# The bound overcharges a weak axis, and the best axis of a shuffled study seldom repays 0.7 of its
# cost. To say that there is any structure at all, one axis must still repay the whole.
_LEAST_REPAID = 0.8
_STEPS_FOR_RARE = 3
_LEAST_PRIOR_VARIANCE = 1e-4  # an axis that has collapsed can still come back


class MarginalFit:
    def __init__(self, job: Job, rank: int, piloted: Piloted | None = None) -> None:
        self._epochs_with_one_noise = 0 if piloted else _EPOCHS_WITH_ONE_NOISE
        self.job, self.table = job, job.table
        self.fixed_axes = job.pretrained.parameters.rank if job.pretrained else 0
        constant = torch.stack(list(self.table.by_sample.each(saturated_loss))).sum()
        self._constant_loss = job.compute.total(constant)
        self._new_terms = torch.ones_like(job.covariates[0], dtype=torch.bool)
        if job.pretrained:
            self.posterior = start_from(
                job, job.pretrained.parameters, job.pretrained.known[:, 0], steps=3
            )
            self._anchor = Gaussian(*(part.clone() for part in self.posterior.features))
            self._known = job.compute.tensor(job.pretrained.known, torch.bool)
            self._new_terms = ~self._known[:, 1 + self.fixed_axes :].any(0)
            self._learn_prior(first=True)
            self.grow(rank)
        elif piloted:
            self.posterior, self.prior_variance = piloted
            self._fit_rare_features()
        else:
            self.posterior = fresh_start(job, rank)
            self.prior_variance = torch.ones_like(self.posterior.features.mean[0])
            self.prior_variance[0] += 2 * self.posterior.features.mean[:, 0].var()

    def sweep(self) -> None:
        """One epoch: a step for each feature and its σ², then for each sample, then the priors."""
        posterior, table, monitor = self.posterior, self.table, self.job.monitor
        length, prior = monitor.damping(), self.feature_prior()
        entries = Entries(posterior.noise.values, table.compute, by_feature=True)
        features = newton_step(
            table.by_feature,
            entries,
            posterior.for_features(),
            prior,
            row_sums=noise_sums,
            exact=False,
        )
        posterior.features = features.taken_from(posterior.features, length)
        if monitor.stage:
            together = len(monitor.trace) < self._epochs_with_one_noise
            posterior.features.mean[:, 0] += posterior.noise.step(features, table, length, together)
        if len(monitor.trace) <= max(self._epochs_with_one_noise, 1):
            # Nothing settles until each σ² has moved, whose cost then enters and hides any gain.
            monitor.next_stage()

        entries = Entries(posterior.noise.values, table.compute, with_likelihood=True)
        sample_prior = posterior.sample_prior()
        samples = newton_step(
            table.by_sample,
            entries,
            posterior.for_samples(),
            sample_prior,
            row_sums=lambda terms, _: terms.log_likelihood,
            exact=False,
        )
        before = Gaussian(posterior.samples.mean, samples.variance)
        per_sample = samples.dof / 2 + divergence(before, sample_prior).sum(1) - samples.sums
        per_feature = features.dof / 2 + divergence(posterior.features, prior).sum(1)
        loss = table.compute.total(per_sample.double().sum()) + per_feature.double().sum()
        posterior.samples = samples.taken_from(posterior.samples, length)
        posterior.normalise(table, self.fixed_axes, self._new_terms)
        self._learn_prior()
        monitor.record(float(loss + posterior.noise.loss + self._constant_loss) / table.n_samples)

    def _fit_rare_features(self) -> None:
        """Those that a pilot left out catch up, at a fraction of the cost of whole epochs."""
        posterior, compute = self.posterior, self.job.compute
        rare = (posterior.features.variance[:, 0] == 0).nonzero()[:, 0]
        if not len(rare):
            return
        counts = self.table.counts[:, rare.cpu().numpy()].T.tocsr()
        blocks = Blocks(counts, self.table.by_feature.compute, posterior.rank)
        entries = Entries(posterior.noise.values[rare], compute, by_feature=True)
        whole, prior = posterior.for_features(), self.feature_prior()
        prior = prior._replace(variance=prior.variance[rare])
        for _ in range(_STEPS_FOR_RARE):
            own = replace(whole, coefficients=whole.coefficients[rare], offsets=whole.offsets[rare])
            step = newton_step(blocks, entries, own, prior)
            posterior.features.mean[rare] += step.change
            posterior.features.variance[rare] = step.variance

    def _learn_prior(self, first: bool = False) -> None:
        """One variance for the intercepts, for each axis, and for each covariate."""
        mean, variance = self.posterior.features
        moments = ((mean**2 + variance) / self.posterior.prior_scale()).mean(0)
        for terms in moments[self.posterior.axes.stop :].split(self.job.term_widths):
            terms.fill_(terms.mean())
        self.prior_variance = moments.clamp(min=_LEAST_PRIOR_VARIANCE)
        if self.job.pretrained:
            moved = (mean[:, 0] - self._anchor.mean[:, 0]) ** 2 + variance[:, 0]
            known = self._known[:, 0]
            self._intercept_drift = 1.0 if first else (moved * known).sum() / known.sum()

    def feature_prior(self) -> Gaussian:
        """What a pretrained model knew, where it knew anything, and the learned prior elsewhere."""
        learned = self.prior_variance * self.posterior.prior_scale()
        if not self.job.pretrained:
            return Gaussian(torch.zeros_like(self.prior_variance), learned)
        new_axes = self.posterior.rank - self.fixed_axes
        mean, variance, known = (
            _insert(part, 1 + self.fixed_axes, part.new_zeros(len(part), new_axes))
            for part in (*self._anchor, self._known)
        )
        variance[:, 0] += self._intercept_drift  # another study, another baseline
        return Gaussian(mean * known, torch.where(known, variance, learned))

    def grow(self, rank: int) -> None:
        """Add axes along the leading directions of what is still unexplained."""
        posterior, end = self.posterior, self.posterior.axes.stop
        if (extra := rank - posterior.rank) <= 0:
            return
        z = unexplained_factors(self.job, posterior, extra)
        no_loadings = z.new_zeros(self.table.n_features, extra)
        posterior.samples = _with_columns(posterior.samples, end, z)
        posterior.features = _with_columns(posterior.features, end, no_loadings)
        weakest = self.prior_variance[end - 1].clamp(min=START_VARIANCE)
        self.prior_variance = _insert(self.prior_variance, end, weakest.expand(extra))
        self.job.monitor.next_stage()

    def keep(self, axes: Tensor) -> None:
        """Drop the axes that are not marked. The outputs need one, so the last is only emptied."""
        posterior = self.posterior
        if not axes.any():
            posterior.samples.mean[:, posterior.axes] = posterior.features.mean[
                :, posterior.axes
            ] = 0
            axes = torch.arange(len(axes), device=axes.device) == 0
        for_samples = pad(axes, (1, 0), value=True)
        for_features = pad(for_samples, (0, posterior.covariates.shape[1]), value=True)
        posterior.samples = Gaussian(*(part[:, for_samples] for part in posterior.samples))
        posterior.features = Gaussian(*(part[:, for_features] for part in posterior.features))
        self.prior_variance = self.prior_variance[for_features]
        self.job.monitor.next_stage()

    @property
    def is_empty(self) -> bool:
        return self.posterior.rank == 1 and not self.posterior.features.mean[:, 1].any()

    def real_axes(self) -> Tensor:
        """Which axes the table supports. A pretrained one needs no new support.

        An axis gains the log Bayes factor of its loadings, and costs the divergence of its samples'
        places from their prior. Its strongest feature does not count, since one feature is no axis.
        """
        posterior, axes = self.posterior, self.posterior.axes
        v, variance = (part[:, axes].double() for part in posterior.features)
        gains = (v**2 / variance + (variance / self.feature_prior().variance[:, axes]).log()) / 2
        costs = divergence(posterior.samples, posterior.sample_prior())[:, axes].double()
        gain, cost = gains.sum(0) - gains.amax(0), self.table.compute.total(costs.sum(0))
        gain[: self.fixed_axes] = torch.inf
        return (gain > _LEAST_REPAID * cost) & (gain > cost).any()

    def state(self) -> State:
        """All that a later `restore` needs."""
        posterior, job = self.posterior, self.job
        shared = {
            "features": np.stack([*map(to_array, posterior.features)]),
            "log_noise": to_array(posterior.noise.log_values),
            "prior_variance": to_array(self.prior_variance),
        }
        notes = {
            "epochs_with_one_noise": self._epochs_with_one_noise,
            "noise_spread": float(posterior.noise.spread),
            "noise_loss": float(posterior.noise.loss),
            "trace": job.monitor.trace,
            "stage_start": job.monitor.stage_start,
            "generator": job.generator.bit_generator.state,
        }
        return State(np.stack([*map(to_array, posterior.samples)], 1), shared, notes)

    def restore(self, state: State) -> None:
        posterior, job, tensor = self.posterior, self.job, self.job.compute.tensor
        posterior.samples = Gaussian(*map(tensor, state.by_sample.swapaxes(0, 1)))
        posterior.features = Gaussian(*map(tensor, state.shared["features"]))
        posterior.noise.log_values = tensor(state.shared["log_noise"])
        self._epochs_with_one_noise = state.notes["epochs_with_one_noise"]
        posterior.noise.spread = state.notes["noise_spread"]
        posterior.noise.loss = state.notes["noise_loss"]
        self.prior_variance = tensor(state.shared["prior_variance"])
        job.monitor.trace = state.notes["trace"]
        job.monitor.stage_start = state.notes["stage_start"]
        job.generator.bit_generator.state = state.notes["generator"]

    def draft(self, converged: bool) -> Draft:
        posterior, axes = self.posterior, self.posterior.axes
        samples, (features, variances) = to_array(posterior.samples.mean), posterior.features
        mean = to_array(features)
        parameters = Parameters(
            mean[:, 0],
            mean[:, axes],
            to_array(torch.ones_like(features[0, axes])),
            mean[:, axes.stop :],
            to_array(variances),
            to_array(rounded(posterior.noise.values)),
        )
        real_axes = int(self.real_axes()[self.fixed_axes :].sum())
        real_axes += self.job.pretrained.real_axes if self.job.pretrained else 0
        priors = to_array(self.prior_variance).tolist()
        return Draft(
            parameters,
            samples[:, 1:],
            converged,
            offsets=samples[:, 0],
            real_axes=real_axes,
            priors=priors,
        )


def divergence(posterior: Gaussian, prior: Gaussian) -> Tensor:
    """KL(posterior ‖ prior), for each coefficient."""
    ratio = posterior.variance / prior.variance
    return ((posterior.mean - prior.mean) ** 2 / prior.variance + ratio - 1 - ratio.log()) / 2


def _insert(columns: Tensor, at: int, new: Tensor) -> Tensor:
    return torch.cat([columns[..., :at], new, columns[..., at:]], -1)


def _with_columns(old: Gaussian, at: int, means: Tensor) -> Gaussian:
    return Gaussian(_insert(old.mean, at, means), _insert(old.variance, at, 0 * means))
