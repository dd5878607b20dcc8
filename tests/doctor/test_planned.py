"""`doctor` in a repo that has an environment of its own."""

import json
import os
import venv
import zipfile

import pytest

from tests.index import wheel
from tests.support import cli, resolved

pytestmark = pytest.mark.skipif(os.name == "nt", reason="it enters the environment by env.sh")


@pytest.fixture
def repo(make_repo, monkeypatch):
    made = make_repo({"requirements.txt": "torch==2.1.2\nhub<1\n", "sub/train.py": "import torch"})
    resolved(made, "--sources", "pypi,conda-forge")
    venv.create(made / ".envsolve/env", symlinks=True)
    install(made, "torch", "2.1.2", {"torch/version.py": "__version__ = '2.1.2'\ncuda = '12.1'"})
    monkeypatch.chdir(made / "sub")
    return made


def install(repo, name, version, files=None):
    [site] = (repo / ".envsolve/env").glob("lib/python3*/site-packages")
    zipfile.ZipFile(wheel(repo.parent / "wheels", name, version, files=files)).extractall(site)


def doctor(*flags):
    result = cli("doctor", "--json", *flags)
    return result.exit_code, json.loads(result.stdout)


def test_it_looks_at_the_repo_s_environment_from_a_subfolder(repo):
    install(repo, "hub", "0.5")
    code, verdict = doctor()
    assert (code, verdict["findings"]) == (0, [])
    assert str(repo / ".envsolve/env") in verdict["environment"]["python"]
    assert ".envsolve" not in doctor("--active")[1]["environment"]["python"]


def test_a_package_outside_the_plan_s_limits_is_drift(repo):
    install(repo, "hub", "1.2")
    code, verdict = doctor()
    [found] = verdict["findings"]
    assert (code, found["cause"], found["fix"]) == (1, "drift", f"envsolve install {repo}")
    assert "hub 1.2" in found["summary"]


def test_a_named_environment_that_is_not_there_is_an_error(repo):
    assert cli("doctor", "--env", "other").exit_code == 2
