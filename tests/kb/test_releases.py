"""Finding a plan's releases and downloading them, on a loopback index."""

import base64
import datetime
import gzip
import hashlib
from types import SimpleNamespace

import pytest

from envsolve.index import releases
from envsolve.index.downloads import download
from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Recipe
from tests.index import wheel


@pytest.fixture
def found(index, monkeypatch):
    """The releases for Python 3.10 on linux-64, with these further settings of pip."""

    def make(**pip):
        for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr(releases, "pip_settings", lambda: {"index-url": index.url} | pip)
        plan = SimpleNamespace(python="3.10", platform="linux-64", recipe=Recipe(manager="venv"))
        return releases.Releases(plan)

    return make


def test_a_release_counts_if_it_installs_without_compiling(index, found):
    for file in (
        "pkg-0.9.tar.gz",  # from before the first compiled wheel
        "pkg-1.0-cp38-abi3-manylinux2014_x86_64.whl",
        "pkg-1.1-cp310-cp310-musllinux_1_1_x86_64.whl",
        "pkg-1.2-cp39-cp39-manylinux2014_x86_64.whl",
        "pkg-1.2.tar.gz",
        "pkg-1.3.tar.gz",
        "pkg-1.4-py3.10.egg",
        "pkg-2.0rc1-py3-none-any.whl",
    ):
        index.add(file, {})
    assert [str(release.version) for release in found().of("pkg")] == ["1.0", "1.3"]
    assert found().best("pkg", "<1.3", None).link.filename == "pkg-1.2.tar.gz"
    assert found().best("pkg", "<1.2", datetime.date(2000, 1, 1)).is_wheel
    assert found().best("pkg", "<1.2", None, sdist=True).link.filename == "pkg-0.9.tar.gz"


def test_a_folder_of_links_is_read_and_no_index_is_obeyed(index, found, tmp_path):
    folder = tmp_path / "my wheels"
    wheel(folder, "torch", "1.0", files={"torch/a.py": "x = 1"})
    local = found(**{"no-index": "true", "find-links": folder.as_uri()})
    (release,) = local.of("torch")
    assert local.files(release)["torch/a.py"]().read() == b"x = 1"
    assert index.log == []


def test_a_download_has_the_login_of_its_own_index_and_keeps_its_bytes(index):
    data, root = gzip.compress(b"an archive"), index.url.removesuffix("/simple")

    def serve(handler):
        if handler.headers["Authorization"] != "Basic " + base64.b64encode(b"b:2").decode():
            return handler.answer(401)
        return handler.answer(200, data, {"Content-Encoding": "gzip"})

    index.fault = serve
    pip = {
        "index-url": root.replace("//", "//a:1@") + "/a",
        "extra-index-url": root.replace("//", "//b:2@") + "/b",
    }
    path = download(f"{root}/b/pkg-1.tar.gz", hashlib.sha256(data).hexdigest(), pip)
    assert path.read_bytes() == data
    with pytest.raises(EnvsolveError, match="its hash differs"):
        download(f"{root}/b/pkg-1.tar.gz", "0" * 64, pip)


def test_a_download_that_is_cut_short_fails(index):
    index.fault = lambda handler: handler.answer(200, b"abc", {"Content-Length": 9})
    with pytest.raises(EnvsolveError, match="cannot read"):
        download(f"{index.url}/pkg-1.tar.gz", "", {})
