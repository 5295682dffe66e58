"""What the default model recovers from simulations with a known truth."""

from functools import cache

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
from studies import CPU, awkward_counts, fit_table, patchy, redraw, study, table_of, true_loadings

from q2_mvae.core.analysis.denoising import denoise
from q2_mvae.core.analysis.evaluation import split_reads
from q2_mvae.core.analysis.recovery import correlation, disparity, loading_errors
from q2_mvae.core.data.table import index_of
from q2_mvae.core.methods.marginal import pilot
from q2_mvae.core.methods.marginal import rank as search
from q2_mvae.core.projection import project

TRUTH = study(300, 500, 4, 5000)


@cache
def result():
    return fit_table(TRUTH.table, rank=4)


def subspace_error(truth, model, ids):
    rows = index_of(ids, model.feature_ids)
    loadings = model.parameters.loadings[rows] * (rows >= 0)[:, None]
    return loading_errors(true_loadings(truth, ids), loadings)["subspace distance"]


def test_it_recovers_the_truth_far_better_than_clr_pca():
    model, peer = result().model, fit_table(TRUTH.table, "clr-pca", 4)
    assert disparity(TRUTH.coordinates, result().coordinates) < 0.02
    assert disparity(TRUTH.coordinates, peer.coordinates) > 0.1
    assert subspace_error(TRUTH, model, model.feature_ids) < 0.12
    assert model.parameters.noise.mean() == pytest.approx(1, abs=0.1)
    assert np.log(model.parameters.noise).std() < 0.2  # the prior has narrowed by itself
    assert (np.diff(model.record.trace)[:-1] < 0).all()


def test_thinning_half_the_samples_does_not_show():
    generator = np.random.default_rng(0)
    thinned = generator.random(300) < 0.5
    counts = generator.binomial(
        TRUTH.table.counts.toarray().astype(int), np.where(thinned, 0.1, 1)[:, None]
    )
    coordinates = fit_table(table_of(counts), rank=4).coordinates
    assert disparity(result().coordinates, coordinates) < 0.03
    assert max(correlation(axis, thinned * 1.0) ** 2 for axis in coordinates.T) < 0.03


def test_intervals_cover_the_truth():
    parameters, z = result().model.parameters, TRUTH.factors - TRUTH.factors.mean(0)
    root = np.linalg.cholesky(z.T @ z / len(z))
    z, loadings = z @ np.linalg.inv(root).T, true_loadings(TRUTH, result().model.feature_ids) @ root
    left, _, right = np.linalg.svd(z.T @ result().placement.factors)
    z, loadings = z @ left @ right, (loadings - loadings.mean(0)) @ left @ right
    samples = abs(z * parameters.scales - result().coordinates) / result().coordinate_sds
    features = abs(loadings - parameters.loadings) / np.sqrt(parameters.loading_variances)
    assert 0.85 < np.mean(samples < 1.645) < 0.95
    assert 0.82 < np.mean(features < 1.645) < 0.95


@pytest.mark.parametrize("rank", [1, 4, 18])
def test_auto_finds_the_planted_rank(rank):
    model = fit_table(study(400, 600, rank, 10_000).table, rank="auto").model
    assert abs(model.parameters.rank - rank) <= 1
    assert model.record.real_axes == model.parameters.rank


@pytest.mark.parametrize(
    "noise",
    [
        lambda generator, shape: np.log(generator.gamma(1, size=shape)),
        lambda generator, shape: generator.standard_t(4, shape) / 2**0.5,
        lambda generator, shape: (
            generator.normal(size=shape) * generator.lognormal(0, 0.4, shape[1])
        ),
    ],
    ids=["gamma", "heavy tails", "uneven"],
)
def test_auto_is_not_fooled_by_other_noise(noise):
    assert 4 <= fit_table(redraw(TRUTH, noise=noise), rank="auto").model.parameters.rank <= 6


