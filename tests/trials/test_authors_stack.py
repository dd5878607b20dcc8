"""Mending the authors' stack where a script stops on it."""

import sys
import types

import pytest

from envsolve.kb import Knowledge
from envsolve.model import programs
from envsolve.repair import authors_stack
from envsolve.setup.probing import install_restored
from envsolve.setup.trials import Stop

HERE = types.SimpleNamespace(python=sys.executable, capture=lambda *words: programs.capture(words))


@pytest.fixture
def theirs(make_repo):
    versions = {"torch": "1.4.0", "board": "1.0", "buffers": "4.0"}
    site = make_repo({f"{name}/RECORD": f"{name}/core.py,,\n" for name in versions}, "site")
    return types.SimpleNamespace(
        python="python",
        site=site,
        versions=versions,
        installed=versions.copy,
        in_sites=lambda *names: [name for name in names if (site / name).exists()],
        metadata_folders=lambda: {name: site / name for name in versions},
    )


def test_a_missing_package_is_borrowed_once(theirs):
    assert authors_stack.mend(HERE, theirs, Stop("pathspec.util"), set())
    assert (theirs.site / "pathspec/util.py").is_file()
    assert not authors_stack.mend(HERE, theirs, Stop("pathspec.util"), set())


def test_the_innermost_package_with_a_later_release_is_renewed_and_torch_is_not(
    theirs, monkeypatch
):
    asked = []

    def install(setup, python, words):
        asked.append(words[1:])
        theirs.versions["board"] = "2.0" if "board" in words else theirs.versions["board"]

    monkeypatch.setattr(authors_stack.uv, "install_in", install)
    files = [f"/lib/site-packages/{name}/core.py" for name in ("torch", "buffers", "board")]
    renewed = set()
    assert authors_stack.mend(HERE, theirs, Stop(files=files), renewed)
    assert asked == [["buffers", "torch==1.4.0"], ["board", "torch==1.4.0"]]
    assert not authors_stack.mend(HERE, theirs, Stop(files=files), renewed)


def test_a_name_that_an_old_release_lacked_for_a_while_is_there(make_repo):
    site = make_repo({"PIL/__init__.py": "__version__ = '7.0.0'"}, "site-packages")
    install_restored(site, authors_stack.names_only(Knowledge()), [], b"")
    code = f"import site; site.addsitedir({str(site)!r}); import PIL; print(PIL.PILLOW_VERSION)"
    assert programs.capture([sys.executable, "-S", "-c", code]).stdout == "7.0.0\n"
