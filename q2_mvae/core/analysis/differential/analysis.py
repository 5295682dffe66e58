"""From a table and a question to the three answers: the community, its features and its clades."""

from dataclasses import dataclass, replace

import numpy as np

from q2_mvae.core.analysis.community import Community
from q2_mvae.core.data.columns import Unused, described
from q2_mvae.core.engine.compute import Compute
from q2_mvae.core.engine.monitor import Progress
from q2_mvae.core.fitting import fit
from q2_mvae.core.limits import require_memory
from q2_mvae.core.planning import Inputs
from q2_mvae.core.projection import Projection
from q2_mvae.core.settings import Settings

from .comparison import LEAST_FEATURES, Comparison, compare, is_common, matched_community
from .matching import match_depths
from .question import Design, Question
from .reference import Reference
from .repeats import require_independence

_BYTES_PER_SCORE = 80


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
    if design.subjects.max() + 1 == len(design.subjects) and not question.independent:
        require_independence(placed, design, metadata)

    tested, generator = _common_features(placed, design), np.random.default_rng(random_seed)
    comparisons = {
        name: compare(placed, contrast, tested, question.min_prevalence, compute, generator)
        for name, contrast in design.comparisons.items()
    }
    community = next(iter(comparisons.values())).community
    if len(comparisons) > 1:
        by_reads = Reference(is_typical=False, loadings=np.zeros(0))
        matched = match_depths(placed, design.whole, by_reads, compute, generator)
        community = matched_community(matched, design.whole, generator)
    return Differences(design, placed, unused, tested, community, comparisons)


def _common_features(placed: Projection, design: Design) -> np.ndarray:
    """Those that are common in the samples of any one comparison."""
    least, counts = design.question.min_prevalence, placed.table.counts
    common = [
        is_common(counts[contrast.rows].getnnz(0), contrast, least)
        for contrast in design.comparisons.values()
    ]
    if (fewest := min(map(np.count_nonzero, common))) < LEAST_FEATURES:
        raise ValueError(
            f"Only {fewest} of the features are in {least:.0%} of the samples compared, and a "
            f"test needs {LEAST_FEATURES}. Lower min_prevalence, or give a fuller table."
        )
    tested = np.flatnonzero(np.any(common, axis=0))
    require_memory(
        _BYTES_PER_SCORE * counts.shape[0] * len(tested),
        f"Testing {len(tested):,} features in {counts.shape[0]:,} samples",
        "Raise min_prevalence.",
    )
    return tested
