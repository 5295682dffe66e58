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
    from gemelli import rpca

    no_filters = dict.fromkeys(["min_sample_count", "min_feature_count", "min_feature_frequency"])
    biplot, _ = rpca.rpca(_biom(table), n_components=rank, **no_filters)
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


def _biom(table):
    import biom

    return biom.Table(table.counts.T, table.feature_ids, table.sample_ids)


def ctf(table, metadata, subject, time):
    from gemelli import ctf

    return ctf.ctf(_biom(table), metadata, subject, time)


def joint_rpca_correlations(tables):
    """Between the features of all the tables, whose IDs must differ."""
    from gemelli import rpca

    np.random.seed(0)  # for the samples that it holds out
    return rpca.feature_correlation_table(rpca.joint_rpca([*map(_biom, tables)])[0])


def mofa(tables, rank):
    """MOFA+ on each table's clr, with half its smallest value for a zero."""
    from mofapy2.run.entry_point import entry_point

    views = []
    for table in tables:
        logs = np.log(table.counts.toarray() + table.counts.data.min() / 2)
        views.append([logs - logs.mean(1, keepdims=True)])
    with redirect_stdout(io.StringIO()):
        model = entry_point()
        model.set_data_options(scale_views=True)
        model.set_data_matrix(views)
        model.set_model_options(factors=rank)
        model.set_train_options(seed=0)
        model.build()
        model.run()
