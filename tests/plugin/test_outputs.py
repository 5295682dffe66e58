"""Our outputs: what they hold, and that existing actions take them unchanged."""

import json

import artifacts as make
import biom
import numpy as np
import pandas as pd
import pytest
import qiime2
import skbio
from artifacts import actions_of, axes, exported, fit, run
from qiime2.plugin import ValidationError
from scipy.spatial.distance import pdist, squareform
from studies import KINDS, study
from twins import dense_basis

from q2_mvae import CoDAPCA, MultinomialVAE
from q2_mvae.core.methods import OBJECTIVES
from q2_mvae.core.model import Model


def test_the_five_outputs_agree():
    result = fit()
    ordination, biplot = (part.view(skbio.OrdinationResults) for part in result[3:])
    coordinates, loadings = axes(result.coordinates), axes(result.loadings)
    assert ordination.features is None and list(ordination.samples.index) == list(coordinates.index)
    np.testing.assert_array_equal(ordination.samples, coordinates)
    np.testing.assert_array_equal(biplot.samples, coordinates)
    np.testing.assert_allclose(biplot.features, loadings, rtol=1e-6)
    own_sd = result.loadings.view(pd.DataFrame)["own_sd"]
    np.testing.assert_allclose(own_sd**2, result.model.view(Model).parameters.noise)
    assert 0 < ordination.proportion_explained.sum() < 1
    np.testing.assert_allclose(result.coordinates.view(pd.DataFrame)["reads"], study().table.reads)
    for output in result:
        output.validate()


@pytest.mark.parametrize("kind", KINDS)
def test_every_action_takes_every_kind_of_model(kind, tmp_path):
    action, key = ("fit_vae", "objective") if kind in OBJECTIVES else ("fit_coda_pca", "method")
    table = make.table()
    result = run(action, table, n_components=2, **{key: kind})
    model = qiime2.Artifact.load(result.model.save(str(tmp_path / "model.qza")))
    placed = run("project", model, table)
    np.testing.assert_allclose(axes(placed.coordinates), axes(result.coordinates), atol=0.02)
    tuned = run("fine_tune", model, table, max_epochs=3).model.view(Model)
    assert (tuned.settings.kind, len(tuned.record.sample_hashes)) == (kind, 120)
    assert run("denoise", model, table).denoised_table.view(pd.DataFrame).min().min() > 0
    assert (run("proportionality", model).pairs.view(pd.DataFrame)["variation"] > 0).all()
    assert len(axes(run("balances", model).balances)) == len(axes(result.loadings)) - 1
    summary = run("summarize", model, result.coordinates).visualization
    assert "The fit converged" in make.verdict(summary, tmp_path / "summary")
    assert "flattered" in make.verdict(
        run("evaluate", [model], table).visualization, tmp_path / "scores"
    )


def test_sample_distances_are_those_of_the_plot():
    matrix = run("sample_distances", fit().coordinates).distance_matrix.view(skbio.DistanceMatrix)
    np.testing.assert_allclose(matrix.condensed_form(), pdist(axes(fit().coordinates)), atol=1e-6)


def test_proportionality_outputs_agree():
    result = run("proportionality", fit().model, make.table(), max_features=70, n_neighbors=4)
    matrix, pairs = (
        result.distance_matrix.view(skbio.DistanceMatrix),
        result.pairs.view(pd.DataFrame),
    )
    assert matrix.shape == (70, 70) and pairs["variation"].is_monotonic_increasing
    assert pairs[["feature_a", "feature_b"]].stack().value_counts().max() <= 4
    assert (pairs["feature_a"] < pairs["feature_b"]).all()
    assert (pairs["observed_variation"].isna() == (pairs["shared_samples"] < 2)).all()
    first = pairs.iloc[0]
    assert matrix[first["feature_a"], first["feature_b"]] ** 2 == pytest.approx(
        first["variation"], rel=1e-5
    )
    full = squareform(matrix.condensed_form())
    assert (full[:, None] <= full[:, :, None] + full[None] + 1e-9).all()


