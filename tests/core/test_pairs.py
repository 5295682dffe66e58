"""Proportionality: the estimate, and the search for pairs."""

from functools import cache

import numpy as np
import pytest
import twins
from scipy.spatial.distance import pdist, squareform
from studies import CPU, awkward_counts, fit_table, fitted, study, table_of, true_loadings

from q2_mvae.core.analysis import proportionality
from q2_mvae.core.analysis.observed import observed_variation
from q2_mvae.core.analysis.proportionality import (
    Variation,
    expected_variation,
    mutual_pairs,
    variation_in,
)

TRUTH = study(300, 500, 4, 5000)
both_ways = pytest.mark.parametrize("with_table", [False, True])


@cache
def model():
    return fit_table(TRUTH.table, rank=4).model


def variation_of(with_table):
    return (
        variation_in(TRUTH.table, model(), CPU) if with_table else expected_variation(model(), CPU)
    )


def full_matrix(variation):
    return proportionality.distance_matrix(variation) ** 2


def test_without_a_table_both_features_own_variation_counts():
    parameters = model().parameters
    own = parameters.loading_variances.sum(1) + parameters.noise
    literal = squareform(pdist(parameters.loadings, "sqeuclidean")) + own[:, None] + own
    np.fill_diagonal(literal, 0)
    np.testing.assert_allclose(full_matrix(variation_of(False)), literal, rtol=1e-5)


def test_with_a_table_it_is_the_posterior_expectation():
    result, some = fitted(), slice(0, 8)
    parameters, counts = result.model.parameters, result.table.counts.toarray()[:, some]
    theta = result.placement.offsets[:, None] + result.decoder(CPU)(slice(None)).numpy()[:, some]
    noise, from_loadings = parameters.noise[some], parameters.loading_variances.sum(1)[some]
    _, slope, weight = np.vectorize(twins.entry_terms)(counts.astype(float), theta, noise)
    left_open = 1 - noise * weight
    doubts = (noise * left_open + from_loadings * left_open**2).mean(0)
    means = theta + noise * slope
    literal = (means[:, :, None] - means[:, None]).var(0, ddof=1) + doubts[:, None] + doubts
    np.fill_diagonal(literal, 0)
    found = full_matrix(variation_in(study().table, result.model, CPU))
    np.testing.assert_allclose(found[some, some], literal, rtol=0.01)


def test_samples_that_share_columns_give_nearly_the_same(monkeypatch):
    exact = full_matrix(variation_of(True))
    monkeypatch.setattr(proportionality, "_MAX_POINT_ENTRIES", 200 * len(exact))
    errors = squareform(full_matrix(variation_of(True))) / squareform(exact) - 1
    assert 0 < np.sqrt(np.mean(errors**2)) < np.sqrt(2 / 200)


@both_ways
def test_pairs_are_the_mutual_neighbours_in_the_full_matrix(with_table, monkeypatch):
    monkeypatch.setattr(proportionality, "_BLOCK_ENTRIES", 20_000)
    variation = variation_of(with_table)
    full, pairs = full_matrix(variation), mutual_pairs(variation, 3, CPU)
    near = full.argsort(1).argsort(1) <= 3
    expected = sorted(zip(*np.nonzero(np.triu(near & near.T, 1)), strict=True))
    assert sorted(zip(pairs.first, pairs.second, strict=True)) == expected
    np.testing.assert_allclose(pairs.variation, full[pairs.first, pairs.second], rtol=1e-5)
    plain = squareform(pdist(model().parameters.loadings))
    np.testing.assert_allclose(pairs.distance, plain[pairs.first, pairs.second])


@both_ways
def test_the_closest_pairs_are_truly_close_and_not_merely_rare(with_table):
    pairs = mutual_pairs(variation_of(with_table), 3, CPU)
    true = pdist(true_loadings(TRUTH, model().feature_ids))
    assert (squareform(true)[pairs.first, pairs.second][:40] < np.percentile(true, 2)).mean() >= 0.9


@pytest.mark.parametrize("name", ["patchy", "hcc"])
def test_two_copies_of_a_genome_are_as_close_as_they_are_seen_to_be(name):
    counts = awkward_counts(name).copy()
    common = np.median(counts, 0).argmax()
    counts[:, common] += 400
    copy = np.random.default_rng(0).binomial(counts[:, common], 0.5)
    counts[:, common] -= copy
    result = fit_table(table_of(np.c_[counts, copy]), rank="auto")
    pairs = mutual_pairs(variation_in(result.table, result.model, CPU), 10, CPU)
    assert pairs.second[0] == len(result.model.feature_ids) - 1
    assert pairs.variation[0] < 0.02 and pairs.rho[0] > 0.98


def test_observed_variation_matches_a_loop():
    counts = study().table.counts * 0.5
    first, second = np.random.default_rng(0).integers(80, size=(2, 300))
    found = observed_variation(counts, first, second)
    for i, j, variation, shared in zip(first, second, *found, strict=True):
        both = [row[i] / row[j] for row in counts.toarray().astype(float) if row[i] and row[j]]
        assert shared == len(both)
        expected = np.var(np.log(both), ddof=1) if shared > 1 else np.nan
        assert variation == pytest.approx(expected, abs=1e-9, nan_ok=True)


def test_features_too_doubtful_to_be_near_are_skipped_with_no_loss():
    generator, d = np.random.default_rng(0), 1500
    points, doubts = generator.normal(size=(d, 4)), generator.exponential(2, d)
    variation = Variation(CPU.tensor(points), CPU.tensor(doubts), doubts, points)
    full = ((points[:, None] - points) ** 2).sum(2) + doubts + doubts[:, None]
    near = np.argsort(np.argsort(full + np.diag(np.full(d, np.inf)))) < 5
    pairs = mutual_pairs(variation, 5, CPU)
    assert {*zip(pairs.first, pairs.second, strict=True)} == {
        *zip(*np.nonzero(np.triu(near & near.T)), strict=True)
    }
    assert (np.argsort(np.argsort(doubts))[np.r_[pairs.first, pairs.second]] > 512).any()
