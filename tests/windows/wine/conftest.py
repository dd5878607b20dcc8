"""The whole product under Wine. `pytest -m wine` makes the machine the first time."""

import os
import shutil
from pathlib import Path

import pytest

from tests.windows.wine.machine import Machine

FOLDER = os.environ.get("ENVSOLVE_TEST_WINE") or Path.home() / ".cache/envsolve-tests/wine"


class Paper:
    """A repo whose path has a space and an accent."""

    def __init__(self, windows, name, files):
        self.windows, self.root = windows, windows.c / "papers" / f"Zoë's {name}"
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir(parents=True)
        for path, content in files.items():
            (self.root / path).write_bytes(
                content.encode() if isinstance(content, str) else content
            )

    def envsolve(self, *words, code=0, **env):
        done = self.windows.run("envsolve", *words, cwd=self.root, **env)
        assert done.code == code, done.out + done.err
        return done

    def install(self, *flags, gpu="RTX 3090", **more):
        return self.envsolve("install", "--gpu", gpu, "--no-disk-check", *flags, **more)


@pytest.fixture(scope="session")
def windows():
    machine = Machine(Path(FOLDER).resolve())
    machine.make()
    with machine.running():
        yield machine
    shutil.rmtree(machine.c / "papers", ignore_errors=True)
    for made in ("Local/envsolve", "Roaming/jupyter"):
        for folder in machine.c.glob(f"users/*/AppData/{made}"):
            shutil.rmtree(folder)


@pytest.fixture(scope="session")
def new_paper(windows):
    return lambda name, files: Paper(windows, name, files)
