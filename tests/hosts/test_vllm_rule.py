"""Config.vllm against vLLM's own function, loaded from its wheel."""

import random

import pytest

import peers
from spinguard import Config, StreamGuard


@pytest.mark.parametrize("params", [(20, 0, 3), (1024, 16, 4), (5, 5, 2), (64, 3, 9), (0, 0, 0)])
def test_the_rule_stops_on_the_same_token_as_vllm(params):
    rng = random.Random(0)
    for _ in range(30):
        ids = []
        while len(ids) < 1500:
            unit = rng.choices(range(rng.choice([3, 50_000])), k=rng.randint(1, rng.choice([6, 40, 200])))
            ids += (unit * 9)[: len(unit) * rng.choice([1, params[2]]) - rng.choice([0, 1, 1, 2])]
        ours = peers.tokens_until_stop(StreamGuard(Config.vllm(*params)).feed_token, ids)
        assert ours == peers.tokens_until_stop(peers.vllm(*params), ids)
