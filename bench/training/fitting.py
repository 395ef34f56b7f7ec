"""Fits the network that scores a window.

Each example gives bags of windows. In a good text no window should score high, so it is the highest that count: each
round scores all windows anew, and trains on the good texts and the windows in them that come closest to a stop. In a
runaway, once it is under way, every window should score high.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from support.judge import MAX_OUTPUT
from training.measured import Measured

HIDDEN = (48, 16)
# Inputs and the outputs of units are whole numbers with this as 1.
ONE = 256
ROUNDS, STEPS, BATCH, WINDOWS_PER_BAG = 12, 300, 256, 3
LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.8
# How many of the highest windows of a good text are trained on.
HIGHEST = 8
# The loss, in nats, from which it levels off.
LEVELLING = 2
# Added to each input while training, in standard deviations.
NOISE = 0.08

# What stopping a good text costs, by label.
FALSE_ALARM = {
    "healthy": 8,
    "file": 4,
    "document": 4,
    "more files": 3,
    "arguments": 3,
    "transcripts": 3,
    "long files": 1,
    "twice": 2,
}
OTHER_FALSE_ALARM = 3
# What missing a runaway costs, and how many characters after its onset it should begin to score.
MISS = {
    "runaway": (3, 1000),
    "counting": (1, 2400),
    "salad": (0.7, 1200),
    "repeat shapes": (1.5, 1500),
    "salad shapes": (1, 1500),
    "counter shapes": (1.3, 2800),
}
# Characters. So many at the start of a runaway's scoring weigh as much as all the rest, for they decide the delay.
EARLY = 2000
# The share of the cost that is left if the periodic signal is first. That signal can be switched off.
IF_EXACT = 0.03


@dataclass(frozen=True)
class Bag:
    windows: NDArray[np.int64]
    stop: bool
    cost: float


def _bags(measured: Measured, first: int) -> Iterator[Bag]:
    example, ends = measured.example, measured.ends

    def bag(chosen: NDArray[np.bool_], stop: bool, cost: float) -> list[Bag]:
        return [Bag(first + np.flatnonzero(chosen), stop, cost)] if chosen.any() else []

    # A lone window that is not plainly new can never be enough evidence.
    suspect = measured.follows & ~measured.in_run
    if example.onset is None:
        yield from bag(suspect, False, FALSE_ALARM.get(example.label, OTHER_FALSE_ALARM))
        return
    cost, lead = MISS[example.label]
    start = example.onset + lead
    yield from bag(suspect & (ends <= min(example.good_until, start - 400)), False, OTHER_FALSE_ALARM)
    cost *= IF_EXACT if measured.exact_stop < start + EARLY + 1000 else 1
    yield from bag((ends >= start) & (ends < start + EARLY), True, cost)
    yield from bag(ends >= start + EARLY, True, cost)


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
            # The windows of a bag get the same noise, or it would average out.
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


def _loss(margins: torch.Tensor) -> torch.Tensor:
    """Logistic, but levelling off, as some good texts cannot be told from loops, nor some loops from good text."""
    return LEVELLING * torch.log1p(functional.softplus(-margins) / LEVELLING)


def fit(examples: Sequence[Measured], seed: int) -> Network:
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # The order of sums, and so the result, would depend on their number.
    inputs = torch.from_numpy(np.concatenate([measured.inputs for measured in examples]))
    firsts = np.cumsum([0, *(len(measured.ends) for measured in examples)])
    bags = [bag for measured, first in zip(examples, firsts, strict=False) for bag in _bags(measured, first)]
    windows = torch.from_numpy(np.concatenate([bag.windows for bag in bags]))
    sizes = torch.tensor([len(bag.windows) for bag in bags])
    owners, starts = torch.repeat_interleave(sizes), sizes.cumsum(0) - sizes
    stop, costs = torch.tensor([bag.stop for bag in bags]), torch.tensor([float(bag.cost) for bag in bags])
    signs = torch.where(stop, 1.0, -1.0)

    network = Network(inputs)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=ROUNDS * STEPS, pct_start=0.1)
    for _ in range(ROUNDS):
        with torch.no_grad():
            scores = torch.cat([network(part) for part in inputs.split(1024)])[windows]
        # The windows of each good bag, roughly from the highest score down.
        order = torch.from_numpy(np.argsort(owners.numpy() * 1000.0 - (scores + torch.randn(len(scores))).numpy()))
        # A bag is drawn the more often the worse it does, and its loss is scaled back to make up for that.
        errors = torch.sigmoid(-signs[owners] * scores)
        chances = costs * (torch.zeros(len(bags)).scatter_reduce(0, owners, errors, "amax").sqrt() + 0.03)
        chances /= chances.sum()
        for batch in torch.multinomial(chances, STEPS * BATCH, replacement=True).split(BATCH):
            anywhere = torch.randint(1 << 30, (BATCH, WINDOWS_PER_BAG))
            ranks = torch.where(stop[batch, None], anywhere, anywhere % HIGHEST) % sizes[batch, None]
            drawn = network(inputs[windows[order[starts[batch, None] + ranks]]], NOISE)
            losses = _loss(signs[batch] * drawn.mean(1))
            loss = (losses * costs[batch] / chances[batch]).mean() / costs.sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    return network
