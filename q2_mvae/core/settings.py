"""What a fit can be asked for: each setting's default, range and help text, declared once."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, NamedTuple

from .methods import CODA_METHODS, METHODS, OBJECTIVES
from .methods.marginal import MAX_AUTO_RANK
from .methods.method import Method
from .methods.vae import RANK_WITHOUT_EVIDENCE

AUTO = "auto"
DEVICES = (AUTO, "cpu", "cuda")
ALL_CORES = 0
N_NEIGHBORS = 10
MIN_PREVALENCE = 0.1


class Option(NamedTuple):
    """A whole number from `least` to `most`, or one of the `words`."""

    help: str
    least: int | None = None  # None: no number will do
    most: int | None = None
    words: tuple[str, ...] = ()

    def allows(self, value: Any) -> bool:
        if isinstance(value, str):
            return value in self.words
        if self.least is None or isinstance(value, bool) or not isinstance(value, Integral):
            return False
        return self.least <= int(value) <= (self.most or int(value))

    def __str__(self) -> str:
        numbers = f"a whole number from {self.least} " + (f"to {self.most}" if self.most else "up")
        return " or ".join([numbers] * (self.least is not None) + [*map(repr, self.words)])


FIXED_RANK = Option("The number of axes.", 1)
COVARIATES_HELP = (
    "Metadata columns, such as batch or subject, whose effects are taken out. The axes then show "
    "what is left."
)
OPTIONS = {
    "n_components": Option(
        f"{FIXED_RANK.help} `auto` keeps those that stand out from noise, up to {MAX_AUTO_RANK}. "
        "The analytic and stochastic objectives cannot tell, and take it to mean "
        f"{RANK_WITHOUT_EVIDENCE}.",
        FIXED_RANK.least,
        words=(AUTO,),
    ),
    "objective": Option(
        "How to train the model. `marginal` is the fastest, and the best for ordination. "
        "`stochastic` predicts abundant features best. `analytic` behaves much like PCA with a "
        "pseudocount. The last two are the original paper's.",
        words=OBJECTIVES,
    ),
    "method": Option(
        "`coda-pca` fits abundant parts most closely, and `scoda-pca` is a milder form of it. "
        "`clr-pca` is ordinary PCA of centred log-ratios. `coda-ae` and `clr-ae` are autoencoders, "
        "which can follow curved structure.",
        words=CODA_METHODS,
    ),
    "encoder_depth": Option(
        "Layers in the network that maps a sample to the axes; 1 is linear. With the marginal "
        "objective it matters only to `project` with refine off.",
        1,
        10,
    ),
    "min_sample_reads": Option(
        "Samples with fewer reads are left out. Ignored for proportions.", 0
    ),
    "min_feature_prevalence": Option("Features in fewer samples are left out.", 1),
    "max_epochs": Option(
        "The most passes over the table. A fit stops sooner, once it has converged.", 1
    ),
    "random_seed": Option("The same seed gives the same result on the same device.", 0),
    "device": Option(
        "Where to compute. `auto` takes a GPU if one works and the table is large.", words=DEVICES
    ),
    "n_threads": Option("How many CPU cores to use; 0 uses them all.", 0, 1024),
}


def require_valid(name: str, value: Any, option: Option | None = None) -> None:
    option = option or OPTIONS[name]
    if not option.allows(value):
        raise ValueError(f"{name}={value!r} is not possible. Give {option}.")


@dataclass(frozen=True)
class Settings:
    kind: str = OBJECTIVES[0]  # the method's name
    n_components: int | str = AUTO
    encoder_depth: int = 1
    covariates: tuple[str, ...] = ()
    min_sample_reads: int = 1
    min_feature_prevalence: int = 2
    max_epochs: int = 10_000
    random_seed: int = 0
    basis: str = "ilr"

    def __post_init__(self) -> None:
        require_valid("method", self.kind, Option("", words=tuple(METHODS)))
        require_valid("basis", self.basis, Option("", words=self.method.bases))
        for name, value in vars(self).items():
            if name in OPTIONS:
                require_valid(name, value)
            if isinstance(value, Integral):  # numpy's integers cannot be saved as JSON
                object.__setattr__(self, name, int(value))
        if isinstance(self.covariates, str):
            raise ValueError(f"covariates must be a list of names, such as [{self.covariates!r}].")
        object.__setattr__(self, "covariates", tuple(self.covariates))
        if self.covariates and not self.method.takes_covariates:
            able = " or ".join(name for name, method in METHODS.items() if method.takes_covariates)
            raise ValueError(f"Only objective={able} takes covariates. Use it, or leave them out.")
        if self.encoder_depth > 1 and not self.method.takes_encoder_depth:
            raise ValueError(f"{self.kind} has no encoder_depth to choose. Leave it out.")

    @classmethod
    def among(cls, arguments: Mapping[str, Any], **more: Any) -> "Settings":
        """The settings among an interface's arguments. One that is None takes its default."""
        names, given = {field.name for field in fields(cls)}, {**arguments, **more}
        return cls(**{name: given[name] for name in names if given.get(name) is not None})

    @property
    def method(self) -> Method:
        return METHODS[self.kind]


@dataclass(frozen=True)
class Scenario:
    """A table to simulate."""

    n_samples: int = 200
    n_features: int = 500
    rank: int = 3
    depth: int = 10_000
    skew: bool = True
    random_seed: int = Settings.random_seed
