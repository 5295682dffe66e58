"""Whatever a pipeline made gives a right result, or an error with the cause and the remedy."""

import warnings

import artifacts as make
import numpy as np
import pandas as pd
import pytest
import skbio
import torch
from artifacts import actions_of, axes, counts, exported, fit, run
from studies import study

from q2_mvae.biom_file import read_biom
from q2_mvae.core import limits
from q2_mvae.core.model import Model
from q2_mvae.types.formats import MVAECoordinatesFormat

SAMPLES, FEATURES = (list(ids) for ids in (study().table.sample_ids, study().table.feature_ids))
ODD_IDS = [
    "a_1",
    "a b",
    "it's",
    '"q"',
    "é菌",
    "007",
    "7",
    "1e5",
    "NA",
    "None",
    "nan",
    "ACGT" * 60,
    "x:y,(z)",
]


def refused(message, action, *inputs, **parameters):
    with pytest.raises(ValueError, match=message):
        run(action, *inputs, **parameters)


def test_odd_ids_are_kept_exactly_in_every_output(tmp_path):
    samples, features = (ODD_IDS + ids[len(ODD_IDS) :] for ids in (SAMPLES, FEATURES))
    table = make.table(counts() + 1, samples, features)
    newick = "(" + ",".join("'" + name.replace("'", "''") + "'" for name in features) + ");"
    result = run("fit_vae", table, make.tree(newick))
    assert result.model.view(Model).record.left_out == []
    biplot = result.biplot.view(skbio.OrdinationResults)
    moving, pairs = run("proportionality", result.model, table, n_neighbors=79)
    denoised = run("denoise", result.model, table).denoised_table
    denoised = read_biom(exported(denoised, tmp_path) / "feature-table.biom")
    distances = run("sample_distances", result.coordinates).distance_matrix
    tips = run("balances", result.model).tree.view(skbio.TreeNode).tips()
    for ids in [
        axes(result.coordinates).index,
        axes(run("project", result.model, table).coordinates).index,
        biplot.samples.index,
        distances.view(skbio.DistanceMatrix).ids,
        denoised.sample_ids,
    ]:
        assert set(ids) == set(samples)
    for ids in [
        axes(result.loadings).index,
        biplot.features.index,
        moving.view(skbio.DistanceMatrix).ids,
        pairs.view(pd.DataFrame)[["feature_a", "feature_b"]].stack(),
        [tip.name for tip in tips],
        denoised.feature_ids,
    ]:
        assert set(ids) == set(features)


@pytest.mark.parametrize("name", ["#a", "id", "Feature ID", " padded", "a\tb"])
@pytest.mark.parametrize("axis", ["samples", "features"])
def test_reserved_ids_are_refused_before_the_fit(name, axis):
    ids = [name, *(SAMPLES if axis == "samples" else FEATURES)[1:]]
    refused("rename-ids", "fit_vae", make.table(**{axis: ids}))


def test_tips_with_underscores_for_spaces_are_matched():
    features = [f"Genus {name}" for name in FEATURES]
    tree = make.tree("(" + ",".join(features).replace(" ", "_") + ");")
    model = run("fit_vae", make.table(counts() + 1, features=features), tree).model.view(Model)
    assert model.record.left_out == []


TIPS = ",".join(FEATURES[2:])
TREES = {
    "star": f"(F01,F02,{TIPS});",
    "single children": f"((((F01:1):2)),(F02),(({TIPS})));",
    "node labels": f"((F01,F02)0.9:1,({TIPS})0.9:1,(extra,extra)F01)100;",
    "comments and CRLF": f"[&R] (F01[a, b]:1,\r\n F02:[&x=(1)]2,\r\n {TIPS});\r\n",
    "ladder": "(" * 50_000 + f"(F01,F02,{TIPS})" + "".join(f",t{i})" for i in range(50_000)) + ";",
    "partial": "(F01,F02,F03);",
}


@pytest.mark.parametrize("newick", TREES.values(), ids=TREES)
def test_every_tree_gives_the_same_ordination(newick):
    result = run("fit_vae", make.table(), make.tree(newick))
    pd.testing.assert_frame_equal(axes(result.coordinates), axes(fit().coordinates))
    absent = [group for group in result.model.view(Model).record.left_out if "tree" in group.reason]
    assert len(absent) == (newick == TREES["partial"])


@pytest.mark.parametrize(
    ("newick", "message"),
    [
        (f"(F01,F02,(F02,{TIPS}));", "more than one tip.*'F02'"),
        ("(a,b);", "share no IDs.*'F01'.*'a'.*no tree"),
        ("(S01,S02);", "feature-table transpose"),
    ],
)
def test_a_wrong_tree_is_refused(newick, message):
    refused(message, "fit_vae", make.table(), make.tree(newick))


