"""What a method is given to fit and to place, and what it hands back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from q2_mvae.core.engine.blocks import BlockedTable
from q2_mvae.core.engine.compute import Compute, to_array
from q2_mvae.core.engine.monitor import Monitor
from q2_mvae.core.engine.operators import Operator, elementwise
from q2_mvae.core.engine.settling import TOLERANCE
from q2_mvae.core.model import Parameters
from q2_mvae.core.settings import Settings
from q2_mvae.core.strangers import Familiar

from .method import Method


class Pretrained(NamedTuple):
    """An earlier model over the new features and terms, with zeros where it knew nothing."""

    parameters: Parameters
    known: np.ndarray  # like parameters.variances: which coefficients it had fitted
    prevalence: np.ndarray  # how many of its samples held each feature
    familiar: Familiar
    n_samples: int
    real_axes: int


@dataclass(frozen=True)
class Job:
    settings: Settings
    table: BlockedTable  # as the method has prepared it
    sample_ids: np.ndarray
    prevalence: np.ndarray  # how many samples hold each feature, a pretrained model's included
    covariates: Tensor
    term_widths: list[int]  # how many columns each covariate has
    rank: int | None  # None: choose it
    max_rank: int
    monitor: Monitor
    generator: np.random.Generator
    pretrained: Pretrained | None = None
    checkpoint: Path | None = None

    @property
    def method(self) -> Method:
        return self.settings.method

    @property
    def compute(self) -> Compute:
        return self.table.compute

    @property
    def log_table(self) -> Operator:
        """Encoders centre their first weights, which turns these logs into log-ratios."""
        return elementwise(self.table, self.method.log)


@dataclass(frozen=True)
class Draft:
    """A fit as the method left it, before it is turned to its principal axes."""

    parameters: Parameters
    factors: np.ndarray  # z, for each sample
    converged: bool
    # If z does not have unit variance yet: the variance of each axis about `factors`.
    spread: np.ndarray | None = None
    offsets: np.ndarray | None = None
    real_axes: int | None = None
    priors: list[float] = field(default_factory=list)


class Placement(NamedTuple):
    factors: np.ndarray  # z
    settled: np.ndarray  # whether each sample's steps came to rest
    variances: np.ndarray | None = None  # of z, given the axes
    offsets: np.ndarray | None = None  # each sample's log depth, as the method has fitted it


class Samples(NamedTuple):
    """Samples to be placed. The guesses change only how long that takes."""

    table: BlockedTable  # as the method has prepared it
    covariates: Tensor
    guessed_factors: Tensor
    guessed_offsets: Tensor | None = None
    tolerance: float = TOLERANCE

    def as_guessed(self) -> Placement:
        factors = to_array(self.guessed_factors)
        return Placement(factors, settled=np.ones(len(factors), bool))
