import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from studies import CPU, fit_table, fitted, table_of

from q2_mvae.core import storage
from q2_mvae.core.analysis.recovery import disparity
from q2_mvae.core.projection import project
from q2_mvae.core.storage import ModelError, load_model, save_model

DATA = Path(__file__).parents[1] / "data"
RELEASED = json.loads((DATA / "format-1/placed.json").read_text())
FILES = [storage.DESCRIPTION, storage.ARRAYS, storage.TREE]


@pytest.fixture
def folder(tmp_path):
    save_model(fitted().model, tmp_path)
    return tmp_path


def rewrite(folder, change, sign=False):
    path = folder / storage.DESCRIPTION
    description = json.loads(path.read_text())
    change(description)
    if sign:
        del description["checksum"]
        description["checksum"] = storage._checksum(description, folder)
    path.write_text(json.dumps(description))


@pytest.mark.parametrize("name", RELEASED["coordinates"])
def test_a_model_of_format_1_places_samples_where_it_did(name, tmp_path):
    save_model(load_model(DATA / "format-1" / name), tmp_path)
    table = table_of(RELEASED["counts"], RELEASED["samples"], RELEASED["features"])
    runs = {"run": dict(zip(RELEASED["samples"], RELEASED["runs"], strict=True))}
    placed, expected = (
        project(load_model(tmp_path), table, CPU, runs),
        RELEASED["coordinates"][name],
    )
    np.testing.assert_allclose(placed.coordinates, expected, atol=0.01 * np.std(expected, 0)[0])
    assert 0.3 < np.median(placed.misfit) < 1.5


def test_a_model_of_format_1_keeps_its_record_and_can_be_fine_tuned():
    model = load_model(DATA / "format-1/marginal")
    assert model.record.left_out[0].ids == ["S01"] and len(model.record.sample_hashes) == 49
    table = table_of(RELEASED["counts"], RELEASED["samples"], RELEASED["features"])
    usual = np.array(RELEASED["features"]) == model.feature_ids[model.record.prevalence.argmax()]
    filtered = table_of(np.where(usual, 0, RELEASED["counts"]), None, RELEASED["features"])
    assert len(project(model, filtered, CPU).lacking) == 1
    tuned = fit_table(table, rank=2, inputs={"pretrained": model})
    assert disparity(np.array(RELEASED["coordinates"]["marginal"]), tuned.coordinates) < 0.02


def test_the_schema_is_the_documented_one(folder):
    page = (DATA.parents[1] / "docs/formats.md").read_text(encoding="utf-8")
    description = json.loads((folder / storage.DESCRIPTION).read_text())
    with np.load(folder / storage.ARRAYS) as arrays:
        keys = [*description, *description["settings"], *description["record"], *arrays]
    assert [key for key in keys if f"`{key}`" not in page] == []


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-30])]
)
def test_a_missing_or_truncated_file_is_refused(folder, name, harm):
    harm(folder / name)
    with pytest.raises(ModelError, match="damaged"):
        load_model(folder)


def test_an_edit_is_refused(folder):
    rewrite(folder, lambda description: description.update(typical_strangeness=2.0))
    with pytest.raises(ModelError, match="checksum"):
        load_model(folder)


@pytest.mark.parametrize(
    "key",
    ["format_version", "settings", "typical_strangeness", "covariates", "record", "feature_ids"],
)
def test_every_field_is_required(folder, key):
    rewrite(folder, lambda description: description.pop(key), sign=True)
    with pytest.raises(ModelError, match=f"lacks '{key}'"):
        load_model(folder)


def test_a_newer_version_asks_for_an_upgrade(folder):
    rewrite(folder, lambda description: description.update(format_version=3))
    with pytest.raises(ModelError, match="version 3.*Upgrade"):
        load_model(folder)


def test_pickled_arrays_are_never_loaded(folder):
    np.savez(folder / storage.ARRAYS, axes=np.array([{}], object))
    rewrite(folder, lambda description: None, sign=True)
    with pytest.raises(ModelError, match="allow_pickle=False"):
        load_model(folder)


@pytest.mark.parametrize(
    ("centre", "cause"), [(np.zeros(9), "shapes"), (np.full(3, np.nan), "finite")]
)
def test_unsound_arrays_are_refused(tmp_path, centre, cause):
    save_model(replace(fitted().model, centre=centre), tmp_path)
    with pytest.raises(ModelError, match=cause):
        load_model(tmp_path)
