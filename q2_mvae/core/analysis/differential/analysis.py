"""From a table and a question to the three answers: the community, its features and its clades."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from q2_mvae.core.analysis.community import Community, compare_communities
from q2_mvae.core.analysis.contrast import Contrast
from q2_mvae.core.data.columns import Unused, described
from q2_mvae.core.engine.compute import Compute
from q2_mvae.core.engine.monitor import Progress
from q2_mvae.core.fitting import fit
from q2_mvae.core.limits import require_memory
from q2_mvae.core.planning import Inputs
from q2_mvae.core.projection import Projection
from q2_mvae.core.settings import Settings

from .clades import branch_reads, node_batches, rarer_branch_prevalence
from .effects import Chance, Effects, Estimates, Regression, main_directions
from .matching import Matched, match_depths
from .question import Design, Question
from .reference import Reference, choose_reference, mean_shares
from .repeats import require_independence
from .scores import Scores, blended, mean_of, model_scores, observed_scores

LEAST_SAMPLES = 2  # that hold a feature, for it to have an effect at all
_LEAST_FEATURES = 3  # to have a typical one
_BYTES_PER_SCORE = 80


@dataclass(frozen=True)
class Comparison:
    """A level against the reference, or a rise of 1 in a column of numbers."""

    contrast: Contrast
    to_typical: bool  # effects are relative to the typical feature, or else to all the reads
    shares: np.ndarray  # of the tested features, on each side
    least_kept: float  # of a sample's reads, after depths were matched
    community: Community
    seen: np.ndarray  # whether enough of these samples hold each of the tested features
    features: Effects
    nodes: np.ndarray  # of the tree, whose balances were tested
    balances: Effects | None


@dataclass(frozen=True)
class Differences:
    design: Design
    placed: Projection
    unused: list[Unused]
    tested: np.ndarray  # positions among the model's features
    community: Community
    comparisons: dict[str, Comparison]


def find_differences(
    inputs: Inputs,
    question: Question,
    random_seed: int,
    compute: Compute,
    progress: Progress | None = None,
) -> Differences:
    metadata = inputs.metadata or {}
    rows, unused = described(inputs.table.sample_ids, metadata, question.columns)
    table = inputs.table.take(rows)
    Design(question, metadata, table.sample_ids)  # fail before the fit, not after it
    # The fit never sees the column, so nothing in it can favour a difference.
    placed = fit(replace(inputs, table=table), Settings(random_seed=random_seed), compute, progress)
    design = Design(question, metadata, placed.table.sample_ids)
    if not (question.subject or question.independent):
        require_independence(placed, design, metadata)

    tested, generator = _common_features(placed, design), np.random.default_rng(random_seed)
    comparisons = {
        name: _compare(placed, contrast, tested, question.min_prevalence, compute, generator)
        for name, contrast in design.comparisons.items()
    }
    community = next(iter(comparisons.values())).community
    if len(comparisons) > 1:
        by_reads = Reference(is_typical=False, loadings=np.zeros(0))
        matched = match_depths(placed, design.whole, by_reads, compute, generator)
        community = _community(matched, design.whole, generator)
    return Differences(design, placed, unused, tested, community, comparisons)


def _is_common(prevalence: np.ndarray, contrast: Contrast, least_share: float) -> np.ndarray:
    return (prevalence / len(contrast.rows) >= least_share) & (prevalence >= LEAST_SAMPLES)


def _common_features(placed: Projection, design: Design) -> np.ndarray:
    """Those that are common in the samples of any one comparison."""
    least, counts = design.question.min_prevalence, placed.table.counts
    common = [
        _is_common(counts[contrast.rows].getnnz(0), contrast, least)
        for contrast in design.comparisons.values()
    ]
    if (fewest := min(map(np.count_nonzero, common))) < _LEAST_FEATURES:
        raise ValueError(
            f"Only {fewest} of the features are in {least:.0%} of the samples compared, and a "
            f"test needs {_LEAST_FEATURES}. Lower min_prevalence, or give a fuller table."
        )
    tested = np.flatnonzero(np.any(common, axis=0))
    require_memory(
        _BYTES_PER_SCORE * counts.shape[0] * len(tested),
        f"Testing {len(tested):,} features in {counts.shape[0]:,} samples",
        "Raise min_prevalence.",
    )
    return tested


def _compare(
    placed: Projection,
    contrast: Contrast,
    tested: np.ndarray,
    min_prevalence: float,
    compute: Compute,
    generator: np.random.Generator,
) -> Comparison:
    reference = choose_reference(placed, contrast, tested)
    matched = match_depths(placed, contrast, reference, compute, generator)
    prevalence = np.mean([copy.table.prevalence for copy in matched.copies], axis=0)
    seen = prevalence[tested] >= LEAST_SAMPLES
    features, tree = tested[seen], placed.model.tree
    if len(features) < _LEAST_FEATURES:
        raise ValueError(
            "One side of a comparison has too few reads to compare, as blanks do. Drop its samples."
        )

    def observed(counts: list[sp.csr_matrix]) -> np.ndarray:
        scores: list[Scores] = [
            observed_scores(part, copy.table.reads * np.exp(matched.shifts), contrast)
            for part, copy in zip(counts, matched.copies, strict=True)
        ]
        return contrast.cleared(mean_of(scores).log_ratios)

    modelled = mean_of(
        [model_scores(copy, features, contrast, reference, compute) for copy in matched.copies]
    )
    scores = blended(
        contrast.cleared(modelled.log_ratios),
        observed([copy.table.counts[:, features] for copy in matched.copies]),
    )
    regression = Regression(contrast, main_directions(scores, contrast.freedom, generator))
    estimates = regression(scores)
    chance = Chance(estimates, regression, reference.is_typical)

    def of_balances(nodes: np.ndarray) -> Estimates:
        branches = [branch_reads(copy.table.counts, tree, nodes) for copy in matched.copies]
        first, second = np.hsplit(observed(branches), 2)
        return regression(first - second)

    nodes, balances = np.zeros(0, int), None
    if placed.model.record.has_phylogeny:
        held_by = rarer_branch_prevalence(matched.copies[0].table.counts, tree)
        nodes = np.flatnonzero(_is_common(held_by, contrast, min_prevalence))
    if len(nodes):
        batches = map(of_balances, node_batches(nodes, len(contrast.rows)))
        joined = Estimates(*map(np.concatenate, zip(*batches, strict=True)))
        balances = chance.removed_from(joined, relative=False)
    return Comparison(
        contrast=contrast,
        to_typical=reference.is_typical,
        shares=mean_shares(placed, contrast, tested),
        least_kept=matched.least_kept,
        community=_community(matched, contrast, generator),
        seen=seen,
        features=chance.removed_from(estimates, relative=reference.is_typical),
        nodes=nodes,
        balances=balances,
    )


def _community(matched: Matched, contrast: Contrast, generator: np.random.Generator) -> Community:
    points = np.mean([copy.coordinates for copy in matched.copies], axis=0)
    return compare_communities(points, contrast, generator)
