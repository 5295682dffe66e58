"""The sentence and the findings, in plain words, that open a summary."""

from q2_mvae.core.methods.marginal import MAX_AUTO_RANK
from q2_mvae.core.model import Model
from q2_mvae.core.settings import AUTO
from q2_mvae.core.wording import counted, percent, some
from q2_mvae.report.page import Finding

from .depth import DepthCheck
from .meaning import Meaning
from .samples import HIGH_MISFIT
from .study import Study

_LOW_KNOWN_SHARE = 0.5
_MANY_READS = 0.05  # features that hold fewer are not worth a warning when they are left out


def lead_sentence(study: Study, meaning: Meaning, findings: list[Finding]) -> str:
    real, rank = study.model.record.real_axes, study.model.parameters.rank
    if real == 0:
        return "No pattern stands out from noise, so there is no map to read."
    if study.is_projection:
        text = f"These samples were placed on the {counted(rank, 'axis', 'axes')} of an earlier fit"
    elif real is None:
        text = f"The samples are mapped on {counted(rank, 'axis', 'axes')}"
    else:
        text = f"The samples differ along {counted(real, 'real axis', 'real axes')}"
    if column := meaning.followed_by(0):
        text += f", and the first follows {column}"
    if count := sum(finding.needs_attention for finding in findings):
        text += f"; {counted(count, 'point')} below {'needs' if count == 1 else 'need'} a look"
    return f"{text}."


def verdict(study: Study, depth: DepthCheck) -> list[Finding]:
    model = study.model
    findings = [_axes(model, study.is_projection), *depth.findings(), *_strangers(study)]
    findings += _left_out(study)
    findings += [Finding(doubt, needs_attention=True) for doubt in study.account.doubts]
    if model.covariates:
        names = some(covariate.name for covariate in model.covariates)
        findings.append(Finding(f"The axes show what is left after {names}."))
    if len(absent := study.undescribed):
        headline = f"The metadata lacks {counted(len(absent), 'sample')}: {some(absent)}."
        findings.append(Finding(headline, "They are plotted without a value.", True))
    return [*findings, _convergence(model)]


def _convergence(model: Model) -> Finding:
    if not model.record.trace:
        return Finding("This is a simulation's true model, so it was not fitted.")
    if model.convergence_problem:
        return Finding(model.convergence_problem, needs_attention=True)
    epochs = counted(len(model.record.trace), "epoch")
    return Finding(f"The fit converged after {epochs}.", f"Its method is {model.method.name}.")


def _axes(model: Model, is_projection: bool) -> Finding:
    real, rank = model.record.real_axes, model.parameters.rank
    where = " in the samples that the model was fitted to" * is_projection
    explained = f"{percent(model.proportion_explained.sum())} of the variance in log-ratios{where}"
    if real is None:
        detail = "This method cannot tell how many are real; fit-vae can, at its defaults."
        return Finding(f"The model has {counted(rank, 'axis', 'axes')}, for {explained}.", detail)
    if real == 0:
        detail = "The samples differ no more than noise would make them. Do not read the plots."
        return Finding("No structure was found.", detail, True)
    if real < rank:
        detail = f"The other {rank - real:,} cannot be told from noise. All explain {explained}."
        headline = f"{real:,} of {rank:,} axes {'is' if real == 1 else 'are'} real."
        return Finding(headline, detail, True)
    more = model.settings.n_components != AUTO or rank >= MAX_AUTO_RANK
    headline = "1 axis is real." if rank == 1 else f"{rank:,} axes are real."
    detail = f"Real means not noise: a batch is real too. That explains {explained}."
    return Finding(headline, detail + " There may be more." * more)


def _strangers(study: Study) -> list[Finding]:
    placed, findings = study.coordinates, []
    if "misfit" in placed and len(high := placed["misfit"][placed["misfit"] > HIGH_MISFIT]):
        others = "those that the model was fitted to" if study.is_projection else "the rest"
        findings.append(
            Finding(
                f"{len(high):,} of {counted(len(placed), 'sample')} "
                f"({percent(len(high) / len(placed))}) {'is' if len(high) == 1 else 'are'} unlike "
                f"{others}: {some(high.sort_values(ascending=False).index)}.",
                f"A misfit over {HIGH_MISFIT:g} can mean a blank, contamination, a mix-up or "
                "another habitat. About 1 ordinary sample in 20 has one.",
                needs_attention=True,
            )
        )
    if "known_share" in placed and len(
        low := placed.index[placed["known_share"] < _LOW_KNOWN_SHARE]
    ):
        headline = (
            f"The model's features hold under half the reads of {counted(len(low), 'sample')}"
        )
        findings.append(
            Finding(f"{headline}: {some(low)}.", "Their places say little about them.", True)
        )
    return findings


def _left_out(study: Study) -> list[Finding]:
    if study.is_projection and study.account.fingerprint is None:
        return [Finding("These coordinates do not record what was left out of their table.")]
    return [
        Finding(
            f"{group.summary}.",
            f"They are {some(group.ids)}." * (group.noun == "sample"),
            group.share_of_reads > _MANY_READS or group.noun == "sample",
        )
        for group in study.left_out
    ] or [
        Finding(
            "No sample was left out."
            if study.is_projection
            else "No sample or feature was left out."
        )
    ]
