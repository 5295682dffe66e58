"""The methods that users have today. Each returns sample coordinates, in the table's order."""

import io
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
from sklearn.utils.extmath import randomized_svd

from q2_mvae.core.data.table import with_features

from .common import torch_threads


def clr_pca(table, rank, training=None):
    """With a pseudocount of 1, on the axes of `training` if it is given."""

    def clr(source):
        logs = np.log1p(source.counts.toarray())
        return logs - logs.mean(1, keepdims=True)

    known = clr(training or table)
    logs = clr(with_features(table, training.feature_ids)) if training else known
    axes = randomized_svd(known - known.mean(0), rank, random_state=0)[2]
    return (logs - known.mean(0)) @ axes.T


def rpca(table, rank):
    import biom
    from gemelli import rpca

    no_filters = dict.fromkeys(["min_sample_count", "min_feature_count", "min_feature_frequency"])
    counts = biom.Table(table.counts.T, table.feature_ids, table.sample_ids)
    biplot, _ = rpca.rpca(counts, n_components=rank, **no_filters)
    return biplot.samples.loc[table.sample_ids].to_numpy()


def pln_pca(table, rank, n_threads):
    """With depth offsets, scaled so that distances are those of its fit."""
    from pyPLNmodels import PlnPCA

    unread = io.StringIO()
    with torch_threads(n_threads), redirect_stdout(unread), redirect_stderr(unread):
        counts = table.counts.toarray().astype(np.float32)
        model = PlnPCA(counts, rank=rank, compute_offsets_method="logsum").fit()
    loadings = model.components.numpy()
    root = np.linalg.qr(loadings - loadings.mean(0), mode="r")
    return model.latent_mean.numpy() @ root.T
