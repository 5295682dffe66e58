"""The type and help text of every input, parameter and output, each declared once by name."""

from typing import Any, NamedTuple

from q2_types.distance_matrix import DistanceMatrix
from q2_types.feature_data import Differential, FeatureData, Taxonomy
from q2_types.feature_table import FeatureTable, Frequency, RelativeFrequency
from q2_types.ordination import PCoAResults
from q2_types.sample_data import SampleData
from q2_types.tree import Phylogeny, Rooted
from qiime2.plugin import (
    Bool,
    Choices,
    Float,
    Int,
    List,
    Metadata,
    Properties,
    Range,
    Str,
    TypeMap,
    Visualization,
)

from q2_mvae.core import settings
from q2_mvae.types.semantic import (
    MVAEAssociations,
    MVAEBalances,
    MVAECoordinates,
    MVAELoadings,
    MVAEModel,
    MVAEProportionality,
    MVAEReport,
)


class Term(NamedTuple):
    type: Any
    help: str


def _at_least(least: int) -> Any:
    return Int % Range(least, None)


def _between(least: int, most: int) -> Any:
    return Int % Range(least, most, inclusive_end=True)


def _term(option: settings.Option) -> Term:
    if option.least is None:
        return Term(Str % Choices(option.words), option.help)
    numbers = _between(option.least, option.most) if option.most else _at_least(option.least)
    return Term(numbers | Str % Choices(option.words) if option.words else numbers, option.help)


FIXED_RANK = _term(settings.FIXED_RANK)
EXTENDED_RANK = Term(
    FIXED_RANK.type,
    "The number of axes, no fewer than the model has. If left out, a marginal model gains the "
    "axes that the new study supports, and any other keeps its own.",
)
OBSERVED_TABLE = Term(
    FeatureTable[Frequency | RelativeFrequency],
    "The samples in which to measure each pair. Without them, the model alone is used, which "
    "cannot see what two features share beyond the axes.",
)
FEATURE_DISTANCES = Term(
    DistanceMatrix, "Distances between features. Those that move together are close."
)

JOINT_RANK = Term(
    _term(settings.OPTIONS["n_components"]).type,
    "The number of axes. `auto` keeps all that stand out from noise, shared or a table's own.",
)
COLOURS = Term(Metadata, "Sample metadata, to colour the map by and to name the subjects.")
STUDY_METADATA = Term(Metadata, "Sample metadata, with the columns that are named here.")
TREE_TO_TEST = Term(Phylogeny[Rooted], "A tree of the features, so that clades are tested too.")
HELD_CONSTANT = Term(List[Str], "Metadata columns to hold constant, such as age or batch.")

_AS_COUNTS, _DENOISED = TypeMap(
    {
        Bool % Choices(False): FeatureTable[RelativeFrequency],
        Bool % Choices(True): FeatureTable[Frequency],
    }
)

INPUTS = {
    "table": Term(
        FeatureTable[Frequency | RelativeFrequency],
        "Counts, or else proportions. Do not rarefy them, take logs or add a pseudocount.",
    ),
    "tables": Term(
        List[FeatureTable[Frequency | RelativeFrequency]],
        "Two or more tables of counts, proportions or intensities, with the same sample IDs.",
    ),
    "phylogeny": Term(
        Phylogeny[Rooted],
        "A tree of the features. It lets `balances` name each axis by clades, and does not change "
        "the ordination. Features that it lacks are kept.",
    ),
    "model": Term(MVAEModel, "A fitted model."),
    "pretrained_model": Term(MVAEModel, "The model to continue from."),
    "models": Term(List[MVAEModel], "The models to compare."),
    "true_model": Term(MVAEModel, "The truth behind a table from `simulate`."),
    "coordinates": Term(SampleData[MVAECoordinates], "Coordinates from a fit or from `project`."),
    "pairs": Term(
        MVAEProportionality,
        "Pairs from `proportionality`. Without them, the model's own are shown.",
    ),
    "taxonomy": Term(FeatureData[Taxonomy], "Taxa by which to name features and clades."),
    "page": Term(MVAEReport, "A report's files."),
}

