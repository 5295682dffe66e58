"""Small simulated studies, and fits of them, for the tests to share."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

from q2_mvae.core.data.table import index_of, make_table
from q2_mvae.core.engine.compute import Compute, open_compute
from q2_mvae.core.fitting import fit
from q2_mvae.core.methods import CODA_METHODS, OBJECTIVES
from q2_mvae.core.planning import Inputs
from q2_mvae.core.settings import Scenario, Settings
from q2_mvae.core.simulation import simulate

KINDS = OBJECTIVES + CODA_METHODS
CPU = Compute(torch.device("cpu"))


@cache
def study(n_samples=60, n_features=80, rank=3, depth=3000, seed=0):
    return simulate(Scenario(n_samples, n_features, rank, depth, random_seed=seed))


def fit_table(table, kind="marginal", rank=3, inputs=(), n_threads=1, **settings):
    with open_compute("cpu", n_threads) as compute:
        return fit(Inputs(table, **dict(inputs)), Settings(kind, rank, **settings), compute)


@cache
def fitted(kind="marginal"):
    return fit_table(study().table, kind)


def table_of(counts, samples=None, features=None):
    n, d = np.shape(counts)
    samples = [f"s{i:04}" for i in range(n)] if samples is None else samples
    features = [f"f{j:04}" for j in range(d)] if features is None else features
    return make_table(np.asarray(counts, float), samples, features)


def redraw(truth, shift=0.0, noise=None, signal=1.0, seed=1):
    """A new table of the same samples, with other noise or a shift in their log-ratios."""
    generator, parameters = np.random.default_rng(seed), truth.model.parameters
    shape = truth.table.counts.shape
    logits = parameters.intercept + signal * truth.factors @ parameters.loadings.T + shift
    parts = np.exp(logits + (noise(generator, shape) if noise else generator.normal(size=shape)))
    counts = generator.multinomial(truth.table.reads.astype(int), parts / parts.sum(1)[:, None])
    return table_of(counts, truth.table.sample_ids, truth.table.feature_ids)


def true_loadings(truth, feature_ids):
    return truth.model.parameters.loadings[index_of(feature_ids, truth.table.feature_ids)]


@cache
def patchy(n_samples=200, n_features=400, n_sites=4, seed=0):
    """Counts unlike the model's own: sites, and features that are often wholly absent.

    Returns them with each sample's site.
    """
    generator, shape = np.random.default_rng(seed), (n_samples, n_features)
    site = np.arange(n_samples) % n_sites
    logs = generator.normal(0, 2, n_features) + generator.normal(0, 1, (n_sites, n_features))[site]
    present = generator.random(shape) < generator.beta(0.5, 1, (n_sites, n_features))[site]
    weights = np.exp(logs) * generator.gamma(1, size=shape) * present
    depths = generator.lognormal(np.log(8000), 0.4, n_samples).astype(int)
    return generator.multinomial(depths, weights / weights.sum(1, keepdims=True)), site


def awkward_counts(name):
    """`patchy`, or a public study if MVAE_DATA has them."""
    if name == "patchy":
        return patchy()[0]
    if "MVAE_DATA" not in os.environ:
        pytest.skip("MVAE_DATA is not set")
    from q2_mvae.biom_file import read_biom

    table = read_biom(Path(os.environ["MVAE_DATA"], name, "table.biom"))
    return table.take(np.flatnonzero(table.reads >= 500)[:200]).counts.toarray().astype(int)


def columns_of(table, **columns):
    """Metadata as the core takes it."""
    return {
        name: dict(zip(table.sample_ids, np.asarray(values).tolist(), strict=True))
        for name, values in columns.items()
    }


def planted(counts, x, effects, seed=0, kept=1.0):
    """Reads are removed, so that a rise of 1 in x multiplies each feature by exp(effect)."""
    logs = np.outer(x, effects)
    shares = np.exp(logs - logs.max(0)) * np.reshape(kept, (-1, 1))
    return np.random.default_rng(seed).binomial(counts, shares)


def some_effects(counts, size=2.0, seed=0):
    """For a tenth of the features that half the samples hold, in either direction."""
    generator, effects = np.random.default_rng(seed), np.zeros(counts.shape[1])
    common = generator.permutation(np.flatnonzero((counts > 0).mean(0) >= 0.5))
    chosen = common[: max(len(common) // 10, 6)]
    effects[chosen] = size * (-1) ** np.arange(len(chosen))
    return effects
