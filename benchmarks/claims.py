"""Test what a default fit claims where it could be false, for docs/validation.md.

python -m benchmarks.claims DATA
"""

from itertools import product

import numpy as np
from scipy.spatial.distance import pdist

from q2_mvae.core.analysis.recovery import correlation
from q2_mvae.core.data.table import index_of, make_table
from q2_mvae.core.projection import project

from .common import LABELS, VALIDATION, fit_model, labelled, main, publish
from .studies import leak

SEEDS = range(3)
NINE = list(LABELS)[:9]


def _table(values, ids=None):
    n, d = values.shape
    ids = [f"{row:05}" for row in range(n)] if ids is None else ids
    return make_table(values, ids, [f"{column:05}" for column in range(d)])


def _fit(values, compute):
    return fit_model(_table(values), compute, rank="auto", min_feature_prevalence=2)


def _rows(fitted):
    return fitted.table.sample_ids.astype(int)


def _studies(data, most):
    """For each seed and study: a generator, some samples' counts, and their metadata."""
    for name in NINE:
        table, metadata = labelled(data, name)
        for seed in SEEDS:
            generator = np.random.default_rng(seed)
            rows = generator.permutation(len(metadata))[:most]
            yield name, generator, table.counts[rows].toarray().astype(int), metadata.iloc[rows]


def _thinned(generator, counts, half, floor=1):
    drawn = generator.binomial(counts, np.where(half, 0.1, 1)[:, None])
    return drawn * (drawn >= floor)


def _gap(points, half):
    return np.linalg.norm(points[half].mean(0) - points[~half].mean(0))


def _uncorrected(fitted):
    return fitted.placement.factors * fitted.model.parameters.scales


def _noise(data, compute):
    found = [
        _fit(generator.permuted(counts, axis=0), compute).model.record.real_axes > 0
        for most in (15, 30, 150, 450)
        for _, generator, counts, _ in _studies(data, most)
    ]
    yield "Tables with each feature shuffled that have a real axis", f"{sum(found)} of {len(found)}"


def _depth(data, compute):
    rows = []
    for (_, generator, counts, _), floor in product(_studies(data, 450), (1, 2, 5)):
        half = generator.random(len(counts)) < 0.5
        fitted = _fit(_thinned(generator, counts, half, floor), compute)
        half = half[_rows(fitted)]
        row = []
        for points in (fitted.coordinates, _uncorrected(fitted)):
            by_chance = [_gap(points, generator.permutation(half)) for _ in range(199)]
            row += [leak(points, half), np.sum(by_chance >= _gap(points, half)) < 10]
        rows.append(row)
    leaks, rejected, raw_leaks, raw_rejected = np.mean(rows, 0)
    yield "A random half thinned: leak", f"{leaks:.3f} ({raw_leaks:.3f} uncorrected)"
    yield (
        "The same: PERMANOVAs at 5% that tell the halves apart",
        f"{rejected:.0%} ({raw_rejected:.0%} uncorrected)",
    )


def _true_difference(data, compute):
    kept, regressed = [], []
    for name, generator, counts, metadata in _studies(data, 450):
        if name in ("ihh", "keyboard", "sponges", "moving-pictures"):  # whose groups lie far apart
            labels = metadata[LABELS[name][0]]
            group = (labels == labels.mode()[0]).to_numpy()
            fitted = _fit(_thinned(generator, counts, group), compute)
            raw, group = _uncorrected(fitted), group[_rows(fitted)]
            design = np.vander(np.log(fitted.table.reads), 2)
            residuals = raw - design @ np.linalg.lstsq(design, raw, rcond=None)[0]
            kept.append(_gap(fitted.coordinates, group) / _gap(raw, group))
            regressed.append(_gap(residuals, group) / _gap(raw, group))
    yield (
        "One true group thinned: its distance from the rest that the correction keeps",
        f"{min(kept):.0%} to {max(kept):.0%} (regressing depth out keeps {np.mean(regressed):.0%})",
    )


def _proportions(data, compute):
    agreements = []
    for _, _, counts, _ in _studies(data, 150):
        fits = _fit(counts, compute), _fit(counts / counts.sum(1, keepdims=True), compute)
        agreements.append(correlation(*(pdist(fitted.coordinates) for fitted in fits)))
    yield (
        "r between the distances from proportions and from counts, at worst",
        f"{min(agreements):.3f}",
    )


def _strangers(data, compute):
    def flagged(training, new):
        return np.mean(project(_fit(training, compute).model, _table(new), compute).misfit > 2)

    new = []
    for name, generator, counts, metadata in _studies(data, 450):
        host = LABELS[name][1]
        hosts = metadata[host].to_numpy() if host else np.arange(len(counts))
        is_new = np.isin(hosts, generator.permutation(np.unique(hosts))[: len(set(hosts)) // 4])
        new.append(flagged(counts[~is_new], counts[is_new]))
    yield "New subjects of the same study with `misfit` over 2", f"{np.mean(new):.0%}"

    (table, metadata), foreign = labelled(data, "momspi"), []
    for seed, sites in product(SEEDS, [("buccal mucosa", "vagina"), ("vagina", "rectum")]):
        generator = np.random.default_rng(seed)
        rows = (np.flatnonzero(metadata["sample_body_site"] == site) for site in sites)
        foreign.append(
            flagged(*(table.counts[generator.permutation(r)[:150]].toarray() for r in rows))
        )
    for sites, shares in [
        ("vaginal samples on a buccal", foreign[::2]),
        ("rectal samples on a vaginal", foreign[1::2]),
    ]:
        yield f"`momspi`'s {sites} model with `misfit` over 2", f"{np.mean(shares):.0%}"


def _signs(data, compute):
    mirrored = []
    for _, _, counts, _ in _studies(data, 450):
        whole, most = _fit(counts, compute), _fit(counts[: len(counts) * 4 // 5], compute)
        before = whole.coordinates[index_of(most.table.sample_ids, whole.table.sample_ids)]
        mirrored.append(
            min(correlation(before[:, k], most.coordinates[:, k]) for k in (0, 1)) < -0.7
        )
    yield (
        "Refits without a fifth of the samples that mirror PC1 or PC2",
        f"{sum(mirrored)} of {len(mirrored)}",
    )


def claims(data, compute):
    checks = (_noise, _depth, _true_difference, _proportions, _strangers, _signs)
    rows = [
        {"check": name, "result": text} for check in checks for name, text in check(data, compute)
    ]
    publish(VALIDATION, "claims", rows)


if __name__ == "__main__":
    main(__doc__, [claims])
