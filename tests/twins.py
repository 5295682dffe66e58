"""Slow, literal statements of what the fast routines compute."""

import math

import numpy as np
from scipy.integrate import quad
from scipy.optimize import brentq


def dense_basis(tree):
    basis = np.zeros((len(tree.order), len(tree.splits)))
    for node, (start, middle, stop) in enumerate(tree.splits):
        r, s = middle - start, stop - middle
        basis[tree.order[start:middle], node] = math.sqrt(s / (r * (r + s)))
        basis[tree.order[middle:stop], node] = -math.sqrt(r / (s * (r + s)))
    return basis


def entry_terms(x, theta, noise):
    """log ∫ Poisson(x | exp y) N(y | θ, σ²) dy, its slope in θ, and minus its curvature."""
    mode = brentq(lambda y: x - math.exp(y) - (y - theta) / noise, -99, 40, xtol=1e-15)
    rate = math.exp(mode)
    width = (rate + 1 / noise) ** -0.5

    def density(t):
        """At y = mode + width·t, over its value at the mode."""
        step = width * t
        poisson = (x - rate) * step - rate * (math.expm1(min(step, 600)) - step)
        return math.exp(poisson - step * (step + 2 * (mode - theta)) / (2 * noise))

    mass, first, second = (
        quad(lambda t, power=power: t**power * density(t), -40, 12, points=[-5, 0], limit=200)[0]
        for power in range(3)
    )
    at_mode = x * mode - rate - math.lgamma(x + 1) - (mode - theta) ** 2 / (2 * noise)
    mean, variance = mode + width * first / mass, width**2 * (second / mass - (first / mass) ** 2)
    value = at_mode + math.log(mass * width / math.sqrt(2 * math.pi * noise))
    return value, (mean - theta) / noise, (1 - variance / noise) / noise


def clr_with_zeros_replaced(counts):
    rows = []
    for row in np.asarray(counts, float):
        logs = np.log(np.where(row > 0, row, row[row > 0].min() / 2))
        rows.append(logs - logs.mean())
    return np.array(rows)


def coda_loss(method, y, c, tether=0):
    """As the paper writes it, for each sample, and then our tether."""
    parts, squares = c.exp(), ((y - c) ** 2).sum(1)
    if method in ("clr-pca", "clr-ae"):
        loss = squares
    elif method == "scoda-pca":
        loss = (parts * (-y).exp()).sum(1) * y.exp().sum(1) / y.shape[1] - (parts * y).sum(1)
    else:
        loss = (y.exp() - parts * y).sum(1)
    return loss + tether * parts.mean(1) * squares / 2
