import pytest

from tests.support import nodes


@pytest.fixture
def node(archive):
    return nodes.add(archive)
