import re
from pathlib import Path

import artifacts as make
import numpy as np
import pandas as pd
import pytest
import qiime2
import skbio
from artifacts import axes, counts, exported, fit, run, verdict
from pages import MARKUP, choose, drawn_plots, show, texts, traces
from studies import patchy, redraw, study


def summary(result, coordinates=None, **inputs):
    return run("summarize", result.model, coordinates or result.coordinates, **inputs).visualization


@pytest.fixture(scope="module")
def hostile_summary():
    samples = [MARKUP, "=1+1", *study().table.sample_ids[2:]]
    columns = {MARKUP: [MARKUP, "@SUM(A1)"] * 29, "=age": [np.nan, *range(57)]}
    taxonomy = make.taxonomy(taxon=f"-k__{MARKUP}")
    return run(
        "explore",
        make.table(samples=samples),
        make.metadata(samples[:-2], **columns),
        make.tree(study().model.tree.newick(study().table.feature_ids)),
        taxonomy,
    ).summary


def test_the_summary_draws_offline_and_text_stays_text(browser, hostile_summary, tmp_path):
    assert drawn_plots(browser, hostile_summary, tmp_path) == 8
    files = [
        plot.get_attribute("data-file") for plot in browser.find_elements("class name", "plot")
    ]
    assert len(set(files)) == 8
    choose(browser, "Colour", MARKUP)
    browser.find_element("name", "Find sample").send_keys("<img")
    assert browser.find_elements("css selector", "img") == []
    for selector in (".legendtext", ".legendtitletext", ".textpoint"):
        assert MARKUP.replace(" ", "") in [
            text.replace(" ", "") for text in texts(browser, selector)
        ]


def test_downloads_hold_no_formulas_and_absent_samples_are_named(hostile_summary, tmp_path):
    assert "metadata lacks 2 samples: &#39;S59&#39;, &#39;S60&#39;" in verdict(
        hostile_summary, tmp_path
    )
    downloads = {path.name: pd.read_csv(path, sep="\t") for path in tmp_path.glob("*.tsv")}
    assert "'=1+1" in set(downloads["coordinates.tsv"]["sample-id"])
    for frame in downloads.values():
        texts = [*frame, *frame.select_dtypes(exclude="number").stack()]
        assert not any(str(text).startswith(("=", "+", "-", "@")) for text in texts)


@pytest.mark.parametrize(
    ("values", "parameters", "expected"),
    [
        (counts(), {}, ["fit converged", "3 axes are real", "Depth does not"]),
        (counts() + 1, {}, ["No sample or feature was left out"]),
        ((counts() + 1) * (np.arange(60) > 1)[:, None], {}, ["2 samples left out"]),
        (counts(), {"n_components": 6}, ["3 of 6 axes are real"]),
        (counts(), {"max_epochs": 2}, ["had not converged"]),
        (redraw(study(), signal=0).counts.toarray(), {}, ["No structure"]),
        (counts() * np.where(study().factors[:, :1] > 0, 100, 1), {}, ["Depth tracks PC"]),
    ],
)
def test_the_verdict(values, parameters, expected, tmp_path):
    result = run("fit_vae", make.table(values), **parameters)
    text = verdict(run("summarize", result.model, result.coordinates).visualization, tmp_path)
    assert all(phrase in text for phrase in expected)


def warnings_on(browser, visualization, folder):
    show(browser, visualization, folder)
    return " ".join(texts(browser, ".verdict .attention"))


def test_the_page_opens_with_a_neutral_title_and_what_the_first_axis_follows(browser, tmp_path):
    sites = np.random.default_rng(0).choice(["a", "b"], 60)
    metadata = make.metadata(site=sites, ph=study().factors[:, 0])
    show(browser, summary(fit(), metadata=metadata), tmp_path)
    assert texts(browser, "h1") == ["Ordination of 60 samples"]
    assert "3 real axes, and the first follows ph" in texts(browser, ".lead")[0]
    assert texts(browser, ".cbtitle") == ["ph"]
    assert {"Epoch", "Bound", "Aitchison distance", "known_share"} <= set(texts(browser, "dt"))
    assert "`" not in texts(browser, "main")[0] + texts(browser, ".verdict")[0]


