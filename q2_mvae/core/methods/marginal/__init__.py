"""The default objective: Newton steps on a likelihood from which η has been integrated out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from q2_mvae.core.methods.method import CountMethod

if TYPE_CHECKING:
    from q2_mvae.core.methods.job import Draft, Job, Placement, Samples
    from q2_mvae.core.model import Parameters

MAX_AUTO_RANK = 64


class Marginal(CountMethod):
    name = "marginal"
    default_rank = None
    has_posterior = True
    takes_covariates = True
    corrects_depth = True
    can_gain_axes = True

    def fit(self, job: Job) -> Draft:
        from .rank import fit_marginal

        return fit_marginal(job)

    def place(self, parameters: Parameters, samples: Samples) -> Placement:
        from .placing import place_at_mode

        return place_at_mode(parameters, samples)
