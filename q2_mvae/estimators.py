"""The fits as scikit-learn transformers. They need no QIIME 2, and share the actions' path."""

import math
import os
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from inspect import cleandoc, signature
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .core.data.table import Table, index_of
from .core.engine.compute import Compute, open_compute
from .core.fitting import fit
from .core.methods import CODA_METHODS
from .core.methods.coda import CODA_RANK
from .core.model import Model
from .core.planning import Inputs
from .core.projection import Projection, project
from .core.settings import (
    ALL_CORES,
    AUTO,
    COVARIATES_HELP,
    FIXED_RANK,
    OPTIONS,
    Option,
    Settings,
    require_valid,
)
from .core.storage import load_model, save_new_model
from .core.wording import some
from .python_tables import Given, positional_names, read_given, read_metadata

Self = TypeVar("Self", bound="_Ordination")


class _Ordination(TransformerMixin, BaseEstimator):
    """
    Attributes
    ----------
    loadings_ : DataFrame
        For each feature that was kept, the change in its centred log-ratio along each axis.
    explained_variance_ratio_ : ndarray
        Each axis's share of the variance. The rest is residual, so they sum to less than 1.
    n_components_ : int
    converged_ : bool
    n_iter_ : int
        The number of epochs.
    loss_curve_ : list of float
    model_ : q2_mvae.core.model.Model
        What an `MVAEModel` artifact holds.
    """

    _method_parameter: ClassVar[str]
    _options: ClassVar[dict[str, Option]] = OPTIONS
    device: str
    n_threads: int

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Complete the docstring with the help that the actions show."""
        super().__init_subclass__(**keywords)
        helps = {name: item.help for name, item in cls._options.items()}
        helps["covariates"] = COVARIATES_HELP
        entries = [
            f"{name} : default={item.default!r}\n"
            + textwrap.indent(textwrap.fill(helps[name]), "    ")
            for name, item in signature(cls.__init__).parameters.items()
            if name in helps
        ]
        parameters = "\n".join(["Parameters\n----------", *entries])
        cls.__doc__ = "\n\n".join(
            [cleandoc(cls.__doc__ or ""), parameters, cleandoc(_Ordination.__doc__ or "")]
        )

    def fit(self: Self, X: Any, y: Any = None, metadata: pd.DataFrame | None = None) -> Self:
        """`X` is samples x features, or a `biom.Table`. `metadata` holds any covariates."""
        self._fit(read_given(X), metadata)
        return self

    def fit_transform(self, X: Any, y: Any = None, metadata: pd.DataFrame | None = None) -> Any:
        """As `fit` and then `transform`, without placing the samples twice."""
        given = read_given(X)
        return _in_given_order(self._fit(given, metadata), given)

    def transform(self, X: Any, metadata: pd.DataFrame | None = None) -> Any:
        """Each sample's coordinates, which do not depend on the other samples.

        Named features are matched by name. A sample that holds none of them is put at the centre.
        """
        check_is_fitted(self)
        given = self._with_training_names(read_given(X))
        columns = index_of(self.model_.feature_ids, given.table.feature_ids, missing="skip")
        if len(columns) and not given.table.prevalence[columns].any():
            _warn([f"The samples {some(given.table.sample_ids)} hold no feature of the model."])
            return np.zeros((len(given.labels), self.n_components_), np.float32)
        with self._computing(given.table) as compute:
            placed = project(self.model_, given.table, compute, read_metadata(metadata, given))
        _warn(placed.notices())
        return _in_given_order(placed, given)

    @contextmanager
    def _computing(self, table: Table) -> Iterator[Compute]:
        entries = math.prod(table.counts.shape)
        with open_compute(self.device, self.n_threads, entries=entries) as compute:
            _warn(list(compute.notices))
            yield compute

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.model_.axis_names, object)

    def save(self, folder: str | os.PathLike) -> None:
        """Write a new folder, which `qiime tools import --type MVAEModel` takes."""
        check_is_fitted(self)
        save_new_model(self.model_, Path(folder))

    @classmethod
    def load(cls: type[Self], folder: str | os.PathLike) -> Self:
        """Read a folder from `save`, or from `qiime tools export` of a model."""
        model = load_model(Path(folder))
        settings = vars(model.settings) | {cls._method_parameter: model.settings.kind}
        if not OPTIONS[cls._method_parameter].allows(model.settings.kind):
            other = next(kind for kind in _Ordination.__subclasses__() if kind is not cls)
            raise ValueError(f"This is a {model.settings.kind} model. Use {other.__name__}.load.")
        if not cls._options["n_components"].allows(model.settings.n_components):
            settings["n_components"] = model.parameters.rank
        estimator = cls(**{key: settings[key] for key in cls().get_params() if key in settings})
        estimator._take(model)
        known = set(model.known_feature_ids)
        if known == set(positional_names(len(known))):
            estimator.n_features_in_ = len(known)
        return estimator

    def _fit(self, given: Given, metadata: pd.DataFrame | None) -> Projection:
        arguments = self.get_params()
        for name in arguments.keys() & self._options.keys():
            require_valid(name, arguments[name], self._options[name])
        settings = Settings.among(arguments, kind=arguments[self._method_parameter])
        with self._computing(given.table) as compute:
            inputs = Inputs(given.table, metadata=read_metadata(metadata, given))
            fitted = fit(inputs, settings, compute)
        self._take(fitted.model)
        self.n_features_in_ = len(given.table.feature_ids)
        self.__dict__.pop("feature_names_in_", None)
        if given.has_feature_names:
            self.feature_names_in_ = given.table.feature_ids
        if problem := fitted.model.convergence_problem:
            warnings.warn(problem, ConvergenceWarning, stacklevel=3)
        _warn([text for text in fitted.model.notices() + fitted.notices() if text != problem])
        return fitted

    def _take(self, model: Model) -> None:
        self.model_ = model
        self.loadings_ = pd.DataFrame(
            model.parameters.loadings, model.feature_ids, model.axis_names
        )
        self.explained_variance_ratio_ = model.proportion_explained
        self.n_components_ = model.parameters.rank
        self.converged_ = model.record.converged
        self.loss_curve_ = model.record.trace
        self.n_iter_ = len(model.record.trace)

    def _with_training_names(self, given: Given) -> Given:
        """Columns with no names are those of the training table, in its order."""
        if given.has_feature_names:
            return given
        if not hasattr(self, "n_features_in_"):
            raise ValueError(
                f"The model knows its features by name ({some(self.model_.feature_ids)}), and X "
                "has none. Give a DataFrame or a biom.Table."
            )
        if (width := len(given.table.feature_ids)) != self.n_features_in_:
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Give the same columns, or name them."
            )
        names = getattr(self, "feature_names_in_", given.table.feature_ids)
        return given._replace(table=replace(given.table, feature_ids=names))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _more_tags(self) -> dict[str, Any]:
        """The same, for scikit-learn before 1.6."""
        return {"requires_positive_X": True, "preserves_dtype": [np.float32]}


class MultinomialVAE(_Ordination):
    """Ordinate counts with a multinomial VAE, as `qiime mvae fit-vae` does.

    >>> counts = np.random.default_rng(0).poisson(20, (30, 50))
    >>> MultinomialVAE(n_components=2).fit_transform(counts).shape
    (30, 2)
    """

    _method_parameter = "objective"

    def __init__(
        self,
        n_components: int | str = Settings.n_components,
        *,
        objective: str = Settings.kind,
        encoder_depth: int = Settings.encoder_depth,
        covariates: Sequence[str] | None = None,
        min_sample_reads: int = Settings.min_sample_reads,
        min_feature_prevalence: int = Settings.min_feature_prevalence,
        max_epochs: int = Settings.max_epochs,
        random_seed: int = Settings.random_seed,
        device: str = AUTO,
        n_threads: int = ALL_CORES,
    ) -> None:
        self.n_components = n_components
        self.objective = objective
        self.encoder_depth = encoder_depth
        self.covariates = covariates
        self.min_sample_reads = min_sample_reads
        self.min_feature_prevalence = min_feature_prevalence
        self.max_epochs = max_epochs
        self.random_seed = random_seed
        self.device = device
        self.n_threads = n_threads


class CoDAPCA(_Ordination):
    """Ordinate compositions with CoDA-PCA, as `qiime mvae fit-coda-pca` does.

    >>> shares = np.random.default_rng(0).dirichlet(np.ones(50), 30)
    >>> CoDAPCA().fit_transform(shares).shape
    (30, 3)
    """

    _method_parameter = "method"
    _options = OPTIONS | {"n_components": FIXED_RANK}

    def __init__(
        self,
        n_components: int = CODA_RANK,
        *,
        method: str = CODA_METHODS[0],
        min_sample_reads: int = Settings.min_sample_reads,
        min_feature_prevalence: int = Settings.min_feature_prevalence,
        max_epochs: int = Settings.max_epochs,
        random_seed: int = Settings.random_seed,
        device: str = AUTO,
        n_threads: int = ALL_CORES,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.min_sample_reads = min_sample_reads
        self.min_feature_prevalence = min_feature_prevalence
        self.max_epochs = max_epochs
        self.random_seed = random_seed
        self.device = device
        self.n_threads = n_threads


def _in_given_order(placed: Projection, given: Given) -> np.ndarray:
    """In float32, as they were computed. Samples that were left out stay at the centre."""
    coordinates = np.zeros((len(given.labels), placed.model.parameters.rank), np.float32)
    coordinates[index_of(placed.table.sample_ids, given.table.sample_ids)] = placed.coordinates
    return coordinates


def _warn(notices: list[str]) -> None:
    for notice in notices:
        warnings.warn(notice, UserWarning, stacklevel=4)
