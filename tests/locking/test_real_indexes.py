"""A lock made from PyPI and conda-forge, installed by the tools that it is written for."""

import datetime
import re
import shutil
import subprocess

import pytest

from envsolve.locking.locks import lock

pytestmark = [
    pytest.mark.build,
    pytest.mark.skipif(
        not all(map(shutil.which, ("conda-lock", "pip-sync", "micromamba"))),
        reason="needs the `engines` extra, and micromamba",
    ),
]


def test_conda_lock_pip_and_pip_sync_install_it(write_plan, tmp_path):
    recipe = {"conda": ("python=3.10", "pip"), "torch": (), "tools": ("pip", "setuptools<80")}
    asked = ("imageio", "easydict==1.9")
    out = write_plan(*asked, python="3.10", recipe=recipe, as_of=datetime.date(2022, 1, 1))
    lock(out)
    locked = set(re.findall(r"^\S+==\S+", (out / "requirements.lock").read_text(), re.M))
    assert "imageio==2.13.5" in locked

    def run(*command):
        return subprocess.run(
            command, cwd=out, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    run("conda-lock", "install", "--conda", shutil.which("micromamba"), "-p", tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    for install in (
        (python, "-m", "pip", "install", "-r", "requirements.lock"),
        ("pip-sync", "--python-executable", python, "requirements.lock"),
    ):
        run(python, "-m", "pip", "uninstall", "--yes", "imageio", "numpy")
        run(*install)
        assert locked <= set(run(python, "-m", "pip", "list", "--format=freeze").lower().split())
        run(python, "-c", "import easydict, imageio")
