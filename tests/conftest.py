import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, monkeypatch, request):
    """No test sees the developer's overlays. Only real builds share the download caches."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("ENVSOLVE_OFFLINE", "1")
    monkeypatch.delenv("ENVSOLVE_KNOWLEDGE", raising=False)
    if not request.node.get_closest_marker("build"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    for name in ("ENVSOLVE_PREFIX", "ENVSOLVE_CACHE", "JUPYTER_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def make_repo(tmp_path):
    """Write {path: text or bytes} as a repo, and return its folder."""

    def make(files, name="repo"):
        root = tmp_path / name
        root.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    return make
