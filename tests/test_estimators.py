"""The scikit-learn face. `ci/test-plain.sh` runs this file where there is no QIIME 2."""

import doctest
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from studies import study

from q2_mvae import CoDAPCA, MultinomialVAE, estimators

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
both = pytest.mark.parametrize("estimator", [MultinomialVAE, CoDAPCA])
TABLE = study().table
FRAME = pd.DataFrame(TABLE.counts.toarray(), TABLE.sample_ids, TABLE.feature_ids)


def test_the_readmes_pipeline_cross_validates_on_a_sparse_table():
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    names = {"counts": TABLE.counts, "labels": study().factors[:, 0] > 0}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    assert len(names["scores"]) == 5 and names["scores"].mean() > 0.8


def test_the_docstrings_run_and_explain_every_parameter():
    assert doctest.testmod(estimators) == (0, 4)
    for estimator in (MultinomialVAE, CoDAPCA):
        assert all(f"\n{name} : " in estimator.__doc__ for name in estimator().get_params())


@both
def test_rows_keep_their_order_and_named_columns_may_move(estimator):
    fitted = estimator()
    expected = fitted.fit_transform(FRAME)
    shuffled = FRAME.sample(frac=1, random_state=0).iloc[:, ::-1]
    rows = FRAME.index.get_indexer(shuffled.index)
    np.testing.assert_array_equal(estimator().fit_transform(shuffled), expected[rows])
    sparse_frame = FRAME.astype(pd.SparseDtype(float, 0))
    for table in (sparse_frame, FRAME.to_numpy(), sp.coo_matrix(FRAME), FRAME.to_numpy().tolist()):
        np.testing.assert_allclose(fitted.transform(table), expected, atol=0.02)
    np.testing.assert_allclose(fitted.transform(shuffled), expected[rows], atol=0.02)
    np.testing.assert_allclose(
        fitted.transform(FRAME.iloc[[4, 4, 0]]), expected[[4, 4, 0]], atol=0.02
    )


@both
def test_an_empty_sample_keeps_its_row_at_the_centre(estimator):
    counts = FRAME.mul(np.arange(60) != 7, axis=0)
    for place in (estimator().fit_transform, estimator().fit(FRAME).transform):
        with pytest.warns(UserWarning, match="1 sample left out.*'S08'"):
            placed = place(counts)
        assert (placed.any(1) == (np.arange(60) != 7)).all()


def test_default_labels_are_labels_too():
    frame = pd.DataFrame(FRAME.to_numpy())
    sides = pd.DataFrame({"side": np.where(study().factors[:, 0] > 0, "a", "b")})
    fitted = MultinomialVAE(3, covariates=["side"])
    expected = fitted.fit_transform(frame, metadata=sides)
    found = fitted.transform(frame.iloc[:, ::-1], sides.sort_values("side"))
    np.testing.assert_allclose(found, expected, atol=0.02)
    assert not fitted.transform(0 * frame[:1], sides).any()


def test_it_says_what_it_found_and_how_the_fit_ended():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        fitted = MultinomialVAE().set_output(transform="pandas").fit(FRAME)
    assert fitted.converged_ and fitted.n_iter_ == len(fitted.loss_curve_) > 2
    assert fitted.n_components_ == 3 and 0.5 < fitted.explained_variance_ratio_.sum() < 1
    truth = pd.Series(study().model.parameters.loadings[:, 0], TABLE.feature_ids)
    assert abs(fitted.loadings_["PC1"].corr(truth)) > 0.9
    placed = fitted.transform(FRAME)
    assert list(placed) == ["PC1", "PC2", "PC3"] and placed.index.equals(FRAME.index)
    with pytest.warns(ConvergenceWarning, match="Raise max_epochs"):
        assert not MultinomialVAE(max_epochs=2).fit(FRAME).converged_


@both
@pytest.mark.parametrize("table", [FRAME, FRAME.to_numpy()], ids=["named", "unnamed"])
def test_a_saved_model_places_samples_as_before(estimator, table, tmp_path):
    fitted = estimator(2, random_seed=3).fit(table)
    fitted.save(tmp_path / "model")
    loaded = estimator.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(table), fitted.transform(table))
    assert (loaded.n_components, loaded.random_seed) == (2, 3)
    with pytest.raises(ValueError, match="by name" if table is FRAME else "expecting 80 features"):
        loaded.transform(FRAME.to_numpy()[:, 1:])
    with pytest.raises(ValueError, match="must be a new name"):
        fitted.save(tmp_path / "model")
    other = CoDAPCA if estimator is MultinomialVAE else MultinomialVAE
    with pytest.raises(ValueError, match=f"Use {estimator.__name__}.load"):
        other.load(tmp_path / "model")


def test_covariates_come_from_a_frame_in_any_order():
    sides = pd.DataFrame({"side": np.where(study().factors[:, 0] > 0, "a", "b")}, FRAME.index)
    estimator = MultinomialVAE(3, covariates=["side"])
    placed = estimator.fit_transform(FRAME, metadata=sides[::-1])
    assert abs(placed[sides["side"] == "a"].mean(0)).max() < 0.1 * placed.std()
    np.testing.assert_allclose(estimator.transform(FRAME.to_numpy(), sides), placed, atol=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MultinomialVAE(objective="coda-pca").fit(FRAME), "objective='coda-pca'"),
        (lambda: CoDAPCA("auto").fit(FRAME), "n_components='auto'"),
        (lambda: MultinomialVAE(None).fit(FRAME), "n_components=None"),
        (lambda: MultinomialVAE().fit(FRAME.assign(site="gut")), "'site' do not hold numbers"),
        (lambda: MultinomialVAE().fit(FRAME).transform(FRAME.T), "transpose it"),
        (lambda: MultinomialVAE(covariates=["run"]).fit(FRAME), "No metadata"),
        (lambda: MultinomialVAE.load("model.qza"), "not a folder"),
    ],
)
def test_advice_names_no_qiime_command(call, message):
    with pytest.raises(ValueError, match=message) as refusal:
        call()
    assert "qiime" not in str(refusal.value).lower()


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {"counts": FRAME})
    np.testing.assert_allclose(names["placed"], names["coordinates"], atol=0.02)


@parametrize_with_checks([MultinomialVAE(), CoDAPCA(n_components=1)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)