def test_swapped_axes_are_seen_from_the_metadata_and_the_model():
    swapped = make.table(counts().T, FEATURES, SAMPLES)
    refused("feature-table transpose", "fit_vae", swapped, metadata=make.metadata())
    refused("feature-table transpose", "project", fit().model, swapped)


def test_nothing_is_lost_in_silence():
    values = np.hstack([counts() + 1, np.zeros((60, 2))])
    values[:3] = 0
    values[1, 0], values[2, -1] = 1, 40
    table = make.table(values, features=[*FEATURES, "empty", "private"])
    with pytest.warns(UserWarning) as told:
        result = actions_of("mvae")["fit_vae"](table)
    samples = result.coordinates.view(MVAECoordinatesFormat).account().left_out
    left_out = [group.ids for group in samples + result.model.view(Model).record.left_out]
    assert left_out == [["S01"], ["S03"], ["empty", "private"]]
    assert all(any(repr(ids[0]) in str(item.message) for item in told) for ids in left_out)
    assert list(axes(result.coordinates).index) == ["S02", *SAMPLES[3:]]


def uneven_depths():
    shares = counts() / counts().sum(1)[:, None]
    return np.random.default_rng(0).multinomial(np.geomspace(10, 1e8, 60).astype(int), shares)


@pytest.mark.parametrize("objective", ["marginal", "analytic", "stochastic"])
@pytest.mark.parametrize(
    "values",
    [
        counts() * np.random.default_rng(0).uniform(1, 2, (60, 80)),
        counts() + 1e9 * (np.arange(4800) == 90).reshape(60, 80),
        uneven_depths(),
    ],
    ids=["fractions", "a billion reads", "uneven depths"],
)
def test_extreme_counts_give_a_finite_fit_and_a_true_account_of_it(values, objective):
    result = run("fit_vae", make.table(values), n_components=3, objective=objective)
    problem = result.model.view(Model).convergence_problem
    if objective == "stochastic" and values.max() >= 1e9:  # that count's momentum throws Adam off
        assert "loss had risen" in problem
    else:
        assert problem is None
    assert np.isfinite(result.coordinates.view(pd.DataFrame)).all().all()


@pytest.mark.parametrize(
    ("values", "rank"),
    [
        (np.full((6, 5), 9), "auto"),
        (np.tile(counts()[0], (5, 1)), "auto"),
        (counts()[:3], "auto"),
        (counts()[:, :2] + 1, "auto"),
        (counts(), 1),
        (counts(), 2),
    ],
    ids=["constant", "identical", "3 samples", "2 features", "rank 1", "rank 2"],
)
def test_degenerate_tables_open_in_emperor(values, rank, tmp_path):
    result = run("explore", make.table(values), make.metadata(), n_components=rank)
    assert np.isfinite(result.coordinates.view(pd.DataFrame)).all().all()
    assert "NaN" not in (exported(result.emperor, tmp_path) / "emperor.html").read_text()


@pytest.mark.parametrize(
    ("values", "parameters", "message"),
    [
        (counts()[:5], {"n_components": 5}, "5 samples.*from 1 to 4"),
        (counts()[:, :3] + 1, {"n_components": 3}, "3 features.*from 1 to 2"),
        (counts()[:1], {}, "needs 2 samples"),
        (counts(), {"min_sample_reads": 10**9}, "lower min_sample_reads"),
        (0 * counts(), {}, "empty"),
        (counts() - 9e6 * np.eye(60, 80, 79), {}, "negative.*'S01'.*'F80'.*raw counts"),
        (np.where(np.eye(60, 80, 79), np.nan, counts()), {}, "NaN.*'S01'.*'F80'"),
        (np.where(np.eye(60, 80, 79), np.inf, counts()), {}, "infinite"),
    ],
)
@pytest.mark.parametrize("action", ["fit_vae", "fit_coda_pca"])
def test_bad_tables_are_refused(action, values, parameters, message):
    refused(message, action, make.table(values), **parameters)


@pytest.mark.parametrize("total", [1, 100, 10**6])
def test_every_action_takes_proportions(total, tmp_path):
    values = total * counts() / counts().sum(1)[:, None]
    shares = make.table(values, kind="RelativeFrequency")
    with pytest.warns(UserWarning, match="depth was inferred"):
        result = actions_of("mvae")["explore"](shares, make.metadata(), min_sample_reads=500)
    assert "depth was inferred" in make.verdict(result.summary, tmp_path)
    for placed in (result, run("project", fit().model, shares)):
        # A sample of a single feature cannot show its depth, and one here is that.
        errors = (axes(placed.coordinates) - axes(fit().coordinates)).abs().max(axis=1)
        assert errors.nlargest(2).iloc[1] < 0.15 * axes(fit().coordinates)["PC1"].std()
    assert len(axes(run("fit_coda_pca", shares, min_sample_reads=500).coordinates)) == 60


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused():
    refused("no CUDA GPU.*device=cpu", "fit_vae", make.table(), device="cuda")


