import pytest

pytest_plugins = ["tests.support.databases", "tests.support.odbc", "tests.support.workspace"]


@pytest.fixture
def anyio_backend():
    return "asyncio"
