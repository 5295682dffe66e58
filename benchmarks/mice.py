"""The VAE paper's experiments on its two mouse studies."""

from itertools import product

import numpy as np
import torch
from sklearn.decomposition import LatentDirichletAllocation

from q2_mvae.core.analysis import evaluation
from q2_mvae.core.analysis.metrics import nll_per_read
from q2_mvae.core.data.table import select, with_features
from q2_mvae.core.methods import OBJECTIVES
from q2_mvae.core.projection import project
from q2_mvae.core.settings import Settings
from q2_mvae.report.classification import classify

from . import peers
from .common import LABELS, fit_model, labelled, publish_grid, simulated, study

MOUSE_STUDIES = {"hcc": "cage", "ihh": "mouse"}
RANKS = (10, 128)  # the second is the paper's


def _lda(table, rank):
    return LatentDirichletAllocation(rank, random_state=0, max_iter=30).fit(table.counts)


def _by_objective(training, table, compute, rank):
    for kind in OBJECTIVES:
        model = fit_model(training, compute, kind, rank).model
        yield kind, project(model, table, compute)
        if kind == "stochastic":
            yield "stochastic, encoder alone", project(model, table, compute, refine=False)


def _embeddings(training, table, compute, ranks=RANKS[:1]):
    """The table's samples under each method, fitted to `training`."""
    chosen = fit_model(training, compute, rank="auto").model
    rank = chosen.parameters.rank
    yield f"marginal, rank auto ({rank})", project(chosen, table, compute).coordinates
    yield f"clr-PCA, rank {rank}", peers.clr_pca(table, rank, training)
    counts = with_features(table, training.feature_ids).counts
    for rank in ranks:
        for name, placed in _by_objective(training, table, compute, rank):
            yield f"{name}, rank {rank}", placed.coordinates
        yield f"clr-PCA, rank {rank}", peers.clr_pca(table, rank, training)
        yield f"LDA, rank {rank}", _lda(training, rank).transform(counts)
    yield "raw counts", table.counts


def _classified(embeddings, name, metadata, neighbours):
    labels, group = metadata[LABELS[name][0]].to_numpy(), MOUSE_STUDIES[name]
    for method, points in embeddings:
        row = {"study": name, "method": method}
        for folds, hosts in [("", None), (", by mouse or cage", metadata[group].to_numpy())]:
            scores = classify(points, labels, hosts, neighbours, rounds=20 if folds else 100)
            row |= {key + folds: value for key, value in scores.items()}
        yield row


def table_1(data, compute):
    rows = []
    for name in MOUSE_STUDIES:
        table, metadata = labelled(data, name)
        rows += _classified(_embeddings(table, table, compute, RANKS), name, metadata, 5)
    publish_grid("table-1", rows)


def cages(data, compute):
    """`ihh` has two cages for each treatment. Pairing them the other ways makes sham labels."""
    table, metadata = labelled(data, "ihh")
    points, cage = fit_model(table, compute, rank="auto").coordinates, metadata["cage_number"]
    first, *others = sorted(set(cage))
    treatment = metadata.groupby(cage)["exposure_type"].first()
    rows = []
    for other in others:
        kind = "the treatment" if treatment[first] == treatment[other] else "a sham"
        labels = cage.isin([first, other]).to_numpy()
        scores = classify(points, labels, metadata["mouse"].to_numpy(), rounds=20)
        rows.append({"label": f"cage {first} or {other}: {kind}"} | scores)
    publish_grid("cages", rows)


def _halves(table, share):
    order = np.random.default_rng(0).permutation(len(table.sample_ids))
    first, second = np.split(order, [round(share * len(order))])
    return select(table.take(first), Settings())[0], table.take(np.sort(second))


def table_2(data, compute):
    table, metadata = labelled(data, "hcc")
    training, unseen = _halves(table, 0.5)
    embeddings = _embeddings(training, unseen, compute)
    rows = list(_classified(embeddings, "hcc", metadata.loc[unseen.sample_ids], 1))

    (unseen, metadata), (whole, about) = labelled(data, "ihh"), study(data, "ihh-full")
    others = (about["mouse"] != "") & ~about["mouse"].isin(metadata["mouse"])
    training = select(whole.take(np.flatnonzero(others)), Settings(min_sample_reads=500))[0]
    pretrained = fit_model(training, compute, rank="auto").model
    tuned = fit_model(unseen, compute, rank="auto", pretrained=pretrained).coordinates
    embeddings = [*_embeddings(training, unseen, compute), ("marginal, then fine-tuned", tuned)]
    publish_grid("table-2", [*rows, *_classified(embeddings, "ihh", metadata, 1)])


def likelihood(data, compute):
    rows = []
    for name, rank in product(MOUSE_STUDIES, RANKS):
        training, seen, held_out = _split(data, name)
        row = {"study": name, "rank": str(rank)}
        for method, placed in _by_objective(training, seen, compute, rank):
            row[method] = _mean_nll(evaluation.prediction_scores(placed, held_out, compute))
        rows.append(row | {"LDA": _lda_nll(training, seen, held_out, rank)})
    publish_grid("likelihood", rows)


def best_prediction(data, compute):
    rows = []
    for name in [*MOUSE_STUDIES, "ecam"]:
        training, seen, held_out = _split(data, name)
        model = fit_model(training, compute, rank="auto").model
        placed = project(model, seen, compute)
        scores = {
            "default": evaluation.prediction_scores(placed, held_out, compute, residuals=True),
            "its axes alone": evaluation.prediction_scores(placed, held_out, compute),
        } | evaluation.baseline_scores(seen, held_out, model, compute)
        row = {"study": name} | {key: _mean_nll(value) for key, value in scores.items()}
        rows.append(row | {f"LDA, rank {k}": _lda_nll(training, seen, held_out, k) for k in RANKS})
    publish_grid("best-prediction", rows)


def _split(data, name):
    """Four fifths of the samples to fit, and the rest's reads in two halves."""
    training, unseen = _halves(labelled(data, name)[0], 0.8)
    unseen = with_features(unseen, training.feature_ids)
    return training, *evaluation.split_reads(unseen, np.random.default_rng(0))


def _mean_nll(scores):
    return scores[evaluation.NLL].mean()


def _lda_nll(training, seen, held_out, rank):
    lda = _lda(training, rank)
    shares = lda.transform(seen.counts) @ (lda.components_ / lda.components_.sum(1)[:, None])
    scores = nll_per_read(torch.tensor(held_out.counts.toarray()), torch.tensor(shares).log())
    return float(scores.mean())


def proportionality(data, compute):
    cases = [(name, labelled(data, name)[0], None) for name in MOUSE_STUDIES]
    cases += [(name, *simulated(name)[:2]) for name in ("skewed-deep", "skewed-shallow")]
    rows = []
    for name, table, truth in cases:
        pairs = evaluation.observed_pairs(table)
        row = {kind: pairs.agreement(fit_model(table, compute, kind).model) for kind in OBJECTIVES}
        rows.append({"table": name, **row, "the truth": truth and pairs.agreement(truth)})
    publish_grid("proportionality", rows)
