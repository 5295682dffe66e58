"""Accuracy and the influence of depth on public studies, beside today's methods.

python -m benchmarks.studies DATA
"""

import numpy as np
import pandas as pd

from q2_mvae.core.analysis.recovery import disparity
from q2_mvae.core.data.table import make_table
from q2_mvae.report.classification import classify

from . import peers
from .common import LABELS, VALIDATION, fit_model, labelled, main, publish, publish_grid


def studies(data, compute):
    methods = {
        "`fit-vae`, at its defaults": lambda table: (
            fit_model(table, compute, rank="auto").coordinates
        ),
        "`fit-vae`": lambda table: fit_model(table, compute).coordinates,
        "clr-PCA": lambda table: peers.clr_pca(table, 10),
        "gemelli RPCA": lambda table: peers.rpca(table, 10),
        "PLN-PCA": lambda table: peers.pln_pca(table, 10, compute.n_threads),
    }
    scores = {}
    for name, (label, host) in list(LABELS.items())[:9]:
        table, metadata = labelled(data, name)
        thinned, is_thinned = _thin(table)
        labels, hosts = metadata[label].to_numpy(), host and metadata[host].to_numpy()
        scores[name] = []
        for method in methods.values():
            whole, uneven = method(table), method(thinned)
            accuracy = classify(whole, labels, hosts)["accuracy"]
            scores[name].append([accuracy, leak(uneven, is_thinned), disparity(whole, uneven)])
    scores["mean"] = np.mean(list(scores.values()), 0)
    rows = [
        {"study": name}
        | {
            key: "{:.3f} / {:.2f} / {:.2f}".format(*cell)
            for key, cell in zip(methods, row, strict=True)
        }
        for name, row in scores.items()
    ]
    publish_grid("studies", rows)
    means = zip(methods, scores["mean"], strict=True)
    columns = ["method", "accuracy", "depth leak", "depth drift"]
    publish(
        VALIDATION, "studies", pd.DataFrame([[key, *row] for key, row in means], columns=columns)
    )


def _thin(table):
    """A random half of the samples keeps a tenth of its reads."""
    generator = np.random.default_rng(0)
    is_thinned = generator.random(len(table.sample_ids)) < 0.5
    counts = generator.binomial(
        table.counts.toarray().astype(int), np.where(is_thinned, 0.1, 1)[:, None]
    )
    seen = counts.any(0)
    return make_table(counts[:, seen], table.sample_ids, table.feature_ids[seen]), is_thinned


def leak(coordinates, is_thinned):
    """The adjusted R² of being thinned, on the coordinates."""
    (n, k), target = coordinates.shape, is_thinned - is_thinned.mean()
    centred = coordinates - coordinates.mean(0)
    residuals = target - centred @ np.linalg.lstsq(centred, target, rcond=None)[0]
    return max(0, 1 - residuals.var() / target.var() * (n - 1) / (n - k - 1))


if __name__ == "__main__":
    main(__doc__, [studies])
