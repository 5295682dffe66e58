"""The commands of docs/other-plugins.md, with the real plugins."""

import json
import re

import artifacts as make
import numpy as np
import pandas as pd
import pytest
import qiime2
from manual import code, run_commands
from studies import study

PAGE = "other-plugins.md"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The tutorial's files. As in real tables, the fit leaves out a sample and a feature."""
    folder, truth, counts = tmp_path_factory.mktemp("tutorial"), study(), make.counts()
    counts[0], counts[2:, 0], counts[1, 0] = 0, 0, 5
    table, tree = make.table(counts), make.tree(truth.model.tree.newick(truth.table.feature_ids))
    table.save(str(folder / "table"))
    make.taxonomy().save(str(folder / "taxonomy"))
    sites = np.where(truth.factors[:, 0] > 0, "gut", "tongue")
    metadata = make.metadata(subject=["a", "b"] * 30, **{"body-site": sites})
    metadata.save(str(folder / "sample-metadata.tsv"))
    (folder / "first-look").mkdir()
    for name, output in make.run("fit_vae", table, tree)._asdict().items():
        output.save(str(folder / "first-look" / name))
    return folder


def frame(path):
    return qiime2.Artifact.load(str(path)).view(pd.DataFrame)


def text_of(path, file):
    page = make.exported(qiime2.Visualization.load(str(path)), path.with_suffix(""))
    return (page / file).read_text(encoding="utf-8")


def ranked(path):
    """The rows of Qurro's plot of features."""
    script = text_of(path, "main.js")
    plot = json.JSONDecoder().raw_decode(script.split("rankPlotJSON = ", 1)[1])[0]
    return pd.DataFrame(plot["datasets"][plot["data"]["name"]]).set_index("Feature ID")


def test_empress_shows_every_loading_and_balance(folder):
    make.actions_of("empress")
    run_commands(code(PAGE, "bash", "Empress"), folder)
    for plot, values in [("features", "first-look/loadings.qza"), ("clades", "balances.qza")]:
        page = text_of(folder / f"{plot}-on-tree.qzv", "empress.html")
        shown = np.array(re.findall(r"-?\d+\.\d+(?:e-\d+)?", page), float)
        assert np.isclose(frame(folder / values)[["PC1"]], shown, 1e-9, 0).any(axis=1).all()
        assert "Firmicutes" in page


def test_qurro_ranks_the_features_by_their_loadings(folder):
    make.actions_of("qurro")
    run_commands(code(PAGE, "bash", "Qurro: a log-ratio from an axis"), folder)
    loadings = frame(folder / "first-look/loadings.qza")
    rows = ranked(folder / "ranked-loadings.qzv").loc[loadings.index]
    assert np.allclose(rows["Axis 1"], loadings["PC1"], atol=1e-4)
    assert rows["Taxon"].str.contains("Firmicutes").all()


def test_qurro_ranks_the_features_by_their_fold_changes(folder):
    make.actions_of("qurro")
    run_commands(code(PAGE, "bash", "Qurro: a log-ratio between groups"), folder)
    changes = frame(folder / "differentials.qza")["tongue_lfc"]
    rows = ranked(folder / "ranked-differentials.qzv").loc[changes.index]
    assert np.allclose(rows["tongue_lfc"], changes, atol=1e-4)
    assert rows["Taxon"].str.contains("Firmicutes").all()


def test_the_neighbours_predict_the_site(folder):
    make.actions_of("sample-classifier")
    run_commands(code(PAGE, "bash", "Classifying"), folder)
    predicted = qiime2.Artifact.load(str(folder / "predictions.qza")).view(pd.Series)
    sites = qiime2.Metadata.load(str(folder / "sample-metadata.tsv")).to_dataframe()["body-site"]
    assert (predicted == sites[predicted.index]).mean() > 0.8


def test_a_forest_predicts_the_site_of_a_new_subject(folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(code(PAGE, "python", "Classifying"), found := {})
    assert list(found["axes"]) == ["PC1", "PC2", "PC3"] and found["scores"].mean() > 0.8


def test_metatable_drops_every_axis_as_the_page_warns(folder):
    coordinates = qiime2.Artifact.load(str(folder / "first-look/coordinates.qza"))
    (table,) = make.actions_of("sample-classifier")["metatable"](coordinates.view(qiime2.Metadata))
    assert "reads" in table.view(pd.DataFrame) and make.axes(table).columns.empty
