"""The marginal objective against its literal definition."""

import math
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
import torch
import twins
from scipy.integrate import quad
from studies import CPU

from q2_mvae.core.engine.blocks import Blocks
from q2_mvae.core.methods.marginal.entries import NOISE_RANGE, EntryBound, saturated_loss
from q2_mvae.core.methods.marginal.newton import Gaussian, Regression, newton_step

NOISES = [0.01, 1.0, 10.0]
ENTRIES = [*product([0, 1, 7, 300], [-6.0, -1.3, 0.4, 5.0]), (1e5, 11.0), (1e9, 19.0), (0, 15.0)]


def fast_terms(x, theta, noise):
    def work(block):
        terms = EntryBound(noise, CPU)(torch.tensor([[theta]]), block, with_sums=True)
        return terms.sums[0, 0] - saturated_loss(block), terms.slope, terms.weight

    return [part.item() for part in next(Blocks(sp.csr_matrix([[float(x)]]), CPU).each(work))]


@pytest.mark.parametrize("noise", NOISES)
def test_tables_match_the_bound_and_its_derivatives(noise):
    for x, theta in ENTRIES:
        expected = [*twins.entry_terms(x, theta, noise), twins.entry_curvature(x, theta, noise)]
        found = fast_terms(x, theta, noise)
        np.testing.assert_allclose(found[:2], expected[:2], rtol=4e-3, atol=2e-3)
        np.testing.assert_allclose(found[2], expected[2], rtol=0.025)  # not interpolated


@pytest.mark.parametrize("noise", [NOISE_RANGE[0], *NOISES])
def test_the_slope_is_smooth_enough_for_newton_steps_to_settle(noise):
    theta = torch.linspace(-1.01, -1, 200)[None]
    blocks, entries = Blocks(sp.csr_matrix(np.ones((1, 200))), CPU), EntryBound(noise, CPU)
    slope = blocks.join(lambda block: entries(theta, block).slope)
    assert slope.diff(n=2).abs().max() < 5e-5


@pytest.mark.parametrize("noise", NOISES)
def test_the_bound_lies_just_under_the_integral(noise):
    for x, theta in product([0, 1, 7, 30], [-1.3, 0.4, 3.0]):
        bound = fast_terms(x, theta, noise)[0]

        def density(y, x=x, theta=theta, bound=bound):
            poisson = x * y - math.exp(y) - math.lgamma(x + 1)
            return math.exp(poisson - (y - theta) ** 2 / (2 * noise) - bound)

        peak = twins.best_entry_posterior(x, theta, noise)[0]
        gap = math.log(quad(density, -30, 10, points=[peak])[0] / math.sqrt(2 * math.pi * noise))
        assert -0.02 < gap < 0.02 + 0.02 * noise


def test_conjugate_gradients_reach_the_literal_newton_step():
    generator, (rows, width, size), noise = np.random.default_rng(0), (3, 25, 4), 0.7
    design = np.column_stack([np.ones(width), generator.normal(0.3, 1, (width, size - 1))])
    blur = np.column_stack([np.zeros(width), generator.random((width, size - 1)) / 10])
    own, offsets = generator.normal(0, 0.3, (rows, size)), generator.normal(size=(width, 1))
    theta = own @ design.T + offsets.T
    counts = generator.poisson(np.exp(theta + 0.3))
    prior_mean, prior_variance = generator.normal(size=size) / 5, 1 + generator.random(size)

    regression = Regression(*map(CPU.tensor, (own, design, blur, np.ones((rows, 1)), offsets)))
    prior = Gaussian(CPU.tensor(prior_mean), CPU.tensor(prior_variance))
    blocks = Blocks(sp.csr_matrix(counts), CPU)
    step = newton_step(blocks, EntryBound(noise, CPU), regression, prior, cg_steps=size)
    for row in range(rows):
        entries = [(int(x), at, noise) for x, at in zip(counts[row], theta[row], strict=True)]
        slope = np.array([twins.entry_terms(*entry)[1] for entry in entries])
        weight = np.array([twins.entry_curvature(*entry) for entry in entries])
        hessian = design.T * weight @ design + np.diag(weight @ blur + 1 / prior_variance)
        gradient = (
            slope @ design - weight @ blur * own[row] - (own[row] - prior_mean) / prior_variance
        )
        np.testing.assert_allclose(step.change[row], np.linalg.solve(hessian, gradient), atol=2e-3)
        given_the_rest = [np.linalg.inv(hessian[np.ix_([0, k], [0, k])])[1, 1] for k in (1, 2, 3)]
        np.testing.assert_allclose(step.variance[row, 1:], given_the_rest, rtol=3e-3)
