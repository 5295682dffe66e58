"""A fitted model, as plain arrays."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .data.covariates import Covariate
from .data.scaling import Depth
from .data.table import LeftOut
from .data.tree import BalanceTree
from .methods.method import Method
from .settings import AUTO, Settings
from .strangers import Familiar
from .wording import counted

_EMPTY_SCALE = 1e-4


class Layer(NamedTuple):
    weight: np.ndarray  # inputs x outputs
    bias: np.ndarray


@dataclass(frozen=True)
class Parameters:
    """A sample's log-ratios are intercept + loadings @ z + effects @ covariates, plus noise.

    z has unit variance. An autoencoder has a `decoder` in place of this formula, and its intercept
    and loadings are the decoder's first-order form.
    """

    intercept: np.ndarray  # (d,)
    axes: np.ndarray  # (d, k); in a finished model orthonormal, and summing to zero
    scales: np.ndarray  # (k,)
    effects: np.ndarray  # (d, c)
    variances: np.ndarray  # (d, 1 + k + c), of the intercept, the loadings and the effects
    noise: np.ndarray  # (d,) σ²
    encoder: list[Layer] = field(default_factory=list)
    decoder: list[Layer] = field(default_factory=list)
    tether: float = 0.0  # of CoDA-PCA's loss, which must place samples as it fitted them

    @property
    def rank(self) -> int:
        return len(self.scales)

    @property
    def is_empty(self) -> bool:
        """No axis moves any log-ratio by more than rounding would."""
        return bool(self.scales.max(initial=0) < _EMPTY_SCALE)

    @property
    def loadings(self) -> np.ndarray:
        return self.axes * self.scales

    @property
    def loading_variances(self) -> np.ndarray:
        return self.variances[:, 1 : 1 + self.rank]

    @property
    def coefficients(self) -> np.ndarray:
        """The means that go with `variances`."""
        return np.hstack([self.intercept[:, None], self.loadings, self.effects])

    def transformed(self, change: np.ndarray, inverse: np.ndarray) -> "Parameters":
        """The same model, with z @ change for z."""
        variances = self.variances.copy()
        variances[:, 1 : 1 + self.rank] = self.loading_variances @ inverse.T**2
        encoder, decoder = list(self.encoder), list(self.decoder)
        if encoder:
            encoder[-1] = Layer(encoder[-1].weight @ change, encoder[-1].bias @ change)
        if decoder:
            decoder[0] = Layer(inverse @ decoder[0].weight, decoder[0].bias)
        return replace(
            self,
            axes=self.loadings @ inverse.T,
            scales=np.ones(self.rank),
            variances=variances,
            encoder=encoder,
            decoder=decoder,
        )


@dataclass(frozen=True)
class DepthEffect:
    """Depth alone moves a sample from z to shift + z·exp(log_scale).

    Both are linear in log reads between the knots, and constant outside them.
    """

    knots: np.ndarray  # (m,) in log reads
    shifts: np.ndarray  # (m, k)
    log_scales: np.ndarray  # (m,)

    @classmethod
    def none(cls, rank: int) -> "DepthEffect":
        return cls(np.zeros(1), np.zeros((1, rank)), np.zeros(1))

    def scale(self, reads: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(np.log(reads), self.knots, self.log_scales))[:, None]

    def undo(self, factors: np.ndarray, reads: np.ndarray) -> np.ndarray:
        shift = knot_weights(np.log(reads), self.knots) @ self.shifts
        return np.asarray((factors - shift) / self.scale(reads))


def knot_weights(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Values x knots. Times a function's values at the knots, this interpolates it."""
    return np.column_stack([np.interp(values, knots, unit) for unit in np.eye(len(knots))])


@dataclass(frozen=True)
class Record:
    """How a model was fitted. Models get shared, so training samples appear only as hashes."""

    trace: list[float]  # the loss per sample, by epoch
    converged: bool
    real_axes: int | None  # how many have evidence on their side; only `marginal` can tell
    has_phylogeny: bool  # if not, the tree is arbitrary
    left_out: list[LeftOut]  # features; in a model from format 1, samples too
    sample_hashes: list[str]  # one for each training sample, even if two studies reuse an ID
    prevalence: np.ndarray  # how many training samples held each feature
    depth: Depth  # whether the training table held reads
    priors: list[float]  # variances of the intercepts, each axis's loadings and each term's effects


@dataclass(frozen=True)
class Model:
    settings: Settings
    feature_ids: np.ndarray
    tree: BalanceTree
    covariates: list[Covariate]
    parameters: Parameters
    depth_effect: DepthEffect
    centre: np.ndarray  # the training samples' mean z, once the effect of depth is undone
    familiar: Familiar
    record: Record

    @property
    def method(self) -> Method:
        return self.settings.method

    @property
    def convergence_problem(self) -> str | None:
        """What went wrong and what to do, if the fit did not converge."""
        epochs = len(self.record.trace)
        if self.record.converged:
            return None
        remedy = "Raise max_epochs."
        if epochs < self.settings.max_epochs:
            remedy = "Its loss had risen again. Try another random_seed, or fewer axes."
        return f"The fit had not converged after {counted(epochs, 'epoch')}. {remedy}"

    @property
    def known_feature_ids(self) -> list[str]:
        """Those that it was fitted to, and those that it saw and left out."""
        groups = [group for group in self.record.left_out if group.noun == "feature"]
        return sorted({*self.feature_ids, *(name for group in groups for name in group.ids)})

    @property
    def fingerprint(self) -> str:
        """The same for two models only if they have the same axes."""
        numbers = np.concatenate([self.parameters.loadings.ravel(), self.centre])
        digest = hashlib.sha256(numbers.astype("<f8").tobytes()).hexdigest()
        return f"sha256:{digest[:16]}"  # with a prefix, so that no spreadsheet reads it as a number

    @property
    def axis_names(self) -> list[str]:
        return [f"PC{axis + 1}" for axis in range(self.parameters.rank)]

    @property
    def proportion_explained(self) -> np.ndarray:
        variances = self.parameters.scales**2
        total = variances.sum() + self.parameters.noise.mean() * (len(self.feature_ids) - 1)
        return variances / total if total else variances

    def coordinates(self, factors: np.ndarray, reads: np.ndarray) -> np.ndarray:
        return (self.depth_effect.undo(factors, reads) - self.centre) * self.parameters.scales

    def trained_on(self, sample_ids: Iterable[str]) -> list[str]:
        hashes = set(self.record.sample_hashes)
        return [name for name in sample_ids if hash_id(name) in hashes]

    def notices(self) -> list[str]:
        """What a user must be told about this fit."""
        notices = [str(group) for group in self.record.left_out]
        if self.convergence_problem:
            notices.append(self.convergence_problem)
        if self.record.real_axes == 0:
            notices.append(
                "No structure was found: the samples differ no more than noise would make them."
                + " One empty axis is returned." * (self.settings.n_components == AUTO)
            )
        return notices


def axis_columns(columns: Iterable[str]) -> list[str]:
    """PC1, PC2, … among the columns of an output, in that order."""
    return sorted(
        (name for name in columns if re.fullmatch(r"PC\d+", name)), key=lambda name: int(name[2:])
    )


def hash_id(sample_id: str) -> str:
    return hashlib.sha256(sample_id.encode()).hexdigest()[:16]
