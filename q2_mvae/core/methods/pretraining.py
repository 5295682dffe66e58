"""Carry a pretrained model over to a new study's features and covariate levels."""

from dataclasses import replace
from functools import partial

import numpy as np

from q2_mvae.core.data.covariates import Covariate
from q2_mvae.core.data.table import Table, index_of, require_shared_features, with_features
from q2_mvae.core.model import Layer, Model

from .job import Pretrained


def joined_features(table: Table, model: Model) -> Table:
    require_shared_features(table, model.feature_ids)
    return with_features(table, np.union1d(table.feature_ids, model.feature_ids))


def carry_over(model: Model, feature_ids: np.ndarray, coding: list[Covariate]) -> Pretrained:
    old, rows = model.parameters, index_of(model.feature_ids, feature_ids)
    starts = np.cumsum([0] + [covariate.width for covariate in coding])
    terms = [
        start + level
        for start, covariate in zip(starts, model.covariates, strict=False)
        for level in range(covariate.width)
    ]
    lead = 1 + old.rank

    widen = partial(widened, rows, len(feature_ids))

    def widen_terms(values: np.ndarray, lead: int) -> np.ndarray:
        wide = np.zeros((len(feature_ids), lead + starts[-1]), values.dtype)
        wide[np.ix_(rows, [*range(lead), *(lead + term for term in terms)])] = values
        return wide

    # A feature that the model never saw was rarer than those it did.
    decoder = list(old.decoder)
    if decoder:
        weight, bias = decoder[-1]
        decoder[-1] = Layer(widen(weight.T).T, widen(bias, bias.min()))
    parameters = replace(
        old,
        intercept=widen(old.intercept, old.intercept.min()),
        noise=widen(old.noise, np.median(old.noise)),
        axes=widen(old.axes),
        effects=widen_terms(old.effects, 0),
        variances=widen_terms(old.variances, lead),
        encoder=[Layer(widen(old.encoder[0].weight), old.encoder[0].bias), *old.encoder[1:]],
        decoder=decoder,
    )
    known = widen_terms(np.ones_like(old.variances, bool), lead)
    record = model.record
    return Pretrained(
        parameters,
        known,
        prevalence=widen(record.prevalence),
        familiar=replace(
            model.familiar,
            mean_shares=widen(model.familiar.mean_shares),
            mean_roots=widen(model.familiar.mean_roots),
        ),
        n_samples=len(record.sample_hashes),
        real_axes=record.real_axes or 0,
    )


def widened(rows: np.ndarray, n_features: int, values: np.ndarray, fill: float = 0) -> np.ndarray:
    """Values for some features, at their `rows` among all."""
    wide = np.full((n_features, *values.shape[1:]), fill, values.dtype)
    wide[rows] = values
    return wide
