import os
import shutil

import artifacts as make
import numpy as np
import pandas as pd
import pytest
from artifacts import counts, exported, fit, run, verdict
from studies import redraw, study

MARKUP = "</script><img src=x onerror=alert(1)><b>"


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = [
        "--headless",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as window:
        window.set_network_conditions(offline=True, latency=0, throughput=0)
        yield window


def drawn_plots(browser, visualization, folder):
    browser.get((exported(visualization, folder) / "index.html").as_uri())
    browser.execute_script(
        """for (const menu of document.querySelectorAll("select"))
             for (let i = menu.length - 1; i >= 0; i--) {
                 menu.selectedIndex = i;
                 menu.onchange();
             }"""
    )
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []
    return len(browser.find_elements("css selector", ".plot:has(.trace)"))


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
    assert drawn_plots(browser, hostile_summary, tmp_path) == 7
    assert browser.find_elements("css selector", "img") == []
    browser.execute_script(
        "const m = document.querySelectorAll('select')[2]; m.selectedIndex = 1; m.onchange()"
    )
    assert MARKUP in [text.text for text in browser.find_elements("css selector", ".legendtext")]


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


def test_summarize_refuses_another_models_coordinates():
    other = run("fit_coda_pca", make.table(), n_components=2)
    with pytest.raises(ValueError, match="came from this model"):
        run("summarize", fit().model, other.coordinates)


def test_the_comparison_draws_offline_and_text_stays_text(browser, tmp_path):
    metadata = make.metadata(**{MARKUP: [MARKUP, "b"] * 30})
    model = run("fit_vae", make.table(), metadata=metadata, covariates=[MARKUP]).model
    page = run("evaluate", [model, fit().model], make.table(), None, metadata, MARKUP).visualization
    assert drawn_plots(browser, page, tmp_path) == 1
    assert browser.find_elements("css selector", "img") == []
    assert browser.find_element("css selector", ".legendtext").text.endswith(MARKUP)