def test_project_reports_unknown_features_and_refuses_a_foreign_table():
    values = np.hstack([counts(), counts().sum(1)[:, None]])
    with pytest.warns(UserWarning, match=r"unknown to the model \(50.*'new'"):
        placed = actions_of("mvae")["project"](
            fit().model, make.table(values, features=[*FEATURES, "new"])
        )
    np.testing.assert_allclose(placed.coordinates.view(pd.DataFrame)["known_share"], 0.5, atol=0.01)
    foreign = make.table(features=[name.lower() for name in FEATURES])
    refused("primer or trim length", "project", fit().model, foreign)


@pytest.mark.parametrize("action", ["project", "denoise"])
def test_a_models_own_table_raises_no_notice(action):
    assert fit().model.view(Model).record.left_out
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        actions_of("mvae")[action](fit().model, make.table())


def test_project_says_when_usual_features_are_gone():
    model = run("fit_vae", make.table(counts() + 1)).model
    filtered = make.table(counts()[:9, 1:] + 1, features=FEATURES[1:])
    with pytest.warns(UserWarning, match="1 feature that nearly every training sample had: 'F01'"):
        actions_of("mvae")["project"](model, filtered)


def test_only_a_covariate_can_be_removed():
    refused("no covariate 'run'.*It has none", "denoise", fit().model, make.table(), remove=["run"])


def test_fine_tuning_warns_of_samples_that_the_model_has_seen():
    with pytest.warns(UserWarning, match="'S01'.*count twice"):
        actions_of("mvae")["fine_tune"](fit().model, make.table())


def test_explore_refuses_a_foreign_taxonomy_before_the_fit(capsys):
    refused(
        "taxonomy has none", "explore", make.table(), make.metadata(), taxonomy=make.taxonomy(["x"])
    )
    assert "Fitting" not in capsys.readouterr().err
    run("fit_vae", make.table())
    assert "Fitting" in capsys.readouterr().err


def test_requests_past_a_limit_are_refused(monkeypatch):
    refused("GB of memory.*Lower n_samples", "simulate", n_samples=10**9, n_features=10**6)
    for name in ("MAX_DISTANCE_ROWS", "MAX_DENSE_ENTRIES", "MAX_PAIRS"):
        monkeypatch.setattr(limits, name, 50)
    refused("limit is 50", "sample_distances", fit().coordinates)
    refused("Lower max_features", "proportionality", fit().model)
    refused("Lower n_neighbors", "proportionality", fit().model, max_features=5)
    refused("samples at a time", "denoise", fit().model, make.table())


def test_a_fit_that_cannot_fit_in_memory_is_refused():
    values = np.random.default_rng(0).integers(1, 5, (1500, 12_000)) * (
        np.arange(12_000) % 750 == np.arange(1500)[:, None] // 2
    )
    table = make.table(values, map(str, range(1500)), map(str, range(12_000)))
    refused("GB of memory.*Lower n_components", "fit_coda_pca", table, n_components=1499)


RUNS = ["a", "b", "c"] * 20


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "No metadata"),
        (make.metadata(), "has only 'site'"),
        (make.metadata(run=[np.nan, *RUNS[1:]]), "no value for 1 sample: 'S01'"),
        (make.metadata(run=[np.nan, *range(59)]), "no value for 1 sample: 'S01'"),
        (make.metadata(run=SAMPLES), "one level per sample"),
        (make.metadata(run="a"), "same in every sample"),
        (make.metadata(SAMPLES[:-1], run=RUNS[:-1]), "lacks 1 sample: 'S60'"),
    ],
)
def test_unusable_covariates_are_refused(metadata, message):
    refused(message, "fit_vae", make.table(), metadata=metadata, covariates=["run"])


def test_a_model_remembers_its_covariates_and_fine_tuning_learns_new_levels():
    table, known = make.table(), make.metadata(run=RUNS)
    result = run("fit_vae", table, metadata=known, covariates=["run"])
    placed = run("project", result.model, table, known)
    np.testing.assert_allclose(axes(placed.coordinates), axes(result.coordinates), atol=0.02)
    assert len(run("proportionality", result.model, table).pairs.view(pd.DataFrame)) > 20
    refused("No metadata", "denoise", result.model, table)
    refused("categorical", "project", result.model, table, make.metadata(run=np.arange(60.0)))
    refused(
        "objective=marginal",
        "fit_vae",
        table,
        objective="analytic",
        metadata=known,
        covariates=["run"],
    )
    unseen = make.metadata(run=["A", "b"] * 30)
    refused("levels 'A'.*fine-tune", "project", result.model, table, unseen)
    tuned = run("fine_tune", result.model, table, metadata=unseen).model
    assert tuned.view(Model).covariates[0].levels == ["a", "b", "c", "A"]
    assert len(axes(run("project", tuned, table, unseen).coordinates)) == 60
