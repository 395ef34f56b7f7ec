import pytest

from support.servers import Upstream


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as server:
        yield server
