import html
from functools import cache
from typing import NamedTuple

import artifacts as make
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from artifacts import counts, fit, run, verdict
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from studies import redraw, study

from q2_mvae.core.analysis.evaluation import split_reads
from q2_mvae.report.classification import classify, classify_by_chance


class Report(NamedTuple):
    verdict: str
    page: str
    scores: dict


@pytest.fixture
def evaluate(tmp_path_factory):
    def read(*inputs, **parameters):
        folder = tmp_path_factory.mktemp("report")
        found = verdict(run("evaluate", *inputs, **parameters).visualization, folder)
        page = (folder / "index.html").read_text(encoding="utf-8")
        scores = {
            path.stem: pd.read_csv(path, sep="\t", index_col=0) for path in folder.glob("*.tsv")
        }
        return Report(html.unescape(found), html.unescape(page), scores)

    return read


def unseen(values=None):
    """New samples from the study that `fit` and `rival` were fitted to."""
    values = redraw(study()).counts.toarray() if values is None else values
    return make.table(values, [f"new{i:02}" for i in range(len(values))])


@cache
def rival(rank=3, features=80):
    table = make.table(counts()[:, :features])
    return run("fit_coda_pca", table, method="clr-pca", n_components=rank).model


def test_models_rank_as_the_truth_does(evaluate):
    simulated = run("simulate", n_samples=120, n_features=80, depth=3000)
    frame = simulated.table.view(pd.DataFrame)
    old, new = (make.table(part, part.index, part.columns) for part in (frame[60:], frame[:60]))
    models = [run("fit_vae", old).model, run("fit_coda_pca", old, method="clr-pca").model]
    sides = np.where(study(120).factors[:60, 0] > 0, "left", "right")
    metadata = make.metadata(frame.index[:60], side=sides, cage=list("abcdef") * 10)
    found, page, scores = evaluate(models, new, simulated.true_model, metadata, "side", "cage")

    assert "No model was fitted to any of these" in found and "attention" not in found
    assert "To predict abundances, use model 1: marginal (the default), rank 3." in found
    assert "Use model 1 to predict abundances" in page and "no model is clearly best" in found
    assert found.count("with a standard error of") == 3
    assert scores["recovery"]["subspace distance"].is_monotonic_increasing
    best, axes_alone, rival, mean, own_reads = scores["prediction"]["NLL per read"]
    assert best < own_reads < axes_alone < rival and axes_alone < mean
    assert (
        scores["proportionality"]["r"][
            ["1: marginal (the default), rank 3", "the true model"]
        ].min()
        > 0.5
    )
    ours, *_, raw, chance = scores["classification"]["accuracy"]
    assert ours > max(raw, 0.8) and chance < 0.65


def test_the_baselines_are_their_definitions(evaluate):
    new = redraw(study())
    seen, held_out = (half.counts.toarray() for half in split_reads(new, np.random.default_rng(0)))
    known = (counts() > 0).sum(0) >= 2
    mean = (counts() / counts().sum(1, keepdims=True)).mean(0)[None, known]
    target = held_out[:, known] / held_out[:, known].sum(1, keepdims=True)
    literal = [
        -(target * np.log(parts / parts.sum(1, keepdims=True))).sum(1).mean()
        for parts in (mean, seen[:, known] + 0.5)
    ]
    found = evaluate([fit().model], unseen()).scores["prediction"]["NLL per read"]
    np.testing.assert_allclose(found.filter(like="baseline"), literal, rtol=1e-5)


def test_no_winner_is_named_without_a_fair_lead(evaluate):
    on_training = evaluate([fit().model, rival()], make.table()).verdict
    assert "fitted to 60 samples" in on_training and "NLL" not in on_training
    assert (
        "To predict abundances, no model is clearly best"
        in evaluate([rival()] * 2, unseen()).verdict
    )
    shares = counts() / counts().sum(1, keepdims=True)
    for total in (1, 54_321, 10**6):
        assert "NLL" not in evaluate([rival(), rival(10)], unseen(total * shares)).verdict


def test_models_that_look_alike_are_told_apart(evaluate):
    names = evaluate([rival(), rival(features=20)], unseen()).scores["prediction"].index[:2]
    assert names[0].endswith(", 77 features") and names[1].endswith(", 19 features")


def test_an_empty_model_is_flagged_and_is_no_truth(evaluate):
    noise = np.random.default_rng(0).multinomial(3000, np.full(80, 1 / 80), 60)
    empty = run("fit_vae", make.table(noise)).model
    found = evaluate([fit().model, empty], unseen())
    assert "2: marginal (the default), rank 1 found no structure" in found.verdict
    assert found.verdict.count("found no structure") == 1
    with pytest.raises(ValueError, match="no axes to recover"):
        run("evaluate", [fit().model], unseen(), empty)


