"""The posterior of one count's log rate, by numerical integration.

A count x is Poisson with rate λ = exp(y), and y ~ N(θ, σ²). Completing the square gives

    p(x | θ) = exp(xθ + x²σ²/2) / x! · p(0 | θ + σ²x),

so the posterior of y depends on x and θ only through u = θ + σ²x.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import wrightomega

_CUT = 24  # the integral stops where the log density has fallen by this much


class Moments(NamedTuple):
    """Functions of u. With g = x - rate, and for any x,

    log p(x | θ) = x·mean - rate - log x! - σ²g²/2 + remainder.
    """

    mean: np.ndarray  # E[y]
    log_rate: np.ndarray  # log E[λ]
    log_weight: np.ndarray  # log w, where w is the slope of E[λ] in u
    log_gap: np.ndarray  # the log of log E[λ] - E[y], which would cancel if left to the user
    remainder: np.ndarray
    log_zero: np.ndarray  # log p(0 | u), for the same reason


def moments(u: np.ndarray, noise: float) -> Moments:
    """By the trapezoid rule, which converges very fast on so smooth a density."""
    pull = wrightomega(u + math.log(noise)).real  # the mode of y is at u - pull
    at_mode = pull / noise  # the rate there
    offsets, spacing = _nodes(at_mode, noise)
    excess = np.expm1(offsets)  # of the rate, over that at the mode
    density = np.exp(-at_mode[:, None] * (excess - offsets) - offsets**2 / (2 * noise))
    mass = density.sum(1)

    def expected(values: np.ndarray) -> np.ndarray:
        return np.asarray((density * values).sum(1) / mass)

    shift = expected(offsets)
    centred = offsets - shift[:, None]
    gap = np.log1p(expected(np.expm1(centred) - centred))
    mean = np.log(at_mode) + shift
    weight = at_mode * expected(centred * excess) / noise  # Cov(y, λ)/σ²
    log_mass = np.log(mass * spacing / math.sqrt(2 * math.pi * noise))
    return Moments(
        mean=mean,
        log_rate=mean + gap,
        log_weight=np.log(weight),
        log_gap=np.log(gap),
        remainder=log_mass - shift * (1 / noise + (np.exp(mean + gap) + at_mode) / 2),
        log_zero=log_mass - at_mode * (1 + pull / 2),
    )


def _nodes(rate: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Even steps about each mode, out to where the prior or the Poisson term ends the density."""
    by_prior, by_poisson = math.sqrt(2 * _CUT * noise), _CUT / rate + np.sqrt(2 * _CUT / rate)
    below = np.minimum(by_prior, by_poisson)
    above = np.minimum(by_prior + noise, np.log1p(by_poisson))  # E[λ] reaches σ² further up
    count = 32 + round(24 * math.sqrt(noise))  # steps stay under 1, the width of the Poisson's edge
    spacing = (below + above) / (count - 1)
    return np.arange(count) * spacing[:, None] - below[:, None], spacing
