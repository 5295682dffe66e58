"""The default objective against its literal definition."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
import torch
import twins
from studies import CPU

from q2_mvae.core.engine.blocks import Blocks
from q2_mvae.core.methods.marginal.entries import NOISE_RANGE, Entries, saturated_loss
from q2_mvae.core.methods.marginal.newton import Gaussian, Regression, newton_step

NOISES = [NOISE_RANGE[0], 2**-6, 2**-3, 1.0, 2**3.25, NOISE_RANGE[1]]
ENTRIES = [*product([0, 0.4, 1, 7, 300], [-25.0, -6.0, -1.3, 0.4, 5.0])]
ENTRIES += [(1e5, 11.4), (1e9, 20.7), (1e12, 27.6), (0, 15.0)]


def fast_terms(x, theta, noise):
    def work(block):
        terms = Entries(torch.tensor([noise]), CPU, with_likelihood=True)(
            torch.tensor([[theta]]), block
        )
        return terms.log_likelihood - saturated_loss(block), terms.slope, terms.weight

    return [part.item() for part in next(Blocks(sp.csr_matrix([[float(x)]]), CPU).each(work))]


@pytest.mark.parametrize("noise", NOISES)
def test_tables_match_adaptive_quadrature(noise):
    for x, theta in ENTRIES:
        found, expected = fast_terms(x, theta, noise), twins.entry_terms(x, theta, noise)
        where = f"x = {x}, θ = {theta}"
        np.testing.assert_allclose(found[0], expected[0], rtol=5e-3, atol=0.03, err_msg=where)
        np.testing.assert_allclose(found[1], expected[1], rtol=5e-3, atol=2e-3, err_msg=where)
        np.testing.assert_allclose(found[2], expected[2], rtol=0.03, atol=1e-5, err_msg=where)


def test_each_feature_has_its_own_noise_whichever_way_the_table_is_cut():
    generator = np.random.default_rng(0)
    counts, theta = generator.poisson(1, (4, 6)), generator.normal(size=(4, 6))
    expected = np.vectorize(twins.entry_terms)(counts, theta, NOISES)[1]
    for turn, by_feature in [(np.asarray, False), (np.transpose, True)]:
        entries, at = Entries(CPU.tensor(NOISES), CPU, by_feature), CPU.tensor(turn(theta).copy())
        blocks = Blocks(sp.csr_matrix(turn(counts)), CPU)
        found = blocks.join(lambda block, entries=entries, at=at: entries(at, block).slope)
        np.testing.assert_allclose(found, turn(expected), rtol=5e-3, atol=2e-3)


@pytest.mark.parametrize("noise", NOISES)
def test_the_slope_is_smooth_enough_for_newton_steps_to_settle(noise):
    theta, entries = torch.linspace(-1.01, -1, 200)[None], Entries(torch.full([200], noise), CPU)
    blocks = Blocks(sp.csr_matrix(np.ones((1, 200))), CPU)
    slope = blocks.join(lambda block: entries(theta, block).slope)
    assert slope.diff(n=2).abs().max() < 5e-5


@pytest.mark.parametrize(
    ("rough", "exact", "slack"),
    [(torch.float32, True, 1), (torch.bfloat16, True, 3), (torch.bfloat16, False, 3)],
)
def test_conjugate_gradients_reach_the_literal_newton_step(rough, exact, slack):
    generator, (rows, width, size), noise = np.random.default_rng(0), (3, 25, 4), 0.5
    design = np.column_stack([np.ones(width), generator.normal(0.3, 1, (width, size - 1))])
    unsure = np.column_stack([np.zeros(width), generator.random((width, size - 1)) / 10])
    own, offsets = generator.normal(0, 0.3, (rows, size)), generator.normal(size=(width, 1))
    theta = own @ design.T + offsets.T
    counts = generator.poisson(np.exp(theta + 0.3))
    prior_mean, prior_variance = generator.normal(size=size) / 5, 1 + generator.random(size)

    regression = Regression(*map(CPU.tensor, (own, design, unsure, np.ones((rows, 1)), offsets)))
    prior = Gaussian(CPU.tensor(prior_mean), CPU.tensor(prior_variance))
    blocks = Blocks(sp.csr_matrix(counts), CPU)
    blocks.rough, entries = rough, Entries(torch.full([width], noise), CPU)
    step = newton_step(blocks, entries, regression, prior, cg_steps=size, exact=exact)
    for row in range(rows):
        entries = [(int(x), at, noise) for x, at in zip(counts[row], theta[row], strict=True)]
        _, slope, weight = np.transpose([twins.entry_terms(*entry) for entry in entries])
        hessian = design.T * weight @ design + np.diag(weight @ unsure + 1 / prior_variance)
        gradient = (
            slope @ design - weight @ unsure * own[row] - (own[row] - prior_mean) / prior_variance
        )
        change = np.linalg.solve(hessian, gradient)
        np.testing.assert_allclose(step.change[row], change, atol=4e-3 * slack)
        given_the_rest = [np.linalg.inv(hessian[np.ix_([0, k], [0, k])])[1, 1] for k in (1, 2, 3)]
        np.testing.assert_allclose(step.variance[row, 1:], given_the_rest, rtol=5e-3 * slack)
