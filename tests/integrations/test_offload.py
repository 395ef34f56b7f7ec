import asyncio
import os
import signal
from contextlib import closing

import pytest

from spinguard import faults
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
