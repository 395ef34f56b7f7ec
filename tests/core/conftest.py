import pytest

from spinguard import _core


@pytest.fixture(params=_core.vector_paths())
def vector_path(request):
    _core.use_vector_path(request.param)
    yield request.param
    _core.use_vector_path(_core.vector_paths()[-1])
