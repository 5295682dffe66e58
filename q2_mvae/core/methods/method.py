"""What every method declares and does.

Every `qiime` command loads the declarations, so a method imports torch only when it is put to work.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import scipy.sparse as sp
    from torch import Tensor

    from q2_mvae.core.model import Parameters

    from .job import Draft, Job, Placement, Samples


class Method(ABC):
    name: str
    default_rank: int | None  # what `auto` means; None if the method weighs each axis itself
    models_reads: bool  # it has a likelihood for counts, so a zero is a small count
    loss_is_bound: bool  # its loss is minus a bound on the log likelihood
    activation: str  # between its networks' layers, as named in torch.nn.functional
    trained_by_adam = False
    has_posterior = False
    corrects_depth = False
    takes_covariates = False
    takes_encoder_depth = False
    can_gain_axes = False  # when it is fine-tuned
    bases: tuple[str, ...] = ("ilr",)

    @abstractmethod
    def prepare(self, counts: sp.csr_matrix) -> sp.csr_matrix:
        """The table in the units that the method works in."""

    @abstractmethod
    def log(self, values: Tensor) -> Tensor:
        """The encoder's input for the non-zero entries of a prepared table. Zeros stay zero."""

    @abstractmethod
    def fit(self, job: Job) -> Draft: ...

    def place(self, parameters: Parameters, samples: Samples) -> Placement:
        """By default, the encoder's guess is the answer."""
        return samples.as_guessed()

    def memory(self, n_samples: int, n_features: int, width: int) -> int:
        """Bytes for a fit with `width` coefficients per feature, beside those for the table."""
        working_copies, square_matrices = 40, 8
        return (
            working_copies * 4 * (n_samples + n_features) * width + square_matrices * 8 * width**2
        )


class CountMethod(Method):
    """The multinomial VAE, under any of its objectives."""

    models_reads = True
    loss_is_bound = True
    activation = "softplus"
    takes_encoder_depth = True

    def prepare(self, counts: sp.csr_matrix) -> sp.csr_matrix:
        return counts

    def log(self, values: Tensor) -> Tensor:
        return values.log1p()
