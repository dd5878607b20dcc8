"""Running one build of a plan."""

import contextlib
import functools
import itertools
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from envsolve.model import events
from envsolve.model.plan.builds import Install
from envsolve.model.programs import Output
from envsolve.model.values import digest
from envsolve.probe import gpu_code, products
from envsolve.probe.files import read_lines, write_atomic
from envsolve.probe.journal import Journal
from envsolve.probe.shim import flags
from envsolve.probe.shim.settings import PLAIN_C, TORCH_ABI
from envsolve.setup import built, commands, compilers, ownership, traced
from envsolve.setup.artefacts import Artefacts, plan_name
from envsolve.setup.built import folder_of, is_inside, name_of, place, work_folder
from envsolve.setup.context import Setup
from envsolve.setup.guard import Builder

# For a project that allows a CMake before 3.15, FindPython takes the machine's newest Python.
_OWN_PYTHON = b"set(Python_FIND_STRATEGY LOCATION)\nset(Python3_FIND_STRATEGY LOCATION)\n"
_DISCOVER = "import setuptools; setuptools.Distribution().set_defaults()"


def builder(setup: Setup, installs: Sequence[Install], root: Path) -> Builder:
    linked = [i for i in installs if any(i.path in other.after for other in installs)]
    # The products of another place, as in a copy of the repo, may name its paths.
    toolchain = digest(setup.plan.toolchain, setup.plan.env, str(root), str(setup.state))
    return Builder(
        plan_name(setup.folder, root),
        toolchain,
        tuple(map(name_of, linked)),
        functools.partial(built.redirect, setup),
    )


def build(
    setup: Setup, install: Install, root: Path, notes: Path, output: Output, env: dict[str, str]
) -> bool:
    """Run one build of the sources under `root`, whose guard is held, with `env` added.

    What it reads goes into `notes`. Threads may call it at once.
    """
    job = _Job(setup, install, root, notes, output, env)
    with contextlib.ExitStack() as afterwards:
        try:
            job.generate(afterwards)
            getattr(job, install.kind)()
        except _Stopped:
            return False
        except OSError as error:  # a program or a folder is not there
            events.detail(f"error: {install.path} cannot be built: {error}")
            return False
        place(setup, install, root)
    written = (Path(path) for kind, path, _ in read_lines(notes) if kind == "prefix")
    ownership.claim(setup.prefix, written)
    return True


class _Stopped(Exception):
    """One of a build's commands failed."""


