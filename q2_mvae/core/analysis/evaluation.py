"""Score fitted models on a table that they have not seen."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from q2_mvae.core.data.table import Table, index_of, with_features
from q2_mvae.core.engine.blocks import Block, Blocks
from q2_mvae.core.engine.compute import Compute, to_array
from q2_mvae.core.model import Model
from q2_mvae.core.projection import Projection

from .denoising import log_rates
from .metrics import jensen_shannon, nll_per_read, total_variation
from .observed import observed_variation
from .rates import Rates
from .recovery import correlation

NLL = "NLL per read"
_SCORES = (NLL, "Jensen-Shannon divergence", "total variation")
PSEUDOCOUNT = 0.5  # Jeffreys' prior
TRAINING_MEAN = "baseline: the training samples' mean"
OWN_READS = f"baseline: the sample's other reads, plus {PSEUDOCOUNT}"
_LEAST_MEAN_SHARE = 1e-9  # for a feature that was kept with no reads
TOP_FEATURES = 300  # as in the VAE paper
_JACKKNIFE_GROUPS = 30
LEAST_SHARED_SAMPLES = 20  # a variance from fewer is mostly noise


def split_reads(table: Table, generator: np.random.Generator) -> tuple[Table, Table]:
    """Deal each read to one of two tables. Fractional counts are rounded first."""
    counts = table.counts
    whole = np.rint(counts.data).astype(np.int64)
    first = generator.binomial(whole, 0.5)

    def half(values: np.ndarray) -> Table:
        matrix = sp.csr_matrix((values, counts.indices, counts.indptr), counts.shape, copy=True)
        matrix.eliminate_zeros()
        return Table(matrix, table.sample_ids, table.feature_ids)

    return half(first), half(whole - first)


def prediction_scores(
    placed: Projection, held_out: Table, compute: Compute, residuals: bool = False
) -> dict[str, np.ndarray]:
    """How well each sample's fit, as `denoise` gives it, predicts `held_out` over its features.

    The two tables hold the same samples, in the same order.
    """
    rates, known = Rates(placed, compute), placed.model.feature_ids
    columns = compute.tensor(index_of(held_out.feature_ids, known), torch.int64)
    return _scores(
        rates.blocks, lambda block: log_rates(rates, block, residuals)[:, columns], held_out
    )


def baseline_scores(
    seen: Table, held_out: Table, model: Model, compute: Compute
) -> dict[str, dict[str, np.ndarray]]:
    """The same for what a user could predict with no model."""
    blocks = Blocks(with_features(seen, held_out.feature_ids).counts, compute)
    shares = model.familiar.mean_shares[index_of(held_out.feature_ids, model.feature_ids)]
    log_mean = compute.tensor(shares.clip(min=_LEAST_MEAN_SHARE)).log()
    return {
        TRAINING_MEAN: _scores(blocks, lambda block: log_mean.expand(block.height, -1), held_out),
        OWN_READS: _scores(blocks, lambda block: (block.dense() + PSEUDOCOUNT).log(), held_out),
    }


def _scores(
    blocks: Blocks, log_parts: Callable[[Block], Tensor], held_out: Table
) -> dict[str, np.ndarray]:
    def score(block: Block) -> Tensor:
        observed = blocks.compute.tensor(held_out.counts[block.rows].toarray())
        log_fitted = log_parts(block).log_softmax(1)
        fitted = log_fitted.exp()
        scores = jensen_shannon(observed, fitted), total_variation(observed, fitted)
        return torch.stack([nll_per_read(observed, log_fitted), *scores], 1)

    return dict(zip(_SCORES, to_array(blocks.join(score)).T, strict=True))


class ObservedPairs(NamedTuple):
    """Pairs of abundant features that share enough samples, with Var(log xᵢ/xⱼ) over those."""

    feature_ids: np.ndarray
    first: np.ndarray
    second: np.ndarray
    variation: np.ndarray

    def fitted(self, model: Model) -> np.ndarray:
        """The paper's decoder distance."""
        loadings = model.parameters.loadings[index_of(self.feature_ids, model.feature_ids)]
        return np.maximum(
            np.linalg.norm(loadings[self.first] - loadings[self.second], axis=1), 1e-12
        )

    def agreement(self, model: Model) -> float:
        return correlation(np.log(self.fitted(model)), np.log(self.variation))

    def agreement_by_group(self, model: Model) -> np.ndarray:
        """Jackknife values, whose scatter gives the standard error of `agreement`.

        Pairs that share a feature are not independent, so whole groups of features are left out.
        """
        fitted, observed = np.log(self.fitted(model)), np.log(self.variation)
        count = min(_JACKKNIFE_GROUPS, len(self.feature_ids))
        kept = [
            (self.first % count != group) & (self.second % count != group) for group in range(count)
        ]
        without = np.array([correlation(fitted[pairs], observed[pairs]) for pairs in kept])
        return np.asarray(correlation(fitted, observed) + (count - 1) * (without.mean() - without))


def observed_pairs(table: Table) -> ObservedPairs:
    totals = np.asarray(table.counts.sum(0)).ravel()
    top = with_features(table, table.feature_ids[np.argsort(-totals, kind="stable")[:TOP_FEATURES]])
    first, second = np.triu_indices(len(top.feature_ids), 1)
    variation, shared = observed_variation(top.counts, first, second)
    usable = (shared >= LEAST_SHARED_SAMPLES) & (variation > 1e-9)
    return ObservedPairs(top.feature_ids, first[usable], second[usable], variation[usable])
