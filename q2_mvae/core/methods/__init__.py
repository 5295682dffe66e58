"""The registry of methods. A new one is a subclass of `Method`, and a line here.

Nothing outside this package tests a method's name: it asks the method.
"""

from .coda import ClrAe, ClrPca, CodaAe, CodaPca, ScodaPca
from .marginal import Marginal
from .method import Method
from .vae import Analytic, Stochastic

# The first of each family is its default.
_OF_FIT_VAE: list[Method] = [
    Marginal(),
    Analytic(),
    Stochastic(),
]
_OF_FIT_CODA_PCA: list[Method] = [
    CodaPca(),
    ScodaPca(),
    ClrPca(),
    ClrAe(),
    CodaAe(),
]

METHODS = {method.name: method for method in _OF_FIT_VAE + _OF_FIT_CODA_PCA}
OBJECTIVES = tuple(method.name for method in _OF_FIT_VAE)
CODA_METHODS = tuple(method.name for method in _OF_FIT_CODA_PCA)
# What `evaluate` sets beside every model, as the analysis that users would otherwise run.
BASELINE = ClrPca.name
