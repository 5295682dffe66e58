"""Multinomial VAEs and CoDA-PCA, for QIIME 2 and for plain Python."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .estimators import CoDAPCA, MultinomialVAE

__version__ = "0.2.0.dev0"
__all__ = ["CoDAPCA", "MultinomialVAE"]


def __getattr__(name: str) -> type:
    """Every `qiime` command imports this package, and must not pay for torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import estimators

    return getattr(estimators, name)
