"""What a default fit claims, on tables that were not drawn from its own model."""

import numpy as np
import pytest
from studies import CPU, awkward_counts, fit_table, patchy, table_of

from q2_mvae.core.analysis.recovery import correlation
from q2_mvae.core.axes import on_principal_axes
from q2_mvae.core.methods.job import Draft
from q2_mvae.core.model import Parameters
from q2_mvae.core.projection import project

awkward = pytest.mark.parametrize("name", ["patchy", "hcc", "ecam", "keyboard"])


def default_fit(counts):
    return fit_table(table_of(counts), rank="auto")


def thinned(counts, shares, floor=1):
    drawn = np.random.default_rng(0).binomial(counts, shares[:, None])
    return drawn * (drawn >= floor)


def gap(points, half):
    return np.linalg.norm(points[half].mean(0) - points[~half].mean(0))


def spread_ratio(points, half):
    spreads = [
        np.linalg.norm(part - part.mean(0), axis=1).mean() for part in (points[half], points[~half])
    ]
    return spreads[0] / spreads[1]


@awkward
@pytest.mark.parametrize("n_samples", [30, 150])
def test_shuffled_features_have_no_axis(name, n_samples):
    result = default_fit(
        np.random.default_rng(0).permuted(awkward_counts(name)[:n_samples], axis=0)
    )
    assert result.model.record.real_axes == 0 and not result.coordinates.any()


def test_one_difference_among_shuffled_features_is_one_axis():
    generator = np.random.default_rng(0)
    counts, group = generator.permuted(patchy()[0], axis=0), np.arange(200) % 2 == 0
    lowered = group[:, None] == (np.arange(400) % 2 == 0)
    result = default_fit(generator.binomial(counts, np.where(lowered, 0.05, 1)))
    assert result.model.record.real_axes == 1


def blooming(n_taxa):
    generator, group = np.random.default_rng(0), np.arange(60) % 2
    logs = generator.normal(size=120) + generator.normal(0, 0.7, (60, 120))
    logs[:, :n_taxa] += 6 * group[:, None]
    return generator.multinomial(20_000, np.exp(logs) / np.exp(logs).sum(1, keepdims=True)), group


def test_a_bloom_of_two_is_an_axis():
    counts, group = blooming(2)
    assert abs(correlation(default_fit(counts).coordinates[:, 0], group)) > 0.9


def test_a_lone_bloom_is_no_axis_but_has_the_largest_sigma():
    model = default_fit(blooming(1)[0]).model
    noise = model.parameters.noise
    assert model.record.real_axes == 0 and noise[0] > 4 * noise[1:].max()


@awkward
@pytest.mark.parametrize("floor", [1, 5])
def test_thinning_half_the_samples_neither_moves_nor_shrinks_them(name, floor):
    """Each sample is there twice, so the halves differ in nothing but depth."""
    counts = awkward_counts(name)[:150]
    both, is_thinned = np.vstack([counts, counts]), np.arange(2 * len(counts)) >= len(counts)
    result = default_fit(thinned(both, np.where(is_thinned, 0.1, 1), floor))
    points = result.coordinates
    half = np.array([int(name[1:]) for name in result.table.sample_ids]) >= len(counts)
    by_chance = 2 * np.sqrt(points.var(0).sum() / len(points))
    assert gap(points, half) < 0.8 * by_chance
    assert spread_ratio(points, half) == pytest.approx(1, abs=0.12 if name == "keyboard" else 0.04)


def test_a_true_difference_is_kept_when_depth_goes_with_it():
    """This fails for a correction that takes too much, such as regressing depth out."""
    counts, site = patchy(n_sites=2)
    result = default_fit(thinned(counts, np.where(site, 0.1, 1)))
    uncorrected = result.placement.factors * result.model.parameters.scales
    assert gap(result.coordinates, site == 0) == pytest.approx(
        gap(uncorrected, site == 0), rel=0.05
    )
    assert abs(correlation(result.coordinates[:, 0], site)) > 0.98


def test_a_sample_of_one_read_stays_near_the_centre():
    counts = thinned(patchy()[0], np.geomspace(0.01, 1, 200), floor=2)
    counts[0] = np.arange(400) == counts.sum(0).argmax()
    distances = np.linalg.norm(default_fit(counts).coordinates, axis=1)
    assert distances[0] < np.median(distances) / 2


def test_a_stranger_stands_out_even_when_it_is_fitted_and_new_samples_do_not():
    own, strangers = patchy(n_sites=1)[0], patchy(n_sites=1, seed=1)[0][:20]
    model = default_fit(own[:150]).model
    assert (project(model, table_of(own[150:]), CPU).misfit > 2).mean() < 0.07
    assert (project(model, table_of(strangers), CPU).misfit > 2).all()
    assert default_fit(np.vstack([own[:150], strangers[:1]])).misfit[-1] > 2


def test_misfit_is_its_definition():
    result, counts = default_fit(patchy()[0]), patchy()[0]
    roots = np.sqrt(counts / counts.sum(1, keepdims=True))
    mean = roots.mean(0) * ((counts > 0).sum(0) >= 2)
    literal = -np.log(roots @ mean / np.linalg.norm(mean))
    np.testing.assert_allclose(result.misfit, literal / np.quantile(literal, 0.75))


def test_one_large_loading_does_not_mirror_an_axis():
    tail = np.random.default_rng(0).exponential(size=300) - 1
    for outlier in (0.9, 1.1):
        loadings = np.append(tail, -outlier * tail.max())[:, None]
        blank = np.zeros(301)
        parameters = Parameters(
            blank, -loadings, np.ones(1), loadings[:, :0], np.ones((301, 2)), blank
        )
        turned = on_principal_axes(Draft(parameters, np.ones((2, 1)), True)).parameters
        assert correlation(turned.axes[:-1, 0], tail) > 0.99
