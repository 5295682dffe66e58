"""How far fitted compositions are from observed ones, sample by sample."""

import torch
from torch import Tensor


def closure(parts: Tensor) -> Tensor:
    return parts / parts.sum(1, keepdim=True)


def jensen_shannon(observed: Tensor, fitted: Tensor) -> Tensor:
    """In nats, so at most log 2."""
    observed = closure(observed)
    middle = (observed + fitted).div_(2).clamp_(min=1e-37)
    both = torch.xlogy(observed, observed / middle) + torch.xlogy(fitted, fitted / middle)
    return (both.sum(1) / 2).clamp(min=0)


def total_variation(observed: Tensor, fitted: Tensor) -> Tensor:
    return (closure(observed) - fitted).abs().sum(1) / 2


def nll_per_read(observed: Tensor, log_fitted: Tensor) -> Tensor:
    """The multinomial's negative log likelihood, without its constant."""
    return -(closure(observed) * log_fitted).sum(1)
