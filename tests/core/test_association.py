import numpy as np
import pytest

from q2_mvae.core.analysis.association import associate, binned, chance_variance


def test_the_share_is_that_of_an_analysis_of_variance_adjusted_for_its_levels():
    generator, codes = np.random.default_rng(0), np.arange(120) % 30
    points = generator.normal(size=(120, 2)) + np.outer(generator.normal(size=30)[codes], [1, 0])
    within = sum(4 * points[codes == level].var(0) for level in range(30)) / (120 - 30)
    literal = (1 - within / points.var(0, ddof=1)).clip(min=0)
    found = associate(points, codes, None)
    np.testing.assert_allclose(found.by_axis, literal, atol=0.02)
    assert found.p == 0.005


def test_a_subjects_samples_do_not_count_as_independent():
    generator, subjects = np.random.default_rng(0), np.arange(200) // 20
    false_finds = np.zeros(2)
    for _ in range(40):
        points = generator.normal(size=(10, 3))[subjects] + generator.normal(size=(200, 3))
        codes = generator.permutation(np.arange(10) % 2)[subjects]
        false_finds += [associate(points, codes, given).p <= 0.05 for given in (None, subjects)]
    assert false_finds[0] > 30 and false_finds[1] <= 5


@pytest.mark.parametrize("change", [0, 1])
def test_a_column_that_varies_within_subjects_is_judged_within_them(change):
    generator, subjects = np.random.default_rng(0), np.arange(200) // 20
    visits = (np.arange(200) % 20 < 2 * subjects).astype(int)
    points = subjects[:, None] + change * visits[:, None] + generator.normal(size=(200, 2))
    assert (associate(points, visits, subjects).p <= 0.01) == bool(change)


def test_numbers_go_into_even_bins_and_ties_stay_together():
    assert np.bincount(binned(np.arange(80.0) ** 3)).tolist() == [10] * 8
    assert len(set(binned(np.r_[np.zeros(50), np.arange(30.0)])[:51])) == 1


@pytest.mark.parametrize("by_subject", [0, 0.7, 3])
def test_chance_variance_is_that_of_unrelated_values(by_subject):
    generator = np.random.default_rng(0)
    subjects = np.repeat(np.arange(30), generator.integers(1, 12, 30))
    draws = generator.normal(size=(1000, 2, len(subjects)))
    draws += by_subject * generator.normal(size=(1000, 2, 30))[..., subjects]
    stated = np.mean([chance_variance(*pair, subjects) for pair in draws])
    assert stated == pytest.approx(np.var([np.corrcoef(pair)[0, 1] for pair in draws]), rel=0.15)
