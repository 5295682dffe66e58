"""The claims of `differential`, on counts unlike the model's own."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats
from studies import CPU, awkward_counts, columns_of, patchy, planted, some_effects, table_of

from q2_mvae.core.analysis.community import compare_communities
from q2_mvae.core.analysis.contrast import Contrast
from q2_mvae.core.analysis.differential.analysis import find_differences
from q2_mvae.core.analysis.differential.clades import clade_reads
from q2_mvae.core.analysis.differential.effects import Regression, benjamini_hochberg
from q2_mvae.core.analysis.differential.question import Question
from q2_mvae.core.analysis.differential.scores import observed_scores
from q2_mvae.core.data.tree import balanced_tree
from q2_mvae.core.planning import Inputs

any_study = pytest.mark.parametrize("name", ["patchy", "gingival-large"])


def compared(counts, x, phylogeny=None, columns=(), **question):
    """The comparison, and the features' effects by their position in the counts."""
    table, x = table_of(counts), np.where(x, "b", "a") if x.dtype == bool else x
    inputs = Inputs(table, phylogeny, columns_of(table, x=x, **dict(columns)))
    found = find_differences(inputs, Question("x", **question), 0, CPU)
    (one,) = found.comparisons.values()
    index = [int(name[1:]) for name in found.placed.table.feature_ids[found.tested[one.seen]]]
    return one, pd.DataFrame(one.features._asdict(), index)


def halves(n, seed=0):
    return np.random.default_rng(seed).permutation(n) % 2 == 1


def discoveries(effects, truth):
    """How many are right, and how many false."""
    hits = effects[effects.q < 0.05]
    right = int((hits.lfc * truth[hits.index] > 0).sum())
    return right, len(hits) - right


def contrast_of(x, subjects=None, covariates=None):
    rows = np.arange(len(x))
    covariates = np.zeros((len(x), 0)) if covariates is None else covariates
    return Contrast("x", rows, x[:, None] * 1.0, covariates, rows if subjects is None else subjects)


@pytest.mark.parametrize("within", [False, True])
def test_regression_matches_least_squares_with_a_term_for_each_subject(within):
    generator, n = np.random.default_rng(0), 36
    subjects = np.arange(n) // 3 if within else np.arange(n)
    x, covariates = np.tile([0.0, 1, 3], 12) + generator.random(n), generator.normal(size=(n, 2))
    x, covariates = np.sort(x.reshape(-1, 3)).ravel(), covariates * 1.0
    contrast = contrast_of(x, subjects, covariates)
    y = generator.normal(size=(n, 40)) * np.exp(np.outer(x, generator.normal(size=40)))
    factors = contrast.cleared(generator.normal(size=(n, 2)))
    factors -= contrast.x @ contrast.slopes(factors)
    found = Regression(contrast, factors)(contrast.cleared(y))

    levels = np.eye(12)[subjects] if within else np.ones((n, 1))
    design = np.column_stack([x / contrast.unit, covariates, factors, levels])
    solver = np.linalg.pinv(design)
    leaves, freedom = np.eye(n) - design @ solver, n - design.shape[1]
    pooled = ((leaves @ y) ** 2).sum(0) / freedom * (solver[0] ** 2).sum()
    own = [solver[0] * (subjects == subject) for subject in set(subjects)]
    rows = np.array([w @ leaves * np.sqrt(w @ w / (w @ leaves @ w)) for w in own])
    by_subject, spectrum = ((rows @ y) ** 2).sum(0), np.linalg.eigvalsh(rows @ rows.T)
    few = spectrum.sum() ** 2 / (spectrum**2).sum()
    wider = by_subject * stats.t.ppf(0.999, few) ** 2 > pooled * stats.t.ppf(0.999, freedom) ** 2
    assert 0 < wider.sum() < 40
    np.testing.assert_allclose(found.slopes, solver[0] @ y, rtol=1e-6)
    np.testing.assert_allclose(found.variances, np.where(wider, by_subject, pooled), rtol=1e-6)
    np.testing.assert_allclose(found.freedom, np.where(wider, few, freedom))


def test_q_values_match_their_definition():
    p = np.random.default_rng(0).random(50) ** 3
    literal = [min(cut * 50 / (p <= cut).sum() for cut in p[p >= own]) for own in p]
    np.testing.assert_allclose(benjamini_hochberg(p), literal)


def test_clade_reads_match_sums_of_columns():
    counts, tree = patchy()[0][:20, :13], balanced_tree(13)
    tree.order[:] = np.random.default_rng(0).permutation(13)
    literal = [counts[:, tree.order[start:stop]].sum(1) for start, stop in tree.splits[:, 1:]]
    found = clade_reads(sp.csr_matrix(counts), tree, tree.splits[:, 1:])
    np.testing.assert_array_equal(found.toarray().T, literal)


