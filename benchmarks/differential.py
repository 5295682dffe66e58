"""Error rates, known biology and speed of `differential`, for docs/validation.md.

python -m benchmarks.differential DATA

`speed` needs Rscript with the GUniFrac package on the PATH.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from q2_mvae.core.data.newick import read_newick
from q2_mvae.core.data.table import index_of
from q2_mvae.core.data.tree import build_tree
from q2_mvae.core.settings import Scenario
from q2_mvae.core.simulation import simulate

from .common import VALIDATION, as_artifacts, main, publish, timed
from .planted import compare, deep_samples, errors, plant, random_effects

SINGLE = ["crohns-ileum", "gingival-large", "hcc"]
REPEATED = {"ecam": "host_subject_id", "ibd-2538": "host_subject_id", "shao-infants": "subject"}
TIMES = {"ecam": "month", "ibd-2538": "timepoint", "shao-infants": "timepoint"}
ROUNDS = 20  # on each of three studies, with effects and without


def _labels(x):
    return np.where(x, "b", "a").tolist()


def _split(first, second, shallow=1.0, bloom=False):
    def design(counts, _metadata, _name, generator):
        rows = generator.permutation(len(counts))[: first + second]
        x, counts = np.arange(len(rows)) < first, counts[rows].copy()
        if bloom:  # it takes the first column, which is never scored
            counts[:, 0] = x * 3 * counts.sum(1)
        kept = np.where(x, 0.25 if bloom else shallow, 1)
        return counts, x, kept, {"x": _labels(x)}, {}

    return design


def _confounded(counts, _metadata, _name, generator):
    """A batch changes features too, and four samples in five have their batch's group."""
    counts, batch = counts[generator.permutation(len(counts))[:100]], np.arange(100) % 2 == 1
    counts = plant(counts, batch, random_effects(counts, generator), generator)
    x = batch ^ (generator.random(100) < 0.2)
    return counts, x, 1, {"x": _labels(x), "batch": _labels(batch)}, {"covariates": ("batch",)}


def _numbers(counts, _metadata, _name, generator):
    x = generator.random(100)
    return counts[generator.permutation(len(counts))[:100]], x, 1, {"x": x.tolist()}, {}


def _repeated(per_subject, kind):
    def design(counts, metadata, name, generator):
        rows = metadata.reset_index(drop=True).sample(frac=1, random_state=generator)
        rows = rows[(rows[REPEATED[name]] != "") & (rows[TIMES[name]] != "")]
        rows = rows.groupby(REPEATED[name]).head(per_subject)
        subject, time = rows[REPEATED[name]], rows[TIMES[name]].astype(float)
        codes = pd.factorize(subject)[0]
        x = (generator.permutation(codes.max() + 1) % 2 == 1)[codes]
        if kind == "within":  # a subject's early samples or its late ones, so that they are alike
            x = x ^ (time.groupby(subject).rank("first", pct=True) > 0.5).to_numpy()
            x = x ^ (generator.random(codes.max() + 1) < 0.5)[codes]
        return counts[rows.index], x, 1, {"x": _labels(x), "who": subject}, {"subject": "who"}

    return design


DESIGNS = {
    "50 against 50": (SINGLE, _split(50, 50)),
    "5 against 5": (SINGLE, _split(5, 5)),
    "10 against 90": (SINGLE, _split(10, 90)),
    "50 against 50 at a fifth of the depth": (SINGLE, _split(50, 50, shallow=0.2)),
    "200 against 200 at a fifth of the depth": (SINGLE, _split(200, 200, shallow=0.2)),
    "a bloom takes three quarters of one group's reads": (SINGLE, _split(50, 50, bloom=True)),
    "a confounding covariate": (SINGLE, _confounded),
    "a column of numbers": (SINGLE, _numbers),
    "between subjects, 6 samples each": (REPEATED, _repeated(6, "between")),
    "paired": (REPEATED, _repeated(2, "within")),
    "before and after, 3 samples each": (REPEATED, _repeated(6, "within")),
}


def trials(data, compute, design_name, rounds=ROUNDS):
    studies, design = DESIGNS[design_name]
    for name in studies:
        table, metadata = deep_samples(data, name)
        all_counts, generator = table.counts.toarray(), np.random.default_rng(7)
        for planted in [False, True] * rounds:
            counts, x, kept, columns, question = design(all_counts, metadata, name, generator)
            truth = planted * random_effects(counts, generator)
            counts = plant(counts, x, truth, generator, kept)
            _, one, effects = compare(table, counts, columns, compute, **question)
            effects = effects.drop(0, errors="ignore")
            scores = errors(effects, truth[effects.index])
            yield {"study": name, "planted": planted, "community": one.community.p <= 0.05} | scores


def error_rates(data, compute):
    rows = []
    for name in DESIGNS:
        means = (
            pd.DataFrame(trials(data, compute, name, ROUNDS * (8 if name == "5 against 5" else 1)))
            .groupby("planted")
            .mean(numeric_only=True)
        )
        null, planted = means.loc[False], means.loc[True]
        rows.append(
            {
                "design": name,
                "no effects: any discovery": null.fdr,
                "no effects: community p ≤ 0.05": np.nan if "bloom" in name else null.community,
                "false discovery rate": planted.fdr,
                "power": planted.power,
                "95% intervals that cover": planted.covered,
            }
        )
        print(rows[-1], flush=True)
    publish(VALIDATION, "differential", rows)