class _Job:
    def __init__(
        self,
        setup: Setup,
        install: Install,
        root: Path,
        notes: Path,
        output: Output,
        env: dict[str, str],
    ) -> None:
        self.context = setup
        self.install, self.root, self.notes, self.output = install, root, notes, output
        self.journal = Journal(root, name_of(install))
        self.folder, self.work = folder_of(install, root), work_folder(setup, install, root)
        # setuptools and ninja go by dates, and keep what is gone. The cache has the objects.
        for old in self.work.glob("*"):
            if not (setup.windows and old.name == "objects"):
                shutil.rmtree(str(old), ignore_errors=True)
        self.toolkit = compilers.toolkit(setup)
        self.options = self.expand(install.options)
        self.env = {**setup.variables, **env, **traced.variables(setup, root, notes)}
        for name, value in map(self.expand, install.env):
            if name.endswith("PATH"):
                self.prepend(name, [value])
            else:
                self.env[name] = value
        self.prepend("PYTHONPATH", [root / path for path in install.python_path])
        includes = [root / path for path in install.includes]
        includes += setup.in_sites("numpy/_core/include", "numpy/core/include")
        self.prepend("INCLUDE" if setup.windows else "CPATH", includes)
        write_atomic(self.work / "python.cmake", _OWN_PYTHON)
        self.env.setdefault("CMAKE_TOOLCHAIN_FILE", (self.work / "python.cmake").as_posix())
        self.prepend("CMAKE_PREFIX_PATH", [setup.prefix, *setup.in_sites("*/share/cmake")])
        self.env[PLAIN_C] = "\n".join(str(root / path) for path in install.plain_c)
        if setup.plan.toolkit:  # where the scripts that descend from py-faster-rcnn's look
            self.env["CUDAHOME"] = str(self.toolkit)

    def expand(self, words: Iterable[str]) -> list[str]:
        root, toolkit = self.root.as_posix(), self.toolkit.as_posix()
        return [word.replace("{repo}", root).replace("{cuda}", toolkit) for word in words]

    def prepend(self, name: str, folders: Iterable[object]) -> None:
        value = os.pathsep.join(filter(None, (*map(str, folders), self.env.get(name))))
        self.env.update({name: value} if value else {})

    def append(self, name: str, words: list[str]) -> None:
        self.env[name] = " ".join([self.env.get(name, ""), *words]).strip()

    def run(self, *words: object, folder: Path | None = None) -> None:
        command = list(map(str, words))
        if not shutil.which(command[0], path=self.env.get("PATH")):
            raise OSError(f"it needs {command[0]}. Install that, and try again.")
        traced_command = traced.command(
            self.context, command, self.root, name_of(self.install), self.notes
        )
        cwd = folder or self.folder
        if not self.context.run(*traced_command, cwd=cwd, env=self.env, output=self.output):
            raise _Stopped

    def generate(self, afterwards: contextlib.ExitStack) -> None:
        """The C that an old Cython wrote does not compile for a newer Python. SWIG's is absent."""
        for file in (self.root / path for path in self.install.generated):
            source, cxx = file.with_suffix(".pyx"), file.suffix != ".c"
            if source.exists():
                if not file.exists() or file.stat().st_mtime < source.stat().st_mtime:
                    old = file.exists() and b"Generated by Cython 0." in file.read_bytes()[:100]
                    language = ["-2"] * old + ["--cplus"] * cxx
                    self.run(
                        *self.context.isolated_python, "-m", "cython", *language, "-o", file, source
                    )
            elif not file.exists():
                interface = file.with_name(file.stem.rpartition("_")[0] + ".i")
                self.run("swig", "-python", *["-c++"] * cxx, "-o", file, interface)
                afterwards.callback(file.unlink)  # the next scan would take it for the authors'

    def _prepare_setuptools(self) -> None:
        text = f"[build]\nbuild_base = {self.work}\n"
        # An editable build would compile in a temporary folder, and it looks options up by the
        # name of the command's class. Without `force`, a changed header would go unseen.
        for command in ("build_ext", "BuildExtension", "cls_with_options"):
            text += f"[{command}]\nbuild_temp = {self.work}/objects\nforce = 1\n"
        text += "[options]\npy_modules =\n" * self._discovery_fails()
        write_atomic(self.work / "setup.cfg", text.replace("%", "%%").encode())
        self.env["DIST_EXTRA_CONFIG"] = str(self.work / "setup.cfg")
        if not self.context.windows and self.install.library_folders:
            folders = (shlex.quote(str(self.root / f)) for f in self.install.library_folders)
            self.append("LDFLAGS", [f"-Wl,-rpath,{folder}" for folder in folders])
        if self.install.shells_out or self.install.plain_c:
            self._prepare_compilers()
        for _, folder in self.install.placements:  # building in place makes no folder
            if is_inside(self.root / folder, self.root):
                (self.root / folder).mkdir(parents=True, exist_ok=True)
        # setuptools-scm fails where neither git nor an sdist can tell it a version.
        above = [f for f in (self.folder, *self.folder.parents) if self.root in (f, *f.parents)]
        if not any((f / name).exists() for f in above for name in (".git", "PKG-INFO")):
            self.env.setdefault("SETUPTOOLS_SCM_PRETEND_VERSION", "0.0.0")

    def _discovery_fails(self) -> bool:
        """From 61, setuptools seeks the packages that a script does not list, and refuses several.

        An empty `py_modules` ends that search, and overrides only the one in a setup.cfg.
        """
        settings = self.folder / "setup.cfg"
        if settings.is_file() and b"py_modules" in settings.read_bytes():
            return False
        words = [*self.context.isolated_python, "-c", _DISCOVER]
        return bool(self.context.capture(*words, cwd=self.folder).code)

    def pip(self) -> None:
        self._prepare_setuptools()
        # Before 64, setuptools is editable only as `setup.py develop` is, and takes no setting.
        pep_660 = int(self.context.installed().get("setuptools", "64").split(".")[0]) >= 64
        words = commands.pip_build(self.install, pep_660)
        self.run(
            *self.context.isolated_python,
            "-m",
            *words,
            self.root / self.install.path,
            folder=self.work,
        )

    def setup(self) -> None:
        self._prepare_setuptools()
        wheels, copies = self.work / "wheels", self.work / "packages"
        for folder in (wheels, copies):
            shutil.rmtree(str(folder), ignore_errors=True)
        install, script = (
            replace(self.install, options=tuple(self.options)),
            self.root / self.install.file,
        )
        texts = (script, self.folder / "setup.cfg", self.folder / "pyproject.toml")
        renames = any(re.search(rb"package.dir", f.read_bytes()) for f in texts if f.is_file())
        words = commands.setup_arguments(install, str(wheels), str(copies) if renames else "")
        self.run(self.context.python, "-X", "utf8", "-c", commands.LAUNCH, script, *words)
        for wheel in wheels.glob("*.whl"):
            self.run(
                *self.context.isolated_python,
                "-m",
                *commands.PIP_INSTALL,
                "--force-reinstall",
                wheel,
            )
        if self.install.editable:
            homes = {self.folder, *(info.parent for info in self.folder.glob("src/*.egg-info"))}
            text = "".join(f"{home}\n" for home in (*sorted(homes), copies))
            write_atomic(built.link_of(self.context, self.install), os.fsencode(text))

    def _prepare_compilers(self) -> None:
        """Paths to the authors' Python and torch lead nowhere, so these are found instead."""
        torch = ("torch/include", "torch/include/torch/csrc/api/include", "pybind11/include")
        includes = [self.context.interpreter.include, *self.context.in_sites(*torch)]
        self.prepend("INCLUDE" if self.context.windows else "CPATH", includes)
        self.prepend(
            "LIB" if self.context.windows else "LIBRARY_PATH", self.context.in_sites("torch/lib")
        )
        # Linking a program needs what cuBLAS itself links, which lies beside it in torch's wheels.
        self.prepend("LD_RUN_PATH", self.context.in_sites("nvidia/*/lib"))
        # pip reads the first as the value of build_isolation.
        self.env.update(PIP_NO_BUILD_ISOLATION="0", PIP_NO_DEPS="1", PIP_NO_INDEX="1")
        if not self.context.windows:
            self.env.update(
                {"MAKEFLAGS": f"SHELL={compilers.make_shell(self.context)}", TORCH_ABI: "1"}
            )
        elif self.install.kind != "compile":  # with no shim, the plan's can only be added
            self.append("NVCC_APPEND_FLAGS", gpu_code.gencode_flags(self.context.plan.arch_list))

    def make(self) -> None:
        self._prepare_compilers()
        words = [f"-j{self.env.get('MAX_JOBS', '1')}" if w == "-j" else w for w in self.options]
        command = ["make", "-f", str(self.root / self.install.file), *words]
        self._clear_targets(command)
        self.run(*command)

    def _clear_targets(self, command: list[str]) -> None:
        """make takes a target with no prerequisites for up to date, however old it is."""
        old = [p for p in products.files(self.root) if products.is_compiled(p)]
        if not old or not shutil.which("make", path=self.env.get("PATH")):
            return
        command = [*command, "--always-make", "--dry-run"]
        command_traced = traced.command(
            self.context, command, self.root, name_of(self.install), self.notes
        )
        recipes = self.context.capture(*command_traced, cwd=self.folder, env=self.env).stdout
        names = re.findall(r"\s-o\s*([^\s;]+)", recipes)
        for path in {(self.folder / name).resolve() for name in names}.intersection(old):
            self.journal.before_write(path)
            path.unlink()

    def compile(self) -> None:
        self._prepare_compilers()
        for folder, line in self.install.lines:
            program, *words = self.expand(line)
            for before, word in itertools.pairwise(words):
                if before == "-o":
                    (self.root / folder / word).parent.mkdir(parents=True, exist_ok=True)
            if self.context.windows:
                words = flags.fitted(program, words, compilers.settings(self.context))
            self.run(program, *words, folder=self.root / folder)

    def cmake(self) -> None:
        """In the authors' build folder, where their programs look for the result."""
        source = str(self.root / self.install.path)
        self.folder.mkdir(parents=True, exist_ok=True)
        cache = self.folder / "CMakeCache.txt"
        toolchain = builder(self.context, [], self.root).toolchain
        own = Artefacts(self.root).intact(lambda entry: entry["toolchain"] == toolchain)
        if cache.exists() and cache not in own and is_inside(self.folder, self.root):
            self.journal.before_write(cache)
            cache.unlink()  # it names another machine's tools, or another copy's sources
        words = commands.cmake_configure(
            source, self.options, str(self.context.python), str(self.context.prefix)
        )
        self.run(*words, *["-G", "Ninja"] * self.context.windows)
        self.env["CMAKE_BUILD_PARALLEL_LEVEL"] = self.env.get("MAX_JOBS", "1")
        self.run("cmake", "--build", ".", *["--target", "install"] * ("install" in self.options))