PARAMETERS = {
    **{name: _term(option) for name, option in settings.OPTIONS.items()},
    "metadata": Term(Metadata, "Sample metadata. It must hold any covariates of the model."),
    "covariates": Term(List[Str], settings.COVARIATES_HELP),
    "refine": Term(
        Bool,
        "Fit each sample to the axes. If off, the encoder's first guess is returned, which is "
        "rougher. The analytic objective and the autoencoders have only their encoder.",
    ),
    "residuals": Term(
        Bool,
        "Keep what a sample's reads show beyond the axes. If off, only the axes and covariates "
        "are used, which is smoother.",
    ),
    "remove": Term(
        List[Str], "Covariates of the model, such as a batch, whose effects are taken out."
    ),
    "as_counts": Term(
        _AS_COUNTS,
        "Give expected counts at each sample's own depth, for actions that take no proportions.",
    ),
    "max_features": Term(
        _at_least(2), "How many of the best-determined features the distance matrix holds."
    ),
    "n_neighbors": Term(
        _at_least(1), "A pair is listed if each feature is among this many nearest of the other."
    ),
    "subject": Term(
        Str,
        "A metadata column that says which samples come from one person, animal or site, so that "
        "they are not counted as independent.",
    ),
    "column": Term(Str, "The metadata column to test: groups, or numbers."),
    "reference": Term(
        Str, "The level that the others are compared with. If left out, it is the first in order."
    ),
    "independent": Term(
        Bool, "The samples are independent, though a metadata column looks like a subject."
    ),
    "trend": Term(
        Bool, "A column that holds just 0, 1, 2… or 1, 2, 3… is an amount, and not numbered groups."
    ),
    "min_prevalence": Term(
        Float % Range(0, 1, inclusive_end=True),
        "A feature or a clade is tested if this share of the samples hold it.",
    ),
    "time": Term(Str, "The metadata column of times: numbers, or ISO dates such as 2024-01-31."),
    "group": Term(Str, "A metadata column of groups to compare. A subject belongs to one."),
    "names": Term(List[Str], "A name for each table, in their order."),
    "label": Term(Str, "A metadata column to predict from each model's coordinates."),
    "host": Term(
        Str, "A metadata column of subjects or cages, whose samples must stay in one fold."
    ),
    "n_samples": Term(_at_least(2), "The number of samples."),
    "n_features": Term(_at_least(2), "The number of features."),
    "rank": Term(_at_least(1), "The number of true axes."),
    "depth": Term(_between(1, 10**9), "The median number of reads in a sample."),
    "skew": Term(
        Bool,
        "Make abundances and depths very uneven, as in real studies. If off, they are even, as in "
        "the VAE paper's simulations.",
    ),
}

OUTPUTS = {
    "model": Term(MVAEModel, "The fitted model. It holds no counts."),
    "loadings": Term(FeatureData[MVAELoadings], "How each feature changes along each axis."),
    "coordinates": Term(
        SampleData[MVAECoordinates], "Each sample's place on the axes, and how well it fits."
    ),
    "ordination": Term(PCoAResults, "The coordinates, for `emperor plot`."),
    "biplot": Term(
        PCoAResults % Properties("biplot"), "The coordinates and loadings, for `emperor biplot`."
    ),
    "denoised_table": Term(_DENOISED, "Proportions, or expected counts, with no zeros."),
    "distance_matrix": Term(DistanceMatrix, "Aitchison distances between the samples' fits."),
    "pairs": Term(MVAEProportionality, "Features that move together, closest pairs first."),
    "balances": Term(MVAEBalances, "How the balance at each tree node changes along each axis."),
    "tree": Term(Phylogeny[Rooted], "The model's binary tree, with the nodes' names."),
    "table": Term(FeatureTable[Frequency], "The simulated counts."),
    "phylogeny": Term(Phylogeny[Rooted], "A random tree of the features."),
    "true_model": Term(MVAEModel, "The model that the counts were drawn from."),
    "summary": Term(Visualization, "A report on the fit."),
    "differentials": Term(
        FeatureData[Differential],
        "Each feature's change in natural log, relative to the typical feature, with its standard "
        "error, p and q.",
    ),
    "report": Term(Visualization, "The answer, with plots and tables to download."),
    "subject_ordination": Term(PCoAResults, "A point for each subject, for `emperor plot`."),
    "subject_distances": Term(DistanceMatrix, "Distances between the subjects' whole courses."),
    "associations": Term(MVAEAssociations, "Features that go together across tables, best first."),
    "emperor": Term(Visualization, "An Emperor biplot."),
}
