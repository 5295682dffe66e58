"""How well each model predicts the table's reads."""

import numpy as np

from q2_mvae.core.analysis import evaluation
from q2_mvae.core.data.scaling import Depth, depth_of
from q2_mvae.core.data.table import with_features
from q2_mvae.report.page import Finding

from .choice import choose
from .contest import Contest, Part, left_out, score_section


def predict_reads(contest: Contest) -> Part:
    table, features = contest.table, contest.common.feature_ids
    # Halves of scaled-up proportions would be near copies, so nothing would be held out.
    can_split = depth_of(table) is Depth.READS and np.mean(table.counts.data % 1 > 0) < 0.5
    if can_split:
        seen, rest = evaluation.split_reads(table, np.random.default_rng(contest.random_seed))
        method = "Each sample is projected from half its reads, and scored on the other half."
    else:
        seen = rest = table
        method = (
            "Only whole reads can be split, and this table holds other values, so each sample is "
            "scored against its own fit. That favours the model with more axes."
        )

    # All models are scored on the same samples, or a narrow one could skip the hard ones.
    held_out = with_features(rest, features)
    scored = (held_out.reads > 0) & (with_features(seen, features).reads > 0)
    if not scored.any():
        raise ValueError(
            "No sample has enough reads in the models' features to be split in two and scored. "
            "Give a table of deeper samples."
        )
    in_order = np.flatnonzero(scored)[np.argsort(table.sample_ids[scored], kind="stable")]
    seen, held_out = seen.take(in_order), held_out.take(in_order)
    scores, compute = {}, contest.compute
    for name, model in contest.named.items():
        placed = contest.project(model, seen)
        residuals = can_split and model.method.models_reads
        scores[name] = evaluation.prediction_scores(placed, held_out, compute, residuals)
        if residuals:
            scores[f"{name}, axes alone"] = evaluation.prediction_scores(placed, held_out, compute)
    baselines = evaluation.baseline_scores(seen, held_out, contest.models[0], compute)
    if not can_split:
        del baselines[evaluation.OWN_READS]
    scores |= baselines

    findings, choices = [], []
    if can_split:
        losses = {name: row[evaluation.NLL] for name, row in scores.items()}
        own = {name: losses[name] for name in contest.named}
        choices = choose(
            "predict abundances", "Held-out NLL", own, "samples", higher_is_better=False
        )
        findings += [
            Finding(f"Model {name} predicts the reads worse than the training mean does.", "", True)
            for name in contest.named
            if losses[name].mean() > losses[evaluation.TRAINING_MEAN].mean()
        ]
    reason = "Too little of each is in the features that every model knows."
    findings += left_out("Prediction", table.sample_ids[~scored], reason)
    text = f"Lower is better. {method} These measures reward fitting the most abundant features."
    if can_split and any(model.method.models_reads for model in contest.models):
        text += (
            " A VAE's first row is its best prediction, as denoise gives it. The row for its axes "
            "alone leaves out what each feature does on its own, and can trail even the mean."
        )
    means = {name: {k: v.mean() for k, v in row.items()} for name, row in scores.items()}
    return Part(score_section("Prediction", text, means, "prediction.tsv"), findings, choices)
