"""A model as a folder of JSON, plain arrays and Newick. Reading one never runs code from it."""

import hashlib
import io
import json
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from .migrations import MIGRATIONS
from .model import Model
from .schema import FORMAT_VERSION, Stored, assemble, describe

DESCRIPTION, ARRAYS, TREE = "model.json", "arrays.npz", "tree.nwk"


class ModelError(ValueError):
    pass


def save_model(model: Model, folder: Path) -> None:
    description, arrays = describe(model)
    np.savez(folder / ARRAYS, **arrays)
    (folder / TREE).write_bytes(model.tree.newick(model.feature_ids).encode())
    description["checksum"] = _checksum(description, folder)
    (folder / DESCRIPTION).write_text(json.dumps(description, allow_nan=False), encoding="utf-8")


def save_new_model(model: Model, folder: Path) -> None:
    """The folder appears only when it is whole, and never replaces another."""
    require_new_folder(folder)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (whole := Path(scratch, "model")).mkdir()
        save_model(model, whole)
        whole.rename(folder)


def require_new_folder(folder: Path) -> None:
    if folder.exists() or not folder.parent.is_dir():
        raise ValueError(f"{folder} must be a new name in a folder that exists.")


def load_model(folder: Path) -> Model:
    if not folder.is_dir():
        raise ModelError(
            f"{folder} is not a folder. Give one that a model was saved or exported to."
        )
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        _require_known_version(description["format_version"])
        if description.pop("checksum") != _checksum(description, folder):
            raise ValueError("its checksum does not match its content")
        with np.load(io.BytesIO((folder / ARRAYS).read_bytes()), allow_pickle=False) as archive:
            stored = Stored(description, dict(archive))
        if not all(np.isfinite(array).all() for array in stored.arrays.values()):
            raise ValueError("it holds values that are not finite")
        for version in range(description["format_version"], FORMAT_VERSION):
            stored = MIGRATIONS[version](stored)
        model = assemble(stored)
        _require_consistent(model)
    except ModelError:
        raise
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelError(
            f"The model is damaged or was edited: {reason}. Use an intact copy, or fit it again."
        ) from error
    return model


def _require_known_version(version: object) -> None:
    if version not in (*MIGRATIONS, FORMAT_VERSION):
        raise ModelError(
            f"The model has format version {version!r}, and this q2-mvae reads versions "
            f"up to {FORMAT_VERSION}. Upgrade q2-mvae to open it."
        )


def _checksum(description: dict[str, Any], folder: Path) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in (ARRAYS, TREE):
        digest.update((folder / name).read_bytes())
    return digest.hexdigest()


def _require_consistent(model: Model) -> None:
    parameters, d, k = model.parameters, len(model.feature_ids), model.parameters.rank
    terms = sum(covariate.width for covariate in model.covariates)
    shapes = [
        (parameters.intercept.shape, (d,)),
        (parameters.axes.shape, (d, k)),
        (parameters.effects.shape, (d, terms)),
        (parameters.variances.shape, (d, 1 + k + terms)),
        (parameters.encoder[0].weight.shape[:1], (d,)),
        (parameters.encoder[-1].bias.shape, (k,)),
        (model.centre.shape, (k,)),
        (model.record.prevalence.shape, (d,)),
        (parameters.noise.shape, (d,)),
        (model.familiar.mean_shares.shape, (d,)),
        (model.familiar.mean_roots.shape, (d,)),
        (model.depth_effect.shifts.shape, (*model.depth_effect.knots.shape, k)),
        (model.depth_effect.log_scales.shape, model.depth_effect.knots.shape),
        (model.tree.splits.shape, (d - 1, 3)),
    ]
    if any(found != expected for found, expected in shapes):
        raise ValueError("the shapes of its arrays do not agree")