def test_observed_scores_rise_by_one_for_a_rise_of_one_in_log_abundance():
    counts = np.tile(patchy()[0][:, :100], (10, 1))
    x = np.arange(len(counts)) < len(counts) / 2
    changed = sp.csr_matrix(planted(counts, x, np.full(100, 0.5)))
    scores = observed_scores(changed, np.ones(len(x)), contrast_of(x)).log_ratios
    assert np.median(scores[x].mean(0) - scores[~x].mean(0)) == pytest.approx(0.5, abs=0.03)


@any_study
def test_shuffled_labels_give_uniform_p_values_and_few_discoveries(name):
    counts = awkward_counts(name)[:80]
    results = [compared(counts, halves(80, seed)) for seed in range(12)]
    assert sum((effects.q < 0.05).any() for _, effects in results) <= 2
    assert 0.03 < np.mean([(effects.p < 0.05).mean() for _, effects in results]) < 0.065
    assert sum(one.community.p <= 0.05 for one, _ in results) <= 2


@any_study
@pytest.mark.parametrize("kind", ["groups", "numbers"])
def test_planted_effects_are_found_and_covered(name, kind):
    counts, found, covered = awkward_counts(name), np.zeros(2), []
    for seed in range(3):
        x = halves(200, seed) if kind == "groups" else 1.5 * np.random.default_rng(seed).random(200)
        truth = some_effects(counts, 1.5, seed)
        _, effects = compared(planted(counts, x, truth), x)
        changed = effects[truth[effects.index] != 0]
        found += discoveries(effects, truth)
        covered += list(abs(changed.lfc - truth[changed.index]) < changed.margin)
    assert found[0] > 0.6 * len(covered) and found[1] <= 0.12 * found.sum()
    assert np.mean(covered) > 0.8


def test_chance_differences_in_the_community_are_taken_out():
    """Features follow a hidden gradient, so the plain difference in means is mostly its chance."""
    errors, p_values = [], []
    for seed in range(20):
        generator = np.random.default_rng(seed)
        logs = np.outer(generator.normal(size=60), generator.normal(0, 1.5, 200))
        counts = generator.poisson(np.exp(5 + logs + generator.normal(0, 0.3, logs.shape)))
        _, effects = compared(counts, halves(60, seed + 100))
        errors.append(np.median(effects.se) / np.median(logs.std(0) * np.sqrt(4 / 60)))
        p_values += list(effects.p)
    assert np.mean(errors) < 0.75 and np.mean(np.array(p_values) < 0.001) < 0.004


def test_depth_that_follows_the_groups_is_no_difference():
    counts, x = patchy(600, 200)[0], halves(600)
    one, effects = compared(planted(counts, x, np.zeros(200), kept=np.where(x, 0.05, 1)), x)
    assert one.least_kept < 0.1 and (effects.q < 0.05).sum() <= 1 and one.community.p > 0.01


def test_a_bloom_lowers_no_other_feature():
    counts, x = patchy()[0].copy(), halves(200)
    counts[:, 0] = np.where(x, 3, 0.01) * counts.sum(1)
    _, effects = compared(planted(counts, x, np.zeros(400), kept=np.where(x, 0.25, 1)), x)
    assert effects.q[0] < 1e-6 and (effects.q < 0.05).sum() <= 3


def test_sites_with_little_in_common_are_compared_by_their_shares():
    counts, x = patchy()[0][:40].copy(), halves(40)
    counts[x, :260] = counts[~x, 260:] = 0
    one, effects = compared(counts, x)
    hits = effects[effects.q < 0.05]
    assert not one.to_typical and ((hits.lfc > 0) == (hits.index >= 260)).all()
    assert (hits.lfc > 0).sum() > 10 and (hits.lfc < 0).sum() > 10


def test_a_covariate_takes_its_own_effects():
    counts, batch = patchy()[0], halves(200)
    x = batch ^ (np.random.default_rng(1).random(200) < 0.15)
    counts = planted(counts, batch, some_effects(counts, 3))
    assert (compared(counts, x)[1].q < 0.05).sum() >= 4
    columns = {"batch": np.where(batch, "new", "old")}
    assert (compared(counts, x, None, columns, covariates=("batch",))[1].q < 0.05).sum() == 0


