"""How well each model's loadings agree with the table's own pairs, and with a known truth."""

import numpy as np

from q2_mvae.core.analysis import evaluation
from q2_mvae.core.analysis.recovery import loading_errors
from q2_mvae.core.data.table import index_of, with_features
from q2_mvae.core.model import Model
from q2_mvae.report.page import Finding, Section, figure, numbers, wrapped

from .choice import choose
from .contest import Contest, Part, common_features, score_section

_MAX_POINTS = 3000
_LEAST_PAIRS = 30
_NEAR_CHANCE = 0.9  # of the subspace distance of random axes


def agree_with_pairs(contest: Contest) -> Part:
    models = contest.named | ({"the true model": contest.truth} if contest.truth else {})
    pairs = evaluation.observed_pairs(
        with_features(contest.table, common_features([*models.values()]))
    )
    title = "Agreement with observed proportionality"
    scope = (
        f"pairs of the {len(pairs.feature_ids)} most abundant features that share at least "
        f"{evaluation.LEAST_SHARED_SAMPLES} samples"
    )
    if len(pairs.variation) < _LEAST_PAIRS:
        text = (
            f"This needs {_LEAST_PAIRS} {scope}, and the table has {len(pairs.variation)}. "
            "Give a table of more samples."
        )
        return Part(Section(title, text), [])
    drawn = slice(None, None, -(-len(pairs.variation) // _MAX_POINTS))
    traces = [
        {
            "x": numbers(pairs.variation[drawn]),
            "y": numbers(pairs.fitted(model)[drawn]),
            "name": wrapped(name),
            "mode": "markers",
            "marker": {"size": 4, "opacity": 0.4},
        }
        for name, model in models.items()
        if not model.parameters.is_empty
    ]
    log = {"type": "log"}
    plot = figure(
        "proportionality",
        traces,
        "Observed variance of the pair's log-ratio",
        "Distance between its loadings",
        xaxis=log,
        yaxis=log,
        showlegend=True,
        legend={"title": {"text": "Model"}, "itemsizing": "constant"},
    )
    text = (
        f"Higher is better. Pearson's r on log scales, over {len(pairs.variation):,} "
        f"{scope}. On sparse tables the observed values are noisy, and even a simulation's truth "
        "scores well below 1."
    )
    scores = {name: {"r": pairs.agreement(model)} for name, model in models.items()}
    own = {name: pairs.agreement_by_group(model) for name, model in contest.named.items()}
    choices = choose("match the observed pairs", "r", own, "features", higher_is_better=True)
    return Part(score_section(title, text, scores, "proportionality.tsv", plot), [], choices)


def recover_truth(contest: Contest, truth: Model) -> Part:
    ids = common_features([truth, *contest.models])
    if len(ids) < 3:
        raise ValueError(
            "The true model is of other features. Give the one that came with the table."
        )
    if truth.parameters.is_empty:
        raise ValueError("The true model has no axes to recover. Leave it out.")

    def loadings(model: Model) -> np.ndarray:
        return model.parameters.loadings[index_of(ids, model.feature_ids)]

    def near_chance(model: Model, distance: float) -> bool:
        chance = 1 - model.parameters.rank / (len(ids) - 1)
        best = max(1 - model.parameters.rank / truth.parameters.rank, 0)
        return chance > best and distance - best > _NEAR_CHANCE * (chance - best)

    scores = {
        name: loading_errors(loadings(truth), loadings(m)) for name, m in contest.named.items()
    }
    findings = []
    if all(near_chance(m, scores[name]["subspace distance"]) for name, m in contest.named.items()):
        remedy = "Check that the true model came from the same simulation as the fitted tables."
        findings.append(Finding("No model comes near the true axes.", remedy, needs_attention=True))
    text = (
        f"Errors, so lower is better, and 0 is perfect. The true rank is {truth.parameters.rank}."
    )
    if contest.ranks[-1] > truth.parameters.rank:
        text += " Extra axes can only lower the subspace distance, so read the covariance too."
    if len(scores) > 1 and not findings:
        best = min(scores, key=lambda name: scores[name]["covariance"])
        detail = (
            "It has the lowest covariance error. One simulation gives that gap no standard error."
        )
        findings.append(Finding(f"Model {best} is nearest to the truth.", detail))
    section = score_section("Recovery of the true loadings", text, scores, "recovery.tsv")
    return Part(section, findings)
