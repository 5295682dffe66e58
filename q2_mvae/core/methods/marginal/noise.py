"""The step in σ²."""

from torch import Tensor

from q2_mvae.core.engine.compute import Compute

from .entries import NOISE_RANGE
from .newton import Step

_MAX_POWER = 3  # where counts say little about σ², a full step would overshoot
_MAX_FACTOR = 3  # σ² changes by at most this in an epoch


def updated_noise(
    noise: float, samples: Step, features: Step, compute: Compute, length: float
) -> float:
    """A Fisher scoring step in log σ². The bound is stationary where Σg² = Σi - Σi²·Var θ.

    The last sum is taken from the degrees of freedom that the coefficients use up.
    """

    def total(per_sample: Tensor) -> float:
        return float(compute.total(per_sample.double().sum()))

    _, information, squared_information = map(total, samples.sums.T)
    dof = total(samples.dof) + float(features.dof.sum())
    used = dof * squared_information / total(samples.total_weight)
    ratio = total(samples.squared_slopes) / max(information - used, information / 10)
    # The log of that ratio falls by σ²Σi²/Σi for each unit of log σ², so this is Newton's step.
    ratio **= min(information / (noise * squared_information), _MAX_POWER)
    noise *= min(max(ratio, 1 / _MAX_FACTOR), _MAX_FACTOR) ** length
    return float(min(max(noise, NOISE_RANGE[0]), NOISE_RANGE[1]))
