from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from studies import CPU, patchy, table_of

from q2_mvae.core.analysis.integration.analysis import integrate_tables
from q2_mvae.core.analysis.integration.pairs import strongest_pairs
from q2_mvae.core.analysis.recovery import disparity

N = 150


@cache
def simulated(seed=0):
    """Two axes move 30 features of each table apiece, and a third is each table's own."""
    generator, tables = np.random.default_rng(seed), {}
    shared, signs = generator.normal(size=(N, 2)), np.tile([1, -1], 15)
    for name, width in [("small", 150), ("large", 600), ("third", 200)]:
        logs = generator.normal(2, 1.5, width) + generator.normal(0, 0.7, (N, width))
        logs[:, :60] += np.kron(shared * [1.6, 1.2], signs)
        logs[:, 60:90] += np.outer(generator.normal(0, 1.4, N), signs)
        logs[:, -40:] -= 7
        tables[name] = table_of(generator.poisson(np.exp(logs)))
    return tables, shared


def integrated(n_components="auto", **tables):
    both = {name: simulated()[0][name] for name in ("small", "large")}
    return integrate_tables(both | tables, n_components, 0, CPU)


def shared_places(found):
    return np.column_stack([axis.places for axis in found.axes if axis.is_shared])


def shuffled(table, seed):
    return replace(table, sample_ids=np.random.default_rng(seed).permutation(table.sample_ids))


def test_shared_and_own_axes_are_told_apart():
    found = integrated()
    assert sorted(axis.tables for axis in found.axes) == [(0,), (0, 1), (0, 1), (1,)]
    assert disparity(simulated()[1] * [1.6, 1.2], shared_places(found)) < 0.05
    for axis, shares in zip(found.axes, found.explained(found.axes), strict=True):
        assert tuple(np.flatnonzero(shares > 0.1)) == axis.tables
    assert found.explained(found.axes).sum(0) == pytest.approx(1, abs=0.05)


def test_three_tables_share_axes_with_those_that_have_them():
    third = simulated()[0]["third"]
    kinds = sorted(axis.tables for axis in integrated(third=third).axes)
    assert kinds == [(0,), (0, 1, 2), (0, 1, 2), (1,), (2,)]
    kinds = sorted(axis.tables for axis in integrated(third=shuffled(third, 0)).axes)
    assert kinds == [(0,), (0, 1), (0, 1), (1,), (2,), (2,), (2,)]


def test_the_top_pairs_are_planted_ones_with_their_signs_and_sizes():
    found, tables = integrated(), simulated()[0]
    ((_, pairs),) = found.pairs
    first, second = (
        np.array([int(name[1:]) for name in view.placed.model.feature_ids[part[:100]]])
        for view, part in zip(found.views, pairs, strict=False)
    )
    assert (first < 60).all() and (first // 30 == second // 30).all()
    assert (np.sign(pairs.correlations[:100]) == (-1) ** (first + second)).all()
    logs = [np.log1p(tables[name].counts.toarray()) for name in ("small", "large")]
    seen = [
        np.corrcoef(logs[0][:, a], logs[1][:, b])[0, 1] for a, b in zip(first, second, strict=True)
    ]
    assert np.mean(abs(pairs.correlations[:100] - seen)) < 0.08


def test_strongest_pairs_match_the_dense_array():
    generator = np.random.default_rng(0)
    first, second = (generator.standard_t(3, (rows, 3)) for rows in (900, 3000))
    pairs, dense = strongest_pairs(first, second, 50), first @ second.T
    top = np.unravel_index(np.argsort(-abs(dense), axis=None)[:50], dense.shape)
    np.testing.assert_array_equal(pairs[:2], top)
    np.testing.assert_allclose(pairs.correlations, dense[top])


def test_shuffled_tables_share_nothing():
    counts = patchy()[0]
    tables = {"first": table_of(counts[:, :200]), "second": table_of(counts[:, 200:])}
    assert sum(axis.is_shared for axis in integrate_tables(tables, "auto", 0, CPU).axes) >= 3
    results = [
        integrate_tables(tables | {"second": shuffled(tables["second"], seed)}, "auto", 0, CPU)
        for seed in range(8)
    ]
    assert sum(bool(found.pairs) for found in results) <= 1


def test_a_sample_that_one_table_lacks_is_placed_from_the_other():
    found = integrated(large=simulated()[0]["large"].take(np.arange(N // 3, N)))
    whole, part = shared_places(integrated()), shared_places(found)
    assert disparity(whole, part) < 0.03
    assert part[: N // 3].std() == pytest.approx(whole[: N // 3].std(), rel=0.1)
    assert any("large lacks 50 samples" in notice for notice in found.notices())


def test_units_change_nothing():
    counts = simulated()[0]["large"].counts.toarray()
    intensities = counts * np.random.default_rng(0).lognormal(0, 0.1, counts.shape)
    small, large = (integrated(large=table_of(intensities * unit)).places for unit in (0.7, 3e4))
    np.testing.assert_allclose(small, large, atol=0.01)


def test_the_number_of_axes_can_be_set():
    np.testing.assert_array_equal(integrated(3).places, integrated().places[:, :3])
    assert not integrated(5).axes[-1].is_real
    assert "The tables hold only 8 axes." in integrated(20).notices()


def test_subjects_that_differ_in_both_tables_are_no_link():
    (first, subjects), (second, _) = (patchy(120, 150, n_sites=10, seed=seed) for seed in (0, 1))
    tables = {"first": table_of(first), "second": table_of(second)}
    owners = dict(zip(tables["first"].sample_ids, subjects, strict=True))
    assert integrate_tables(tables, "auto", 0, CPU).pairs
    assert not integrate_tables(tables, "auto", 0, CPU, owners).pairs
    both = {name: simulated()[0][name] for name in ("small", "large")}
    owners = dict(zip(both["small"].sample_ids, np.arange(N) // 3, strict=True))
    assert sum(axis.is_shared for axis in integrate_tables(both, "auto", 0, CPU, owners).axes) == 2
