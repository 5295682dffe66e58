"""Put the sections on a page, under a verdict."""

from pathlib import Path

from q2_mvae.core.data.table import require_shared_features
from q2_mvae.core.wording import counted, percent, some
from q2_mvae.report.page import Finding, write_page

from .choice import in_a_sentence
from .contest import Contest
from .labels import predict_label
from .loadings import agree_with_pairs, recover_truth
from .reads import predict_reads

_LEAST_COVERAGE = 0.5


def write_comparison(
    folder: Path, contest: Contest, label: str | None, host: str | None
) -> list[str]:
    """Returns the warnings that the page holds."""
    for model in contest.models:
        require_shared_features(contest.table, model.feature_ids)
    if (contest.common.prevalence > 0).sum() < 2:
        raise ValueError(
            "Under two of the features that every model knows are in the table. "
            "Give a table of more features, or evaluate the models one by one."
        )
    # These two can refuse their input, so they go before the slow work.
    recovery = [recover_truth(contest, contest.truth)] if contest.truth else []
    classification = [predict_label(contest, label, host)] if label else []
    parts = [predict_reads(contest), agree_with_pairs(contest), *classification, *recovery]

    # A model that has seen these samples would win unfairly.
    choices = [] if contest.trained_on else [choice for part in parts for choice in part.choices]
    verdict = [*(choice.finding for choice in choices), *_overlap(contest), *_emptiness(contest)]
    verdict += [*(item for part in parts for item in part.findings), _coverage(contest)]
    samples = counted(len(contest.table.sample_ids), "sample")
    title = f"{counted(len(contest.models), 'model')} on {samples}"
    lead = in_a_sentence(choices, len(contest.models))
    write_page(folder, title, lead, verdict, [part.section for part in parts])
    return [f"{item.headline} {item.detail}".strip() for item in verdict if item.needs_attention]


def _overlap(contest: Contest) -> list[Finding]:
    return [
        Finding(
            f"Model {name} was fitted to {counted(len(seen), 'sample')} with IDs in this table "
            f"({some(seen)}), so its scores are flattered.",
            needs_attention=True,
        )
        for name, seen in contest.trained_on.items()
    ] or [Finding("No model was fitted to any of these samples.")]


def _emptiness(contest: Contest) -> list[Finding]:
    return [
        Finding(
            f"Model {name} found no structure, so its axes are empty.",
            "It predicts the mean composition, and its other scores mean nothing.",
            needs_attention=True,
        )
        for name, model in contest.named.items()
        if model.parameters.is_empty
    ]


def _coverage(contest: Contest) -> Finding:
    share = contest.common.reads.sum() / contest.table.reads.sum()
    return Finding(
        f"The scores cover {counted(len(contest.common.feature_ids), 'feature')} that every model "
        f"knows, which make up {percent(share)} of the table.",
        needs_attention=share < _LEAST_COVERAGE,
    )