def test_psi_times_the_balances_is_the_loadings_and_the_tree_has_their_names():
    result, model = run("balances", fit().model, make.taxonomy()), fit().model.view(Model)
    balances, tree = result.balances.view(pd.DataFrame), result.tree.view(skbio.TreeNode)
    np.testing.assert_allclose(
        dense_basis(model.tree) @ axes(result.balances).values, axes(fit().loadings), atol=1e-8
    )
    assert [node.name for node in tree.preorder() if node.children] == list(balances.index)
    loadings = axes(fit().loadings)["PC1"]
    sides = [[tip.name for tip in child.tips(include_self=True)] for child in tree.children]
    r, s = map(len, sides)
    expected = np.sqrt(r * s / (r + s)) * (loadings[sides[0]].mean() - loadings[sides[1]].mean())
    assert balances["PC1"].iloc[0] == pytest.approx(expected)
    assert balances["numerator"].str.startswith("Firmicutes (").all()


def test_pairs_name_their_taxa_and_a_partial_taxonomy_is_noticed():
    ids = study().table.feature_ids
    taxonomy = make.taxonomy(ids[:70], [f"k__Bacteria; g__Genus{name}; s__" for name in ids[:70]])
    with pytest.warns(UserWarning, match="taxonomy covers 67 of 77 features"):
        pairs = actions_of("mvae")["proportionality"](fit().model, taxonomy=taxonomy).pairs
    frame = pairs.view(pd.DataFrame)
    known = frame["feature_b"].isin(ids[:70])
    assert (frame["taxon_b"] == np.where(known, "Genus", "") + frame["feature_b"]).all()


def arrows_in(visualization, folder):
    page = (exported(visualization, folder) / "emperor.html").read_text()
    data = json.JSONDecoder().raw_decode(page[page.index("var data = ") + 11 :])[0]
    return set(data["biplot"]["decomposition"]["sample_ids"])


def test_emperors_arrows_are_the_drivers_of_the_axes_that_it_shows(tmp_path):
    table, ids = make.table(), study().table.feature_ids
    taxonomy = make.taxonomy(taxon=[f"k__Bacteria; g__Genus{name}" for name in ids])
    result = run("explore", table, make.metadata(), None, taxonomy, 10, "analytic")
    drivers = (axes(result.loadings).iloc[:, :3] ** 2).sum(axis=1).nlargest(5).index
    plot = actions_of("emperor")["biplot"](result.biplot, make.metadata()).visualization
    assert arrows_in(plot, tmp_path / "plain") == set(drivers)
    assert arrows_in(result.emperor, tmp_path / "named") == set("Genus" + drivers)


def test_expected_counts_go_into_the_actions_that_take_only_counts():
    expected = run("denoise", fit().model, make.table(), as_counts=True).denoised_table
    assert str(expected.type) == "FeatureTable[Frequency]"
    np.testing.assert_allclose(
        expected.view(pd.DataFrame).sum(axis=1), study().table.reads, rtol=0.01
    )
    taxa, sites = actions_of("taxa"), make.metadata().get_column("site")
    assert taxa["collapse"](expected, make.taxonomy(), 2).collapsed_table.view(
        biom.Table
    ).shape == (1, 60)
    taxa["barplot"](expected, make.taxonomy(), make.metadata())
    actions_of("feature-table")["heatmap"](expected)
    classify = actions_of("sample-classifier")["classify_samples"]
    predicted = classify(expected, sites, n_estimators=20, random_state=0).predictions.view(
        pd.Series
    )
    assert (predicted == sites.to_series()[predicted.index]).mean() > 0.7


def test_emperor_takes_the_ordination_and_the_biplot(tmp_path):
    emperor = actions_of("emperor")
    plot = emperor["plot"](fit().ordination, make.metadata()).visualization
    biplot = emperor["biplot"](fit().biplot, make.metadata(), fit().loadings.view(qiime2.Metadata))
    assert "S60" in (exported(plot, tmp_path / "plot") / "emperor.html").read_text()
    assert (
        "PC1_sd"
        in (exported(biplot.visualization, tmp_path / "biplot") / "emperor.html").read_text()
    )


def test_metadata_tabulate_takes_every_table(tmp_path):
    tabulate, model = actions_of("metadata")["tabulate"], fit().model
    tables = [fit().loadings, fit().coordinates, run("balances", model).balances]
    for number, table in enumerate([*tables, run("proportionality", model, make.table()).pairs]):
        view = table.view(qiime2.Metadata)
        page = exported(tabulate(view).visualization, tmp_path / str(number)) / "index.html"
        assert view.ids[-1] in page.read_text()


