"""Reproduce the multinomial VAE paper, and write its part of docs/validation.md.

python -m benchmarks.vae_paper DATA
"""

import numpy as np
import torch
from sklearn.decomposition import LatentDirichletAllocation

from q2_mvae.core import evaluation
from q2_mvae.core.metrics import nll_per_read
from q2_mvae.core.projection import project
from q2_mvae.core.recovery import disparity
from q2_mvae.core.settings import OBJECTIVES, Settings
from q2_mvae.core.table import make_table, select, with_features
from q2_mvae.report.classification import classify

from . import peers
from .common import LABELS, VALIDATION, fit_model, labelled, main, publish, simulated, study
from .simulations import dense, hmc, large, sparse

MOUSE_STUDIES = {"hcc": "cage", "ihh": "mouse"}


def _lda(table):
    return LatentDirichletAllocation(n_components=10, random_state=0, max_iter=30).fit(table.counts)


def _embeddings(training, table, compute):
    """The table's samples under each method, fitted to `training`."""
    kinds = [("marginal", "auto"), *((kind, 10) for kind in OBJECTIVES)]
    for kind, rank in kinds:
        model = fit_model(training, compute, kind, rank).model
        yield f"{kind}, rank {rank}", project(model, table, compute).coordinates
    if training is table:
        yield "clr-PCA, rank 10", peers.clr_pca(table, 10)
    yield (
        "LDA, rank 10",
        _lda(training).transform(with_features(table, training.feature_ids).counts),
    )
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
        rows += _classified(_embeddings(table, table, compute), name, metadata, 5)
    publish(VALIDATION, "table-1", rows)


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
    publish(VALIDATION, "table-2", [*rows, *_classified(embeddings, "ihh", metadata, 1)])


def likelihood(data, compute):
    rows = []
    for name in MOUSE_STUDIES:
        training, unseen = _halves(labelled(data, name)[0], 0.8)
        unseen = with_features(unseen, training.feature_ids)
        seen, held_out = evaluation.split_reads(unseen, np.random.default_rng(0))
        row = {"study": name}
        for kind in OBJECTIVES:
            model = fit_model(training, compute, kind).model
            row[kind] = evaluation.prediction_scores(model, seen, held_out, compute)["NLL per read"]
        lda = _lda(training)
        shares = lda.transform(seen.counts) @ (lda.components_ / lda.components_.sum(1)[:, None])
        scores = nll_per_read(torch.tensor(held_out.counts.toarray()), torch.tensor(shares).log())
        rows.append(row | {"LDA": float(scores.mean())})
    publish(VALIDATION, "likelihood", rows)


def proportionality(data, compute):
    cases = [(name, labelled(data, name)[0], None) for name in MOUSE_STUDIES]
    cases += [(name, *simulated(name)[:2]) for name in ("skewed-deep", "skewed-shallow")]
    rows = []
    for name, table, truth in cases:
        pairs = evaluation.observed_pairs(table)
        row = {kind: pairs.agreement(fit_model(table, compute, kind).model) for kind in OBJECTIVES}
        rows.append({"table": name, **row, "the truth": truth and pairs.agreement(truth)})
    publish(VALIDATION, "proportionality", rows)


def studies(data, compute):
    methods = {
        "fit-vae, auto": lambda table: fit_model(table, compute, rank="auto").coordinates,
        "fit-vae": lambda table: fit_model(table, compute).coordinates,
        "clr-PCA": lambda table: peers.clr_pca(table, 10),
        "gemelli RPCA": lambda table: peers.rpca(table, 10),
        "PLN-PCA": lambda table: peers.pln_pca(table, 10, compute.n_threads),
    }
    scores = {}
    for name, (label, host) in list(LABELS.items())[:-1]:
        table, metadata = labelled(data, name)
        thinned, is_thinned = _thin(table)
        labels, hosts = metadata[label].to_numpy(), host and metadata[host].to_numpy()
        scores[name] = []
        for method in methods.values():
            whole, uneven = method(table), method(thinned)
            accuracy = classify(whole, labels, hosts)["accuracy"]
            scores[name].append([accuracy, _leak(uneven, is_thinned), disparity(whole, uneven)])
    scores["**mean**"] = np.mean(list(scores.values()), 0)
    rows = [
        {"study": name}
        | {
            key: "{:.3f} / {:.2f} / {:.2f}".format(*cell)
            for key, cell in zip(methods, row, strict=True)
        }
        for name, row in scores.items()
    ]
    publish(VALIDATION, "studies", rows)


def _thin(table):
    """A random half of the samples keeps a tenth of its reads."""
    generator = np.random.default_rng(0)
    is_thinned = generator.random(len(table.sample_ids)) < 0.5
    counts = generator.binomial(
        table.counts.toarray().astype(int), np.where(is_thinned, 0.1, 1)[:, None]
    )
    seen = counts.any(0)
    return make_table(counts[:, seen], table.sample_ids, table.feature_ids[seen]), is_thinned


def _leak(coordinates, is_thinned):
    """The adjusted R² of being thinned, on the coordinates."""
    (n, k), target = coordinates.shape, is_thinned - is_thinned.mean()
    centred = coordinates - coordinates.mean(0)
    residuals = target - centred @ np.linalg.lstsq(centred, target, rcond=None)[0]
    return max(0, 1 - residuals.var() / target.var() * (n - 1) / (n - k - 1))


if __name__ == "__main__":
    main(
        __doc__, [dense, sparse, large, hmc, table_1, table_2, likelihood, proportionality, studies]
    )
