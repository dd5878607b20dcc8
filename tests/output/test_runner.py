"""runner.pyz, and how setup.sh finds or fetches a Python for it."""

import os
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from envsolve.locking.locks import FILES as LOCKS
from envsolve.model.runner import LIBRARIES
from envsolve.output import runner
from envsolve.setup import bootstrap
from tests.safety.stand_ins import commit
from tests.support import OLD_KERNEL, REPO, program, resolved
from tests.test_structure import PACKAGE, imports

BARE = os.path.realpath(sys.executable)


@pytest.fixture
def out(make_repo):
    repo = make_repo(REPO | {"op.cu": OLD_KERNEL})
    resolved(repo, "--sources", "pypi,conda-forge")
    return repo / ".envsolve"


def undo(out, tmp_path, **variables):
    """Run setup.sh with the tools in tmp_path/bin, whose Pythons have none of the libraries."""
    (tools := tmp_path / "bin").mkdir(exist_ok=True)
    for name in ("bash", "dirname", "head", "rm", "env", "mkdir", "ln"):
        if not (tools / name).exists():
            (tools / name).symlink_to(shutil.which(name))
    # The system's Python is tried by its path, and must reach no index.
    env = {"PATH": str(tools), "HOME": str(tmp_path), "PIP_NO_INDEX": "1"} | variables
    command = [tools / "bash", out / "setup.sh", "--undo-patches"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(("platform", "locks"), [("linux-64", len(LOCKS)), ("win-64", 3)])
def test_an_author_commits_at_most_16_files_besides_patches(make_repo, platform, locks):
    repo = make_repo(REPO | {"op.cu": OLD_KERNEL})
    resolved(repo, "--platform", platform)
    commit(repo)
    names = subprocess.check_output(["git", "ls-files", ".envsolve"], cwd=repo, text=True).split()
    assert len([name for name in names if not name.endswith(".patch")]) + locks <= 16


def test_the_archive_depends_on_no_date_and_no_compressor(out):
    with zipfile.ZipFile(out / "runner.pyz") as archive:
        kinds = {(entry.date_time, entry.compress_type) for entry in archive.infolist()}
        assert kinds == {((1980, 1, 1, 0, 0, 0), zipfile.ZIP_STORED)}
        assert archive.namelist() == sorted(archive.namelist())
        assert runner.archive.__wrapped__(archive.read("restored.json")) == (
            Path(archive.filename).read_bytes()
        )


def test_the_archive_holds_all_that_setup_imports(out):
    with zipfile.ZipFile(out / "runner.pyz") as archive:
        held = {name for name in archive.namelist() if name.startswith("envsolve/")}
    for name in held - {"envsolve/__init__.py"}:
        for dotted in imports(PACKAGE.parent / name) if "/probe/" not in name else ():
            top, path = dotted.split(".")[0], dotted.replace(".", "/")
            if top == "envsolve":
                is_module = any((PACKAGE.parent / (path + end)).exists() for end in (".py", "/"))
                module = path if is_module else path.rpartition("/")[0]
                assert {f"{module}.py", f"{module}/__init__.py"} & held, (name, dotted)
            else:
                fetched = ("rattler", "yaml") if name.endswith(("conda.py", "channels.py")) else ()
                assert top in {*sys.stdlib_module_names, *LIBRARIES, "urllib3", *fetched}, name


def test_it_runs_on_the_python_that_wrote_it_without_envsolve_on_the_path(out, tmp_path):
    done = undo(out, tmp_path)
    assert (done.returncode, done.stderr) == (0, "no patch is applied\n")


def test_after_no_build_it_needs_neither_envsolve_nor_an_index(out, tmp_path):
    bootstrap.keep_libraries(out)
    (out / ".runner/python").write_text(f"{BARE}\n{sys.implementation.cache_tag}\n/gone\n")
    done = undo(out, tmp_path)
    assert (done.returncode, done.stderr) == (0, "no patch is applied\n")


def test_in_a_clone_it_gets_its_libraries_once_or_says_what_it_needs(out, tmp_path):
    shutil.rmtree(out / ".runner")
    program(tmp_path / "old/python3", "exit 1")
    (out / "setup.sh").write_text((out / "setup.sh").read_text().replace("/usr/bin/python3 ", ""))
    failed = undo(out, tmp_path, ENVSOLVE_PYTHON=str(tmp_path / "old/python3"))
    assert (failed.returncode, "needs Python 3.10 or later" in failed.stderr) == (1, True)
    site = metadata.distribution("msgspec").locate_file("")
    library = "lib/python{}.{}/site-packages".format(*sys.version_info)
    create = f'{BARE} -m venv --without-pip "$5" && echo {site} >"$5/{library}/all.pth"'
    program(tmp_path / "bin/micromamba", f'echo "$*" >>{tmp_path}/calls; {create}')
    assert [undo(out, tmp_path).returncode for _ in range(2)] == [0, 0]
    (call,) = (tmp_path / "calls").read_text().splitlines()
    assert "conda-forge python=3.12 msgspec>=" in call
