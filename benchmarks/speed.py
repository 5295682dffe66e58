"""Time the fits beside peers and baselines, for docs/performance.md. Run nothing else meanwhile.

python -m benchmarks.speed DATA
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from qiime2.plugins import mvae

from q2_mvae.core.analysis.recovery import disparity, loading_errors
from q2_mvae.core.engine import blocks
from q2_mvae.core.methods import CODA_METHODS
from q2_mvae.core.settings import Scenario
from q2_mvae.core.simulation import simulate

from . import baselines, peers
from .common import (
    SCENARIOS,
    as_artifacts,
    fit_model,
    labelled,
    main,
    publish,
    simulated,
    study,
    timed,
    torch_threads,
    true_loadings,
)
from .processes import QIIME, measure

PAGE = "performance.md"


def _seconds(repeats, work, *arguments, **keywords):
    return median(timed(work, *arguments, **keywords)[1] for _ in range(repeats))


def _artifact(table):
    return as_artifacts(table)[0]


def _errors(truth, coordinates, loadings):
    errors = loading_errors(true_loadings(truth, truth.table.feature_ids), loadings)
    return {
        "subspace error": errors["subspace distance"],
        "covariance error": errors["covariance"],
        "sample error": disparity(truth.coordinates, coordinates),
    }


def _beside_rpca(data, compute, name, ours, theirs):
    table = simulated(name).table if name in SCENARIOS else labelled(data, name)[0]
    options = {"n_components": ours, "n_threads": compute.n_threads}
    action = _seconds(3, mvae.actions.fit_vae, _artifact(table), **options)
    with patch.object(blocks, "multiplies_bfloat16", lambda device: False):
        plain = _seconds(3, mvae.actions.fit_vae, _artifact(table), **options)
    peer = _seconds(1 if name == "momspi" else 3, peers.rpca, table, theirs)
    return {
        "table": "`{}`, {:,} × {:,}".format(name, *table.counts.shape),
        "`fit-vae`": f"{action:.2f} s",
        "gemelli RPCA": f"{peer:.1f} s",
        "ratio": f"{peer / action:.1f}",
        "ratio without bfloat16": f"{peer / plain:.1f}",
    }


def defaults(data, compute):
    names = ["skewed-deep", "ecam", "momspi"]
    publish(PAGE, "defaults", [_beside_rpca(data, compute, name, "auto", 3) for name in names])


def equal_rank(data, compute):
    names = ["skewed-deep", "momspi"]
    publish(PAGE, "peers", [_beside_rpca(data, compute, name, 10, 10) for name in names])


def many_samples(_data, compute):
    table, rows = simulate(Scenario(100_000, 5000, 10), compute.n_threads).table, []
    for n in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as scratch:
            path = _artifact(table.take(np.arange(n))).save(f"{scratch}/table")
            seconds, peak, _ = measure(
                QIIME, "mvae", "fit-vae", "--i-table", path, "--output-dir", f"{scratch}/fit"
            )
        rows.append(
            {
                "table": f"{n:,} × 5,000",
                "command": f"{seconds:.1f} s",
                "peak memory": f"{peak:.0f} MB",
            }
        )
    publish(PAGE, "many-samples", rows)


def compendium(_, compute):
    truth = simulated("skewed-compendium")
    (n, d), table = truth.table.counts.shape, _artifact(truth.table)
    result, seconds = timed(
        mvae.actions.fit_vae, table, n_components=128, n_threads=compute.n_threads
    )
    with torch_threads(compute.n_threads):
        product = _seconds(
            15, torch.mm, torch.randn(n, 128), torch.randn(128, d), out=torch.empty(n, d)
        )
    frames, reading = timed(lambda: [part.view(pd.DataFrame) for part in result[2:0:-1]])
    row = {
        "action": f"{seconds:.1f} s",
        "one product": f"{product:.3f} s",
        "in products": f"{seconds / product:.0f}",
        "reading two outputs back": f"{reading:.1f} s",
    }
    arrays = (frame.iloc[:, :128].to_numpy() for frame in frames)
    publish(PAGE, "compendium", [row | _errors(truth, *arrays)])


def stochastic(_, compute):
    truth = simulated("skewed-deep")
    ours, seconds = timed(fit_model, truth.table, compute, "stochastic")
    with torch_threads(compute.n_threads):
        plain, plain_seconds = timed(baselines.stochastic_schedule, truth.table.counts, 10)
    rows = [
        {"": "ours", "time": f"{seconds:.1f} s"}
        | _errors(truth, ours.coordinates, ours.model.parameters.loadings),
        {"": "plain Adam", "time": f"{plain_seconds:.1f} s"} | _errors(truth, *plain),
    ]
    publish(PAGE, "stochastic", rows)


def coda(data, compute):
    table, rows = study(data, "atlas-codapca")[0], []
    for rank in (2, 10):
        for method in CODA_METHODS:
            ours, seconds = timed(fit_model, table, compute, method, rank)
            c = baselines.dense_clr(ours.table.counts)
            # Batches of 32 run fastest on one thread.
            reconstruct, their_seconds = timed(baselines.coda_schedule, method, c, rank)
            fits = ours.decoder(compute)(slice(None)).double(), reconstruct(c)
            losses = [f"{baselines.literal_coda_loss(method, y, c).mean():.1f}" for y in fits]
            rows.append(
                {
                    "method": method,
                    "rank": str(rank),
                    "our loss": losses[0],
                    "their loss": losses[1],
                }
                | {"our time": f"{seconds:.2f} s", "their time": f"{their_seconds:.1f} s"}
            )
    publish(PAGE, "coda", rows)


def scaling(_, compute):
    tables = [
        simulate(Scenario(n, d, 10, random_seed=7)).table
        for n, d in [(1000, 2000), (10_000, 2000), (1000, 20_000)]
    ]
    times = [_seconds(3, fit_model, table, compute) for table in tables]
    names = ["{:,} × {:,}".format(*table.counts.shape) for table in tables]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            times.append(_seconds(3, fit_model, tables[0], compute))
        finally:
            busy.kill()
    names.append(f"{names[0]}, beside a busy process")
    rows = [
        {"table": name, "fit": f"{seconds:.2f} s", "relative": f"{seconds / times[0]:.1f}"}
        for name, seconds in zip(names, times, strict=True)
    ]
    publish(PAGE, "scaling", rows)


def commands(data, _):
    with tempfile.TemporaryDirectory() as scratch:
        momspi = _artifact(study(data, "momspi")[0]).save(f"{scratch}/momspi")
        ecam, wide = data / "ecam/table.qza", data / "urbanization-16s/table.qza"
        rank, tree = ["--p-n-components", 10], ["--i-phylogeny", data / "ecam/insertion-tree.qza"]
        runs = {
            "`fit-vae`, ecam": ["fit-vae", "--i-table", ecam],
            "the same, with its 207,000-tip tree": ["fit-vae", "--i-table", ecam, *tree],
            "`fit-vae`, all of momspi, rank 10": ["fit-vae", "--i-table", momspi, *rank],
            "`fit-vae`, all of momspi, `auto`": ["fit-vae", "--i-table", momspi],
            "`fit-coda-pca`, all of momspi": ["fit-coda-pca", "--i-table", momspi],
            "`fit-vae`, urbanization-16s, all 75,755 features": [
                *("fit-vae", "--i-table", wide, "--p-min-feature-prevalence", 1)
            ],
            "`proportionality` of that model, with its table": [
                *("proportionality", "--i-model", Path(scratch, "5/model.qza"), "--i-table", wide)
            ],
            "the same, without it": ["proportionality", "--i-model", Path(scratch, "5/model.qza")],
        }
        rows = []
        for number, (name, arguments) in enumerate(runs.items()):
            seconds, peak, _ = measure(
                QIIME, "mvae", *arguments, "--output-dir", f"{scratch}/{number}"
            )
            rows.append(
                {"command": name, "time": f"{seconds:.1f} s", "peak memory": f"{peak:.0f} MB"}
            )
    publish(PAGE, "commands", rows)


if __name__ == "__main__":
    main(
        __doc__,
        [defaults, equal_rank, commands, compendium, stochastic, coda, scaling, many_samples],
    )
