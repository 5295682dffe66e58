"""The two papers' losses against their literal definitions."""

import math

import numpy as np
import pytest
import torch
import twins
from scipy.spatial.distance import jensenshannon
from studies import CPU, awkward_counts, fit_table, fitted, study, table_of

from q2_mvae.core.analysis import metrics
from q2_mvae.core.analysis.recovery import disparity
from q2_mvae.core.engine.blocks import Blocks
from q2_mvae.core.engine.minibatch import Problem, batch_gradient, centre_encoder
from q2_mvae.core.methods import CODA_METHODS, METHODS
from q2_mvae.core.methods.coda.losses import Loss, Target
from q2_mvae.core.methods.vae.analytic import gaussian_loss
from q2_mvae.core.methods.vae.stochastic import multinomial_loss
from q2_mvae.core.methods.vae.training import LEAST_NOISE, Vae


def centred_pair(seed, scale=1.5):
    values = torch.tensor(np.random.default_rng(seed).normal(0, scale, (2, 6, 9)))
    return values - values.mean(2, keepdim=True)


@pytest.mark.parametrize("method", CODA_METHODS)
@pytest.mark.parametrize("tether", [0, 0.3])
def test_coda_losses_and_slopes_are_the_papers_with_the_tether(method, tether):
    y, c = centred_pair(0)
    terms = Loss(METHODS[method].loss, tether)(y - c, Target(c))
    literal = twins.coda_loss(method, y.requires_grad_(), c, tether)
    torch.testing.assert_close(terms.loss, literal.detach() - twins.coda_loss(method, c, c))
    difference = terms.slope + torch.autograd.grad(literal.sum(), y)[0]
    assert difference.std(1).max() < 1e-9  # equal on Σy = 0


@pytest.mark.parametrize("seed", range(20))
def test_the_surrogate_bounds_the_coda_pca_loss(seed):
    y, c = centred_pair(seed, scale=0.2 * (1 + seed))
    assert (
        Loss("surrogate")(y - c, Target(c)).loss >= Loss("bregman")(y - c, Target(c)).loss
    ).all()


def test_clr_pca_is_an_exact_svd():
    result = fitted("clr-pca")
    clr = twins.clr_with_zeros_replaced(result.table.counts.toarray())
    left, scales, right = np.linalg.svd(clr - clr.mean(0), full_matrices=False)
    signs = np.sign(np.diag(right[:3] @ result.model.parameters.axes))
    np.testing.assert_allclose(result.model.parameters.axes, right[:3].T * signs, atol=1e-5)
    np.testing.assert_allclose(result.coordinates, (left * scales)[:, :3] * signs, atol=1e-4)
    np.testing.assert_allclose(
        result.model.proportion_explained, scales[:3] ** 2 / sum(scales**2), rtol=1e-4
    )


@pytest.mark.parametrize("method", ["coda-pca", "scoda-pca"])
def test_linear_fits_end_near_a_minimum_of_the_literal_loss(method):
    result = fitted(method)
    c = torch.tensor(twins.clr_with_zeros_replaced(result.table.counts.toarray()))
    free = [
        torch.tensor(part, requires_grad=True)
        for part in (result.placement.factors, result.model.parameters.coefficients)
    ]
    optimiser = torch.optim.LBFGS(free, max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        y = free[1][:, 0] + free[0] @ free[1][:, 1:].T
        y = y - y.mean(1, keepdim=True)
        value = (
            twins.coda_loss(method, y, c, METHODS[method].tether) - twins.coda_loss(method, c, c)
        ).mean()
        value.backward()
        return value

    ours = optimiser.step(loss).item()
    assert ours == pytest.approx(result.model.record.trace[-1], rel=1e-3)
    assert loss().item() > 0.99 * ours


@pytest.mark.parametrize("method", CODA_METHODS)
def test_counts_and_their_proportions_give_the_same_fit(method):
    table = study().table
    shares = table_of(
        table.counts.toarray() / table.reads[:, None], table.sample_ids, table.feature_ids
    )
    np.testing.assert_allclose(
        fit_table(shares, method).coordinates, fitted(method).coordinates, atol=1e-3
    )


@pytest.mark.parametrize("method", CODA_METHODS)
def test_nothing_overflows_when_one_part_dwarfs_the_rest(method):
    counts = study().table.counts.toarray().astype(float)
    counts[[0, 1, 2], [5, 6, 7]] = counts[:3].sum(1) * [1e4, 1e4, 1e6]
    result = fit_table(table_of(counts), method)
    assert result.model.record.converged
    assert np.isfinite(result.coordinates).all() and result.coordinates.std() > 0.1


@pytest.mark.parametrize("name", ["patchy", "ecam"])
@pytest.mark.parametrize("method", ["coda-pca", "scoda-pca", "coda-ae"])
def test_a_small_sparse_table_is_fitted_within_its_own_range(method, name):
    result = fit_table(table_of(awkward_counts(name)[:30]), method)
    clr = twins.clr_with_zeros_replaced(result.table.counts.toarray())
    assert result.coordinates.var(0).sum() < 1.3 * clr.var(0).sum()
    assert abs(result.model.parameters.loadings).max() < 0.6 * np.ptp(clr, axis=0).max()


def test_coda_ae_keeps_twenty_arms_apart():
    ends = np.where(np.eye(20), 1 - 19e-4, 1e-4)
    along = np.linspace(0, 1, 100)[:, None]
    table = table_of(np.vstack([(1 - along) / 20 + along * end for end in ends]))
    arm, outer = np.repeat(np.arange(20), 100), np.tile(along[:, 0] > 0.2, 20)
    points = fit_table(table, "coda-ae", 2).coordinates[outer]
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    nearest = distances.argsort(1)[:, 1:6]
    assert (arm[outer][nearest] == arm[outer][:, None]).mean() > 0.95


def test_the_multinomial_loss_and_gradient_are_literal():
    counts = study().table.counts[:5]
    x = CPU.tensor(counts.toarray())
    logits = CPU.normal(np.random.default_rng(0), *x.shape).requires_grad_()
    reads = x.sum(1, keepdim=True)
    fast = next(Blocks(counts, CPU).each(lambda block: multinomial_loss(logits, block, reads, CPU)))
    slow = torch.xlogy(x, x / reads).sum() - (x * logits.log_softmax(1)).sum()
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, logits)[0] for loss in (fast, slow)), atol=1e-2, rtol=1e-4
    )


