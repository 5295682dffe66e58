"""What the sections share: the models and table under comparison, and the form of a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from q2_mvae.core.data.covariates import Metadata
from q2_mvae.core.data.table import Table, with_features
from q2_mvae.core.engine.compute import Compute
from q2_mvae.core.model import Model
from q2_mvae.core.projection import Projection, project
from q2_mvae.core.settings import Settings
from q2_mvae.core.wording import counted, some
from q2_mvae.report.page import Finding, Section

from .choice import Choice


class Part(NamedTuple):
    section: Section
    findings: list[Finding]
    choices: Sequence[Choice] = ()


@dataclass(frozen=True)
class Contest:
    models: list[Model]
    truth: Model | None
    table: Table
    metadata: Metadata
    compute: Compute
    random_seed: int

    @cached_property
    def named(self) -> dict[str, Model]:
        """Models with the same description get whatever else tells them apart."""
        names = {}
        for number, model in enumerate(self.models, 1):
            alike = [
                _details(other) for other in self.models if _describe(other) == _describe(model)
            ]
            own = [text for text in _details(model) if not all(text in other for other in alike)]
            names[", ".join([f"{number}: {_describe(model)}", *own])] = model
        return names

    @cached_property
    def common(self) -> Table:
        """The table over the features that every model knows."""
        return with_features(self.table, common_features(self.models))

    @cached_property
    def trained_on(self) -> dict[str, list[str]]:
        """For each model that was fitted to some of the table's samples, their IDs."""
        ids = self.table.sample_ids
        return {name: seen for name, m in self.named.items() if (seen := m.trained_on(ids))}

    @property
    def ranks(self) -> list[int]:
        return sorted({model.parameters.rank for model in self.models})

    def project(self, model: Model, table: Table) -> Projection:
        return project(model, table, self.compute, self.metadata)


def common_features(models: list[Model]) -> np.ndarray:
    return reduce(np.intersect1d, (model.feature_ids for model in models))


def left_out(section: str, sample_ids: np.ndarray, reason: str) -> list[Finding]:
    if not len(sample_ids):
        return []
    headline = f"{section} leaves out {counted(len(sample_ids), 'sample')}: {some(sample_ids)}."
    return [Finding(headline, reason, needs_attention=True)]


def score_section(
    title: str, text: str, scores: dict[str, dict[str, float]], file: str, *figures: dict[str, Any]
) -> Section:
    frame = pd.DataFrame([{"model": name, **row} for name, row in scores.items()])
    return Section(title, text, frame, [*figures], downloads={file: frame})


def _describe(model: Model) -> str:
    settings = model.settings
    return (
        settings.kind
        + " (the default)" * (settings.kind == Settings.kind)
        + f", rank {model.parameters.rank}"
        + f", encoder depth {settings.encoder_depth}" * (settings.encoder_depth > 1)
        + f", adjusted for {' and '.join(settings.covariates)}" * bool(settings.covariates)
    )


def _details(model: Model) -> list[str]:
    return [
        counted(len(model.record.sample_hashes), "sample"),
        counted(len(model.feature_ids), "feature"),
        f"seed {model.settings.random_seed}",
        "converged" if model.record.converged else "not converged",
    ]
