"""The network that scores a window, in floats. Its output is the window's evidence, in windows."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from support.judge import MAX_OUTPUT

HIDDEN = (48, 16)
# Inputs and the outputs of units are whole numbers with this as 1.
ONE = 256


class Network(nn.Module):
    def __init__(self, inputs: torch.Tensor) -> None:
        super().__init__()
        sample = inputs[:: 1 + len(inputs) // 50_000].float()
        self.mean, self.spread = sample.mean(0), sample.std(0).clamp(min=ONE / 10)
        sizes = (inputs.shape[1], *HIDDEN, 1)
        self.layers = nn.ModuleList(map(nn.Linear, sizes, sizes[1:]))

    def forward(self, inputs: torch.Tensor, noise: float = 0) -> torch.Tensor:
        values = (inputs - self.mean) / self.spread
        if noise:
            # The windows of a stretch get the same noise, or it would average out.
            values = values + noise * torch.randn(len(values), 1, values.shape[-1])
        for layer in self.layers[:-1]:
            values = layer(values).clamp(0, MAX_OUTPUT / ONE)
        return self.layers[-1](values).squeeze(-1)

    def plain_layers(self) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
        """The weights and biases for inputs that are not standardised."""
        layers = [(layer.weight.detach().double(), layer.bias.detach().double()) for layer in self.layers]
        weights = layers[0][0] / self.spread
        layers[0] = weights * ONE, layers[0][1] - weights @ self.mean.double()
        return [(weights.numpy(), biases.numpy()) for weights, biases in layers]
