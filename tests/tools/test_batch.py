import itertools

import pytest

from spinguard import ToolConfig
from spinguard.tools import CallStream
from support.tool_runs import word


def stopped_at(calls, config=None):
    stream = CallStream(config)
    return next((number for number, call in enumerate(itertools.islice(calls, 500), 1) if stream.add(*call)), None)


@pytest.mark.parametrize(("period", "expected"), [(1, 17), (3, 19), (20, 60)])
def test_a_reply_that_repeats_its_calls_without_end_is_a_loop(period, expected):
    assert stopped_at(itertools.cycle(("read", f'{{"path": "{word(i)}"}}') for i in range(period))) == expected


def test_batches_second_rounds_and_key_presses_pass():
    assert stopped_at(("read", {"path": word(i)}) for i in itertools.count()) is None
    assert stopped_at([("read", {"path": word(i)}) for i in range(40)] * 2) is None
    assert stopped_at([("press_key", {"key": "Down"})] * 60) is None


def test_the_settings_hold_in_a_stream():
    for config in ToolConfig(enabled=False), ToolConfig(exempt=["ls"]), ToolConfig(limits={"ls": 300}):
        assert stopped_at(itertools.repeat(("ls", {})), config) is None
