"""The pipeline that tests which features differ."""

from typing import Any

import pandas as pd
import qiime2
from q2_types.feature_data import Differential, FeatureData
from q2_types.feature_table import BIOMV210Format
from q2_types.tree import NewickFormat

from q2_mvae.core.settings import ALL_CORES, AUTO, MIN_PREVALENCE, Settings

from .inputs import (
    entries_in,
    read_lineages,
    read_metadata,
    read_table,
    read_tree,
    taxonomy_notices,
    viewed,
)
from .outputs import nodes_frame
from .reporting import make_report
from .running import running, tell


def differential(
    ctx: Any,
    table: qiime2.Artifact,
    metadata: qiime2.Metadata,
    column: str,
    phylogeny: qiime2.Artifact | None = None,
    taxonomy: qiime2.Artifact | None = None,
    reference: str | None = None,
    covariates: list[str] | None = None,
    subject: str | None = None,
    independent: bool = False,
    trend: bool = False,
    min_prevalence: float = MIN_PREVALENCE,
    random_seed: int = Settings.random_seed,
    device: str = AUTO,
    n_threads: int = ALL_CORES,
) -> tuple:
    from q2_mvae.core.analysis.differential.analysis import find_differences
    from q2_mvae.core.analysis.differential.question import Question
    from q2_mvae.core.planning import Inputs
    from q2_mvae.progress import progress_bar
    from q2_mvae.report.differential.assemble import write_differential
    from q2_mvae.report.differential.results import Results
    from q2_mvae.report.differential.words import cautions

    question = Question(
        column, reference, tuple(covariates or ()), subject, min_prevalence, independent, trend
    )
    file, taxa = table.view(BIOMV210Format), viewed(taxonomy, pd.DataFrame)
    with (
        running(device, n_threads, entries_in(file)) as compute,
        progress_bar(Settings.kind) as progress,
    ):
        counts = read_table(file, metadata)
        read_lineages(taxa, counts.feature_ids)  # fail before the fit, not after it
        inputs = Inputs(counts, read_tree(viewed(phylogeny, NewickFormat)), read_metadata(metadata))
        found = find_differences(inputs, question, random_seed, compute, progress)

    model = found.placed.model
    lineages = read_lineages(taxa, model.feature_ids)
    notices = taxonomy_notices(taxa, model.feature_ids)
    nodes = nodes_frame(model, lineages) if model.record.has_phylogeny else pd.DataFrame()
    results = Results(found, lineages, nodes)
    tell([*found.unused, *found.placed.notices(), *cautions(results), *notices])
    return (
        ctx.make_artifact(FeatureData[Differential], results.differentials),
        make_report(ctx, lambda folder: write_differential(folder, results, notices)),
    )
