"""Makes one network of several.

Networks that differ only in their seed each have false alarms of their own, and their mean score has few of those. The
core has time and room for one network, so one is trained to give that mean.
"""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from training.fitting import HEEDED, NOISE, optimizer_for, overshoots_harmlessly
from training.measured import Measured
from training.network import Network
from training.staleness import LEAST

STEPS, BATCH = 12_000, 512
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.01
# How often a window that all agree is new is drawn, against one that any of them suspects.
AGREED_NEW = 0.1
# The error, in windows, above which the loss is no longer quadratic.
SMALL_ERROR = 0.2


def _scores(networks: Sequence[Network], inputs: Tensor) -> Tensor:
    """One row for each network. No score counts for more than the judge heeds, or none would outvote it."""
    with torch.no_grad():
        return torch.stack([network(inputs) for network in networks]).clamp(LEAST, HEEDED)


def distill(teachers: Sequence[Network], examples: Sequence[Measured], seed: int) -> Network:
    torch.manual_seed(seed)
    inputs = torch.from_numpy(np.concatenate([each.inputs for each in examples]))
    highest = torch.cat([_scores(teachers, part).amax(0) for part in inputs.split(2048)])
    chances = torch.where(highest > LEAST / 2, 1, AGREED_NEW)
    student = copy.deepcopy(teachers[0])
    optimizer, schedule = optimizer_for(student, LEARNING_RATE, WEIGHT_DECAY, STEPS)
    for windows in torch.multinomial(chances, STEPS * BATCH, replacement=True).split(BATCH):
        # With noise, it also learns what the teachers make of texts that lie beside the examples.
        noise = NOISE * 2 * torch.rand(BATCH, 1) * torch.randn(BATCH, inputs.shape[1])
        batch = inputs[windows] + noise * student.spread
        due = _scores(teachers, batch).mean(0)
        errors = student(batch) - due
        is_fine = overshoots_harmlessly(errors, due)
        optimizer.zero_grad()
        functional.smooth_l1_loss(errors * ~is_fine, torch.zeros(BATCH), beta=SMALL_ERROR).backward()
        optimizer.step()
        schedule.step()
    return student