def test_the_gaussian_loss_and_gradients_match_the_dense_gaussian():
    generator = np.random.default_rng(0)
    shapes = [(6, 9), (6, 3), 9, (9, 3), 3, ()]
    eta, *inputs = (torch.tensor(generator.uniform(0.2, 2, shape)) for shape in shapes)
    factors, intercept, loadings, spread, noise = (part.requires_grad_() for part in inputs)
    normal = torch.distributions.MultivariateNormal(
        intercept + factors @ loadings.T, loadings * spread @ loadings.T + noise * torch.eye(9)
    )
    shift = eta.numel() * math.log(2 * math.pi * LEAST_NOISE) / 2
    fast = gaussian_loss(eta.clone(), Vae(*inputs[1:]), factors, 9) + shift
    slow = -normal.log_prob(eta).sum()
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(loss, inputs) for loss in (fast, slow)))


def test_a_batch_has_the_gradient_of_its_whole_loss():
    counts, generator = study(600, 400).table.counts, np.random.default_rng(0)
    shapes = {"encoder.0.weight": (400, 2), "encoder.0.bias": (2,)}
    tensors = {key: CPU.normal(generator, *shapes[key]).requires_grad_() for key in shapes}
    blocks, targets = Blocks(counts, CPU), CPU.normal(generator, 600, 2)
    assert len(list(blocks.each(lambda block: block.rows))) > 1

    def loss(weights, x, rows):
        fitted = x.log1p() @ weights["encoder.0.weight"] + weights["encoder.0.bias"]
        return (fitted - targets[rows]).square().sum()

    problem = Problem(
        tensors, {}, centre_encoder, lambda weights, block, rows: loss(weights, block.dense(), rows)
    )
    fast = batch_gradient(tensors, problem, blocks, torch.arange(600))
    slow = loss(centre_encoder(tensors), CPU.tensor(counts.toarray()), slice(None))
    gradients = torch.autograd.grad(slow, [*tensors.values()])
    gradient = torch.cat([part.flatten() for part in gradients])
    torch.testing.assert_close(fast, (slow, gradient), rtol=1e-4, atol=0.1)


@pytest.mark.parametrize("basis", ["alr", "log"])
def test_other_bases_are_an_argument_and_change_the_fit(basis):
    other = fit_table(study().table, "analytic", basis=basis)
    assert 1e-3 < disparity(other.coordinates, fitted("analytic").coordinates) < 0.7


def test_divergences_match_scipy_and_a_hand_answer():
    observed, shares = torch.tensor([[2.0, 0, 6]]), torch.tensor([[0.5, 0.25, 0.25]])
    assert metrics.jensen_shannon(observed, shares).item() == pytest.approx(
        jensenshannon(observed[0], shares[0]) ** 2, rel=1e-5
    )
    assert metrics.total_variation(observed, shares).item() == 0.5
    assert metrics.nll_per_read(observed, shares.log()).item() == pytest.approx(1.75 * math.log(2))
