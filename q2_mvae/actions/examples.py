"""A usage example for each action, on a small simulated study, so that they run offline.

Each calls one action, since Galaxy turns an example into one test of one tool.
"""

from functools import cache
from pathlib import Path
from typing import Any

import biom
import pandas as pd
import qiime2
from qiime2.sdk import PluginManager

from q2_mvae.core import simulation
from q2_mvae.core.settings import Scenario
from q2_mvae.types.formats import MVAEReportDirFmt

_FITTED, _NEW = slice(0, 30), slice(30, None)


@cache
def _study() -> simulation.Simulation:
    return simulation.simulate(Scenario(n_samples=40, n_features=60, rank=2, depth=2000))


def _part(samples: slice, features: slice = slice(None)) -> qiime2.Artifact:
    table = _study().table
    counts = biom.Table(
        table.counts[samples, features].T, table.feature_ids[features], table.sample_ids[samples]
    )
    return qiime2.Artifact.import_data("FeatureTable[Frequency]", counts)


def _table(use: Any) -> Any:
    return use.init_artifact("table", lambda: _part(_FITTED))


def _new_table(use: Any) -> Any:
    return use.init_artifact("new_table", lambda: _part(_NEW))


def _fitted(use: Any, output: str) -> Any:
    def factory() -> qiime2.Artifact:
        return getattr(PluginManager().plugins["mvae"].actions["fit_vae"](_part(_FITTED)), output)

    return use.init_artifact(f"fitted_{output}", factory)


def _metadata(use: Any) -> Any:
    def factory() -> qiime2.Metadata:
        sites = ["gut" if position > 0 else "skin" for position in _study().factors[:, 0]]
        index = pd.Index(_study().table.sample_ids, name="sample-id")
        rows = range(len(index))
        columns = {
            "site": sites,
            "mouse": [f"m{row // 3}" for row in rows],
            "week": [row % 3 for row in rows],
            "diet": ["fat" if row // 3 % 2 else "fibre" for row in rows],
        }
        return qiime2.Metadata(pd.DataFrame(columns, index))

    return use.init_metadata("metadata", factory)


def _run(use: Any, action: str, **inputs: Any) -> Any:
    step = use.UsageAction(plugin_id="mvae", action_id=action)
    names = {name: name for name in step.get_action().signature.outputs}
    return use.action(step, use.UsageInputs(**inputs), use.UsageOutputNames(**names))


def _expect_line(output: Any, path: str, expression: str) -> None:
    output.assert_has_line_matching(path=path, expression=expression)


def fit_vae(use: Any) -> None:
    fitted = _run(use, "fit_vae", table=_table(use))
    _expect_line(fitted.coordinates, "coordinates.tsv", r"sample-id\tPC1\tPC2\tPC1_sd.*")


def fit_coda_pca(use: Any) -> None:
    fitted = _run(use, "fit_coda_pca", table=_table(use), n_components=2)
    _expect_line(fitted.ordination, "ordination.txt", r"Site\t30\t2")


def fine_tune(use: Any) -> None:
    tuned = _run(use, "fine_tune", pretrained_model=_fitted(use, "model"), table=_new_table(use))
    _expect_line(tuned.ordination, "ordination.txt", r"Site\t10\t2")


def project(use: Any) -> None:
    placed = _run(use, "project", model=_fitted(use, "model"), table=_new_table(use))
    _expect_line(placed.coordinates, "coordinates.tsv", r"S40\t.*")


def denoise(use: Any) -> None:
    denoised = _run(use, "denoise", model=_fitted(use, "model"), table=_new_table(use))
    denoised.denoised_table.assert_output_type("FeatureTable[RelativeFrequency]")


def sample_distances(use: Any) -> None:
    distances = _run(use, "sample_distances", coordinates=_fitted(use, "coordinates"))
    _expect_line(distances.distance_matrix, "distance-matrix.tsv", r"S01\t0\.0+\t.*")


def proportionality(use: Any) -> None:
    found = _run(use, "proportionality", model=_fitted(use, "model"), n_neighbors=3)
    _expect_line(found.pairs, "pairs.tsv", r"pair-1\tF\d+\tF\d+.*")


def balances(use: Any) -> None:
    found = _run(use, "balances", model=_fitted(use, "model"))
    _expect_line(found.tree, "tree.nwk", r".*\)n0:0;")


def simulate(use: Any) -> None:
    simulated = _run(use, "simulate", n_samples=20, n_features=30)
    _expect_line(simulated.phylogeny, "tree.nwk", ".*F30:.*")


def summarize(use: Any) -> None:
    inputs = {name: _fitted(use, name) for name in ("model", "coordinates")}
    report = _run(use, "summarize", **inputs, metadata=_metadata(use))
    _expect_line(report.visualization, "index.html", ".*fit converged.*")


def evaluate(use: Any) -> None:
    report = _run(use, "evaluate", models=[_fitted(use, "model")], table=_new_table(use))
    _expect_line(report.visualization, "prediction.tsv", "1: marginal.*")


def explore(use: Any) -> None:
    explored = _run(use, "explore", table=_table(use), metadata=_metadata(use))
    _expect_line(explored.summary, "index.html", ".*fit converged.*")


def differential(use: Any) -> None:
    found = _run(use, "differential", table=_table(use), metadata=_metadata(use), column="site")
    _expect_line(found.differentials, "differentials.tsv", r"feature-id\tskin_lfc\t.*")


def trajectories(use: Any) -> None:
    inputs = {name: _fitted(use, name) for name in ("model", "coordinates")}
    columns = {"subject": "mouse", "time": "week", "group": "diet"}
    found = _run(use, "trajectories", **inputs, metadata=_metadata(use), **columns)
    _expect_line(found.report, "tests.tsv", r"shape\t.*")


def integrate(use: Any) -> None:
    bacteria = use.init_artifact("bacteria", lambda: _part(_FITTED, slice(0, 30)))
    fungi = use.init_artifact("fungi", lambda: _part(_FITTED, slice(30, None)))
    found = _run(use, "integrate", tables=[bacteria, fungi], names=["bacteria", "fungi"])
    _expect_line(found.associations, "associations.tsv", r"pair-1\tbacteria\t.*")


def _show_report(use: Any) -> None:
    def factory() -> qiime2.Artifact:
        from q2_mvae.report.page import write_page

        folder = MVAEReportDirFmt()
        write_page(Path(str(folder)), "A report", "Its answer.", [], [])
        return qiime2.Artifact.import_data("MVAEReport", folder)

    shown = _run(use, "_show_report", page=use.init_artifact("page", factory))
    _expect_line(shown.visualization, "index.html", ".*Its answer.*")
