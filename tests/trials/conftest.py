"""Repos that are installed on the real torch of ENVSOLVE_TEST_PYTHON, which sees no GPU."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).with_name("scripts")


class Repo:
    def __init__(self, folder, readme):
        python = os.environ.get("ENVSOLVE_TEST_PYTHON") or pytest.skip("needs ENVSOLVE_TEST_PYTHON")
        self.root = shutil.copytree(SCRIPTS, folder / "repo")
        (self.root / "README.md").write_text(f"# A paper\n\n## Training\n```\n{readme}\n```\n")
        self.env = os.environ | {
            "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
            "CUDA_VISIBLE_DEVICES": "",
            "XDG_CACHE_HOME": str(folder / "cache"),
        }

    def envsolve(self, *words):
        command = [sys.executable, "-m", "envsolve", *words]
        return subprocess.run(command, cwd=self.root, env=self.env, capture_output=True, text=True)

    def install(self, *flags):
        return self.envsolve("install", "--gpu", "sm_86", "--sources", "system", *flags)

    def tried(self, *words):
        done = self.envsolve("try", "--json", "--", *words)
        [trial] = json.loads(done.stdout)["trials"]
        if "needs Linux" in trial["detail"]:
            pytest.skip("nothing can be confined here")
        assert done.returncode == (trial["outcome"] == "failed"), done.stderr
        return trial

    def files(self):
        paths = (path for path in self.root.rglob("*") if ".envsolve" not in path.parts)
        return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture(scope="session")
def repo(tmp_path_factory):
    made = Repo(tmp_path_factory.mktemp("tried"), "python train.py --data /path/to/imagenet")
    # A confined Python cannot leave bytecode beside that torch.
    first_use = "import torchvision, torch; torch.optim.SGD([torch.ones(1)]).step()"
    env = made.env | {"PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([os.environ["ENVSOLVE_TEST_PYTHON"], "-c", first_use], env=env, check=True)
    done = made.install("--no-try")
    assert done.returncode == 0, done.stderr
    return made
