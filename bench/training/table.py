"""A network in the whole numbers of cpp/signals/network.hpp."""

import textwrap
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from support.judge import MAX_OUTPUT, WEIGHT_BITS, score
from training.network import ONE, Network


class Table:
    def __init__(self, network: Network) -> None:
        scale = 1 << WEIGHT_BITS
        self.layers = [
            (np.rint(weights * scale).astype(np.int64), np.rint(biases * scale * ONE).astype(np.int64))
            for weights, biases in network.plain_layers()
        ]
        for (weights, biases), largest in zip(self.layers, (ONE, MAX_OUTPUT, MAX_OUTPUT), strict=True):
            if abs(weights).max() >= 2**15 or (abs(weights).sum(1) * largest + abs(biases)).max() >= 2**31:
                raise OverflowError("the network's weights are too large for the core's integers")

    def scores(self, inputs: NDArray[np.int16]) -> NDArray[np.int64]:
        return score(self.layers, inputs)

    def write(self, path: Path) -> None:
        def listed(numbers: NDArray[np.int64]) -> str:
            return textwrap.fill("{" + ", ".join(map(str, numbers)) + "},", 120, subsequent_indent=" ")

        lines = [
            "// Written by bench/train.py. For each layer, a row of weights for each unit, and then the biases.",
            "{",
        ]
        for weights, biases in self.layers:
            lines += ["{{{", *map(listed, weights), "}},", listed(biases), "},"]
        path.write_text("\n".join([*lines, "}", ""]))