def test_a_classifier_takes_the_distances():
    classify = actions_of("sample-classifier")["classify_samples_from_dist"]
    distances = run("sample_distances", fit().coordinates).distance_matrix
    sites = make.metadata().get_column("site")
    predicted = classify(distances, sites, k=3, random_state=0).predictions.view(pd.Series)
    assert (predicted == sites.to_series()[predicted.index]).mean() > 0.8


def test_diversity_takes_the_denoised_table():
    diversity = actions_of("diversity-lib")
    denoised = run("denoise", fit().model, make.table()).denoised_table
    assert (diversity["shannon_entropy"](denoised).vector.view(pd.Series) > 0).all()


def test_phylogenetic_diversity_takes_both_trees():
    faith_pd, simulated = actions_of("diversity-lib")["faith_pd"], run("simulate", n_samples=12)
    trees = simulated.phylogeny, run("balances", simulated.true_model).tree
    first, second = (faith_pd(simulated.table, tree).vector.view(pd.Series) for tree in trees)
    assert (first > 0).all() and first.equals(second)


def test_filtering_takes_the_simulated_table():
    simulated = run("simulate", n_samples=12, n_features=30, skew=False)
    assert simulated.table.view(biom.Table).shape == (30, 12)
    core = actions_of("feature-table")["filter_samples"](simulated.table, min_frequency=1)
    assert core.filtered_table.view(biom.Table).shape[1] == 12


SPREADSHEET_HABITS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "quotes": lambda text: "".join(
        '"' + line.replace("\t", '"\t"') + '"\n' for line in text.splitlines()
    ),
    "empty last rows": lambda text: text + "\t\t\t\n\n",
    "no types row": lambda text: "".join(line for line in text.splitlines(True) if line[0] != "#"),
}


def reimported(artifact, change, folder):
    (path,) = exported(artifact, folder).iterdir()
    path.write_bytes(change(path.read_text()).encode())
    return qiime2.Artifact.import_data(artifact.type, str(path))


@pytest.mark.parametrize("habit", SPREADSHEET_HABITS.values(), ids=SPREADSHEET_HABITS)
def test_tables_survive_a_spreadsheet(habit, tmp_path):
    for number, table in enumerate([fit().coordinates, run("proportionality", fit().model).pairs]):
        again = reimported(table, habit, tmp_path / str(number))
        pd.testing.assert_frame_equal(again.view(pd.DataFrame), table.view(pd.DataFrame))


@pytest.mark.parametrize("habit", ["bom", "crlf", "quotes", "empty last rows"])
def test_the_account_of_samples_left_out_survives_a_spreadsheet(habit, tmp_path):
    placed = run("project", fit().model, make.table(make.counts() * (np.arange(60) > 1)[:, None]))
    again = reimported(placed.coordinates, SPREADSHEET_HABITS[habit], tmp_path / "table")
    summary = run("summarize", fit().model, again).visualization
    assert "2 samples left out" in make.verdict(summary, tmp_path / "summary")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace(".", ","), "numeric"),
        (lambda text: text.replace("PC2\t", "Axis\t"), "'PC2' is missing"),
        (lambda text: text.replace("\t", ";"), "ID column"),
        (lambda text: text + "extra\n", "a number in every row"),
    ],
)
def test_a_broken_table_names_the_cause(change, cause, tmp_path):
    with pytest.raises(ValidationError, match=cause):
        reimported(fit().coordinates, change, tmp_path)


def test_an_edited_model_is_refused_on_import(tmp_path):
    path = exported(fit().model, tmp_path) / "model.json"
    path.write_text(path.read_text().replace('"converged": true', '"converged": false'))
    with pytest.raises(ValidationError, match="damaged or was edited"):
        qiime2.Artifact.import_data("MVAEModel", str(tmp_path))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("action", "estimator"), [("fit_vae", MultinomialVAE), ("fit_coda_pca", CoDAPCA)]
)
def test_an_estimator_and_its_action_share_their_models(action, estimator, tmp_path):
    table = make.table()
    result, frame = run(action, table), table.view(pd.DataFrame)
    ours = estimator()
    np.testing.assert_allclose(
        ours.fit_transform(table.view(biom.Table)), axes(result.coordinates), atol=1e-5
    )
    ours.save(tmp_path / "saved")
    imported = qiime2.Artifact.import_data("MVAEModel", str(tmp_path / "saved"))
    loaded = estimator.load(exported(result.model, tmp_path / "exported"))
    placed = axes(run("project", imported, table).coordinates)
    np.testing.assert_allclose(loaded.transform(frame), placed, atol=1e-5)