def test_auto_finds_no_structure_in_noise():
    model = fit_table(redraw(TRUTH, signal=0), rank="auto").model
    assert model.record.real_axes == 0
    assert "No structure" in model.notices()[-1]


def test_an_explicit_rank_is_kept_and_its_real_axes_counted():
    model = fit_table(TRUTH.table, rank=9).model
    assert (model.parameters.rank, model.record.real_axes) == (9, 4)


@pytest.mark.parametrize("columns", [("batch",), ("number",), ("batch", "copy", "number")])
def test_covariates_take_a_batch_out_of_the_axes(columns):
    generator, ids = np.random.default_rng(0), TRUTH.table.sample_ids
    batch, effect = generator.choice([-1.0, 1.0], 300), generator.normal(size=500)
    effect *= TRUTH.model.parameters.scales[0] / np.linalg.norm(effect)
    table = redraw(TRUTH, shift=np.outer(batch, effect))
    labels = dict(zip(ids, map(str, batch), strict=True))
    metadata = {"batch": labels, "copy": labels, "number": dict(zip(ids, 1e6 + batch, strict=True))}
    found = fit_table(table, rank=4, inputs={"metadata": metadata}, covariates=columns)
    assert max(correlation(axis, batch) ** 2 for axis in found.coordinates.T) < 0.02
    assert disparity(TRUTH.coordinates, found.coordinates) < 0.04

    placed = project(found.model, table, CPU, metadata)
    assert disparity(placed.coordinates, found.coordinates) < 1e-6
    logs = np.log(denoise(placed, CPU, residuals=False))
    assert (
        correlation(batch @ logs, effect[index_of(found.model.feature_ids, table.feature_ids)])
        > 0.7
    )


def test_fine_tuning_beats_the_frozen_model_and_a_fresh_fit():
    truth = study(440, 500, 4, 10_000)
    hidden = np.outer(
        truth.factors[:, 1] * (np.arange(440) < 400), truth.model.parameters.loadings[:, 1]
    )
    table = redraw(truth, shift=-hidden)
    old, new = table.take(np.arange(400), np.arange(50, 500)), table.take(np.arange(400, 440))
    frozen, fresh = fit_table(old, rank=3).model, fit_table(new, rank=4).model
    tuned = fit_table(new, rank="auto", inputs={"pretrained": frozen}).model
    errors = [subspace_error(truth, model, fresh.feature_ids) for model in (tuned, frozen, fresh)]
    assert tuned.parameters.rank == 4
    assert errors[0] < min(errors[1], errors[2] / 2)


def test_each_features_own_noise_is_recovered():
    sds = np.random.default_rng(0).lognormal(0, 0.5, 500)
    model = fit_table(
        redraw(TRUTH, noise=lambda g, shape: g.normal(size=shape) * sds), rank=4
    ).model
    common = model.record.prevalence > 150
    true = sds[index_of(model.feature_ids, TRUTH.table.feature_ids)][common]
    assert np.median(abs(np.log(np.sqrt(model.parameters.noise[common]) / true))) < 0.08


def test_residuals_bring_a_denoised_sample_closer_to_its_other_reads():
    seen, held_out = split_reads(result().table, np.random.default_rng(0))
    assert (seen.counts + held_out.counts != result().table.counts).nnz == 0
    placed = project(result().model, seen, CPU)
    with_them, without = (
        held_out.counts.multiply(np.log(denoise(placed, CPU, residuals))).sum()
        for residuals in (True, False)
    )
    assert with_them > without


def test_fine_tuning_on_a_cohort_with_one_value_of_a_covariate():
    ids = TRUTH.table.sample_ids
    ages = {"age": dict(zip(ids, [*np.linspace(20, 60, 270), *[33.3] * 30], strict=True))}
    old, new = TRUTH.table.take(np.arange(270)), TRUTH.table.take(np.arange(270, 300))
    before = fit_table(old, rank=7, inputs={"metadata": ages}, covariates=("age",)).model
    tuned = fit_table(new, rank=7, inputs={"metadata": ages, "pretrained": before})
    assert disparity(TRUTH.coordinates[270:], tuned.coordinates) < 0.03
    assert abs(tuned.model.parameters.effects).max() < 1
    assert tuned.model.record.real_axes == 4


