"""Fits the network through the judge's own decision.

Each round scores all windows anew, adds the scores up as the judge does, and finds where each goal's evidence peaks.
It then trains on the stretches that lead to those peaks, most often on the goals that it fails. So the model keeps
training on its own false alarms and misses.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import AdamW
from torch.optim.lr_scheduler import OneCycleLR

from support.judge import MOST_GAIN, needed_at
from support.measurements import WINDOW
from training import staleness
from training.goals import Aim, goals_of
from training.measured import Measured
from training.network import Network

ROUNDS, STEPS, BATCH = 10, 800, 64
LEARNING_RATE, WEIGHT_DECAY = 8e-3, 0.15
# In windows: the length of a stretch, and how far it may reach past its peak.
STRETCH, PAST_PEAK = 24, 4
# Added to each input while training, in standard deviations.
NOISE = 0.08
# The loss, in nats, from which it levels off.
LEVELLING = 2
# How sharply the smooth stand-ins for a maximum follow it, per window of evidence.
SHARPNESS = 4
# The evidence that a goal is met by, as a share of the evidence needed, for which it is e times as sure.
MARGIN = 1 / 11
# Beside that of the decision, the weights of the losses on single windows: where staleness tells what is due, and else
# in a good text, in a runaway, and in real salad. Without the second, good data could score just short of a stop.
DUE, GOOD_WINDOW, RUNAWAY_WINDOW, SALAD_WINDOW = 1.2, 0.15, 0.3, 1.8
# In characters after the onset. Before this, the measurements need not show a runaway yet.
SETTLING = 500
# A shape whose goals fail gets costlier each round, up to this many times. Otherwise the hard ones are given up.
MOST_BOOST = 8
# In windows: the most that the judge heeds of a score.
HEEDED = MOST_GAIN / WINDOW
# In windows: a loop's shape must reach this much more evidence than other runaways, since the default asks for more.
SHAPE_SURPLUS = 2
# How often a loop's shape is trained on any stretch and not its clearest, so that its score holds while it lasts.
SHAPE_ROAMING = 0.3
# More evidence than any text has. Taking it away starts the sum afresh.
FRESH = 10_000.0


def _loss(margins: Tensor) -> Tensor:
    """Logistic, but levelling off, as some good texts cannot be told from loops, nor some loops from good text."""
    return LEVELLING * torch.log1p(functional.softplus(-margins) / LEVELLING)


def overshoots_harmlessly(errors: Tensor, due: Tensor) -> Tensor:
    """A score may be higher than the judge heeds, and that of new text as low as it likes."""
    return ((due >= HEEDED) & (errors > 0)) | ((due <= staleness.LEAST) & (errors < 0))


def _running_evidence(gains: Tensor, afresh: Tensor, smooth: bool = False) -> Tensor:
    """At each window, the largest sum of gains over a stretch that ends there and has no fresh start inside."""
    sums = (gains - FRESH * afresh).double().cumsum(-1)
    if smooth:
        return (sums + torch.logcumsumexp(SHARPNESS * (gains - sums), -1) / SHARPNESS).float()
    return (sums + torch.cummax(gains - sums, -1).values).float()


def _with_slope_of(exact: Tensor, smooth: Tensor) -> Tensor:
    return smooth + (exact - smooth).detach()


class _Goals:
    """All goals side by side. A *place* is one window of one goal, and a goal's places are consecutive."""

    def __init__(self, examples: Sequence[Measured], aim: Aim) -> None:
        def of_windows(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays))

        firsts = np.cumsum([0, *(len(each.ends) for each in examples)])
        owned = [
            (each.example, first, goal)
            for each, first in zip(examples, firsts, strict=False)
            for goal in goals_of(each, aim)
        ]
        # In windows, like all evidence here.
        self.needed = of_windows([needed_at(each.positions, aim.evidence) / WINDOW for each in examples]).float()
        self.inputs = of_windows([each.inputs for each in examples])
        self.follows = of_windows([each.follows for each in examples])
        self.in_run = of_windows([each.in_run for each in examples])
        self.due = of_windows([each.due for each in examples])
        self.is_settled = of_windows([each.ends > (each.example.onset or 0) + SETTLING for each in examples])

        self.stop = torch.tensor([goal.stop for _, _, goal in owned])
        self.sign = torch.where(self.stop, 1.0, -1.0)
        self.cost = torch.tensor([float(goal.cost) for _, _, goal in owned])
        self.is_good = torch.tensor([example.onset is None for example, _, _ in owned])
        self.is_taught = torch.tensor([example.label in staleness.TELLS_OF for example, _, _ in owned])
        # Real salad is rare and takes many forms, so every stretch of it is trained on, and not just the clearest.
        self.is_salad = self.stop & torch.tensor([example.label == "salad" for example, _, _ in owned])
        shapes = [f"{goal.stop} {example.name}" * example.label.endswith("shapes") for example, _, goal in owned]
        self.shape = torch.from_numpy(np.unique(["", *shapes], return_inverse=True)[1][1:])  # 0 for none.
        self.is_loop_shape = self.stop & (self.shape > 0) & aim.insists_on_shapes

        self.size = torch.tensor([len(goal.windows) for _, _, goal in owned])
        self.first_place = self.size.cumsum(0) - self.size
        self.goal_at = torch.repeat_interleave(self.size)
        self.window_at = of_windows([first + np.arange(g.windows.start, g.windows.stop) for _, first, g in owned])

    def survey(self, network: Network) -> tuple[Tensor, Tensor]:
        """The evidence at each place, and for each goal the place of its peak, give or take."""
        with torch.no_grad():
            scores = torch.cat([network(part) for part in self.inputs.split(2048)])
        gains = scores.minimum(HEEDED * ~self.in_run)[self.window_at]
        afresh = ~self.follows[self.window_at]
        afresh[self.first_place] = True
        evidence = _running_evidence(gains, afresh)
        jittered = evidence - self.needed[self.window_at] + torch.randn(len(evidence)) / 2
        peaks = torch.from_numpy(np.maximum.reduceat(jittered.numpy(), self.first_place.numpy()))
        places = torch.nonzero(jittered == peaks[self.goal_at])[:, 0]
        return evidence, torch.zeros_like(self.size).scatter_reduce(0, self.goal_at[places], places, "amax")

    def margins(self, goals: Tensor | slice, evidence: Tensor, needed: Tensor) -> Tensor:
        return self.sign[goals] * (evidence / (needed + SHAPE_SURPLUS * self.is_loop_shape[goals]) - 1) / MARGIN

    def boost(self, failed: Tensor) -> Tensor:
        """For each goal, the factor by which this round's failures of its shape raise its cost."""
        rate = (torch.bincount(self.shape, failed * self.cost) / torch.bincount(self.shape, self.cost))[self.shape]
        return 1 + (self.shape > 0) * (rate.float() * torch.where(self.stop, 3, 15)).clamp(max=1.5)

    def losses(self, network: Network, goals: Tensor, peaks: Tensor, evidence: Tensor) -> Tensor:
        """Of one stretch for each of `goals`. `evidence` is that of the last survey, for what leads up to them."""
        first, size, stop = self.first_place[goals], self.size[goals], self.stop[goals, None]
        anywhere = (torch.rand(len(goals)) * size).long()
        roams = self.is_salad[goals] | (self.is_loop_shape[goals] & (torch.rand(len(goals)) < SHAPE_ROAMING))
        end = torch.where(roams, anywhere, peaks - first) + 1 + torch.randint(PAST_PEAK, goals.shape)
        offsets = end.clamp(min=STRETCH).minimum(size)[:, None] + torch.arange(-STRETCH, 0)
        is_inside, places = offsets >= 0, first[:, None] + offsets.clamp(min=0)
        windows = self.window_at[places]
        scores, needed = network(self.inputs[windows], NOISE), self.needed[self.window_at[peaks]]

        gains = _with_slope_of(scores.clamp(max=HEEDED), HEEDED - functional.softplus(HEEDED - scores, beta=SHARPNESS))
        gains = torch.where(self.in_run[windows] & ~stop, gains.clamp(max=0), gains).where(is_inside, -STRETCH)
        # What came before never decides alone, or the stretch would have nothing to learn.
        before = evidence[places[:, 0] - 1].clamp(min=0).minimum(0.75 * needed)
        before *= (offsets[:, 0] > 0) & self.follows[windows[:, 0]]
        gains, afresh = gains + functional.pad(before[:, None], (0, STRETCH - 1)), ~self.follows[windows]
        smooth = torch.logsumexp(SHARPNESS * _running_evidence(gains, afresh, smooth=True), 1) / SHARPNESS
        highest = _with_slope_of(_running_evidence(gains, afresh).amax(1), smooth)
        decision = _loss(self.margins(goals, highest, needed))
        singles = torch.where(self.is_taught[goals], self._against_due(scores, windows, is_inside), 0)
        return decision + singles + ~self.is_taught[goals] * self._against_label(goals, scores, windows, is_inside)

    def _against_due(self, scores: Tensor, windows: Tensor, is_inside: Tensor) -> Tensor:
        due = self.due[windows]
        errors = scores - due.nan_to_num()
        is_fine = due.isnan() | overshoots_harmlessly(errors, due)
        losses = functional.smooth_l1_loss(2 * errors, torch.zeros_like(errors), reduction="none")
        return DUE * (losses * (is_inside & ~is_fine)).sum(1) / is_inside.sum(1).clamp(min=STRETCH // 3)

    def _against_label(self, goals: Tensor, scores: Tensor, windows: Tensor, is_inside: Tensor) -> Tensor:
        stop = self.stop[goals]
        counted = is_inside & torch.where(stop[:, None], self.is_settled[windows], ~self.in_run[windows])
        losses = _loss(2 * torch.where(stop[:, None], scores - 1, -scores))
        weight = torch.where(
            self.is_salad[goals], SALAD_WINDOW, RUNAWAY_WINDOW * stop + GOOD_WINDOW * self.is_good[goals]
        )
        return weight * (losses * counted).sum(1) / counted.sum(1).clamp(min=1)


def optimizer_for(network: Network, rate: float, decay: float, steps: int) -> tuple[AdamW, OneCycleLR]:
    optimizer = AdamW(network.parameters(), weight_decay=decay, fused=True)
    return optimizer, OneCycleLR(optimizer, rate, total_steps=steps, pct_start=0.1)


def fit(examples: Sequence[Measured], aim: Aim, seed: int) -> Network:
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # The order of sums, and so the result, would depend on their number.
    goals = _Goals(examples, aim)
    network = Network(goals.inputs)
    optimizer, schedule = optimizer_for(network, LEARNING_RATE, WEIGHT_DECAY, ROUNDS * STEPS)
    boost = torch.ones(len(goals.cost))
    for done in range(ROUNDS):
        evidence, peaks = goals.survey(network)
        margins = goals.margins(slice(None), evidence[peaks], goals.needed[goals.window_at[peaks]])
        if aim.insists_on_shapes and done >= 2:
            boost = (boost * goals.boost(margins < 0)).clamp(max=MOST_BOOST)
        cost = goals.cost * boost
        # A goal is drawn the more often the worse it does, and its loss is scaled back to make up for that.
        chances = cost * (torch.sigmoid(-margins).sqrt() + 0.02 + 0.3 * goals.is_salad) if done else cost
        weights = cost / cost.sum() / (chances / chances.sum())
        for batch in torch.multinomial(chances, STEPS * BATCH, replacement=True).split(BATCH):
            optimizer.zero_grad()
            (goals.losses(network, batch, peaks[batch], evidence) * weights[batch]).mean().backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
            schedule.step()
    return network
