"""Copies of the samples in which depth no longer follows the column.

Rare features vanish from shallow samples in ways that no model foresees exactly, and in a large
study the error looks like a difference. So the deeper side is thinned to match the other. Several
copies are averaged, which wins back most of what one would throw away.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from q2_mvae.core.analysis.contrast import Contrast
from q2_mvae.core.data.table import Table, reads_of
from q2_mvae.core.engine.blocks import BlockedTable
from q2_mvae.core.engine.compute import Compute
from q2_mvae.core.methods.job import Placement, Samples
from q2_mvae.core.projection import Projection
from q2_mvae.core.thinning import COPY_TOLERANCE, thin

from .reference import FURTHEST_FOLD, Reference

_COPIES = 4
_BY_CHANCE = 4  # F. A smaller difference in depth is part of the noise that the tests measure.
_SHALLOW_END = 0.05  # of a numeric column's samples. They are not matched, or they would set all.


class Matched(NamedTuple):
    copies: list[Projection]  # of the contrast's samples
    shifts: np.ndarray  # by sample: the column's effect on the reference's log share
    least_kept: float  # the share of its reads that the most thinned sample keeps


def match_depths(
    placed: Projection,
    contrast: Contrast,
    reference: Reference,
    compute: Compute,
    generator: np.random.Generator,
) -> Matched:
    """Depth here is the reference's, which a bloom lowers though the reads stay the same."""
    whole, terms = _taken(placed, contrast.rows), contrast.terms - contrast.terms.mean(0)
    logs = np.c_[reference.log_depths(whole), np.log(whole.table.reads)]
    cleared = contrast.cleared(contrast.pooling @ logs)
    of_depth, of_reads = contrast.slopes(cleared).T
    shifts = terms @ (of_depth - of_reads)
    shifts /= max(np.ptp(shifts) / np.log(FURTHEST_FOLD), 1)

    explained = ((contrast.x @ of_depth) ** 2).sum()
    by_chance = ((cleared[:, 0] ** 2).sum() - explained) * len(of_depth) / contrast.freedom
    if explained <= _BY_CHANCE * by_chance + 1e-12:
        return Matched([whole], shifts, 1)
    excess = (terms @ of_reads + shifts) * (1 - by_chance / explained)
    shares = np.exp(np.quantile(excess, _SHALLOW_END * contrast.is_graded) - excess).clip(max=1)
    copies = [_thinned(whole, shares, compute, generator) for _ in range(_COPIES)]
    return Matched(copies, shifts, float(shares.min()))


def _taken(placed: Projection, rows: np.ndarray) -> Projection:
    placement = Placement._make(None if part is None else part[rows] for part in placed.placement)
    return replace(
        placed,
        table=placed.table.take(rows),
        covariates=placed.covariates[rows],
        placement=placement,
        known_share=placed.known_share[rows],
    )


def _thinned(
    whole: Projection, shares: np.ndarray, compute: Compute, generator: np.random.Generator
) -> Projection:
    table, parameters, placement = whole.table, whole.model.parameters, whole.placement
    counts = thin(table.counts, shares, table.counts.data.min(), generator)
    counts = counts + sp.diags(1.0 * (reads_of(counts) == 0)) @ table.counts  # none is emptied
    counts.eliminate_zeros()
    samples = Samples(
        BlockedTable(counts, compute, parameters.rank),
        covariates=compute.tensor(whole.covariates),
        guessed_factors=compute.tensor(placement.factors),
        guessed_offsets=compute.tensor(placement.offsets + np.log(reads_of(counts) / table.reads)),
        tolerance=COPY_TOLERANCE,
    )
    return replace(
        whole,
        table=Table(counts, table.sample_ids, table.feature_ids),
        placement=whole.model.method.place(parameters, samples),
    )
