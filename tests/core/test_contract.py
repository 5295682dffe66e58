"""What every kind of model promises."""

import threading

import numpy as np
import pytest
import torch
from studies import CPU, KINDS, fit_table, fitted, redraw, study, table_of

from q2_mvae.core.analysis.denoising import denoise
from q2_mvae.core.analysis.recovery import disparity
from q2_mvae.core.engine import blocks, settling
from q2_mvae.core.engine.compute import open_compute
from q2_mvae.core.methods.pretraining import carry_over
from q2_mvae.core.model import knot_weights
from q2_mvae.core.projection import project
from q2_mvae.core.storage import load_model, save_model

every_kind = pytest.mark.parametrize("kind", KINDS)


@every_kind
def test_axes_are_orthonormal_centred_ordered_and_signed(kind):
    model = fitted(kind).model
    axes, scales = model.parameters.axes, model.parameters.scales
    np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=1e-10)
    np.testing.assert_allclose(axes.sum(0), 0, atol=1e-10)
    assert (np.diff(scales) < 0).all() and ((axes**3).sum(0) > 0).all()
    assert 0 < model.proportion_explained.sum() < 1
    assert model.record.converged


@every_kind
def test_the_biplot_multiplies_out_to_the_centred_fit(kind):
    result = fitted(kind)
    logits = result.decoder(CPU)(slice(None)).numpy()
    model, effect, reads = result.model, result.model.depth_effect, result.table.reads
    shift = knot_weights(np.log(reads), effect.knots) @ effect.shifts
    with_depth = (result.coordinates / model.parameters.scales + model.centre) * effect.scale(reads)
    fit = (with_depth + shift) @ model.parameters.loadings.T
    residuals = logits - logits.mean(0) - (fit - fit.mean(0))
    np.testing.assert_allclose(result.coordinates.mean(0), 0, atol=1e-8)
    if kind.endswith("-ae"):  # to first order: no linear map of the coordinates does better
        np.testing.assert_allclose(result.coordinates.T @ residuals / len(logits), 0, atol=1e-3)
    else:
        np.testing.assert_allclose(residuals, 0, atol=1e-4)


@every_kind
def test_order_and_tree_do_not_change_the_fit(kind):
    truth, generator = study(), np.random.default_rng(0)
    shuffled = truth.table.take(*map(generator.permutation, truth.table.counts.shape))
    phylogeny = truth.model.tree.phylogeny(truth.table.feature_ids)
    again = fit_table(shuffled, kind, inputs={"phylogeny": phylogeny})
    np.testing.assert_array_equal(again.table.sample_ids, fitted(kind).table.sample_ids)
    np.testing.assert_allclose(again.coordinates, fitted(kind).coordinates, atol=1e-4)


@every_kind
def test_a_sample_lands_where_the_fit_put_it_in_any_batch_after_saving(kind, tmp_path):
    result, table = fitted(kind), study().table
    save_model(result.model, tmp_path)
    model, limit = load_model(tmp_path), 1e-3 * result.coordinates[:, 0].std()
    for rows in [np.arange(60), np.arange(7, 20), *np.arange(0, 60, 9)[:, None]]:
        placed = project(model, table.take(rows), CPU)
        assert np.linalg.norm(placed.coordinates - result.coordinates[rows], axis=1).max() < limit


@every_kind
def test_fine_tuning_takes_in_new_features_and_keeps_the_old_axes(kind):
    table = study(160).table
    old, new = table.take(np.arange(130), np.arange(8, 80)), table.take(np.arange(130, 160))
    before = fit_table(old, kind)
    tuned = fit_table(new, kind, inputs={"pretrained": before.model}).model
    assert set(before.model.feature_ids) < set(tuned.feature_ids)
    assert disparity(before.coordinates, project(tuned, old, CPU).coordinates) < 0.1
    assert len(tuned.trained_on(table.sample_ids)) == 160


@every_kind
def test_denoised_compositions_have_no_zeros(kind):
    result = fitted(kind)
    shares = denoise(result, CPU, residuals=result.model.method.models_reads)
    assert shares.min() > 0
    np.testing.assert_allclose(shares.sum(1), 1)


@every_kind
@pytest.mark.parametrize(
    ("counts", "rank"),
    [
        (np.full((5, 6), 7), 2),
        (np.tile([1, 50, 0, 900, 3], (6, 1)), 2),
        ([[5, 1, 9, 2], [0, 7, 2, 2], [3, 3, 0, 80]], 2),
        ([[5, 1], [2, 7], [30, 3], [1, 1]], 1),
        ([[5, 1, 4], [2, 7, 1]], 1),
    ],
    ids=["constant", "identical", "3 samples", "2 features", "2 samples"],
)
def test_degenerate_tables_give_finite_fits(kind, counts, rank):
    result = fit_table(table_of(counts), kind, rank)
    parameters = result.model.parameters
    arrays = [result.coordinates, result.misfit, parameters.coefficients, parameters.variances]
    assert all(np.isfinite(array).all() for array in [*arrays, result.model.proportion_explained])
    if not np.ptp(counts, axis=0).any():
        assert abs(result.coordinates).max() < 0.01


