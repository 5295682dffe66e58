"""A very large table's rank and early epochs come from a pilot fit to some of its samples."""

from dataclasses import replace
from typing import NamedTuple
from zlib import crc32

import numpy as np

from q2_mvae.core.engine.blocks import BlockedTable
from q2_mvae.core.engine.monitor import Monitor
from q2_mvae.core.methods.job import Job

_ONE_IN = 10
_LEAST_SAMPLES = 10_000  # in a pilot. Smaller ones missed axes, and saved little.
_LEAST_GAIN = 3  # times as many samples in the table
_LEAST_PREVALENCE = 5  # a rarer feature costs as much as any other, and hardly moves the axes


class Pilot(NamedTuple):
    job: Job
    features: np.ndarray  # their positions in the whole table


def plan_pilot(job: Job) -> Pilot | None:
    """A pretrained model is a start already, and a covariate's levels need their own samples."""
    table, size = job.table, max(job.table.n_samples // _ONE_IN, _LEAST_SAMPLES)
    if table.n_samples < _LEAST_GAIN * size or job.pretrained or job.term_widths:
        return None
    # By a hash of the ID, so that any number of workers choose the same samples.
    lots = np.array([crc32(name.encode()) for name in job.sample_ids])
    rows = np.flatnonzero(lots <= sorted(job.compute.gather(lots.tolist()))[size])
    prevalence = job.compute.total_array(table.counts[rows].getnnz(0))
    features = np.flatnonzero(prevalence >= _LEAST_PREVALENCE)
    counts = table.counts[rows][:, features]
    rows, counts = rows[counts.getnnz(1) > 0], counts[counts.getnnz(1) > 0]
    sizes = job.compute.gather([len(rows)])
    if not min(sizes) or min(sum(sizes), len(features)) <= 2 * table.rank:
        return None
    small = replace(
        job,
        table=BlockedTable(counts, job.compute, table.rank),
        sample_ids=job.sample_ids[rows],
        prevalence=prevalence[features],
        covariates=job.covariates[: len(rows)],
        max_rank=min(sum(sizes), len(features)) - 1,
        monitor=Monitor(job.monitor.max_epochs, job.monitor.progress),
        checkpoint=None,
    )
    return Pilot(small, features)
