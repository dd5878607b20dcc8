"""Dependencies to fetch: a loopback index, local git repos, and a real venv to build them in."""

import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from envsolve import output
from envsolve.api import resolve
from envsolve.model import events
from envsolve.model.failures import Failure
from envsolve.planning import fetching
from envsolve.planning.inputs import gather, plan_for
from tests import index
from tests.diagnosis.environments import proposed, search_for
from tests.setup import step as steps

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)


@pytest.fixture
def pypi(tmp_path, monkeypatch):
    """The folder of the index that pip is set to use."""
    (folder := tmp_path / "index").mkdir()
    with index.serve(folder) as url:
        monkeypatch.setenv("PIP_INDEX_URL", url)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        for name in ("PIP_NO_INDEX", "PIP_FIND_LINKS", "UV_INDEX_URL", "UV_DEFAULT_INDEX"):
            monkeypatch.delenv(name, raising=False)
        yield folder


@pytest.fixture
def upstream(make_repo, monkeypatch, tmp_path):
    """Commit {path: text} to github.com/NAME, which git is told to find in a local folder."""
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{tmp_path}/github/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")

    def commit(name, day, files, tag=""):
        root = make_repo(files, f"github/{name}.git")
        env = os.environ | {
            f"GIT_{who}_DATE": f"{day}T12:00:00Z" for who in ("AUTHOR", "COMMITTER")
        }
        git = ["git", "-C", root, "-c", "user.name=a", "-c", "user.email=a@example.org"]
        commands = [
            ["init", "-q"],
            ["add", "."],
            ["commit", "-qm", day],
            *[["tag", tag]] * bool(tag),
        ]
        for words in commands:
            subprocess.run([*git, *words], env=env, check=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    return commit


class Paper:
    """A repo with these requirements, from its plan to its installed companions."""

    def __init__(self, repo, prefix, flags):
        self.repo, self.prefix, self.site, self.told = repo, prefix, prefix / SITE, []
        self.folder = repo / ".envsolve"
        self.plan = resolve(repo, **{"gpu": "RTX 3090", "as_of": "2023-06-30"} | flags)

    def solve(self, request):
        return plan_for(gather(self.repo, request))

    def read(self):
        with events.heard_by(lambda event: self.told.append(str(event))):
            self.plan = fetching.read_sources(self.plan, self.folder, self.solve)
        return self

    @property
    def companions(self):
        return {c.name: c for c in self.plan.recipe.packages.companions}

    def changes_for(self, name):
        """What `install` would change if that companion did not build."""
        failure = Failure(stage="build", kind="unbuilt", name=name, detail="")
        return proposed(search_for(self.plan, self.prefix, failure))

    def run(self, *names):
        """Run steps of setup in a venv with a stand-in torch."""
        output.emit(self.plan, self.folder)
        if not self.prefix.exists():
            venv.create(self.prefix, symlinks=True)
            (self.site / "torch.py").touch()
            (self.site / "pip.pth").write_text(sysconfig.get_path("purelib"))
        env = os.environ | {"CC": "gcc", "CXX": "g++", "CUDA_HOME": str(self.prefix)}
        for name in names or ("sources", "build"):
            command = steps.command(self.folder, self.prefix, name)
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            if done.returncode:
                break
        return done


@pytest.fixture
def paper(make_repo, tmp_path, pypi, upstream):
    def make(*lines, **flags):
        repo = make_repo({"requirements.txt": "\n".join(["torch==2.1.2", *lines])})
        return Paper(repo, tmp_path / "env", flags)

    return make
