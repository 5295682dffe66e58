"""The one path from a table to a finished model, for every method and every interface."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from .axes import on_principal_axes, whitened
from .engine.compute import Compute, to_array
from .engine.monitor import Progress
from .methods.encoder import regress_encoder
from .methods.job import Draft, Samples
from .methods.point_estimates import with_stand_in_variances
from .model import Model, Record
from .planning import Inputs, Plan, plan_fit
from .projection import Projection, guess, place
from .settings import Settings


def fit(
    inputs: Inputs,
    settings: Settings,
    compute: Compute,
    progress: Progress | None = None,
    checkpoint: Path | None = None,
) -> Projection:
    """Fit a model, and return it with its own table projected through it."""
    plan = plan_fit(inputs, settings, compute, progress, checkpoint)
    return finish(plan, settings.method.fit(plan.job))


def finish(plan: Plan, draft: Draft) -> Projection:
    job, method, compute = plan.job, plan.job.method, plan.job.compute
    draft = on_principal_axes(whitened(draft, job.table))
    parameters, covariates = draft.parameters, to_array(job.covariates)
    if not method.has_posterior:
        parameters = with_stand_in_variances(parameters, job.prevalence)
    if parameters.encoder:
        samples = guess(method, parameters, job.table, covariates)
    else:
        offsets = None if draft.offsets is None else compute.tensor(draft.offsets)
        samples = Samples(job.table, job.covariates, compute.tensor(draft.factors), offsets)
    placement = place(method, parameters, samples, refine=True)
    if not parameters.encoder:
        encoder = regress_encoder(job, parameters, placement.factors)
        parameters = replace(parameters, encoder=encoder)

    record = Record(
        trace=job.monitor.trace,
        converged=draft.converged,
        real_axes=draft.real_axes,
        has_phylogeny=plan.has_phylogeny,
        left_out=plan.left_out,
        sample_hashes=plan.sample_hashes,
        prevalence=job.prevalence,
        typical_residual=max(float(np.median(compute.gather(placement.residuals.tolist()))), 1e-6),
        priors=draft.priors,
    )
    model = Model(
        settings=job.settings,
        feature_ids=plan.table.feature_ids,
        tree=plan.tree,
        covariates=plan.coding,
        parameters=parameters,
        centre=compute.total_array(placement.factors.sum(0)) / job.table.n_samples,
        record=record,
    )
    return Projection(model, plan.table, covariates, placement, plan.known_share, [])
