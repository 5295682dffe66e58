"""Settings and tables check themselves."""

import numpy as np
import pytest
import scipy.sparse as sp
from studies import fit_table, study

from q2_mvae.core.data.table import make_table
from q2_mvae.core.engine.compute import open_compute
from q2_mvae.core.methods.coda import CODA_RANK
from q2_mvae.core.settings import Settings
from q2_mvae.core.storage import load_model, save_model


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kind": "marginl"}, "'marginl' is not possible.*'marginal' or 'analytic'"),
        ({"n_components": 2.7}, "n_components=2.7 .*whole number from 1 up or 'auto'"),
        ({"n_components": True}, "n_components=True"),
        ({"n_components": "3"}, "n_components='3'"),
        ({"n_components": 0}, "n_components=0"),
        ({"encoder_depth": 0}, "encoder_depth=0 .*from 1 to 10"),
        ({"encoder_depth": 11}, "encoder_depth=11"),
        ({"kind": "coda-pca", "encoder_depth": 2}, "coda-pca has no encoder_depth"),
        ({"covariates": "run"}, r"such as \['run'\]"),
        ({"kind": "analytic", "covariates": ["run"]}, "objective=marginal"),
        ({"basis": "alr"}, "basis='alr'"),
        ({"random_seed": -1}, "random_seed=-1"),
        ({"max_epochs": 0}, "max_epochs=0"),
    ],
)
def test_impossible_settings_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Settings(**given)


@pytest.mark.parametrize("given", [{"device": "gpu"}, {"n_threads": -1}])
def test_impossible_places_to_compute_are_refused(given):
    with pytest.raises(ValueError, match="is not possible"), open_compute(**given):
        pass


def test_numpy_integers_are_settings_that_can_be_saved(tmp_path):
    save_model(fit_table(study().table, rank=np.int64(2)).model, tmp_path)
    assert load_model(tmp_path).settings.n_components == 2


def test_coda_pca_has_its_actions_default_rank():
    assert fit_table(study().table, "coda-pca", "auto").model.parameters.rank == CODA_RANK


def test_repeated_sparse_entries_add_up_and_the_input_is_left_alone():
    given = sp.csr_matrix(([3.0, 4.0, 0.0, 5.0], [0, 0, 1, 1], [0, 3, 4]), (2, 2))
    table = make_table(given, ["a", "b"], ["x", "y"])
    assert table.counts.data.tolist() == [7, 5] and table.prevalence.tolist() == [1, 1]
    assert given.data.tolist() == [3, 4, 0, 5]
