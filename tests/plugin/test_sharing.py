"""What each form of a model gives away, against the table in docs/sharing.md."""

import io
import json
import zipfile
from pathlib import Path

import artifacts as make
import numpy as np
import pandas as pd
import pytest
import qiime2
from manual import code, run_commands

from q2_mvae.core.model import Model, hash_id

SAMPLES = [f"patient-{n:03}" for n in range(60)]
CLINICS = ["Northfield", "Southbank"] * 30
SECRETS = {
    "IDs": SAMPLES,
    "hashes": [hash_id(name) for name in SAMPLES],
    "levels": CLINICS,
    "unused column": ["diagnosis", "ulcerative"],
    "earlier step": ["postcode", "Larkhill"],
}


def contents(name, data):
    """Every name and byte of a file, with the archives inside it unpacked."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return name.encode() + data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return b"".join(contents(member, archive.read(member)) for member in archive.namelist())


def found_in(path, secrets=SECRETS):
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    data = b"".join(contents(file.name, file.read_bytes()) for file in files)
    encodings = "utf-8", "utf-32-le"  # numpy stores text as the second
    return {
        kind
        for kind, words in secrets.items()
        if any(word.encode(encoding) in data for word in words for encoding in encodings)
    }


def metadata(clinics=CLINICS):
    return make.metadata(SAMPLES, clinic=clinics, age=range(20, 80), diagnosis="ulcerative")


@pytest.fixture(scope="module")
def table():
    """With metadata in its own history, and a sample that the fit leaves out."""
    counts = make.counts()
    counts[0] = 0
    keep = make.actions_of("feature-table")["filter_samples"]
    addresses = make.metadata(SAMPLES, postcode="Larkhill")
    return keep(make.table(counts, SAMPLES), metadata=addresses).filtered_table


@pytest.fixture(scope="module")
def model(table):
    return make.run("explore", table, metadata(), covariates=["clinic", "age"]).model


def share(model, folder, monkeypatch):
    model.save(str(folder / "model.qza"))
    monkeypatch.chdir(folder)
    exec(code("sharing.md", "python"), {})
    return folder / "shared-model.qza"


def test_the_shared_copy_holds_none_of_what_the_original_does(model, tmp_path, monkeypatch):
    shared = share(model, tmp_path, monkeypatch)
    assert found_in(tmp_path / "model.qza") == set(SECRETS)
    assert found_in(shared) == set()


def test_a_fit_without_metadata_still_holds_its_tables_history(table, tmp_path):
    make.run("fit_vae", table).model.save(str(tmp_path / "model.qza"))
    assert found_in(tmp_path / "model.qza") == {"IDs", "hashes", "earlier step"}


def test_exporting_drops_only_the_history(model, tmp_path):
    model.save(str(tmp_path / "model.qza"))
    run_commands(code("sharing.md", "bash"), tmp_path)
    for form in ["exported", "imported-model.qza"]:
        assert found_in(tmp_path / form) == {"hashes", "levels"}


def test_the_shared_copy_places_samples_and_learns_as_the_original_does(
    model, table, tmp_path, monkeypatch
):
    shared = qiime2.Artifact.load(str(share(model, tmp_path, monkeypatch)))
    numbered = metadata(["level-1", "level-2"] * 30)
    for action in ["project", "fine_tune"]:
        ours = make.run(action, model, table, metadata=metadata()).coordinates
        theirs = make.run(action, shared, table, metadata=numbered).coordinates
        pd.testing.assert_frame_equal(ours.view(pd.DataFrame), theirs.view(pd.DataFrame))


def test_a_format_1_model_loses_the_samples_that_it_left_out(tmp_path, monkeypatch):
    folder = Path(__file__).parents[1] / "data/format-1/marginal-covariates"
    record = json.loads((folder / "model.json").read_bytes())["record"]
    # In quotes, since so short an ID may turn up by chance among the arrays' bytes.
    secrets = {"IDs": ['"S01"'], "hashes": record["sample_hashes"]}
    old = qiime2.Artifact.import_data("MVAEModel", str(folder))
    shared = share(old, tmp_path, monkeypatch)
    assert found_in(folder, secrets) == found_in(tmp_path / "model.qza", secrets) == set(secrets)
    assert found_in(shared, secrets) == set()
    models = [artifact.view(Model) for artifact in (old, qiime2.Artifact.load(str(shared)))]
    assert np.array_equal(*(each.parameters.loadings for each in models))
