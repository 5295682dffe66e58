"""Encoders and decoders: dense layers on a device."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from q2_mvae.core.model import Layer, Parameters

from .compute import Compute, to_array
from .operators import Operator

_LINEAR_SHIFT = 3.0  # softplus(h + 3) - 3 is close to h for h of unit variance
_NARROW_RANK = 10  # the rank at which Adam's rates were chosen


class Dense(NamedTuple):
    weight: Tensor  # inputs x outputs
    bias: Tensor


class Network(NamedTuple):
    layers: Sequence[Dense]
    activation: str  # between the layers, as named in torch.nn.functional

    @classmethod
    def load(cls, layers: Sequence[Layer], activation: str, compute: Compute) -> "Network":
        return cls([Dense(*map(compute.tensor, layer)) for layer in layers], activation)

    @classmethod
    def among(cls, tensors: Mapping[str, Tensor], name: str, activation: str) -> "Network":
        """The reverse of `tensors`."""
        depth = sum(key.startswith(f"{name}.") for key in tensors) // 2
        layers = [
            Dense(tensors[f"{name}.{index}.weight"], tensors[f"{name}.{index}.bias"])
            for index in range(depth)
        ]
        return cls(layers, activation)

    def tensors(self, name: str) -> dict[str, Tensor]:
        """By names such as `encoder.0.weight`, for training."""
        return {
            f"{name}.{index}.{part}": tensor
            for index, layer in enumerate(self.layers)
            for part, tensor in layer._asdict().items()
        }

    def saved(self) -> list[Layer]:
        return [Layer(*map(to_array, layer)) for layer in self.layers]

    def __call__(self, inputs: Tensor) -> Tensor:
        first = self.layers[0]
        return self._after_first(torch.addmm(first.bias, inputs, first.weight))

    def of_table(self, inputs: Operator) -> Tensor:
        """The outputs for a whole table, which stays sparse."""
        first = self.layers[0]
        return self._after_first(inputs.times(first.weight) + first.bias)

    def shifted(self, shift: Tensor) -> "Network":
        """The network that gives for x what this one gives for x + shift."""
        first, *rest = self.layers
        return self._replace(layers=[first._replace(bias=first.bias + shift @ first.weight), *rest])

    def _after_first(self, hidden: Tensor) -> Tensor:
        activate = getattr(torch.nn.functional, self.activation)
        for layer in self.layers[1:]:
            hidden = torch.addmm(layer.bias, activate(hidden), layer.weight)
        return hidden


def deepen(linear: Layer, depth: int) -> list[Layer]:
    """A softplus encoder of `depth` layers that starts out nearly equal to a linear one."""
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
        activation: str,
        factors: Tensor,
        covariates: Tensor,
        compute: Compute,
    ) -> None:
        weights = np.hstack([parameters.loadings, parameters.effects]).T
        layers = parameters.decoder or [Layer(weights, parameters.intercept)]
        self._network = Network.load(layers, activation, compute)
        self._inputs = torch.cat([factors, covariates], 1)

    def __call__(self, rows: slice) -> Tensor:
        return self._network(self._inputs[rows])
