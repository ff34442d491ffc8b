import shutil

import pytest

from agent.pull import connections
from tests.support.pulling import Rig
from tests.support.vendors import KINDS, serve


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(connections, "PAUSES", (0.01, 0.01, 0.01))


@pytest.fixture(scope="session", params=KINDS)
def server(request):
    with serve(request.param) as running:
        yield running


@pytest.fixture
def vendor(server):
    """Each kind of server in turn, with an empty folder."""
    for path in server.root.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    return server


@pytest.fixture
def rig(tmp_path):
    return lambda settings, folder="in", **job: Rig(tmp_path / folder, settings, **job)
