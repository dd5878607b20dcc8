import json
import os
import subprocess
import sys

import pytest

from envsolve.kb import Knowledge
from envsolve.model.plan import Compat
from envsolve.setup.probing import install_restored
from envsolve.solver.compat import restored_json


def install_all(site):
    """The compatibility module, with the entries too that a plan must enable."""
    kb = Knowledge()
    table = restored_json(Compat(enabled=tuple(r.key for r in kb.removals)), kb)
    install_restored(site, json.loads(table), [], b"")


@pytest.fixture
def run(make_repo):
    """Run a script, in a fresh Python whose only packages are the given files."""

    def run_script(script, packages, *arguments, env=None):
        site = make_repo(packages, "site-packages")
        install_all(site)
        path = make_repo({"main.py": script}) / "main.py"
        start = f"import site, runpy; site.addsitedir({str(site)!r}); runpy.run_path({str(path)!r})"
        command = [sys.executable, "-S", "-c", start, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, env=env)
        return done.stdout.split() if done.returncode == 0 else done.stderr.splitlines()[-1]

    return run_script


@pytest.fixture(scope="session")
def torch_python():
    """A Python with torch 2.8 or later, torchvision, NumPy, Pillow, SciPy and scikit-learn."""
    return os.environ.get("ENVSOLVE_TEST_PYTHON") or pytest.skip("needs ENVSOLVE_TEST_PYTHON")
