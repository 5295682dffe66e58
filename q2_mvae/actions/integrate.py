"""The pipeline that puts several tables on one map."""

from typing import Any

import numpy as np
import pandas as pd
import qiime2
from q2_types.feature_table import BIOMV210Format
from q2_types.ordination import PCoAResults

from q2_mvae.core.data.taxonomy import lineages_in_ids
from q2_mvae.core.settings import ALL_CORES, AUTO, Settings
from q2_mvae.core.wording import counted, some
from q2_mvae.types.semantic import MVAEAssociations

from .inputs import (
    entries_in,
    read_lineages,
    read_metadata,
    read_table,
    require_column,
    require_described,
    viewed,
)
from .outputs import ordination_file
from .reporting import make_report
from .running import running, tell


def integrate(
    ctx: Any,
    tables: list[qiime2.Artifact],
    taxonomy: qiime2.Artifact | None = None,
    names: list[str] | None = None,
    metadata: qiime2.Metadata | None = None,
    subject: str | None = None,
    n_components: int | str = AUTO,
    random_seed: int = Settings.random_seed,
    device: str = AUTO,
    n_threads: int = ALL_CORES,
) -> tuple:
    from q2_mvae.core.analysis.integration.analysis import integrate_tables
    from q2_mvae.report.integration.assemble import write_integration
    from q2_mvae.report.integration.results import Results

    names = names or [f"table {number + 1}" for number in range(len(tables))]
    if not len(tables) == len(names) == len({name.strip() for name in names} - {""}):
        raise ValueError(
            f"The names {some(names)} do not match {counted(len(tables), 'table')}. Give each "
            "table a different name, in their order."
        )
    require_column(subject, metadata)
    subjects = read_metadata(metadata)[subject] if subject else None
    files, taxa = [table.view(BIOMV210Format) for table in tables], viewed(taxonomy, pd.DataFrame)
    with running(device, n_threads, max(map(entries_in, files))) as compute:
        counts = [*map(read_table, files)]
        require_described(np.concatenate([table.sample_ids for table in counts]), metadata)
        lineages = _lineages_by_table(taxa, [table.feature_ids for table in counts])
        named = dict(zip(names, counts, strict=True))
        found = integrate_tables(named, n_components, random_seed, compute, subjects)
    tell(found.notices())

    results = Results(found, lineages, subject)
    columns = None if metadata is None else metadata.to_dataframe()
    places, index = found.places, results.coordinates.index
    return (
        ctx.make_artifact(
            PCoAResults, ordination_file(places, index, places.var(0), results.shares)
        ),
        ctx.make_artifact(MVAEAssociations, results.associations),
        make_report(ctx, lambda folder: write_integration(folder, results, columns)),
    )


def _lineages_by_table(taxonomy: pd.DataFrame | None, all_ids: list[np.ndarray]) -> list[pd.Series]:
    """An ID may be a taxon in one table and a compound in another.

    So it is named in one only: that which matches the taxonomy best, or the first of those.
    """
    lineages = [pd.Series(lineages_in_ids(list(ids)) or "", ids) for ids in all_ids]
    if taxonomy is None:
        return lineages
    read_lineages(taxonomy, np.concatenate(all_ids))  # it must name some
    taxa = taxonomy["Taxon"]
    overlaps = [len(taxa.index.intersection(ids)) / len(taxa.index.union(ids)) for ids in all_ids]
    for table in np.argsort(-np.array(overlaps), kind="stable"):
        lineages[table].update(taxa)
        taxa = taxa.drop(all_ids[table], errors="ignore")
    return lineages
