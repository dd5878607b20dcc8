import pytest

from tests.safety import stand_ins
from tests.support import OLD_KERNEL, REPO


@pytest.fixture(autouse=True)
def _conda(tmp_path, monkeypatch):
    stand_ins.put_on_path(tmp_path / "bin", monkeypatch)


@pytest.fixture
def repo(make_repo):
    """Committed, with a source that needs a patch."""
    root = make_repo(REPO | {"op.cu": OLD_KERNEL + "// last\n"})
    stand_ins.commit(root)
    return root


@pytest.fixture
def installed(repo):
    result = stand_ins.install(repo, *stand_ins.FLAGS)
    assert result.exit_code == 0, result.stderr
    return repo
