"""Run a `marginal` fit to convergence, choosing its rank on the way if asked to."""

from dataclasses import asdict

from q2_mvae.core.engine.checkpoint import Checkpoint
from q2_mvae.core.methods.job import Draft, Job

from . import MAX_AUTO_RANK
from .fit import MarginalFit
from .pilot import plan_pilot
from .start import piloted_start

_FIRST_RANK = 32  # holds most studies. Axes that are added later find less than those that start.
_SAMPLES_PER_AXIS = 32  # a table with more, and as many features, starts with more axes
_GROWTH = 2.2  # reaches the most allowed in one step
_SPARE_AXES = 2  # this many must fail before we trust that no more are needed
_GROW_TOLERANCE = 4e-3  # that all axes are real shows early, and that one is not shows late
_TRIM_TOLERANCE = 1e-3
_TOLERANCE = 2e-4  # with more, each σ² is still on its way


def fit_marginal(job: Job) -> Draft:
    fixed = job.pretrained.parameters.rank if job.pretrained else 0
    # With nearly as many axes as samples or features, noise itself can be fitted, and looks real.
    room = job.max_rank - fixed
    ceiling = fixed + min(MAX_AUTO_RANK, (room + 1) // 2)
    likely = min(max(_FIRST_RANK, room // _SAMPLES_PER_AXIS), (room + 3) // 4)
    first = min(fixed + _SPARE_AXES * 2 if fixed else likely, ceiling)
    monitor, checkpoint = job.monitor, _checkpoint(job)
    state = checkpoint.load() if checkpoint else None
    pilot = None if state else plan_pilot(job)
    draft = fit_marginal(pilot.job) if pilot else None
    piloted = piloted_start(job, pilot, draft) if pilot and draft and draft.real_axes else None
    fit = MarginalFit(job, job.rank or first, piloted)
    ceiling = 0 if job.rank or piloted else ceiling
    if state:
        fit.restore(state)
        ceiling = state.notes["ceiling"]
    while (ceiling or not monitor.is_settled(_TOLERANCE)) and not monitor.exhausted:
        fit.sweep()
        if ceiling:
            ceiling = _adjust_rank(fit, ceiling)
        if checkpoint:
            state = fit.state()
            checkpoint.save(state._replace(notes=state.notes | {"ceiling": ceiling}))
    return fit.draft(converged=not ceiling and monitor.is_settled(_TOLERANCE))


def _checkpoint(job: Job) -> Checkpoint | None:
    if job.checkpoint is None:
        return None
    unchanging = asdict(job.settings) | {"max_epochs": None}
    return Checkpoint(job.checkpoint, job.table, job.sample_ids, unchanging)


def _adjust_rank(fit: MarginalFit, ceiling: int) -> int:
    """Grow while nearly every axis is real, then drop those that are not.

    Returns the highest rank still worth trying, or 0 once the rank is chosen.
    """
    monitor, rank = fit.job.monitor, fit.posterior.rank
    if not monitor.is_settled(_GROW_TOLERANCE):
        return ceiling
    real = fit.real_axes()
    if rank - int(real.sum()) < _SPARE_AXES and rank < ceiling:
        fit.grow(min(fit.fixed_axes + round((rank - fit.fixed_axes) * _GROWTH), ceiling))
        return ceiling
    if not monitor.is_settled(_TRIM_TOLERANCE):
        return ceiling
    if real.all() or fit.is_empty:
        return 0
    fit.keep(real)
    return fit.posterior.rank
