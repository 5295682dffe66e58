"""The studies, the simulations, and the way results get into the docs."""

import argparse
import re
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from q2_mvae.biom_file import read_biom
from q2_mvae.core.data.table import index_of, select
from q2_mvae.core.engine.compute import open_compute
from q2_mvae.core.fitting import fit
from q2_mvae.core.planning import Inputs
from q2_mvae.core.settings import DEVICES, Scenario, Settings
from q2_mvae.core.simulation import simulate

DOCS = Path(__file__).parents[1] / "docs"
VALIDATION = "validation.md"
SCENARIOS = {  # samples, features, rank, depth, skew
    "paper-dense": (1000, 100, 10, 1_000_000, False),
    "paper-sparse": (1000, 200, 10, 100, False),
    "paper-large": (10_000, 5000, 128, 1000, False),
    "skewed-deep": (1000, 2000, 10, 10_000, True),
    "skewed-shallow": (1000, 2000, 10, 1000, True),
    "skewed-compendium": (11_000, 8800, 128, 10_000, True),
}
LABELS = {  # the column to predict, and the one that keeps a host's samples in one fold
    "hcc": ("phenotype", None),
    "ihh": ("exposure_type", "mouse"),
    "ecam": ("host_subject_id", None),
    "ibd-2538": ("ibd", "host_subject_id"),
    "88-soils": ("env_biome", None),
    "keyboard": ("host_subject_id", None),
    "sponges": ("health_status", None),
    "moving-pictures": ("body-site", None),
    "atlas1006": ("nationality", "subject"),
    "crohns-ileum": ("group", None),
    "crc-kostic": ("group", "subject"),
    "obesity-twins": ("group", "subject"),
    "gingival-large": ("site", None),
    "farmm": ("diet", "subject"),
    "shao-infants": ("delivery", "subject"),
    "dietswap": ("nationality", "subject"),
    "infant-diet": ("diet", "subject"),
    "gastrectomy": ("group", None),
    "jacobs-ibd": ("group", "family"),
    "urbanization": ("village", "house"),
    "momspi": ("sample_body_site", "subject_id"),
}


def main(description, sections):
    """Run the sections asked for. Each takes the data folder and a `Compute`."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the public studies; see docs/validation.md")
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("--device", choices=DEVICES, default="cpu")
    parser.add_argument("--n-threads", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.only:
        with open_compute(options.device, options.n_threads) as compute:
            by_name[name](options.data, compute)


def simulated(name, seed=0):
    """The truth, with its table cut to the features that two samples hold."""
    truth = simulate(Scenario(*SCENARIOS[name], seed))
    return truth._replace(table=select(truth.table, Settings())[0])


def true_loadings(truth, feature_ids):
    return truth.model.parameters.loadings[index_of(feature_ids, truth.model.feature_ids)]


def study(data, name):
    table = read_biom(data / name / "table.biom")
    metadata = pd.read_csv(data / name / "metadata.tsv", sep="\t", dtype=str, keep_default_na=False)
    return table, metadata.set_index(metadata.columns[0]).reindex(table.sample_ids, fill_value="")


def labelled(data, name):
    """A study's labelled samples with 500 reads, and the features that two of them hold."""
    table, metadata = study(data, name)
    table = table.take(np.flatnonzero(metadata[LABELS[name][0]] != ""))
    table = select(table, Settings(min_sample_reads=500))[0]
    return table, metadata.loc[table.sample_ids]


def as_artifacts(table, **columns):
    """For timing an action as users call it."""
    import biom
    import qiime2

    counts = biom.Table(table.counts.T, table.feature_ids, table.sample_ids)
    frame = pd.DataFrame({"row": 0, **columns}, pd.Index(table.sample_ids, name="id"))
    return qiime2.Artifact.import_data("FeatureTable[Frequency]", counts), qiime2.Metadata(frame)


def fit_model(table, compute, kind="marginal", rank=10, pretrained=None, **settings):
    settings = Settings(kind, rank, **{"min_feature_prevalence": 1} | settings)
    return fit(Inputs(table, pretrained=pretrained), settings, compute)


@contextmanager
def torch_threads(count):
    """For other methods, which rely on the threads that `open_compute` turns off."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def timed(work, *arguments, **keywords):
    start = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - start


def _cells(rows):
    def cell(value):
        return value if isinstance(value, str) else "" if pd.isna(value) else f"{value:.3f}"

    frame = pd.DataFrame(rows)
    return [[*map(cell, line)] for line in [frame.columns, *frame.itertuples(index=False)]]


def publish_grid(name, rows):
    """Print a table that is too long to read on a page, and write it to docs/results."""
    text = "".join("\t".join(line) + "\n" for line in _cells(rows))
    print(f"\n{name}\n{text}", flush=True)
    (DOCS / "results" / f"{name}.tsv").write_text(text)


def publish(page, name, rows):
    """Print a table, and put it between the page's <!-- name --> and <!-- /name --> marks."""
    header, *lines = _cells(rows)
    lines = [header, ["---"] * len(header), *lines]
    table = "\n".join("| " + " | ".join(line) + " |" for line in lines)
    print(f"\n{name}\n{table}", flush=True)
    marks = rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)"
    text = (DOCS / page).read_text()
    text, found = re.subn(marks, lambda m: f"{m[1]}\n{table}\n\n{m[2]}", text, flags=re.DOTALL)
    if not found:
        raise LookupError(f"docs/{page} has no marks for {name}")
    (DOCS / page).write_text(text)
