"""Reproduce the CoDA-PCA paper, and write its part of docs/validation.md.

python -m benchmarks.coda_paper DATA
"""

import numpy as np
from matplotlib.figure import Figure

from q2_mvae.core.analysis.metrics import jensen_shannon, total_variation
from q2_mvae.core.data.table import make_table
from q2_mvae.core.methods import CODA_METHODS
from q2_mvae.core.projection import project
from q2_mvae.report.classification import classify

from .baselines import dense_clr
from .common import DOCS, fit_model, main, publish_grid, study

MEASURES = ("Jensen–Shannon divergence", "Total variation", "L2 in clr space")


def _held_out(table, compute, method, rank, refine=True):
    """Means over 5 splits, each with a tenth of the samples held out."""
    scores = []
    for split in range(5):
        order = np.random.default_rng(split).permutation(len(table.sample_ids))
        held_out, training = map(table.take, np.split(order, [len(order) // 10]))
        model = fit_model(training, compute, method, rank, min_feature_prevalence=2).model
        placed = project(model, held_out, compute, refine=refine)
        y, counts = placed.decoder(compute)(slice(None)), placed.table.counts
        observed = compute.tensor(counts.toarray())
        errors = [measure(observed, y.softmax(1)) for measure in (jensen_shannon, total_variation)]
        errors.append((y.cpu() - dense_clr(counts)).norm(dim=1))
        scores.append([float(error.mean()) for error in errors])
    return np.mean(scores, 0)


def _relative(name, rank, scores):
    base = scores["clr-pca"][0]
    others = {method: score[0] / base for method, score in scores.items() if method != "clr-pca"}
    return {"table": name, "rank": str(rank), "clr-pca's divergence": base} | others


def atlas(data, compute):
    table, ranks = study(data, "atlas-codapca")[0], range(1, 11)
    scores = {
        rank: {method: _held_out(table, compute, method, rank) for method in CODA_METHODS}
        for rank in ranks
    }
    figure = Figure((11, 3.4), layout="constrained")
    for column, plot in enumerate(figure.subplots(1, 3)):
        for method in CODA_METHODS:
            plot.plot(ranks, [scores[rank][method][column] for rank in ranks], ".-", label=method)
        plot.set(xlabel="Rank", title=MEASURES[column], xticks=ranks)
    plot.legend(frameon=False)
    figure.savefig(DOCS / "images/atlas.png", dpi=90)
    rows = []
    for rank in (2, 5, 10):
        unsolved = {"coda-pca, encoder alone": _held_out(table, compute, "coda-pca", rank, False)}
        rows.append(_relative("atlas-codapca", rank, scores[rank] | unsolved))
    publish_grid("atlas", rows)


def sparse(data, compute):
    rows = []
    for name in ("hcc", "ecam"):
        table = study(data, name)[0]
        scores = {method: _held_out(table, compute, method, 10) for method in CODA_METHODS[:3]}
        rows.append(_relative(name, 10, scores))
    publish_grid("sparse", rows)


def arms(_, compute):
    along, arm = np.linspace(0, 1, 100)[:, None], np.repeat(np.arange(20), 100)
    parts = np.vstack(
        [(1 - along) / 20 + along * end for end in np.where(np.eye(20), 1 - 19e-4, 1e-4)]
    )
    table = make_table(parts, [f"{i:04}" for i in range(2000)], [f"{j:02}" for j in range(20)])
    figure, rows = Figure((12, 2.7), layout="constrained"), []
    for method, plot in zip(CODA_METHODS, figure.subplots(1, 5), strict=True):
        maps = [
            fit_model(table, compute, method, 2, random_seed=seed).coordinates for seed in range(5)
        ]
        plot.scatter(*maps[0].T, s=2, c=arm, cmap="tab20")
        plot.set(title=method, xticks=[], yticks=[])
        scores = [classify(points, arm)["accuracy"] for points in maps]
        rows.append(
            {"method": method, "mean": np.mean(scores), "worst": min(scores), "best": max(scores)}
        )
    figure.savefig(DOCS / "images/arms.png", dpi=90)
    publish_grid("arms", rows)


if __name__ == "__main__":
    main(__doc__, [arms, atlas, sparse])
