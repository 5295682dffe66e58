"""One level against the reference, or a rise of 1 in a column of numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from q2_mvae.core.analysis.community import Community, compare_communities
from q2_mvae.core.analysis.contrast import Contrast
from q2_mvae.core.engine.compute import Compute
from q2_mvae.core.projection import Projection

from .clades import clade_prevalence, clade_reads, in_batches
from .effects import Chance, Effects, Regression, main_directions
from .matching import Matched, match_depths
from .reference import choose_reference, mean_shares
from .scores import blended, mean_of, model_scores, observed_scores

LEAST_SAMPLES = 2  # that hold a feature, for it to have an effect at all
LEAST_FEATURES = 3  # to have a typical one
_WHOLE, _FIRST, _SECOND = [0, 2], [0, 1], [1, 2]  # a node's clade and its branches, in `splits`


@dataclass(frozen=True)
class NodeEffects:
    nodes: np.ndarray  # those of the tree that were tested
    effects: Effects


@dataclass(frozen=True)
class Comparison:
    contrast: Contrast
    to_typical: bool  # effects are relative to the typical feature, or else to all the reads
    shares: np.ndarray  # of the tested features, on each side
    least_kept: float  # of a sample's reads, after depths were matched
    community: Community
    seen: np.ndarray  # whether enough of these samples hold each of the tested features
    features: Effects
    clades: NodeEffects | None  # a node's reads, taken as one feature
    balances: NodeEffects | None  # those of its first branch, over those of its second


def is_common(prevalence: np.ndarray, contrast: Contrast, least_share: float) -> np.ndarray:
    return (prevalence / len(contrast.rows) >= least_share) & (prevalence >= LEAST_SAMPLES)


def compare(
    placed: Projection,
    contrast: Contrast,
    tested: np.ndarray,
    min_prevalence: float,
    compute: Compute,
    generator: np.random.Generator,
) -> Comparison:
    shares = mean_shares(placed, contrast, tested)
    reference = choose_reference(shares, placed.model.parameters.loadings[tested])
    matched = match_depths(placed, contrast, reference, compute, generator)
    seen = np.mean([copy.table.prevalence[tested] for copy in matched.copies], 0) >= LEAST_SAMPLES
    if len(features := tested[seen]) < LEAST_FEATURES:
        raise ValueError(
            "One side of a comparison has too few reads to compare, as blanks do. Drop its samples."
        )
    modelled = [model_scores(one, features, contrast, reference, compute) for one in matched.copies]
    observed = _observed(matched, contrast, lambda counts: counts[:, features])
    scores = blended(contrast.cleared(mean_of(modelled).log_ratios), observed)
    regression = Regression(contrast, main_directions(scores, contrast.freedom + 1, generator))
    estimates = regression(scores)
    chance = Chance(estimates, regression, reference.is_typical)

    clades = balances = None
    if placed.model.record.has_phylogeny:
        tree = _TreeTests(matched, contrast, regression, observed, reference.is_typical)
        clades, balances = tree.clades(min_prevalence), tree.balances(min_prevalence)
    return Comparison(
        contrast=contrast,
        to_typical=reference.is_typical,
        shares=shares,
        least_kept=matched.least_kept,
        community=matched_community(matched, contrast, generator),
        seen=seen,
        features=chance.removed_from(estimates, reference.is_typical),
        clades=clades,
        balances=balances,
    )


def matched_community(
    matched: Matched, contrast: Contrast, generator: np.random.Generator
) -> Community:
    points = np.mean([copy.coordinates for copy in matched.copies], axis=0)
    return compare_communities(points, contrast, generator)


def _observed(
    matched: Matched, contrast: Contrast, columns_of: Callable[[sp.csr_matrix], sp.csr_matrix]
) -> np.ndarray:
    scores = [
        observed_scores(columns_of(table.counts), table.reads * np.exp(matched.shifts), contrast)
        for table in (copy.table for copy in matched.copies)
    ]
    return contrast.cleared(mean_of(scores).log_ratios)


class _TreeTests:
    """Clades have observed scores alone, so those of the features give their reference."""

    def __init__(
        self,
        matched: Matched,
        contrast: Contrast,
        regression: Regression,
        features: np.ndarray,
        to_typical: bool,
    ) -> None:
        self._matched, self._contrast, self._regression = matched, contrast, regression
        self._tree, self._to_typical = matched.copies[0].model.tree, to_typical
        # A large clade's share hardly varies, so the typical feature's own noise must count.
        weights = to_typical / (features**2).sum(0).clip(min=1e-12)
        self._typical = features @ weights[:, None] / (weights.sum() or 1)
        self._chance = Chance(regression(features - self._typical), regression, to_typical)

    def clades(self, min_prevalence: float) -> NodeEffects | None:
        common = self._is_common(_WHOLE, min_prevalence)
        common[0] = False  # the root holds every read
        return self._test(
            common, lambda splits: self._scores(splits[:, _WHOLE]) - self._typical, self._to_typical
        )

    def balances(self, min_prevalence: float) -> NodeEffects | None:
        return self._test(
            self._is_common(_FIRST, min_prevalence) & self._is_common(_SECOND, min_prevalence),
            lambda splits: self._scores(splits[:, _FIRST]) - self._scores(splits[:, _SECOND]),
            relative=False,
        )

    def _is_common(self, ends: list[int], min_prevalence: float) -> np.ndarray:
        counts = self._matched.copies[0].table.counts
        held_by = clade_prevalence(counts, self._tree, self._tree.splits[:, ends])
        return is_common(held_by, self._contrast, min_prevalence)

    def _scores(self, clades: np.ndarray) -> np.ndarray:
        return _observed(
            self._matched, self._contrast, lambda counts: clade_reads(counts, self._tree, clades)
        )

    def _test(self, common: np.ndarray, score: Callable, relative: bool) -> NodeEffects | None:
        if not common.any():
            return None
        splits, n_samples = self._tree.splits[common], len(self._contrast.rows)
        found = in_batches(lambda batch: self._regression(score(batch)), splits, n_samples)
        return NodeEffects(np.flatnonzero(common), self._chance.removed_from(found, relative))
