"""What every way of building is given: its folders, its variables, and a way to run commands."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from envsolve.model.plan.builds import Install
from envsolve.model.programs import Output
from envsolve.probe.files import write_atomic
from envsolve.probe.journal import Journal
from envsolve.probe.shim.settings import PLAIN_C
from envsolve.setup import built, compilers, traced
from envsolve.setup.context import Setup

# For a project that allows a CMake before 3.15, FindPython takes the machine's newest Python.
_OWN_PYTHON = b"set(Python_FIND_STRATEGY LOCATION)\nset(Python3_FIND_STRATEGY LOCATION)\n"


class CommandFailed(Exception):
    """One of a build's commands failed, and has said why."""


class BuildRun:
    """One run of a build of the sources under `root`. What it reads goes into `notes`."""

    def __init__(
        self,
        setup: Setup,
        install: Install,
        root: Path,
        notes: Path,
        output: Output,
        env: dict[str, str],
    ) -> None:
        self.setup, self.install, self.root = setup, install, root
        self._notes, self._output = notes, output
        self.journal = Journal(root, install.name)
        self.folder = built.folder_of(install, root)
        self.work = built.work_folder(setup, install, root)
        self.env = {**setup.variables, **env, **traced.variables(setup, root, notes)}
        self._clear_work()
        self._set_variables()

    def _clear_work(self) -> None:
        """Empty the work folder: setuptools and ninja go by dates, and keep what is gone."""
        for old in self.work.glob("*"):
            if not (self.setup.windows and old.name == "objects"):
                shutil.rmtree(old, ignore_errors=True)

    def _set_variables(self) -> None:
        setup, install, root = self.setup, self.install, self.root
        for name, value in map(self.expand, install.env):
            if name.endswith("PATH"):
                self.prepend(name, [value])
            else:
                self.env[name] = value
        self.prepend("PYTHONPATH", [root / path for path in install.python_path])
        numpy = setup.in_sites("numpy/_core/include", "numpy/core/include")
        self.add_includes([*(root / path for path in install.includes), *numpy])
        # A package's script may run CMake too.
        write_atomic(self.work / "python.cmake", _OWN_PYTHON)
        self.env.setdefault("CMAKE_TOOLCHAIN_FILE", (self.work / "python.cmake").as_posix())
        self.prepend("CMAKE_PREFIX_PATH", [setup.prefix, *setup.in_sites("*/share/cmake")])
        self.prepend("CMAKE_LIBRARY_PATH", [setup.state / "lib"])  # torch's own NVIDIA libraries
        self.env[PLAIN_C] = "\n".join(str(root / path) for path in install.plain_c)
        self.env |= compilers.for_builds(setup)

    @property
    def jobs(self) -> str:
        return self.env.get("MAX_JOBS", "1")

    def expand(self, words: Iterable[str]) -> list[str]:
        root, toolkit = self.root.as_posix(), compilers.toolkit(self.setup).as_posix()
        return [word.replace("{repo}", root).replace("{cuda}", toolkit) for word in words]

    def prepend(self, name: str, folders: Iterable[object]) -> None:
        value = os.pathsep.join(filter(None, (*map(str, folders), self.env.get(name))))
        if value:
            self.env[name] = value

    def add_includes(self, folders: Iterable[object]) -> None:
        self.prepend("INCLUDE" if self.setup.windows else "CPATH", folders)

    def add_flags(self, name: str, flags: Iterable[str]) -> None:
        self.env[name] = " ".join([self.env.get(name, ""), *flags]).strip()

    def remove(self, file: Path) -> None:
        """Remove a file of the user's until the builds have ended."""
        self.journal.before_write(file)
        file.unlink()

    def will_write(self, paths: Iterable[str]) -> None:
        """Make the folders of these files, and count the files as the build's even if untraced."""
        for file in (self.root / path for path in paths):
            if not built.is_inside(file.parent, self.root):
                raise OSError(f"{file} leads out of the repo")
            for folder in reversed(file.parents):
                if not folder.exists():
                    self.journal.before_mkdir(folder)
                    folder.mkdir(exist_ok=True)
            self.journal.before_write(file)

    def command(self, *words: object, folder: Path | None = None) -> None:
        """Run a command under the tracer. Raises CommandFailed, or OSError for an absent one."""
        cwd = folder or self.folder
        if not self.setup.run(*self._traced(words), cwd=cwd, env=self.env, output=self._output):
            raise CommandFailed

    def module(self, *words: object, folder: Path | None = None) -> None:
        """Run a module that is installed in the environment, as `command` does."""
        self.command(*self.setup.isolated_python, "-m", *words, folder=folder)

    def output_of(self, *words: object) -> str:
        return self.setup.capture(*self._traced(words), cwd=self.folder, env=self.env).stdout

    def _traced(self, words: Sequence[object]) -> Sequence[object]:
        if not shutil.which(str(words[0]), path=self.env.get("PATH")):
            raise OSError(f"it needs {words[0]}. Install that, and try again.")
        return traced.command(self.setup, words, self.root, self.install.name, self._notes)
