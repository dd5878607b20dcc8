"""torch.load and numpy.load on a real torch, with no flag."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from envsolve.kb import Knowledge
from envsolve.model.plan import Compat
from envsolve.setup.probing import install_restored
from envsolve.solver.compat import restored_json

CASES = Path(__file__).parents[1] / "fixtures" / "checkpoints" / "cases.py"


@pytest.fixture
def python(torch_python, tmp_path):
    """Run code as in an environment at tmp_path/NAME, and return any error."""
    install_restored(tmp_path / "site", json.loads(restored_json(Compat(), Knowledge())), [], b"")

    def run(name, code, *arguments):
        start = f"import site, sys; sys.prefix = {str(tmp_path / name)!r}; site.addsitedir('site')"
        env = os.environ | {"XDG_STATE_HOME": str(tmp_path / "state")}
        command = [torch_python, "-c", f"{start}\n{code}", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        return done.stderr if done.returncode else ""

    return run


def test_own_files_and_plain_data_load_and_nothing_else(python, tmp_path):
    (tmp_path / "env/envsolve").mkdir(parents=True)
    assert python("env", CASES.read_text(), "save") == ""
    assert python("env", CASES.read_text(), "load") == ""
    assert not (tmp_path / "state").exists()


def test_an_environment_that_cannot_be_written_keeps_its_list_with_the_user(python, make_repo):
    make_repo({"envsolve/saved": "a file, where root too cannot make the folder"}, "env")
    load = "import numpy; assert numpy.load('a.npy').item() is print"
    assert python("env", "import numpy; numpy.save('a.npy', print)") == ""
    assert python("env", load) == ""
    assert "this environment did not save it" in python("other", load)