def test_recovery_measures_see_what_they_should():
    truth = TRUTH.model.parameters.loadings
    assert max(loading_errors(truth, -truth).values()) < 1e-6
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    turned = loading_errors(truth, truth @ turn)
    assert turned.pop("axis alignment") > 0.1 and max(turned.values()) < 1e-6
    assert loading_errors(truth, truth[:, :3])["subspace distance"] == pytest.approx(0.25)
    assert min(loading_errors(truth, truth[::-1]).values()) > 0.8


def test_remove_takes_a_batch_out_of_the_denoised_table_and_leaves_the_treatment():
    truth, generator = study(200, 300), np.random.default_rng(0)
    batch, treated = generator.choice([-1.0, 1.0], (2, 200))
    effects = generator.normal(0, 0.5, (2, 300))
    table = redraw(truth, shift=np.column_stack([batch, treated]) @ effects)
    runs = {"run": dict(zip(table.sample_ids, map(str, batch), strict=True))}
    found = fit_table(table, rank="auto", inputs={"metadata": runs}, covariates=("run",))

    def accuracy(labels, remove):
        shares = denoise(found, CPU, residuals=True, remove=remove)
        return cross_val_score(RandomForestClassifier(50, random_state=0), shares, labels).mean()

    assert accuracy(batch, []) > 0.85
    assert accuracy(batch, ["run"]) < 0.6 and accuracy(treated, ["run"]) > 0.85


@pytest.mark.parametrize("rank", ["auto", 3])
def test_a_start_from_a_pilot_ends_where_a_fresh_one_does(monkeypatch, rank):
    table = study(900, 150, depth=500).table
    fresh = fit_table(table, rank=rank)
    monkeypatch.setattr(pilot, "_LEAST_SAMPLES", 250)
    piloted = fit_table(table, rank=rank)
    fresh_trace, trace = fresh.model.record.trace, piloted.model.record.trace
    assert len(trace) < len(fresh_trace) and trace[-1] == pytest.approx(fresh_trace[-1], rel=2e-3)
    assert piloted.model.record.converged and piloted.model.record.real_axes == 3
    assert disparity(fresh.coordinates, piloted.coordinates) < 2e-3


def test_no_fit_settles_before_each_feature_has_its_own_noise(monkeypatch):
    monkeypatch.setattr(search, "_TOLERANCE", 1)
    model = fit_table(table_of(patchy()[0])).model
    assert len(model.record.trace) == 5 and np.log(model.parameters.noise).std() > 0.2


def test_a_large_table_starts_with_room_for_its_many_axes(monkeypatch):
    table = study(400, 600, 40, 100_000).table
    grown = fit_table(table, rank="auto").model
    monkeypatch.setattr(search, "_SAMPLES_PER_AXIS", 6)
    at_once = fit_table(table, rank="auto").model
    assert 38 <= at_once.parameters.rank <= 40 and 38 <= grown.parameters.rank <= 40
    assert len(at_once.record.trace) < len(grown.record.trace)


@pytest.mark.parametrize("name", ["patchy", "moving-pictures", "88-soils", "keyboard"])
@pytest.mark.parametrize("rank", [3, 10])
def test_a_fit_stops_near_where_a_long_one_does(name, rank, monkeypatch):
    table = table_of(awkward_counts(name))
    stopped = fit_table(table, rank=rank).model.record.trace[-1]
    monkeypatch.setattr(search, "_TOLERANCE", 1e-5)
    assert stopped == pytest.approx(fit_table(table, rank=rank).model.record.trace[-1], rel=4e-3)
