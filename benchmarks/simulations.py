"""The VAE paper's three simulations, and HMC on the dense one."""

import numpy as np
import pandas as pd
from scipy.linalg import orthogonal_procrustes

from q2_mvae.core.analysis.recovery import disparity, loading_errors
from q2_mvae.core.fitting import finish
from q2_mvae.core.methods import OBJECTIVES
from q2_mvae.core.planning import Inputs, plan_fit
from q2_mvae.core.projection import project
from q2_mvae.core.settings import Settings

from .common import fit_model, publish_grid, simulated, torch_threads, true_loadings
from .ppca import MultinomialPPCA

SEEDS = 3
VARIANTS = [(kind, 1, "ilr") for kind in OBJECTIVES]
VARIANTS += [(kind, depth, "ilr") for kind in OBJECTIVES for depth in (2, 3, 5)]
VARIANTS += [(kind, 1, basis) for kind in OBJECTIVES[1:] for basis in ("alr", "log")]


def _score_variant(truth, compute, kind, depth, basis):
    rank = truth.model.parameters.rank
    settings = Settings(kind, rank, depth, min_feature_prevalence=1, basis=basis)
    plan = plan_fit(Inputs(truth.table), settings, compute)
    draft = settings.method.fit(plan.job)
    model = finish(plan, draft).model
    row = {"fit": kind, "depth": str(depth), "basis": basis}
    row |= loading_errors(true_loadings(truth, model.feature_ids), model.parameters.loadings)
    encoded = project(model, truth.table, compute, refine=False).coordinates
    row["encoder's samples"] = disparity(truth.coordinates, encoded)
    if settings.method.trained_by_adam:
        raw = draft.parameters.loadings - draft.parameters.loadings.mean(0)
        row["off-diagonal WᵀW"] = 1 - np.sum(np.diag(raw.T @ raw) ** 2) / np.sum((raw.T @ raw) ** 2)
    return row


def _score_references(truth, compute):
    table, rank = truth.table, truth.model.parameters.rank
    true = true_loadings(truth, table.feature_ids)
    with torch_threads(compute.n_threads):
        ppca = MultinomialPPCA(table.counts, rank)
        for name, loadings in [("MAP", ppca.map_loadings()), ("clr-PCA", ppca.pca_loadings())]:
            yield {"fit": name, "depth": "", "basis": "ilr"} | loading_errors(true, loadings)


def _simulation(name, compute):
    """The table is written after each seed, so an interrupted run keeps what it has."""
    rows = []
    for seed in range(SEEDS):
        truth = simulated(name, seed)
        rows += [_score_variant(truth, compute, *variant) for variant in VARIANTS]
        rows += _score_references(truth, compute)
        groups = pd.DataFrame(rows).groupby(["fit", "depth", "basis"], sort=False)
        publish_grid(name, groups.mean().assign(seeds=str(seed + 1)).reset_index())


def dense(_, compute):
    _simulation("paper-dense", compute)


def sparse(_, compute):
    _simulation("paper-sparse", compute)


def large(_, compute):
    _simulation("paper-large", compute)


def hmc(_, compute):
    truth = simulated("paper-dense")
    ours = fit_model(truth.table, compute)
    parameters, aligned = ours.model.parameters, []
    for z, loadings in MultinomialPPCA(truth.table.counts, parameters.rank).draws():
        turn = orthogonal_procrustes(z, ours.placement.factors)[0]
        aligned.append((z @ turn, loadings @ turn))
    z, loadings = map(np.array, zip(*aligned, strict=True))
    true, real = true_loadings(truth, ours.model.feature_ids), slice(ours.model.record.real_axes)
    rows = [
        {"fit": "HMC, posterior mean"} | loading_errors(true, loadings.mean(0)),
        {"fit": "marginal"} | loading_errors(true, parameters.loadings),
    ]
    publish_grid("hmc", rows)
    rows = []
    for name, draws, mean, variance in [
        ("coordinates", z, ours.placement.factors, ours.placement.variances),
        ("loadings", loadings, parameters.loadings, parameters.loading_variances),
    ]:
        covered = abs(draws - mean) < 1.645 * np.sqrt(variance)
        ratio = np.median((np.sqrt(variance) / draws.std(0))[:, real])
        rows.append(
            {
                "": name,
                "our SD / HMC's": ratio,
                "draws in our 90% interval": covered[..., real].mean(),
            }
        )
    publish_grid("hmc-intervals", rows)