def test_all_models_are_scored_on_the_same_samples(evaluate):
    models, values = [fit().model, rival(features=20)], counts() + 2
    values[55:, :20] = 0
    found, without = (evaluate(models, unseen(part)) for part in (values, values[:55]))
    assert "Prediction leaves out 5 samples: 'new55'" in found.verdict
    pd.testing.assert_frame_equal(found.scores["prediction"], without.scores["prediction"])


def test_a_table_too_shallow_to_split_is_refused():
    with pytest.raises(ValueError, match="deeper samples"):
        run("evaluate", [fit().model], unseen(np.eye(60, 80)))


def test_a_handful_of_pairs_gives_no_correlation(evaluate):
    found = evaluate([fit().model], unseen(counts()[:, np.argsort(-counts().sum(0))[:4]]))
    assert "proportionality" not in found.scores and "the table has 6." in found.page


def test_the_truth_of_another_simulation_is_noticed(evaluate):
    other = run("simulate", n_samples=60, n_features=80, random_seed=5).true_model
    assert "No model comes near the true axes" in evaluate([fit().model], unseen(), other).verdict


def test_classes_that_cannot_be_learned_are_left_out_and_named(evaluate):
    sites = make.metadata().get_column("site").to_series().to_numpy()
    columns = {"odd": ["x", "y", "z", *sites[3:]], "blank": [np.nan] * 3 + [*sites[3:]]}
    odd, blank = (
        evaluate([fit().model], make.table(), None, make.metadata(**columns), name)
        for name in columns
    )
    assert "leaves out 3 classes with under 4 samples: 'x', 'y', 'z'" in odd.verdict
    assert "blank leaves out 3 samples" in blank.verdict
    pd.testing.assert_frame_equal(odd.scores["classification"], blank.scores["classification"])


def test_each_rank_has_its_baseline_and_a_covariate_label_is_flagged(evaluate):
    metadata = make.metadata()
    adjusted = run("fit_vae", make.table(), n_components=2, metadata=metadata, covariates=["site"])
    found = evaluate([adjusted.model, rival()], make.table(), None, metadata, "site")
    assert (
        "1: marginal (the default), rank 2, adjusted for site is not meant to predict site"
        in found.verdict
    )
    assert len(found.scores["classification"].filter(like="clr-PCA of this table", axis=0)) == 2


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"label": "nope"}, "no column 'nope'"),
        ({"host": "site"}, "Name a label"),
        ({"label": "one"}, "two classes with at least 4 samples"),
        ({"label": "age"}, "'0', '1', .* into bins"),
        ({"label": "site", "host": "site"}, r"2 hosts \('site'\).* another host"),
        ({"label": "early", "host": "late"}, "No sample has both"),
        ({"label": "site", "host": "rare"}, "'rare' has a value for 2 samples"),
    ],
)
def test_unusable_columns_are_refused(parameters, message):
    early, rare = (["a", "b"] * pairs + [np.nan] * (60 - 2 * pairs) for pairs in (15, 1))
    metadata = make.metadata(
        one="a", age=np.arange(60.0) // 2, rare=rare, early=early, late=early[::-1]
    )
    with pytest.raises(ValueError, match=message):
        run("evaluate", [fit().model], make.table(), metadata=metadata, **parameters)


@pytest.mark.parametrize("empty_columns", [None, 0, 100])
def test_classification_matches_scikit_learn(empty_columns):
    points, hosts = study().factors, np.arange(60) // 3
    labels = np.digitize(points[:, 0] + np.random.default_rng(0).normal(size=60), [-0.5, 0.5])
    nearest_breaks_ties = 1 + 0.1 ** np.arange(1, 6)
    model = KNeighborsClassifier(5, weights=lambda near: np.ones_like(near) * nearest_breaks_ties)
    folds = [StratifiedGroupKFold(10, shuffle=True, random_state=seed) for seed in range(3)]
    predicted = [cross_val_predict(model, points, labels, groups=hosts, cv=cv) for cv in folds]
    if empty_columns is not None:
        points = sp.csr_matrix(np.pad(points, [(0, 0), (0, empty_columns)]))
    accuracy = classify(points, labels, hosts, rounds=3)["accuracy"]
    assert accuracy == pytest.approx(np.mean(predicted == labels))


def test_ties_go_to_the_nearest_so_class_names_do_not_matter():
    generator = np.random.default_rng(0)
    points, labels = generator.normal(size=(60, 2)), generator.integers(6, size=60)
    assert classify(points, labels) == pytest.approx(classify(points, -labels))
    of_two, of_one = (classify(points, labels, neighbours=k)["accuracy"] for k in (2, 1))
    assert of_two == of_one


def test_chance_finds_nothing_where_the_true_labels_are_perfectly_apart():
    hosts = np.arange(400) // 10
    labels, points = hosts % 2, np.random.default_rng(0).normal(size=(400, 2)) / 100
    points[:, 0] += hosts // 2 + 100 * labels
    assert classify(points, labels, hosts)["AUC"] == 1
    assert classify_by_chance(points, labels, hosts)["AUC"] == pytest.approx(0.5, abs=0.15)
