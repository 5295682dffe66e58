"""Scaled tables give the map of their counts, reads stay reads, and the rest is refused."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from studies import CPU, awkward_counts, fit_table, patchy, table_of

from q2_mvae.core.analysis.recovery import correlation
from q2_mvae.core.data.refusals import require_abundances
from q2_mvae.core.data.scaling import Depth, as_counts, depth_of
from q2_mvae.core.projection import project

COUNTS = patchy(60)[0]
GENERATOR = np.random.default_rng(0)


def shares(counts):
    return counts / counts.sum(1, keepdims=True)


def as_text_keeps_it(values):
    return np.char.mod("%.6g", values).astype(float)


SCALINGS = {
    "proportions": shares,
    "percentages in a text file": lambda counts: as_text_keeps_it(100 * shares(counts)),
    "per mille": lambda counts: 1000 * shares(counts),
    "per billion, rounded": lambda counts: (1e9 * shares(counts)).round(),
    "per million, rounded": lambda counts: (1e6 * shares(counts)).round(),
    "by size factors": lambda counts: counts / np.linspace(0.31, 2.9, len(counts))[:, None],
    "by size factors, rounded": lambda counts: SCALINGS["by size factors"](counts).round(3),
    "to the mean depth": lambda counts: 5432.1 * shares(counts),
}
READS = {
    "counts": COUNTS,
    "with no singletons": COUNTS * (COUNTS > 1),
    "Bracken's": COUNTS * (COUNTS >= 10) * GENERATOR.uniform(1, 1.3, COUNTS.shape),
    "Woltka's": COUNTS
    + GENERATOR.poisson(0.2, COUNTS.shape) / GENERATOR.integers(2, 4, COUNTS.shape),
    "rarefied": GENERATOR.multinomial(1000, shares(COUNTS)),
    "rarefied deep": GENERATOR.multinomial(10**7, shares(COUNTS**2)),
    "deep, even and dense": GENERATOR.poisson(10**4, (60, 100)),
}


@pytest.mark.parametrize("name", ["patchy", "hcc"])
@pytest.mark.parametrize("scale", SCALINGS.values(), ids=SCALINGS)
def test_a_scaled_table_gives_the_map_of_its_counts(scale, name):
    counts = awkward_counts(name)[:60]
    of_counts, scaled = fit_table(table_of(counts)), fit_table(table_of(scale(counts)))
    assert correlation(pdist(scaled.coordinates), pdist(of_counts.coordinates)) > 0.999
    assert "depth was inferred" in scaled.notices()[-1]
    assert np.median(scaled.table.reads / of_counts.table.reads) == pytest.approx(1, abs=0.01)
    for model in (scaled.model, of_counts.model):
        for values in (counts, scale(counts)):
            batch = project(model, table_of(values), CPU).coordinates
            alone = project(model, table_of(values[5:6]), CPU).coordinates
            np.testing.assert_allclose(alone[0], batch[5], atol=0.01 * batch.std())
            np.testing.assert_allclose(
                pdist(batch), pdist(of_counts.coordinates), atol=0.1 * batch.std()
            )


@pytest.mark.parametrize("verdict", Depth)
def test_each_sample_is_scaled_alone_as_it_is_in_a_batch(verdict):
    kinds = [
        *(scale(COUNTS[:6]) for scale in SCALINGS.values()),
        (1e5 * shares(COUNTS[:20])).round(),
    ]
    values = np.vstack(
        [*kinds, *(table[:6] for table in READS.values() if table.shape == COUNTS.shape)]
    )
    alone = [as_counts(table_of(row[None]), verdict)[0].counts.toarray()[0] for row in values]
    np.testing.assert_array_equal(alone, as_counts(table_of(values), verdict)[0].counts.toarray())


def test_proportions_among_counts_are_turned_into_counts_too():
    result = fit_table(table_of(np.vstack([COUNTS[:40], shares(COUNTS[40:])])))
    np.testing.assert_array_equal(result.coordinates, fit_table(table_of(COUNTS)).coordinates)
    assert "depth was inferred" in result.notices()[-1]


def test_counts_come_back_exactly_though_no_sample_has_a_singleton():
    counts = COUNTS * (COUNTS > 2)
    np.testing.assert_array_equal(
        as_counts(table_of(shares(counts)), Depth.INFERRED)[0].counts.toarray(), counts
    )


def test_proportions_that_were_filtered_afterwards_are_still_seen():
    for total in (1, 10**6):
        assert depth_of(table_of(total * shares(COUNTS)[:, 100:])) is Depth.INFERRED
    assert depth_of(table_of((1e6 * shares(COUNTS)).round()[:, 100:])) is Depth.INFERRED


def test_with_no_lattice_the_detection_limit_is_one_read():
    table = table_of(shares(READS["Bracken's"]))
    counts = as_counts(table, depth_of(table))[0].counts
    assert [row.data.min() for row in counts] == [1] * 60


def test_proportions_with_no_zeros_are_taken_to_be_deep():
    result = fit_table(table_of(GENERATOR.dirichlet(np.ones(30), 40)))
    assert result.depth is Depth.UNKNOWN and result.table.reads.min() > 1e8
    assert "taken to be deep" in result.notices()[-1]


@pytest.mark.parametrize("values", READS.values(), ids=READS)
def test_reads_stay_reads(values):
    result = fit_table(table_of(values), min_feature_prevalence=1, max_epochs=2)
    assert result.depth is Depth.READS
    np.testing.assert_allclose(result.table.reads, values.sum(1))
    for row in range(0, 60, 6):
        assert project(result.model, table_of(values[row : row + 1]), CPU).depth is Depth.READS


@pytest.mark.parametrize(
    "logs",
    [
        np.log1p(COUNTS),
        np.log2(1 + 1e6 * shares(COUNTS)),
        np.log10(1 + COUNTS[:, :40]),
        np.log1p(COUNTS).round(2),
        np.log10(1 + COUNTS[:, :80]).round(3),
    ],
    ids=["log1p", "log2 per million", "few features", "rounded", "few and rounded"],
)
def test_logs_are_refused(logs):
    with pytest.raises(ValueError, match="log-transformed"):
        fit_table(table_of(logs))


def merged_table():
    """Percentages of 64 species, and of each of their clades at six higher ranks."""
    species, columns = 100 * shares(COUNTS[:, :64] + 1.0 * (np.arange(64) == 0)), {}
    for rank in range(7):
        for clade, members in enumerate(np.split(species, 2**rank, axis=1)):
            name = "|".join(f"{'kpcofgs'[r]}__{clade >> (rank - r)}" for r in range(rank + 1))
            columns[name] = members.sum(1)
    return np.column_stack([*columns.values()]), list(columns)


@pytest.mark.parametrize("named", [True, False])
def test_stacked_ranks_are_refused(named):
    values, names = merged_table()
    with pytest.raises(ValueError, match="stacks.*MetaPhlAn's merged table.*one rank"):
        fit_table(table_of(values, features=names if named else None))


def test_one_rank_and_the_unassigned_rest_of_each_clade_are_not_refused():
    values, names = merged_table()
    require_abundances(table_of(values[:, -64:], features=names[-64:]))
    require_abundances(table_of(COUNTS[:, : len(names)], features=names))
