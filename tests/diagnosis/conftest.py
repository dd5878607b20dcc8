import pytest

from envsolve.index import releases
from tests.diagnosis.environments import Sandbox


@pytest.fixture
def box(tmp_path, monkeypatch):
    made = Sandbox(tmp_path)
    monkeypatch.setenv("UV_DEFAULT_INDEX", made.url)
    monkeypatch.setattr(releases, "pip_settings", dict)  # it would start pip each time
    with made.server:
        yield made
        made.server.shutdown()
