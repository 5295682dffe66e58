"""The answer in a sentence, and what a reader must know of how it was reached."""

import pandas as pd

from q2_mvae.core.analysis.differential.reference import FURTHEST_FOLD
from q2_mvae.core.wording import counted, some
from q2_mvae.report.page import Finding, p_value

from .results import LEVEL, Results

_NAMED = 3
_HEAVY_THINNING = 0.1


def lead_sentence(results: Results) -> str:
    community, column = results.found.community, results.column
    by = f"by {column}" if results.reference else f"with {column}"
    whole = (
        f"The community differs {by} ({community.r2:.1%} of its map, {p_value(community.p)})"
        if community.p <= LEVEL
        else f"The community as a whole was not shown to differ {by} ({p_value(community.p)})"
    )
    kinds = {"feature": results.features, "clade": results.clades, "balance": results.balances}
    parts = [_how_many(frames, noun) for noun, frames in kinds.items() if frames]
    return f"{whole}. Differences at q < {LEVEL}: {', '.join(parts)}."


def _how_many(frames: dict[str, pd.DataFrame], noun: str) -> str:
    least = pd.concat([frame["q"] for frame in frames.values()], axis=1).min(axis=1)
    return f"{f'{found:,}' if (found := (least < LEVEL).sum()) else 'none'} of " + counted(
        len(least), noun
    )


def verdict(results: Results) -> list[Finding]:
    found, question = results.found, results.found.design.question
    findings = [_comparison(results, name) for name in found.comparisons]
    if question.covariates:
        findings.append(Finding("Held constant:", f"{', '.join(question.covariates)}."))
    findings += [Finding(str(group), needs_attention=True) for group in found.unused]
    findings += [Finding(text, needs_attention=True) for text in found.placed.notices()]
    if problem := found.placed.model.convergence_problem:
        findings.append(Finding(problem, needs_attention=True))
    return findings + [Finding(text, needs_attention=True) for text in cautions(results)]


def _comparison(results: Results, name: str) -> Finding:
    one, frame = results.found.comparisons[name], results.features[name].sort_values("p")
    subject, contrast = results.found.design.question.subject, one.contrast
    parts = []
    for word, sign in [("higher", 1), ("lower", -1)]:
        names = frame["name"][(frame["q"] < LEVEL) & (sign * frame["lfc"] > 0)]
        such_as = f" ({', '.join(names[:_NAMED])}{', …' * (len(names) > _NAMED)})"
        parts.append(f"{len(names):,} {word}" + such_as * bool(len(names)))
    samples = counted(len(contrast.rows), "sample")
    how = f"{samples} were taken to be independent."
    if subject:
        where = "within" if contrast.within else "between"
        how = f"{samples} were compared {where} {contrast.n_subjects:,} subjects ({subject})."
    if one.least_kept < 1:
        how += (
            f" Depth follows {results.column}, so deeper samples were thinned to match, to as "
            f"little as {one.least_kept:.1%} of their reads."
        )
    return Finding(f"For {results.title(name)}:", f"{'; '.join(parts)}. {how}")


def cautions(results: Results) -> list[str]:
    notices, ids = [], results.found.placed.table.sample_ids
    for name, one in results.found.comparisons.items():
        contrast, title = one.contrast, results.title(name)
        if len(contrast.unpaired):
            notices.append(
                f"For {title}, {counted(len(contrast.unpaired), 'sample')} had no other value of "
                f"{results.column} in the same subject to be compared with: "
                f"{some(ids[contrast.unpaired])}."
            )
        if contrast.n_changing and not contrast.within:
            notices.append(
                f"{results.column} changes within only {counted(contrast.n_changing, 'subject')}, "
                f"so for {title} each subject counts once, at its mean. Check the labels."
            )
        if not contrast.can_be_significant:
            notices.append(
                f"With {contrast.n_subjects} subjects or samples, the test of the whole community "
                f"cannot reach p < {LEVEL} for {title}."
            )
        if not one.to_typical:
            notices.append(
                f"For {title}, most features change over {FURTHEST_FOLD}-fold, so none is typical "
                "of both sides. These effects are changes in share of the reads."
            )
        if one.least_kept < _HEAVY_THINNING:
            notices.append(f"For {title}, depths differ so much that rare features may be missed.")
    return notices
