"""The five methods of the CoDA-PCA paper: three losses, with a linear map or an autoencoder."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from q2_mvae.core.methods.method import Method

if TYPE_CHECKING:
    from torch import Tensor

    from q2_mvae.core.methods.job import Draft, Job, Placement, Samples
    from q2_mvae.core.model import Parameters

CODA_RANK = 3  # as many axes as Emperor shows
# The Bregman loss hardly minds a small part going to -∞, so on sparse tables rare features would
# lead the axes. This much of the squared loss holds them, and costs dense tables little.
_TETHER = 0.3
_MAX_RATIO = 1e15  # its square stays within float32


class _CodaMethod(Method):
    default_rank = CODA_RANK
    models_reads = False
    loss_is_bound = False
    activation = "elu"
    loss: str  # its name in `losses.LOSSES`
    tether = 0.0

    def prepare(self, counts: sp.csr_matrix) -> sp.csr_matrix:
        """Each sample in units of what replaces its zeros: half its smallest non-zero part.

        A zero's log is then 0, so the table stays sparse, and counts and proportions become alike.
        """
        from q2_mvae.core.data.values import smallest

        ratios = 2 * counts.data / np.repeat(smallest(counts), np.diff(counts.indptr))
        return sp.csr_matrix(
            (np.minimum(ratios, _MAX_RATIO), counts.indices, counts.indptr), counts.shape
        )

    def log(self, values: Tensor) -> Tensor:
        return values.log()


class _Linear(_CodaMethod):
    can_gain_axes = True

    def place(self, parameters: Parameters, samples: Samples) -> Placement:
        from .linear import place_linear

        return place_linear(parameters, samples, self.loss)


class _LinearByNewton(_Linear):
    def fit(self, job: Job) -> Draft:
        from .linear import fit_linear

        return fit_linear(job, self.loss, self.tether)

    def memory(self, n_samples: int, n_features: int, width: int) -> int:
        hessians = 5 * 8 * n_features * width**2  # five float64 copies, at the peak
        return super().memory(n_samples, n_features, width) + hessians


class _Autoencoder(_CodaMethod):
    trained_by_adam = True

    def fit(self, job: Job) -> Draft:
        from .autoencoder import fit_autoencoder

        return fit_autoencoder(job, self.loss, self.tether)


class CodaPca(_LinearByNewton):
    name, loss, tether = "coda-pca", "bregman", _TETHER


class ScodaPca(_LinearByNewton):
    name, loss = "scoda-pca", "surrogate"  # its e⁻ʸ holds the small parts already


class ClrPca(_Linear):
    name, loss = "clr-pca", "squared"

    def fit(self, job: Job) -> Draft:
        from .linear import fit_by_svd, fit_linear

        return fit_linear(job, self.loss, self.tether) if job.pretrained else fit_by_svd(job)


class ClrAe(_Autoencoder):
    name, loss = "clr-ae", "squared"


class CodaAe(_Autoencoder):
    name, loss, tether = "coda-ae", "bregman", _TETHER