def _node_truths(found, table, counts, effects):
    """For each node, the change in the reads of its clade, and in its balance."""
    tree, features = found.placed.model.tree, found.placed.table.feature_ids
    tips = index_of(features[tree.order], table.feature_ids)
    shares = (counts / counts.sum(1, keepdims=True)).mean(0)[tips]
    sides = [shares * np.exp(np.minimum(sign * effects[tips], 0)) for sign in (-1, 1)]
    start, middle, stop = np.pad(np.cumsum(sides, axis=1), [(0, 0), (1, 0)]).T[tree.splits.T]
    whole, first, second = (
        np.diff(np.log(part))[:, 0] for part in (stop - start, middle - start, stop - middle)
    )
    return whole.round(6), (first - second).round(6)


def clade_trials(data, compute, rounds=2 * ROUNDS):
    table, _ = deep_samples(data, "hcc")
    phylogeny, generator = read_newick(data / "hcc/tree.nwk"), np.random.default_rng(7)
    tree, x = build_tree(table, phylogeny)[0], np.arange(400) < 200
    for _ in range(rounds):
        counts = table.counts[generator.permutation(len(table.sample_ids))[:400]].toarray()
        clades = [tree.order[start:stop] for start, _, stop in tree.splits]
        rare = [
            clade
            for clade in clades
            if len(clade) >= 4
            and (counts[:, clade] > 0).mean(0).max() <= 0.2
            and counts[:, clade].any(1).mean() >= 0.3
        ]
        clade = rare[generator.integers(len(rare))]
        in_clade = np.isin(np.arange(counts.shape[1]), clade)
        for name, truth in [
            ("nothing", 0.0 * in_clade),
            ("an eighth of the common features", random_effects(counts, generator)),
            ("a clade of rare features, fourfold", np.log(4) * in_clade),
        ]:
            changed = plant(counts, x, truth, generator)
            found, one, effects = compare(table, changed, {"x": _labels(x)}, compute, phylogeny)
            row, nodes = {"planted": name}, {"clade": one.clades, "balance": one.balances}
            truths = _node_truths(found, table, counts, truth)
            for (noun, tested), true in zip(nodes.items(), truths, strict=True):
                row[f"false {noun}s"] = errors(tested.effects, true[tested.nodes])["fdr"]
                if "clade" in name:
                    own = abs(true[tested.nodes]) > np.log(4) - 1e-3
                    row[f"found by its {noun}"] = (tested.effects.q[own] < 0.05).any()
            if "clade" in name:
                row["found by a member"] = (effects.q.reindex(clade) < 0.05).any()
            yield row


def clades(data, compute):
    frame = pd.DataFrame(clade_trials(data, compute)).set_index("planted").astype(float)
    publish(VALIDATION, "clades", frame.groupby("planted", sort=False).mean().reset_index())


def biology(data, compute):
    table, metadata = deep_samples(data, "gingival-large")
    *_, effects = compare(table, table.counts.toarray(), {"x": metadata.site}, compute)
    about = pd.read_csv(data / "gingival-large/features.tsv", sep="\t", dtype=str)
    kinds = about.set_index("feature-id").truth
    effects["kind"] = kinds.reindex(table.feature_ids[effects.index]).to_numpy()
    found = effects[effects.q < 0.05]
    print(sorted(set(metadata.site)), pd.crosstab(found.kind, np.sign(found.lfc)), sep="\n")

    import qiime2

    table, metadata = deep_samples(data, "ecam")
    infants = np.flatnonzero(~metadata.index.str.startswith("10249.M"))
    columns = {"x": metadata.delivery[infants], "who": metadata.host_subject_id[infants]}
    *_, effects = compare(table, table.counts[infants].toarray(), columns, compute, subject="who")
    taxa = qiime2.Artifact.load(data / "ecam/taxonomy.qza").view(pd.DataFrame).Taxon
    print(effects[taxa[table.feature_ids[effects.index]].str.contains("g__Bacteroides").values])


ZICOSEQ = """
suppressMessages(library(GUniFrac))
counts <- t(as.matrix(read.table(commandArgs(TRUE)[1])))
colnames(counts) <- seq_len(ncol(counts))
groups <- data.frame(x = factor(seq_len(ncol(counts)) %% 2), row.names = colnames(counts))
cat(system.time(capture.output(ZicoSeq(groups, counts, "x", feature.dat.type = "count")))[[3]])
"""


def _seconds(table, compute):
    from qiime2.plugins import mvae

    counts, metadata = as_artifacts(table, x=_labels(np.arange(len(table.sample_ids)) % 2))
    return timed(mvae.actions.differential, counts, metadata, "x", n_threads=compute.n_threads)[1]


def speed(data, compute):
    rows, generator = [], np.random.default_rng(7)
    for name in [*SINGLE, "crc-kostic", "obesity-twins"]:
        table, _ = deep_samples(data, name)
        table = table.take(np.sort(generator.permutation(len(table.sample_ids))[:100]))
        table = table.take(features=np.flatnonzero(table.prevalence >= 2))
        with tempfile.TemporaryDirectory() as folder:
            np.savetxt(
                path := Path(folder, "counts"), table.counts[:, table.prevalence >= 10].toarray()
            )
            Path(folder, "run.R").write_text(ZICOSEQ)
            theirs = float(subprocess.check_output(["Rscript", Path(folder, "run.R"), path]))
        ours = np.median([_seconds(table, compute) for _ in range(3)])
        rows.append(
            (f"`{name}`, 100 samples", f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}")
        )
    for n_samples in (1000, 3000, 10_000):
        ours = _seconds(simulate(Scenario(n_samples, 1000, 10)).table, compute)
        rows.append((f"simulated, {n_samples:,} × 1,000", f"{ours:.2f} s", "", ""))
    columns = ["table", "`differential`", "ZicoSeq", "ratio"]
    publish("performance.md", "differential", pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    main(__doc__, [error_rates, clades, biology, speed])
