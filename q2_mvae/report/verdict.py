"""The findings, in plain words, that open a summary."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from q2_mvae.core.analysis.recovery import correlation
from q2_mvae.core.data.scaling import NOTICES, Depth
from q2_mvae.core.data.table import LeftOut
from q2_mvae.core.methods.marginal import MAX_AUTO_RANK
from q2_mvae.core.model import Model
from q2_mvae.core.settings import AUTO
from q2_mvae.core.wording import counted, percent, some

from .page import Finding

DEPTH_CORRELATION = 0.5
POOR_FIT = 2.0
LOW_KNOWN_SHARE = 0.5


def depth_correlations(model: Model, coordinates: pd.DataFrame) -> pd.Series:
    """Spearman's ρ of each axis with the number of reads."""
    reads = rankdata(coordinates["reads"])
    return pd.Series(
        {axis: correlation(rankdata(coordinates[axis]), reads) for axis in model.axis_names}
    )


def has_depths(coordinates: pd.DataFrame) -> bool:
    """Proportions and rarefied tables have none to speak of."""
    return "reads" in coordinates and coordinates["reads"].max() > 1.1 * coordinates["reads"].min()


def verdict(
    model: Model,
    coordinates: pd.DataFrame,
    depth: Depth,
    left_out: list[LeftOut],
    undescribed: pd.Index,
) -> list[Finding]:
    findings = [_convergence(model), _axes(model), _depth(model, coordinates, depth)]
    if depth is Depth.INFERRED and model.method.models_reads:
        findings.append(Finding(NOTICES[depth]))
    findings += [
        Finding(
            f"{group.summary}.",
            f"They are {some(group.ids)}." * (group.noun == "sample"),
            group.share_of_reads > 0.05 or group.noun == "sample",
        )
        for group in left_out
    ] or [Finding("No sample or feature was left out.")]
    if model.covariates:
        names = some(covariate.name for covariate in model.covariates)
        findings.append(Finding(f"The axes show what is left after {names}."))
    if len(undescribed):
        headline = f"The metadata lacks {counted(len(undescribed), 'sample')}: {some(undescribed)}."
        findings.append(Finding(headline, "They are plotted without a value.", True))
    if "known_share" in coordinates:
        strange = coordinates.index[coordinates["known_share"] < LOW_KNOWN_SHARE]
        if len(strange):
            headline = f"The model's features hold under half the reads of {some(strange)}."
            findings.append(Finding(headline, "Their places say little about them.", True))
    return findings


def _convergence(model: Model) -> Finding:
    epochs = counted(len(model.record.trace), "epoch")
    if not model.record.trace:
        return Finding("This is a simulation's true model, so it was not fitted.")
    if model.convergence_problem:
        return Finding(model.convergence_problem, needs_attention=True)
    return Finding(f"The fit converged after {epochs}.")


def _axes(model: Model) -> Finding:
    real, rank = model.record.real_axes, model.parameters.rank
    explained = f"{percent(model.proportion_explained.sum())} of the variance in log-ratios"
    if real is None:
        detail = f"{model.settings.kind} cannot tell how many are real; the default `fit-vae` can."
        return Finding(f"The model has {counted(rank, 'axis', 'axes')}, for {explained}.", detail)
    if real == 0:
        detail = "The samples differ no more than noise would make them. Do not read the plots."
        return Finding("No structure was found.", detail, True)
    if real < rank:
        detail = f"The other {rank - real:,} cannot be told from noise. All explain {explained}."
        return Finding(
            f"{real:,} of {rank:,} axes {'is' if real == 1 else 'are'} real.", detail, True
        )
    more = model.settings.n_components != AUTO or rank >= MAX_AUTO_RANK
    headline = "1 axis is real." if rank == 1 else f"{rank:,} axes are real."
    return Finding(headline, f"That explains {explained}." + " There may be more." * more)


def _depth(model: Model, coordinates: pd.DataFrame, depth: Depth) -> Finding:
    if depth is Depth.UNKNOWN or (depth is Depth.INFERRED and not model.method.models_reads):
        return Finding("The table holds proportions or other scaled values, so depth is unknown.")
    if not has_depths(coordinates):
        return Finding("The samples do not differ in depth.")
    rho = depth_correlations(model, coordinates)
    # With few samples, chance alone gives large correlations.
    tracking = rho[rho.abs() > max(DEPTH_CORRELATION, 3 / np.sqrt(len(coordinates)))]
    if tracking.empty:
        strongest = rho.abs().idxmax()
        detail = f"The strongest rank correlation is {rho[strongest]:.2f}, on {strongest}."
        return Finding("Depth does not clearly track any axis.", detail)
    listed = ", ".join(f"{axis} (ρ = {value:.2f})" for axis, value in tracking.items())
    detail = "Check whether your groups, sites or runs were sequenced to different depths."
    return Finding(f"Depth tracks {listed}.", detail, True)
