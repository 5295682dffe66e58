"""How well each model's coordinates predict a metadata column."""

from typing import Any

import numpy as np
import pandas as pd

from q2_mvae.core.data.columns import as_text, require_columns
from q2_mvae.core.data.covariates import Metadata, is_missing
from q2_mvae.core.data.scaling import Depth, depth_of
from q2_mvae.core.data.table import Table, index_of
from q2_mvae.core.fitting import fit
from q2_mvae.core.methods import BASELINE
from q2_mvae.core.planning import Inputs
from q2_mvae.core.settings import Settings
from q2_mvae.core.wording import counted, some
from q2_mvae.report.classification import (
    FOLDS,
    MOST_SCORED,
    NEIGHBOURS,
    ROUNDS,
    classify_by_chance,
    classify_each,
    scored_rows,
)
from q2_mvae.report.page import Finding

from .choice import choose
from .contest import Contest, Part, left_out, score_section

_LEAST_CLASS = NEIGHBOURS // 2 + 2  # a held-out sample, and a majority of its neighbours
_LISTED_CLASSES = 12


def predict_label(contest: Contest, label: str, host: str | None) -> Part:
    frame, unlabelled = _labelled(contest, label, host)
    frame, unlearnable = _learnable(frame, label, host)
    table = contest.table.take(index_of(frame.index, contest.table.sample_ids))
    points = _embeddings(contest, table)
    labels, hosts = frame["label"].to_numpy(), frame["host"].to_numpy() if host else None
    results = {name: classify_each(values, labels, hosts) for name, values in points.items()}
    scores = {name: means for name, (means, _) in results.items()}
    # A host's samples are right or wrong together, so each host counts once, by its size.
    owners = np.arange(len(labels)) if hosts is None else pd.factorize(hosts)[0]
    owners = np.unique(owners[scored_rows(labels)], return_inverse=True)[1]
    hits = {
        name: np.bincount(owners, results[name][1]) / np.bincount(owners).mean()
        for name in contest.named
    }
    units = "hosts" if host else "samples"
    choices = choose(
        f"tell the classes of {label} apart", "Accuracy", hits, units, higher_is_better=True
    )
    first = next(iter(points.values()))
    scores["chance: model 1 with shuffled labels"] = classify_by_chance(first, labels, hosts)

    findings = unlabelled + unlearnable
    findings += [
        Finding(
            f"Model {name} is not meant to predict {label}.",
            "A covariate's effect is kept out of the coordinates.",
            needs_attention=True,
        )
        for name, model in contest.named.items()
        if label in model.settings.covariates
    ]
    sizes = frame["label"].value_counts()
    listed = ", ".join(f"{name} ({size:,})" for name, size in sizes.iloc[:_LISTED_CLASSES].items())
    text = (
        f"Higher is better. {NEIGHBOURS} nearest neighbours on {len(frame):,} samples, in {ROUNDS} "
        f"rounds of up to {FOLDS} folds. F1 and AUC are means over the {len(sizes)} classes: "
        f"{listed}{' and more' * (len(sizes) > _LISTED_CLASSES)}. "
    ) + (
        f"Samples with the same {host} stay in one fold. With few hosts, chance is far below "
        "an AUC of 0.5, since a held-out host leaves its class short."
        if host
        else "If a subject gave several samples, name a host column, or these are flattered."
    )
    text += f" About {MOST_SCORED:,} of the samples are scored." * (len(frame) > MOST_SCORED)
    return Part(
        score_section(f"Predicting {label}", text, scores, "classification.tsv"), findings, choices
    )


def _labelled(contest: Contest, label: str, host: str | None) -> tuple[pd.DataFrame, list[Finding]]:
    """The label and host of each sample that has both, and that every model can place."""
    ids = np.sort(contest.table.sample_ids[contest.common.reads > 0])
    names = {"label": label, "host": host} if host else {"label": label}
    columns = {role: _column(contest.metadata, name, ids) for role, name in names.items()}
    frame = pd.DataFrame(columns).dropna()
    if frame.empty:
        raise ValueError(
            f"No sample has both {label!r} and {host!r}. Fill them in, or name another host."
        )
    reason = f"The metadata gives them no {' or no '.join(names.values())}."
    return frame, left_out(f"Predicting {label}", np.setdiff1d(ids, frame.index), reason)


def _column(metadata: Metadata, name: str, ids: np.ndarray) -> pd.Series:
    require_columns([name], metadata)
    values = metadata[name]
    known = {s: as_text(values[s]) for s in ids if not is_missing(values.get(s))}
    if len(known) < 2 * _LEAST_CLASS:
        raise ValueError(
            f"The column {name!r} has a value for {counted(len(known), 'sample')} of the table, "
            f"and classifying needs {2 * _LEAST_CLASS}. Choose another column, or a larger table."
        )
    return pd.Series(known, ids, object)


def _learnable(
    frame: pd.DataFrame, label: str, host: str | None
) -> tuple[pd.DataFrame, list[Finding]]:
    """Leave out the classes that could never win a vote, which would only drag the means down."""
    needs = [("label", "size", _LEAST_CLASS, f"{_LEAST_CLASS} samples", "Put its values into bins")]
    if host:
        remedy = "Give a table of more hosts, name another host column"
        needs.append(("host", "nunique", 2, f"2 hosts ({host!r})", remedy))
    findings = []
    for column, measure, least, need, remedy in needs:
        kept = frame.groupby("label")[column].transform(measure) >= least
        if frame["label"][kept].nunique() < 2:
            raise ValueError(
                f"Classifying needs two classes with at least {need} each, and {label!r} has "
                f"the classes {some(frame['label'].unique())}. {remedy}, or choose another label."
            )
        if len(dropped := frame["label"][~kept].unique()):
            findings.append(
                Finding(
                    f"Predicting {label} leaves out {counted(len(dropped), 'class', 'classes')} "
                    f"with under {need}: {some(dropped)}.",
                    f"That is {int((~kept).sum()):,} of {counted(len(frame), 'sample')}.",
                    needs_attention=True,
                )
            )
        frame = frame[kept]
    return frame, findings


def _embeddings(contest: Contest, table: Table) -> dict[str, Any]:
    """Points for the table's samples: each model's, clr-PCA's at each rank, and the raw values."""
    placed = {name: contest.project(model, table) for name, model in contest.named.items()}
    most = min(len(table.sample_ids), np.count_nonzero(table.prevalence)) - 1
    for rank in sorted({min(rank, most) for rank in contest.ranks}):
        settings = Settings(
            BASELINE,
            rank,
            min_sample_reads=0,
            min_feature_prevalence=1,
            random_seed=contest.random_seed,
        )
        placed[f"clr-PCA of this table, rank {rank}"] = fit(
            Inputs(table), settings, contest.compute
        )
    points = {name: item.coordinates for name, item in placed.items()}
    raw = "raw counts" if depth_of(table) is Depth.READS else "raw proportions"
    return points | {raw: table.counts.astype(float)}
