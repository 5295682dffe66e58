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
from .model import DepthEffect, Model, Record
from .planning import Inputs, Plan, plan_fit
from .projection import Projection, guess
from .settings import Settings
from .strangers import Familiar, RootShares, typical_of
from .thinning import measure_depth_effect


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
    placement = method.place(parameters, samples)
    if not parameters.encoder:
        encoder = regress_encoder(job, parameters, placement.factors)
        parameters = replace(parameters, encoder=encoder)

    depth_effect = DepthEffect.none(parameters.rank)
    if method.corrects_depth:
        depth_effect = measure_depth_effect(job, parameters, placement)
    corrected = depth_effect.undo(placement.factors, plan.table.reads)

    record = Record(
        trace=job.monitor.trace,
        converged=draft.converged,
        real_axes=draft.real_axes,
        has_phylogeny=plan.has_phylogeny,
        left_out=[group for group in plan.left_out if group.noun == "feature"],
        sample_hashes=plan.sample_hashes,
        prevalence=job.prevalence,
        depth=plan.verdict,
        priors=draft.priors,
    )
    model = Model(
        settings=job.settings,
        feature_ids=plan.table.feature_ids,
        tree=plan.tree,
        covariates=plan.coding,
        parameters=parameters,
        depth_effect=depth_effect,
        centre=compute.total_array(corrected.sum(0)) / job.table.n_samples,
        familiar=_familiar(plan),
        record=record,
    )
    samples_left_out = [group for group in plan.left_out if group.noun == "sample"]
    return Projection(
        model, plan.table, covariates, placement, plan.known_share, samples_left_out, plan.depth
    )


def _familiar(plan: Plan) -> Familiar:
    """A fine-tuned model is familiar with both studies, so the wider of their spreads counts."""
    job, old = plan.job, plan.job.pretrained
    roots = RootShares(plan.table, plan.known_share)
    sums, count = job.compute.total_array(roots.column_sums()), job.table.n_samples
    if old:
        sums += old.n_samples * np.array([old.familiar.mean_shares, old.familiar.mean_roots])
        count += old.n_samples
    mean_shares, mean_roots = sums / count
    typical = typical_of(job.compute.gather(roots.strangeness(mean_roots).tolist()))
    return Familiar(mean_shares, mean_roots, max(typical, old.familiar.typical if old else 0))