@pytest.mark.parametrize("kind", ["marginal", "coda-pca", "clr-pca"])
def test_small_blocks_give_the_same_fit(kind, monkeypatch):
    expected = fitted(kind).coordinates
    monkeypatch.setattr(blocks, "_CPU_ENTRIES", 1)
    assert disparity(fit_table(study().table, kind, n_threads=2).coordinates, expected) < 1e-5


@pytest.mark.parametrize("kind", ["marginal", "analytic", "stochastic"])
def test_encoders_have_the_depth_asked_for(kind):
    deep = fit_table(study().table, kind, encoder_depth=3)
    assert len(deep.model.parameters.encoder) == 3
    guessed = project(deep.model, study().table, CPU, refine=False)
    assert disparity(guessed.coordinates, fitted(kind).coordinates) < 0.3


@pytest.mark.parametrize("kind", ["marginal", "stochastic"])
def test_depth_does_not_spoil_an_encoder_of_many_axes(kind):
    truth = study(600, 300, 100, 20_000)

    def error(depth):
        model = fit_table(truth.table, kind, 100, encoder_depth=depth).model
        guessed = project(model, truth.table, CPU, refine=False)
        return disparity(guessed.coordinates, truth.coordinates)

    assert error(5) < 1.15 * error(1)


@every_kind
def test_running_out_of_epochs_is_recorded(kind):
    model = fit_table(study().table, kind, max_epochs=1).model
    assert (model.record.converged, len(model.record.trace)) == (False, 1)
    assert any("Raise max_epochs" in notice for notice in model.notices())


def test_torch_and_numpy_are_left_as_they_were():
    def state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return torch.get_num_threads(), torch.get_float32_matmul_precision(), generators

    torch.set_float32_matmul_precision("medium")
    before = state()
    fit_table(study().table, "stochastic", n_threads=3)
    after = state()
    torch.set_float32_matmul_precision("highest")
    assert after == before


@pytest.mark.parametrize("n_threads", [2, 3])
def test_n_threads_work_at_once_and_no_more(n_threads):
    meeting = threading.Barrier(n_threads, timeout=20)

    def work(_):
        meeting.wait()
        return threading.get_ident(), torch.get_num_threads()

    with open_compute("cpu", n_threads) as compute:
        seen = set(compute.map(work, range(30)))
    assert len(seen) == n_threads and {threads for _, threads in seen} == {1}


@every_kind
def test_threads_do_not_change_the_fit(kind, monkeypatch):
    workers, each = set(), blocks.Blocks.each

    def watched(self, work):
        return each(self, lambda block: workers.add(threading.current_thread()) or work(block))

    table = study(400, 600).table
    alone = fit_table(table, kind, max_epochs=8)
    monkeypatch.setattr(blocks.Blocks, "each", watched)
    monkeypatch.setattr(blocks, "_MOST_INDEXED", 0)  # as on a large table
    shared = fit_table(table, kind, max_epochs=8, n_threads=2)
    assert len(workers - {threading.main_thread()}) == 2
    np.testing.assert_array_equal(shared.coordinates, alone.coordinates)


def test_a_model_names_no_sample_not_even_one_left_out(tmp_path):
    counts = study().table.counts.toarray() * (np.arange(60) > 0)[:, None]
    result = fit_table(table_of(counts, [f"patient-{i}" for i in range(60)]))
    save_model(result.model, tmp_path)
    assert result.left_out[0].ids == ["patient-0"]
    assert not any(b"patient" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_fine_tuned_model_counts_samples_whose_ids_were_reused():
    tuned = fit_table(redraw(study()), inputs={"pretrained": fitted().model}).model
    assert carry_over(tuned, tuned.feature_ids, []).n_samples == 120


@pytest.mark.parametrize("kind", ["marginal", "stochastic", "coda-pca"])
def test_samples_that_do_not_come_to_rest_are_named(kind, monkeypatch):
    model, table = fitted(kind).model, redraw(study()).take(np.arange(5))
    assert not any("rest" in notice for notice in project(model, table, CPU).notices())
    monkeypatch.setattr(settling, "MAX_STEPS", 1)
    assert "5 samples had not come to rest" in project(model, table, CPU).notices()[-1]


@pytest.mark.parametrize("kind", ["marginal", "coda-pca"])
def test_the_encoder_is_a_ridge_regression_on_its_own_input(kind):
    result = fitted(kind)
    prepared = result.model.method.prepare(result.table.counts).astype(float)
    prepared.data = result.model.method.log(torch.tensor(prepared.data)).numpy()
    logs = prepared.toarray() - prepared.toarray().mean(0)
    ridge, logs = 0.25 * logs.var(0).sum(), logs - logs.mean(1, keepdims=True)
    literal = np.linalg.solve(logs.T @ logs + ridge * np.eye(logs.shape[1]), logs.T)
    expected = literal @ result.placement.factors
    found = result.model.parameters.encoder[0].weight
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)
