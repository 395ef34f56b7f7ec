import asyncio
import json
import os
import signal
from contextlib import closing

import pytest

from spinguard import Settings, faults
from spinguard.integrations.asgi import planning
from spinguard.integrations.proxy.offload import Helpers


def test_helpers_work_elsewhere_pass_on_errors_and_faults_and_are_replaced():
    async def main():
        first = await helpers(os.getpid)
        await helpers(faults.report, "this test has one")
        with pytest.raises(ValueError, match="no number"):
            await helpers(int, "no number")
        os.kill(first, signal.SIGTERM)
        while (second := await helpers(os.getpid)) == first:
            pass
        return first, second

    counts = []
    with closing(Helpers(1, counts.append)) as helpers:
        assert os.getpid() not in asyncio.run(main())
    assert sum(counts) == 1


@pytest.mark.parametrize("bulk", [{"system": "Be brief. " * 100_000}, {"tools": [{"name": "read"}] * 100_000}])
def test_what_the_event_loop_parses_of_a_large_request_is_small(bulk):
    request = {"model": "m", "messages": [{"role": "user", "content": "Go on."}], **bulk}
    outline = planning.plan(json.dumps(request).encode(), "/v1/messages", [], Settings(), "recover").digest.outline
    assert len(outline) < 2000
    assert json.loads(outline).keys() == request.keys()
    assert json.loads(outline)["messages"] == request["messages"]