def test_subjects_count_once_however_many_samples_they_give():
    counts, subjects = patchy(160, 300, n_sites=20)
    x, columns = halves(20)[subjects], {"who": subjects * 1.0}
    one, effects = compared(counts, x, None, columns, subject="who")
    assert not one.contrast.within and (effects.q < 0.05).sum() == 0 and one.community.p > 0.01
    assert (compared(counts, x, None, columns, independent=True)[1].q < 0.05).sum() > 10
    with pytest.raises(ValueError, match="same 'who' are alike"):
        compared(counts, x, None, columns)
    compared(counts, x, None, {"plate": x * 10.0 + np.random.default_rng(0).integers(5, size=160)})


def test_pairs_show_what_the_differences_between_subjects_hide():
    generator, subjects, x = np.random.default_rng(0), np.arange(41) // 2, np.arange(41) % 2 == 1
    logs = generator.normal(5, 1.5, (21, 150))[subjects] + generator.normal(0, 0.3, (41, 150))
    counts = generator.poisson(np.exp(logs))
    counts = planted(counts, x, truth := some_effects(counts, 0.7))
    one, effects = compared(counts, x, None, {"who": subjects * 1.0}, subject="who")
    right, false = discoveries(effects, truth)
    assert one.contrast.within and list(one.contrast.unpaired) == [40] and right >= 13 > 6 * false
    assert discoveries(compared(counts, x)[1], truth)[0] <= 2


def test_a_clade_is_found_though_its_members_are_too_rare():
    generator, x, counts = np.random.default_rng(0), halves(200), patchy()[0][:, :256].copy()
    counts[:, :32] = 0  # each sample holds one feature of each of two sister clades
    for first, size in [(0, np.where(x, 200, 40)), (16, 100)]:
        counts[range(200), first + generator.integers(16, size=200)] = generator.poisson(size, 200)
    phylogeny = balanced_tree(256).phylogeny(table_of(counts).feature_ids)
    one, effects = compared(counts, x, phylogeny, min_prevalence=0)
    assert (effects.q < 0.05).sum() == 0
    for tested in (one.clades, one.balances):
        best = tested.effects.p.argmin()
        assert tested.effects.q[best] < 1e-6
        assert tested.effects.lfc[best] == pytest.approx(np.log(5), abs=0.5)
        assert (tested.effects.q < 0.05).sum() <= 10


def test_shuffled_labels_give_few_clades():
    counts = patchy()[0][:80]
    phylogeny = balanced_tree(400).phylogeny(table_of(counts).feature_ids)
    results = [compared(counts, halves(80, seed), phylogeny)[0] for seed in range(10)]
    for kind in ("clades", "balances"):
        assert sum((getattr(one, kind).effects.q < 0.05).any() for one in results) <= 2


@pytest.mark.parametrize("design", ["a small group varies more", "subjects drift"])
def test_the_community_test_keeps_its_level(design):
    generator, rejected = np.random.default_rng(0), []
    for _ in range(100):
        points, subjects, x = generator.normal(size=(80, 3)), None, np.arange(80) < 12
        if design == "subjects drift":
            subjects, x = np.arange(80) // 8, np.arange(80) % 8
            points += generator.normal(size=(10, 3))[subjects] * x[:, None]
        else:
            points[x] *= 3
        rejected.append(compare_communities(points, contrast_of(x, subjects), generator).p <= 0.05)
    assert np.mean(rejected) <= 0.12
    assert (
        compare_communities(points + 9 * x[:, None], contrast_of(x, subjects), generator).p < 0.01
    )


def test_a_subject_may_change_group_and_still_be_noticed():
    counts, subjects = patchy(160, 300, n_sites=20)
    x, columns = halves(20)[subjects], {"who": subjects * 1.0, "tube": np.arange(160.0)}
    x[:6] = ~x[:6]
    for question in ({}, {"subject": "tube"}):
        with pytest.raises(ValueError, match="same 'who' are alike"):
            compared(counts, x, None, columns, **question)


def test_a_few_pairs_do_not_cost_the_other_samples():
    subjects, x = np.r_[0:3, 0:37] * 1.0, np.r_[[True] * 3, [False] * 20, [True] * 17]
    contrast = compared(patchy()[0][:40], x, None, {"who": subjects}, subject="who")[0].contrast
    assert not contrast.within and len(contrast.rows) == 40


def test_the_units_of_a_column_only_scale_its_effects():
    counts, x = patchy()[0][:80], np.random.default_rng(0).random(80)
    counts = planted(counts, x, some_effects(counts, 3))
    plain, huge = (compared(counts, x * unit)[1] for unit in (1, 1e9))
    np.testing.assert_allclose(huge * [1e9, 1e9, 1, 1, 1e9], plain, rtol=1e-4)
