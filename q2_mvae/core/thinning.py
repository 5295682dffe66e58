"""Measure what depth alone does to a sample's place, by thinning training samples.

Real counts do not fade with depth as a log-normal does, so some depth reaches the axes. Regressing
it out would remove biology too, since depth often follows biomass. Thinning changes nothing else.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .data.table import index_of, reads_of
from .engine.blocks import BlockedTable
from .engine.compute import to_array
from .methods.job import Job, Placement, Samples
from .model import DepthEffect, Parameters, knot_weights

_MOST_COPIES = 600  # their noise then adds little to that of a few hundred samples
_MOST_COPIES_OF_ONE = 4  # so that a small table's copies take less time than its fit
_SHARES = (0.05, 0.4)  # the least and the most of its reads that a copy keeps
COPY_TOLERANCE = 5e-2  # for placing a copy; only their mean matters
_KNOT_SPACING = 1.2  # in log reads. Closer knots would follow the chance differences of samples.
_BELOW_SHALLOWEST = 1.2  # in log reads: how far the copies let us see, for samples yet to come
_LEAST_READS = 20  # with fewer, a sample is mostly its prior, and the correction fades away
_SMOOTHING = 2  # the weight, in copies, of keeping neighbouring knots alike
_ROUNDS = 3  # the shift and the scale each depend a little on the other


class _Seen(NamedTuple):
    """Samples at one depth each."""

    factors: np.ndarray
    log_reads: np.ndarray

    def take(self, rows: np.ndarray) -> "_Seen":
        return _Seen(self.factors[rows], self.log_reads[rows])


def measure_depth_effect(job: Job, parameters: Parameters, placed: Placement) -> DepthEffect:
    log_reads = np.array(job.compute.gather(np.log(to_array(job.table.reads)).tolist()))
    ends = np.clip(
        [log_reads.min() - _BELOW_SHALLOWEST, log_reads.max()], np.log(_LEAST_READS), None
    )
    knots = np.linspace(ends[0], ends[1], 1 + math.ceil((ends[1] - ends[0]) / _KNOT_SPACING))
    whole, thinned = _thinned_copies(job, parameters, placed, knots[0])
    if len(knots) < 2 or not len(whole.factors) or parameters.is_empty:
        return DepthEffect.none(parameters.rank)
    shifts, log_scales = _fit_curves(whole, thinned, knots, log_reads, parameters.scales)
    # One more knot, at a single read, where nothing is done.
    return DepthEffect(np.r_[0, knots], np.vstack([0 * shifts[0], shifts]), np.r_[0, log_scales])


def _thinned_copies(
    job: Job, parameters: Parameters, placed: Placement, least_log_reads: float
) -> tuple[_Seen, _Seen]:
    """Some samples, and a thinned copy of each. Every worker makes and places the same ones."""
    assert placed.offsets is not None
    compute, all_ids = job.compute, sorted(job.compute.gather([*job.sample_ids]))
    count = min(_MOST_COPIES, _MOST_COPIES_OF_ONE * len(all_ids))
    chosen = np.resize(np.array(all_ids, object)[job.generator.permutation(len(all_ids))], count)
    rows = index_of(chosen, job.sample_ids)
    own = rows[rows >= 0]
    order = np.argsort(compute.gather(np.flatnonzero(rows >= 0).tolist()))
    counts = sp.vstack(compute.gather([job.table.counts[own]]), format="csr")[order]
    factors, offsets, covariates = (
        np.concatenate(compute.gather([part[own]]))[order]
        for part in (placed.factors, placed.offsets, to_array(job.covariates))
    )

    shares = np.geomspace(*_SHARES, count)
    floor = min(compute.gather([float(job.table.counts.data.min())]))
    copies = thin(counts, shares, floor, job.generator)
    kept = reads_of(copies) > np.exp(least_log_reads)
    whole = _Seen(factors, np.log(reads_of(counts))).take(kept)
    if not kept.any():
        return whole, whole
    table = BlockedTable(copies[kept], compute.alone(), parameters.rank)
    samples = Samples(
        table,
        covariates=compute.tensor(covariates[kept]),
        guessed_factors=compute.tensor(factors[kept]),
        guessed_offsets=compute.tensor((offsets + np.log(shares))[kept]),
        tolerance=COPY_TOLERANCE,
    )
    again = job.method.place(parameters, samples)
    return whole, _Seen(again.factors, np.log(reads_of(table.counts)))


def thin(
    counts: sp.csr_matrix, shares: np.ndarray, floor: float, generator: np.random.Generator
) -> sp.csr_matrix:
    """Counts that fall under the table's smallest are lost, as they would be to its denoiser."""
    copies, whole = counts.copy(), np.rint(counts.data).astype(np.int64)
    drawn = generator.binomial(whole, np.repeat(shares, counts.getnnz(1)))
    copies.data = np.where(drawn < np.floor(floor), 0.0, drawn)
    copies.eliminate_zeros()
    return copies


def _fit_curves(
    whole: _Seen, thinned: _Seen, knots: np.ndarray, log_reads: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The shifts and log scales that bring each copy back to its sample, by least squares.

    Pairs show only differences, so both curves are set to average zero over the training samples.
    """
    at_whole, at_thinned = (knot_weights(seen.log_reads, knots) for seen in (whole, thinned))
    steps, mean = np.diff(np.eye(len(knots)), axis=0), knot_weights(log_reads, knots).mean(0)
    penalty = _SMOOTHING * steps.T @ steps + len(at_whole) * np.outer(mean, mean)

    def solve(design: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.linalg.solve(design.T @ design + penalty, design.T @ target)

    log_scales = np.zeros(len(knots))
    for _ in range(_ROUNDS):
        grow_whole, grow_thinned = (
            np.exp(-at @ log_scales)[:, None] for at in (at_whole, at_thinned)
        )
        shifts = solve(
            at_thinned * grow_thinned - at_whole * grow_whole,
            thinned.factors * grow_thinned - whole.factors * grow_whole,
        )
        before, after = (
            np.linalg.norm((seen.factors - at @ shifts) * scales, axis=1) + 1e-12
            for seen, at in [(whole, at_whole), (thinned, at_thinned)]
        )
        # The ratio of two small distances is mostly noise, so the far samples count for more.
        weights = np.sqrt((before + after) / (before + after).mean())
        log_scales = solve(
            (at_thinned - at_whole) * weights[:, None], np.log(after / before) * weights
        )
    return shifts, log_scales
