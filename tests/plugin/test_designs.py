"""`differential`, `trajectories` and `integrate`, as users call them."""

import artifacts as make
import numpy as np
import pandas as pd
import pytest
import qiime2
import skbio
from artifacts import actions_of, counts, exported, fit, run, verdict
from pages import MARKUP, assert_no_formulas, choose, download, drawn_plots, lead, texts
from studies import planted, some_effects, study

ROWS, IDS = np.arange(60), study().table.sample_ids
MICE = [f"m{row // 4}" for row in ROWS]
DIETS = np.array(["fat", "fibre", "sugar"], object)[ROWS // 4 % 3]
WEEKS = ROWS % 4 * 2.0


def metadata(**columns):
    return make.metadata(**{"mouse": MICE, "diet": DIETS, "week": WEEKS} | columns)


def tree():
    return make.tree(study().model.tree.newick(study().table.feature_ids))


def trajectories(columns=None, **parameters):
    parameters = {"subject": "mouse", "time": "week", "group": "diet"} | parameters
    return run("trajectories", fit().model, fit().coordinates, columns or metadata(), **parameters)


def two_tables(samples=IDS):
    return [make.table(counts()[:, :40]), make.table(counts()[: len(samples), 40:], samples)]


def test_differential_compares_each_level_with_the_reference(tmp_path):
    truth = some_effects(counts(), 4)
    table = make.table(planted(counts().astype(int), DIETS == "fat", truth))
    result = run("differential", table, metadata(), "diet", reference="fibre")
    frame = result.differentials.view(pd.DataFrame)
    assert list(frame) == [f"{a}_{b}" for a in ("fat", "sugar") for b in ("lfc", "se", "p", "q")]
    assert frame.notna().all(axis=None) and (frame["sugar_q"] > 0.05).all()
    hits = frame["fat_lfc"][frame["fat_q"] < 0.05]
    true = pd.Series(truth, study().table.feature_ids)[hits.index]
    assert len(hits) >= 4 and (hits * true > 0).mean() > 0.8
    assert f"{len(hits)} of {len(frame)} features" in lead(result.report, tmp_path)
    terms = ["diet", "fat against fibre", "sugar against fibre"]
    assert list(download(result.report, tmp_path, "community.tsv")["term"]) == terms
    assert list(download(result.report, tmp_path, "community.tsv")) == ["term", "r2", "p"]
    qiime2.Metadata.merge(
        result.differentials.view(qiime2.Metadata), fit().loadings.view(qiime2.Metadata)
    )


def test_differential_names_what_it_left_out(tmp_path):
    ages = np.r_[np.nan, np.random.default_rng(0).random(59)]
    columns = metadata(age=ages, diet=[*DIETS[:-2], np.nan, "sugar"]).filter_ids(IDS[:-1])
    with pytest.warns(UserWarning) as notices:
        result = actions_of("mvae")["differential"](
            make.table(), columns, "age", covariates=["diet"]
        )
    told = " ".join(str(notice.message) for notice in notices)
    left_out = download(result.report, tmp_path, "left-out.tsv").set_index("id")["what happened"]
    for sample, reason in [("S01", "no age"), ("S59", "no diet"), ("S60", "in the metadata")]:
        assert f"{reason}: '{sample}'" in told and reason in left_out[sample]
    frame = result.differentials.view(pd.DataFrame)
    assert "age_lfc" in frame and {*frame.index, *left_out.index} >= {*study().table.feature_ids}


def test_differential_ignores_the_order_of_the_table():
    turned = make.table(counts()[::-1, ::-1], IDS[::-1], study().table.feature_ids[::-1])
    first, second = (
        run("differential", table, metadata(), "week", subject="mouse").differentials
        for table in (make.table(), turned)
    )
    pd.testing.assert_frame_equal(first.view(pd.DataFrame), second.view(pd.DataFrame))


@pytest.mark.parametrize(
    ("message", "columns", "parameters"),
    [
        ("no column 'Diet'.*'diet'", {}, {"column": "Diet"}),
        ("reference 'Fat' is not a level.*'fat'", {}, {"reference": "Fat"}),
        ("3 samples.*'rare'", {"diet": ["rare", "rare", *DIETS[2:]]}, {}),
        ("3 subjects.*'rare'", {"diet": ["rare"] * 8 + [*DIETS[8:]]}, {"subject": "mouse"}),
        ("covariates explain.*as subject", {}, {"covariates": ["mouse"]}),
        ("read as numbers.*#q2:types", {"diet": ROWS % 3 + 1}, {}),
        ("read as numbers", {"diet": ROWS % 2}, {"reference": "0"}),
        ("nothing to compare", {"diet": "fat"}, {}),
        ("60 levels", {"diet": IDS}, {}),
        ("cannot also be", {}, {"subject": "diet"}),
        ("No sample has a value", {"diet": np.nan}, {}),
        ("Too few subjects", {"two": ROWS // 30}, {"column": "week", "subject": "two"}),
    ],
)
def test_differential_says_what_is_wrong(message, columns, parameters):
    with pytest.raises(ValueError, match=message):
        run("differential", make.table(), metadata(**columns), **{"column": "diet"} | parameters)


def test_few_whole_numbers_can_be_an_amount():
    result = run("differential", make.table(), metadata(dose=ROWS % 3), "dose", trend=True)
    assert "dose_lfc" in result.differentials.view(pd.DataFrame)


def test_the_page_of_differential(browser, tmp_path):
    columns = make.metadata(**{f"={MARKUP}": [MARKUP, "@SUM(A1)", "-b"] * 20})
    taxonomy = make.taxonomy(taxon=f"-k__{MARKUP}")
    report = run("differential", make.table(), columns, f"={MARKUP}", tree(), taxonomy).report
    assert drawn_plots(browser, report, tmp_path) == 4
    assert browser.find_elements("css selector", "img") == []
    assert_no_formulas(report, tmp_path)
    clicked = browser.execute_script(
        """const plot = document.querySelector("[data-widget=features] .plot");
           plot.emit("plotly_click", { points: [{ pointIndex: 0 }] });
           return plot.layout.yaxis.ticktext[0].replaceAll("<br>", " ")"""
    )
    shown = browser.execute_script(
        """const plot = document.querySelector("[data-widget=observed] .plot");
           return [plot.layout.title.text, plot.data[0].x.length + plot.data[1].x.length]"""
    )
    assert shown == [clicked, 60]


def test_trajectories_go_into_other_plugins_as_they_are(tmp_path):
    odd = {"m0": "#0", "m1": "=1", "m2": "ID"}
    result = trajectories(metadata(mouse=[odd.get(name, name) for name in MICE], cage=ROWS // 12))
    path = exported(result.report, tmp_path) / "subject-metadata.tsv"
    subjects = qiime2.Metadata.load(str(path))
    assert list(subjects.columns) == ["mouse", "diet", "cage"] and subjects.id_count == 15
    places = result.subject_ordination.view(skbio.OrdinationResults).samples
    distances = result.subject_distances.view(skbio.DistanceMatrix)
    assert list(places.index) == list(distances.ids) == list(subjects.ids)
    literal = np.linalg.norm(places.to_numpy()[:, None] - places.to_numpy(), axis=2)
    np.testing.assert_allclose(distances.data, literal, atol=1e-5)
    assert list(download(result.report, tmp_path, "tests.tsv")["test"]) == ["level", "shape"]
    actions_of("emperor")["plot"](result.subject_ordination, subjects)


def test_dates_give_what_their_numbers_give():
    dates = [f"2024-02-{int(week) + 1:02}" for week in WEEKS]
    first, second = (
        trajectories(columns).subject_distances.view(skbio.DistanceMatrix)
        for columns in (metadata(), metadata(week=dates))
    )
    assert first == second


def test_trajectories_name_what_they_left_out(tmp_path):
    columns = metadata(
        mouse=[np.nan, *MICE[1:]],
        week=[*WEEKS[:-3], *[np.nan] * 3],
        diet=[*DIETS[:-4], *[np.nan] * 4],
    )
    result = trajectories(columns)
    assert result.subject_distances.view(skbio.DistanceMatrix).shape == (15, 15)
    told = verdict(result.report, tmp_path).replace("&#39;", "")
    assert "no mouse: S01" in told and "no week: S58" in told and "out of the tests: m14" in told


@pytest.mark.parametrize(
    ("message", "columns"),
    [
        ("all numbers, or all ISO dates.*'31/01/2024'", {"week": ["31/01/2024"] * 60}),
        ("These are not: 'NA'", {"week": ["NA", *map(str, WEEKS[1:])]}),
        ("'diet' changes within 1 subject: 'm0'", {"diet": ["sugar", *DIETS[1:]]}),
        ("needs 3 subjects.*'rare'", {"diet": ["rare"] * 4 + [*DIETS[4:]]}),
        ("no course to follow", {"week": ROWS // 4}),
        ("at least two subjects", {"mouse": "m0"}),
    ],
)
def test_trajectories_say_what_is_wrong(message, columns):
    with pytest.raises(ValueError, match=message):
        trajectories(metadata(**columns))


@pytest.mark.parametrize("group", [MARKUP, None])
def test_the_page_of_trajectories(browser, tmp_path, group):
    order = np.argsort(np.argsort(study().factors[:, 0]))  # time follows the first axis
    columns = make.metadata(
        mouse=[f"={MARKUP}{rank % 12}" for rank in order],
        week=[f"2024-03-{rank // 12 + 1:02}" for rank in order],
        **{MARKUP: [MARKUP if rank % 12 < 6 else "@b" for rank in order]},
    )
    report = trajectories(
        columns, group=group, taxonomy=make.taxonomy(taxon=f"-k__{MARKUP}")
    ).report
    assert drawn_plots(browser, report, tmp_path) >= (3 if group else 4)
    assert browser.find_elements("css selector", "img") == []
    assert ("level" in lead(report, tmp_path)) == bool(group)
    assert_no_formulas(report, tmp_path)


def test_integrate_names_features_once_and_marks_missing_samples(browser, tmp_path):
    taxonomy = make.taxonomy(study().table.feature_ids[:40], f"-k__{MARKUP}")
    names = [f"={MARKUP}", "compounds"]
    result = run("integrate", two_tables(IDS[:45]), taxonomy, names, metadata())
    assert len(result.ordination.view(skbio.OrdinationResults).samples) == 60
    pairs = result.associations.view(qiime2.Metadata).to_dataframe()
    assert not pairs.duplicated(["feature_a", "feature_b"]).any()
    assert pairs["correlation"].abs().is_monotonic_decreasing
    assert (
        pairs["name_a"].str.contains("img").all() and (pairs["name_b"] == pairs["feature_b"]).all()
    )
    missing = download(result.report, tmp_path, "coordinates.tsv")["missing from"]
    assert list(missing == "compounds") == [False] * 45 + [True] * 15
    assert drawn_plots(browser, result.report, tmp_path) == 3
    assert len(browser.find_elements("css selector", ".heatmaplayer image")) == 1
    choose(browser, "Colour", "missing from")
    assert "compounds" in texts(browser, ".legendtext")
    assert browser.find_elements("css selector", "img") == []
    assert_no_formulas(result.report, tmp_path)


@pytest.mark.parametrize("noise", [0, 1, 2])
def test_tables_that_share_nothing_have_no_associations(tmp_path, noise):
    generator, tables = np.random.default_rng(0), two_tables(np.roll(IDS, 7))
    tables[:noise] = [make.table(generator.poisson(20, (60, 30))) for _ in range(noise)]
    result = run("integrate", tables)
    saved = qiime2.Artifact.load(result.associations.save(str(tmp_path / "pairs")))
    saved.validate()
    assert saved.view(pd.DataFrame).empty and "share no axis" in lead(
        result.report, tmp_path / "page"
    )
    with pytest.raises(ValueError, match="share no axis"):
        saved.view(qiime2.Metadata)


def test_integrate_says_what_is_wrong():
    others = [f"{name}.R1" for name in IDS]
    for message, tables, names in [
        (r"0 samples in common.*'S01'.*'S01\.R1'", two_tables(others), None),
        ("9 samples in common", two_tables(IDS[:9]), None),
        ("Give 2 to 20 tables", two_tables()[:1], None),
        ("a different name", two_tables(), ["a", "a"]),
        ("a different name", two_tables(), ["a"]),
        ("In b: .*log-transformed", [make.table(), make.table(np.log1p(counts()))], ["a", "b"]),
    ]:
        with pytest.raises(ValueError, match=message):
            run("integrate", tables, names=names)
