"""The VAE paper's two objectives, which train an encoder and a decoder together by Adam."""

from __future__ import annotations

from typing import TYPE_CHECKING

from q2_mvae.core.methods.method import CountMethod

if TYPE_CHECKING:
    from q2_mvae.core.methods.job import Draft, Job, Placement, Samples
    from q2_mvae.core.model import Parameters

RANK_WITHOUT_EVIDENCE = 10  # these objectives cannot weigh an axis


class _TrainedByAdam(CountMethod):
    trained_by_adam = True
    default_rank = RANK_WITHOUT_EVIDENCE
    bases = ("ilr", "alr", "log")  # the paper compares these; no action offers the last two


class Analytic(_TrainedByAdam):
    name = "analytic"

    def fit(self, job: Job) -> Draft:
        from .analytic import fit_analytic

        return fit_analytic(job)


class Stochastic(_TrainedByAdam):
    name = "stochastic"

    def fit(self, job: Job) -> Draft:
        from .stochastic import fit_stochastic

        return fit_stochastic(job)

    def place(self, parameters: Parameters, samples: Samples) -> Placement:
        from .stochastic import place_by_multinomial

        return place_by_multinomial(parameters, samples)
