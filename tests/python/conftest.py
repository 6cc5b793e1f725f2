import pytest

from .support import make_network_case


@pytest.fixture
def network(tmp_path):
    return make_network_case(tmp_path)