def test_depth_on_several_axes_is_a_warning_with_its_size(browser, tmp_path):
    points = axes(fit().coordinates).to_numpy()
    along = (points / points.std(0))[:, :2].sum(1)
    shares = (counts() + 0.01) / (counts() + 0.01).sum(1, keepdims=True)
    depths = np.geomspace(2000, 10**5, 60)[along.argsort().argsort()].astype(int)
    result = run("fit_vae", make.table(np.random.default_rng(0).multinomial(depths, shares)))
    warned = warnings_on(browser, summary(result), tmp_path)
    assert re.search(r"Depth tracks PC1 \(.*\), PC2 .* accounts for \d\d\.\d% .*blanks", warned)
    assert "Depth" not in warnings_on(browser, summary(fit()), tmp_path / "even")


def test_a_few_subjects_with_their_own_depths_are_no_evidence_about_depth(tmp_path):
    values, subjects = patchy(60, 80, n_sites=4)
    shares = np.array([0.1, 0.2, 0.5, 1])[subjects, None]
    result = run("fit_vae", make.table(np.random.default_rng(0).binomial(values, shares)))
    metadata = make.metadata(host=[f"host {code}" for code in subjects])
    assert "Depth tracks PC" in verdict(summary(result, metadata=metadata), tmp_path / "as if")
    allowed_for = summary(result, metadata=metadata, subject="host")
    assert "Depth does not clearly track" in verdict(allowed_for, tmp_path / "subjects")


@pytest.mark.parametrize(
    ("action", "expected"),
    [("fit_vae", "depth was inferred"), ("fit_coda_pca", "Depth is unknown")],
)
def test_proportions_are_not_said_to_be_even_in_depth(action, expected, browser, tmp_path):
    shares = make.table(counts() / counts().sum(1, keepdims=True), kind="RelativeFrequency")
    show(browser, summary(run(action, shares)), tmp_path)
    (text,) = texts(browser, ".verdict")
    assert expected in text and "do not differ in depth" not in text


def test_a_projection_gives_its_own_account_and_counts_its_strangers(browser, tmp_path):
    own, strangers = (patchy(n_sites=1, seed=seed)[0][:60, :80] for seed in (0, 1))
    result = run("fit_vae", make.table(own), n_components=2, min_feature_prevalence=1)
    values = np.c_[strangers, strangers.sum(1)]
    values[:5, :80] = 0
    table = make.table(values, features=[*study().table.feature_ids, "new"])
    warned = warnings_on(
        browser, summary(result, run("project", result.model, table).coordinates), tmp_path
    )
    assert texts(browser, "h1") == ["Projection of 55 samples onto a fitted model"]
    assert "55 of 55 samples (100.0%) are unlike" in warned and "5 samples left out" in warned
    assert re.search(r"unknown to the model \([56]\d\.\d% of the reads", warned)


def test_another_models_coordinates_are_refused_but_released_ones_open(browser, tmp_path):
    other = run("fit_coda_pca", make.table(), n_components=3)
    with pytest.raises(ValueError, match="from another model"):
        summary(fit(), other.coordinates)
    released = Path(__file__).parents[1] / "data/format-1"
    model = qiime2.Artifact.import_data("MVAEModel", str(released / "marginal"))
    placed = qiime2.Artifact.import_data(
        "SampleData[MVAECoordinates]", str(released / "coordinates.tsv")
    )
    assert drawn_plots(browser, run("summarize", model, placed).visualization, tmp_path) >= 6
    assert texts(browser, "h1") == ["Ordination of 49 samples"]


@pytest.fixture(scope="module")
def many_levels():
    subjects = [np.nan, *(f"subject {row % 42}" for row in range(59))]
    return summary(fit(), metadata=make.metadata(subject=subjects))


