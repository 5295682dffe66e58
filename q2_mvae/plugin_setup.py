"""Registration with QIIME 2."""

from pathlib import Path

from q2_types.feature_data import FeatureData
from q2_types.sample_data import SampleData
from qiime2.plugin import Citations, Plugin

from . import __version__
from .actions import (
    differential,
    explore,
    fit,
    integrate,
    reporting,
    simulate,
    trajectories,
    use,
    visualize,
)
from .actions import vocabulary as words
from .actions.registration import register
from .types import formats, semantic, transformers

citations = Citations.load(str(Path(__file__).with_name("citations.bib")))

plugin = Plugin(
    name="mvae",
    version=__version__,
    website="https://library.qiime2.org",
    package="q2_mvae",
    description=(
        "Multinomial variational autoencoders and CoDA-PCA. They show how samples and groups "
        "differ, in which taxa, over time and across tables, without rarefying or pseudocounts."
    ),
    short_description="Ordination of sparse counts that depth does not drive.",
    citations=[citations["simplex2021inferring"], citations["morton2021scalable"]],
)

plugin.register_formats(
    formats.MVAEModelDescriptionFormat,
    formats.MVAEModelArraysFormat,
    formats.MVAEModelTreeFormat,
    formats.MVAEModelDirFmt,
    formats.MVAEReportFileFormat,
    formats.MVAEReportDirFmt,
)
plugin.register_semantic_types(
    semantic.MVAEModel,
    semantic.MVAELoadings,
    semantic.MVAECoordinates,
    semantic.MVAEBalances,
    semantic.MVAEProportionality,
    semantic.MVAEAssociations,
    semantic.MVAEReport,
)
plugin.register_semantic_type_to_format(semantic.MVAEModel, formats.MVAEModelDirFmt)
plugin.register_semantic_type_to_format(semantic.MVAEReport, formats.MVAEReportDirFmt)
for transformer in transformers.MODEL_TRANSFORMERS:
    plugin.register_transformer(transformer)
for semantic_type, directory in [
    (FeatureData[semantic.MVAELoadings], formats.MVAELoadingsDirFmt),
    (SampleData[semantic.MVAECoordinates], formats.MVAECoordinatesDirFmt),
    (semantic.MVAEBalances, formats.MVAEBalancesDirFmt),
    (semantic.MVAEProportionality, formats.MVAEProportionalityDirFmt),
    (semantic.MVAEAssociations, formats.MVAEAssociationsDirFmt),
]:
    plugin.register_formats(directory.file.format, directory)
    plugin.register_semantic_type_to_format(semantic_type, directory)
    for transformer in transformers.table_transformers(directory.file.format):
        plugin.register_transformer(transformer)

PLACEMENT = ("coordinates", "ordination", "biplot")
FIT = ("model", "loadings", *PLACEMENT)

register(
    plugin.methods,
    fit.fit_vae,
    "Ordinate counts or proportions with a multinomial VAE",
    "Find the axes along which samples differ, and the features that drive them. It needs no "
    "rarefying: the fit measures what depth alone does to a sample's place, and undoes that.",
    FIT,
)
register(
    plugin.methods,
    fit.fit_coda_pca,
    "Ordinate proportions or counts with CoDA-PCA",
    "Find the axes along which compositions differ, by the methods of the CoDA-PCA paper. Each "
    "zero is replaced by half of its sample's smallest non-zero part, so on sparse tables depth "
    "reaches the axes: prefer `fit-vae` there.",
    FIT,
    [citations["avalos2018representation"]],
    n_components=words.FIXED_RANK,
)
register(
    plugin.methods,
    fit.fine_tune,
    "Adapt a pretrained model to a new study",
    "Continue from a model of a larger collection. The new study's features and covariate levels "
    "are taken in, and what the model knew is kept.",
    FIT,
    n_components=words.EXTENDED_RANK,
)
register(
    plugin.methods,
    use.project,
    "Place new samples on a model's axes",
    "Features are matched by ID, and a sample's place does not depend on the other samples. A low "
    "`known_share` or a `misfit` above 2 marks one that the model does not describe.",
    PLACEMENT,
)
register(
    plugin.methods,
    use.denoise,
    "Estimate each sample's composition",
    "Return the model's estimate of each sample's true proportions. It has no zeros, so "
    "log-ratios can be taken without a pseudocount.",
    ["denoised_table"],
)
register(
    plugin.methods,
    use.sample_distances,
    "Distances between samples",
    "Aitchison distances that match the plotted coordinates. To test whether groups differ, "
    "use `differential`.",
    ["distance_matrix"],
)
register(
    plugin.methods,
    use.proportionality,
    "Find features that move together",
    "Two features are proportional if their ratio barely varies between samples. Features too "
    "rare to judge count as far from all others.",
    ["distance_matrix", "pairs"],
    [citations["lovell2015proportionality"]],
    table=words.OBSERVED_TABLE,
    distance_matrix=words.FEATURE_DISTANCES,
)
register(
    plugin.methods,
    use.balances,
    "Express the axes as balances between clades",
    "Each node of the tree sets one clade against its sister. Return how that balance changes "
    "along each axis, with a tree whose node names match, as Empress needs.",
    ["balances", "tree"],
    [citations["egozcue2003isometric"]],
)
register(
    plugin.methods,
    simulate.simulate,
    "Simulate counts with a known truth",
    "Draw a table from a multinomial logistic-normal model, to try the plugin or to see what a "
    "study of a given size and depth can recover.",
    ["table", "phylogeny", "true_model"],
)
register(
    plugin.visualizers,
    visualize.summarize,
    "Report on a fit",
    "Say how many axes are real, which metadata columns they follow, whether depth does too, and "
    "which samples need a look. Plot the samples, and the taxa and clades that drive each axis.",
)
register(
    plugin.visualizers,
    visualize.evaluate,
    "Compare models on a table they were not fitted to",
    "Score how well each model predicts held-out reads, agrees with the observed proportionality, "
    "predicts a metadata column and, for a simulation, recovers the truth.",
)
register(
    plugin.pipelines,
    explore.explore,
    "Fit, report and plot in one step",
    "Run `fit-vae`, `proportionality`, `summarize` and `emperor biplot`. Start here.",
    [*FIT, "pairs", "summary", "emperor"],
)
register(
    plugin.pipelines,
    differential.differential,
    "Test whether groups differ, and in which taxa",
    "Test the whole community, each feature and, with a tree, each clade against a metadata "
    "column. Covariates, repeated samples and uneven depth are allowed for.",
    ["differentials", "report"],
    phylogeny=words.TREE_TO_TEST,
    metadata=words.STUDY_METADATA,
    covariates=words.HELD_CONSTANT,
)
register(
    plugin.pipelines,
    trajectories.trajectories,
    "Follow subjects over time",
    "Place each subject by its whole course, and test whether groups differ in level and in the "
    "shape of their course. Times may be irregular, and need not be shared.",
    ["subject_ordination", "subject_distances", "report"],
    metadata=words.STUDY_METADATA,
)
register(
    plugin.pipelines,
    integrate.integrate,
    "Put several tables on one map",
    "Find the axes that tables from the same samples share, those that are each table's own, and "
    "the features that go together across them. Every table has the same weight.",
    ["ordination", "associations", "report"],
    n_components=words.JOINT_RANK,
    metadata=words.COLOURS,
)
register(
    plugin.visualizers,
    reporting._show_report,
    "Show a pipeline's report",
    "The last step of the pipelines that return a report. You need not run it yourself.",
)
