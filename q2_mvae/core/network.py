"""Encoders and decoders: dense layers, and the models' log-ratios."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import elu, softplus

from .compute import Compute, to_array
from .model import Layer, Parameters
from .operators import Operator
from .settings import Settings

_LINEAR_SHIFT = 3.0  # softplus(h + 3) - 3 is close to h for h of unit variance
_NARROW_RANK = 10


def forward(inputs: Tensor, tensors: Sequence[Tensor], settings: Settings) -> Tensor:
    """`tensors` are weight, bias, weight, bias, … VAEs use softplus, and autoencoders ELU."""
    return onward(torch.addmm(tensors[1], inputs, tensors[0]), tensors[2:], settings)


def onward(hidden: Tensor, tensors: Sequence[Tensor], settings: Settings) -> Tensor:
    """The layers after the first."""
    activation: Callable[[Tensor], Tensor] = softplus if settings.needs_counts else elu
    for weight, bias in zip(tensors[::2], tensors[1::2], strict=True):
        hidden = torch.addmm(bias, activation(hidden), weight)
    return hidden


def to_tensors(layers: list[Layer], compute: Compute) -> list[Tensor]:
    return [compute.tensor(part) for layer in layers for part in layer]


def to_layers(tensors: Sequence[Tensor]) -> list[Layer]:
    arrays = [to_array(tensor) for tensor in tensors]
    return [Layer(*pair) for pair in zip(arrays[::2], arrays[1::2], strict=True)]


def fold_centring(tensors: Sequence[Tensor], centre: Tensor) -> list[Layer]:
    """The layers for raw logs, from those trained on logs less `centre`."""
    first, bias, *rest = tensors
    return to_layers([first, bias - centre @ first, *rest])


def encode(logs: Operator, encoder: list[Layer], settings: Settings) -> Tensor:
    tensors = to_tensors(encoder, logs.table.compute)
    return onward(logs.times(tensors[0]) + tensors[1], tensors[2:], settings)


def deepen(linear: Layer, depth: int) -> list[Layer]:
    """An encoder of `depth` layers that starts out nearly equal to a linear one."""
    if depth == 1:
        return [linear]
    identity, shift = np.eye(len(linear.bias)), np.full_like(linear.bias, _LINEAR_SHIFT)
    middle = [Layer(identity, 0 * shift)] * (depth - 2)
    return [Layer(linear.weight, linear.bias + shift), *middle, Layer(identity, -shift)]


def rate_share(rank: int) -> float:
    """Adam moves every weight about equally far, so a sum over more axes needs a lower rate.

    The sum grows by this share's inverse when its terms have one sign, as after a softplus, and by
    the root of that when they do not.
    """
    return min(_NARROW_RANK / rank, 1)


class Decoder:
    """The low-rank fit of given samples, as centred log-ratios."""

    def __init__(
        self,
        parameters: Parameters,
        settings: Settings,
        factors: Tensor,
        covariates: Tensor,
        compute: Compute,
    ) -> None:
        weights = np.hstack([parameters.loadings, parameters.effects]).T
        layers = parameters.decoder or [Layer(weights, parameters.intercept)]
        self._tensors, self._settings = to_tensors(layers, compute), settings
        self._inputs = torch.cat([factors, covariates], 1)

    def __call__(self, rows: slice) -> Tensor:
        return forward(self._inputs[rows], self._tensors, self._settings)