def test_every_level_has_its_own_look_and_can_be_picked_out(browser, many_levels, tmp_path):
    show(browser, many_levels, tmp_path)
    choose(browser, "Colour", "subject")
    looks = browser.execute_script(
        """return document.querySelector("[data-widget=ordination] .plot").data
             .map(({ marker }) => marker.color + marker.symbol)"""
    )
    assert len(set(looks)) == 43 and texts(browser, ".legendtitletext") == ["subject"]
    choose(browser, "Pick out", "subject 10")
    assert traces(browser) == {"the others": 57, "(no value)": 1, "subject 10": 2}


def test_a_sample_can_be_found(browser, many_levels, tmp_path):
    show(browser, many_levels, tmp_path)
    browser.find_element("name", "Find sample").send_keys("s07")
    assert traces(browser)["found"] == 1 and texts(browser, ".textpoint") == ["S07"]


def test_after_back_the_menus_and_the_plots_agree(browser, many_levels, tmp_path):
    show(browser, many_levels, tmp_path)
    choose(browser, "Across", "PC3")
    choose(browser, "Colour", "subject")
    browser.get((tmp_path / "page.css").as_uri())
    browser.back()
    across, colour = (
        browser.find_element("name", menu).get_attribute("value") for menu in ("Across", "Colour")
    )
    assert texts(browser, "[data-widget=ordination] .xtitle")[0].startswith(across)
    assert texts(browser, ".legendtitletext") == [colour]


def test_a_model_with_no_intervals_and_no_tree_offers_neither(browser, tmp_path):
    show(browser, summary(run("fit_coda_pca", make.table())), tmp_path)
    assert not browser.find_elements("name", "Intervals") and not texts(browser, ".errorbar")
    assert not (tmp_path / "balances.tsv").exists() and "Balances" not in texts(browser, ".gtitle")


def test_the_downloads_list_each_clades_members(tmp_path):
    exported(summary(fit()), tmp_path)
    balances, members = (
        pd.read_csv(tmp_path / f"{name}.tsv", sep="\t", index_col=0)
        for name in ("balances", "clade-members")
    )
    for node in run("balances", fit().model).tree.view(skbio.TreeNode).non_tips(include_self=True):
        first, last = map(int, balances.loc[node.name, "denominator_rows"].split(" to "))
        tips = {tip.name for tip in node.children[1].tips(include_self=True)}
        assert set(members.loc[first:last, "feature-id"]) == tips


def test_a_covariates_size_is_that_of_its_effect(tmp_path):
    side, effect = np.tile([-1.0, 1.0], 30), np.random.default_rng(0).normal(size=80)
    table = make.table(redraw(study(depth=10**5), shift=np.outer(side, effect)).counts.toarray())
    metadata = make.metadata(run=side.astype(str), age=np.random.default_rng(1).normal(size=60))
    result = run("fit_vae", table, metadata=metadata, covariates=["run", "age"])
    sizes = pd.read_csv(exported(summary(result), tmp_path) / "covariates.tsv", sep="\t")
    assert sizes["size"][0] == pytest.approx(np.linalg.norm(effect), rel=0.35)
    assert (sizes["size"] > 2 * sizes["size by chance"]).tolist() == [True, False]


def test_an_unknown_subject_is_refused():
    with pytest.raises(ValueError, match="no column 'who'"):
        run("explore", make.table(), make.metadata(), subject="who")


def test_the_comparison_draws_offline_and_text_stays_text(browser, tmp_path):
    metadata = make.metadata(**{MARKUP: [MARKUP, "b"] * 30})
    model = run("fit_vae", make.table(), metadata=metadata, covariates=[MARKUP]).model
    page = run("evaluate", [model, fit().model], make.table(), None, metadata, MARKUP).visualization
    assert drawn_plots(browser, page, tmp_path) == 1
    assert browser.find_elements("css selector", "img") == []
    assert texts(browser, ".legendtext")[0].replace(" ", "").endswith(MARKUP.replace(" ", ""))
