"""Running the plan's builds, and finding what they gave. Written by envsolve."""

import csv
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path
from typing import IO, Any, Dict, Iterable, List, Optional
from urllib.parse import urlparse
from urllib.request import url2pathname

from . import build_tools, commands, leftovers, wrappers
from .context import ISOLATED_PYTHON, PLAN, RECIPE, REPO, STATE, site_folders
from .packages import installed
from .tools import Failure, fingerprint, say, write_atomic

Install = Dict[str, Any]

GUARD = leftovers.Guard(STATE, fingerprint(PLAN["toolchain"], PLAN["env"]))
_LIBRARY = (".so", ".pyd", ".dll")
_WINDOWS = os.name == "nt"


def build_all() -> None:
    # After a failure the others are still built: they may be of use without it.
    unbuilt: List[str] = []
    with GUARD.over(REPO):  # a build may link what an earlier one put in place of a user's file
        for install in RECIPE["installs"]:
            say(f"==> Building {install['path']}")
            if not build(install, REPO):
                unbuilt.append(install["path"])
    if unbuilt:
        raise Failure(f"did not build: {' '.join(unbuilt)}; see above.")


def build(
    install: Install,
    root: Path = REPO,
    output: Optional[IO[bytes]] = None,
    env: Optional[Dict[str, str]] = None,
) -> bool:
    """Run one build of the sources under `root`, with `env` added. Threads may call it at once."""
    job = _Job(install, root, output, env or {})
    with GUARD.over(root):
        try:
            job.generate()
            getattr(job, install["kind"])()
        except subprocess.CalledProcessError:
            return False
        place(install, root)
    return True


def work_folder(install: Install, root: Path = REPO) -> Path:
    """Where objects are kept. A build/ folder in the repo may hold those of another torch."""
    what = (str(root / install["path"]), install["kind"], PLAN["toolchain"], PLAN["env"])
    return STATE / "build" / fingerprint(*what)


def _folder(install: Install, root: Path) -> Path:
    return Path(root, install["folder"] or install["path"]).resolve()


class _Job:
    def __init__(
        self, install: Install, root: Path, output: Optional[IO[bytes]], env: Dict[str, str]
    ) -> None:
        self.install, self.root, self.output = install, root, output
        self.folder, self.work = _folder(install, root), work_folder(install, root)
        self.toolkit = Path(os.environ.get("CUDA_HOME", "")) if _WINDOWS else self.work / "cuda"
        self.options = self.expand(install["options"])
        self.env = dict(os.environ, **env)
        for name, value in map(self.expand, install["env"]):
            if name.endswith("PATH"):
                self.prepend(name, [value])
            else:
                self.env[name] = value
        self.prepend("PYTHONPATH", [root / path for path in install["python_path"]])
        includes = [root / path for path in install["includes"]]
        includes += map(Path, build_tools.in_site("numpy/_core/include", "numpy/core/include"))
        self.prepend("INCLUDE" if _WINDOWS else "CPATH", includes)
        self.prepend("CMAKE_PREFIX_PATH", [sys.prefix, *build_tools.in_site("*/share/cmake")])
        if PLAN["compiler"] and not _WINDOWS:
            build_tools.make_toolkit(self.toolkit, [root / path for path in install["plain_c"]])
        if PLAN["toolkit"]:  # where the scripts that descend from py-faster-rcnn's look
            self.env["CUDAHOME"] = str(self.toolkit)

    def expand(self, words: Iterable[str]) -> List[str]:
        root, toolkit = self.root.as_posix(), self.toolkit.as_posix()
        return [word.replace("{repo}", root).replace("{cuda}", toolkit) for word in words]

    def prepend(self, name: str, folders: Iterable[object]) -> None:
        value = os.pathsep.join(filter(None, (*map(str, folders), self.env.get(name))))
        self.env.update({name: value} if value else {})

    def append(self, name: str, flags: List[str]) -> None:
        self.env[name] = " ".join([self.env.get(name, ""), *flags]).strip()

    def run(self, *words: object, folder: Optional[Path] = None) -> None:
        command, errors = list(map(str, words)), self.output and subprocess.STDOUT
        if not shutil.which(command[0], path=self.env.get("PATH")):
            message = (
                f"error: {self.install['path']} needs {command[0]}. Install it, and try again."
            )
            os.write((self.output or sys.stderr).fileno(), f"{message}\n".encode())
            raise subprocess.CalledProcessError(127, command)
        cwd, quiet = str(folder or self.folder), subprocess.DEVNULL
        subprocess.check_call(
            command, cwd=cwd, env=self.env, stdin=quiet, stdout=self.output, stderr=errors
        )

    def generate(self) -> None:
        """The C that an old Cython wrote does not compile for a newer Python."""
        for file in (self.root / path for path in self.install["generated"]):
            source = file.with_suffix(".pyx")
            if not file.exists() or file.stat().st_mtime < source.stat().st_mtime:
                old = file.exists() and b"Generated by Cython 0." in file.read_bytes()[:100]
                language = ["-2"] * old + ["--cplus"] * (file.suffix != ".c")
                self.run(*ISOLATED_PYTHON, "-m", "cython", *language, "-o", file, source)

    def _prepare_setuptools(self) -> None:
        text = f"[build]\nbuild_base = {self.work}\n"
        # An editable build would compile in a temporary folder, and it looks options up by the
        # name of the command's class. Without `force`, a changed header would go unseen.
        for command in ("build_ext", "BuildExtension", "cls_with_options"):
            text += f"[{command}]\nbuild_temp = {self.work}/objects\nforce = 1\n"
        write_atomic(self.work / "setup.cfg", text.replace("%", "%%").encode())
        self.env["DIST_EXTRA_CONFIG"] = str(self.work / "setup.cfg")
        if not _WINDOWS and self.install["library_folders"]:
            folders = (shlex.quote(str(self.root / f)) for f in self.install["library_folders"])
            self.append("LDFLAGS", [f"-Wl,-rpath,{folder}" for folder in folders])
        if self.install["shells_out"] or self.install["plain_c"]:
            self._prepare_compilers()
        for _, folder in self.install["placements"]:  # building in place makes no folder
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        # setuptools-scm fails where neither git nor an sdist can tell it a version.
        above = [f for f in (self.folder, *self.folder.parents) if self.root in (f, *f.parents)]
        if not any((f / name).exists() for f in above for name in (".git", "PKG-INFO")):
            self.env.setdefault("SETUPTOOLS_SCM_PRETEND_VERSION", "0.0.0")

    def pip(self) -> None:
        self._prepare_setuptools()
        # Before 64, setuptools is editable only as `setup.py develop` is, and takes no setting.
        pep_660 = int(installed().get("setuptools", "64").split(".")[0]) >= 64
        words = commands.pip_build(self.install, pep_660)
        self.run(*ISOLATED_PYTHON, "-m", *words, self.root / self.install["path"], folder=self.work)

    def setup(self) -> None:
        self._prepare_setuptools()
        wheels = self.work / "wheels"
        shutil.rmtree(str(wheels), ignore_errors=True)
        words = commands.setup_arguments(dict(self.install, options=self.options), str(wheels))
        script = self.root / self.install["file"]
        self.run(sys.executable, "-X", "utf8", "-c", commands.LAUNCH, script, *words)
        for wheel in wheels.glob("*.whl"):
            self.run(*ISOLATED_PYTHON, "-m", *commands.PIP_INSTALL, "--force-reinstall", wheel)
        if self.install["editable"]:
            homes = {self.folder, *(info.parent for info in self.folder.glob("src/*.egg-info"))}
            link = f"envsolve-{fingerprint(self.install['path'])}.pth"
            text = "".join(f"{home}\n" for home in sorted(homes))
            write_atomic(Path(sysconfig.get_path("purelib"), link), os.fsencode(text))

    def _prepare_compilers(self) -> None:
        """Paths to the authors' Python and torch lead nowhere, so these are found instead."""
        torch = ("torch/include", "torch/include/torch/csrc/api/include", "pybind11/include")
        includes = [sysconfig.get_path("include"), *build_tools.in_site(*torch)]
        self.prepend("INCLUDE" if _WINDOWS else "CPATH", includes)
        self.prepend("LIB" if _WINDOWS else "LIBRARY_PATH", build_tools.in_site("torch/lib"))
        # pip reads the first as the value of build_isolation.
        self.env.update(PIP_NO_BUILD_ISOLATION="0", PIP_NO_DEPS="1", PIP_NO_INDEX="1")
        if not _WINDOWS:
            self.prepend("PATH", [self.toolkit / "bin"])
            self.env.update(CC="gcc", CXX="g++", MAKEFLAGS=f"SHELL={self.toolkit / 'sh'}")
            self.env.update({"CUDA_HOME": str(self.toolkit)} if PLAN["toolkit"] else {})
        elif self.install["kind"] != "compile":  # with no wrappers, the plan's can only be added
            self.append("NVCC_APPEND_FLAGS", wrappers.nvcc_words([], PLAN["arch_list"], ""))

    def make(self) -> None:
        self._prepare_compilers()
        words = [f"-j{self.env.get('MAX_JOBS', '1')}" if w == "-j" else w for w in self.options]
        self.run("make", "-f", self.root / self.install["file"], *words)

    def compile(self) -> None:
        self._prepare_compilers()
        settings = build_tools.settings(self.toolkit)
        for folder, line in self.install["lines"]:
            program, *words = self.expand(line)
            for before, word in zip(words, words[1:]):
                if before == "-o":
                    (self.root / folder / word).parent.mkdir(parents=True, exist_ok=True)
            self.run(
                *wrappers.compiler_command(program, words, settings), folder=self.root / folder
            )

    def cmake(self) -> None:
        """In the authors' build folder, where their programs look for the result."""
        source = str(self.root / self.install["path"])
        self.folder.mkdir(parents=True, exist_ok=True)
        cache = self.folder / "CMakeCache.txt"
        if cache.exists() and cache not in leftovers.removable(STATE):
            cache.unlink()  # it names another machine's tools. The guard has a copy
        words = commands.cmake_configure(source, self.options, sys.executable, sys.prefix)
        self.run(*words, *["-G", "Ninja"] * _WINDOWS)
        self.env["CMAKE_BUILD_PARALLEL_LEVEL"] = self.env.get("MAX_JOBS", "1")
        self.run("cmake", "--build", ".", *["--target", "install"] * ("install" in self.options))


def libraries(install: Install, root: Path = REPO) -> Dict[str, Path]:
    """The compiled libraries that a build gave, by module name."""
    found = _installed_libraries(install, root)
    if install["editable"] or install["inplace"] or install["kind"] not in ("pip", "setup"):
        found.update(_libraries_in_place(install, root))
    return {".".join((*p.parent.parts, p.name.split(".")[0])): file for p, file in found.items()}


def _installed_libraries(install: Install, root: Path) -> Dict[Path, Path]:
    names = []
    for wheel in work_folder(install, root).glob("wheels/*.whl"):
        with zipfile.ZipFile(str(wheel)) as archive:
            names += archive.namelist()
    found: Dict[Path, Path] = {}
    for site in site_folders():
        for origin in site.glob("*.dist-info/direct_url.json") if install["kind"] == "pip" else ():
            url = json.loads(origin.read_text(encoding="utf-8"))["url"]
            if Path(url2pathname(urlparse(url).path)).resolve() == _folder(install, root):
                rows = origin.with_name("RECORD").read_text(encoding="utf-8").splitlines()
                names += [row[0] for row in csv.reader(rows)]
        found.update((Path(n), site / n) for n in names if _is_loadable(site / n))
    return found


def _is_loadable(file: Path) -> bool:
    """A wheel may also hold what the authors built for their own Python."""
    foreign = ".cpython-" in file.name and not file.name.endswith(
        sysconfig.get_config_var("EXT_SUFFIX")
    )
    return file.suffix in _LIBRARY and file.exists() and not foreign


def _libraries_in_place(install: Install, root: Path) -> Dict[Path, Path]:
    record = leftovers.read_record(STATE)
    files = {Path(name): Path(name) for name in record["made"]}
    files.update((Path(name), Path(new)) for name, (_, new) in record["rebuilt"].items())
    folder = _folder(install, root)
    homes = {folder, root / install["path"]}
    stems = {module.rpartition(".")[2] for module in install["modules"]}
    found = {}
    for path, file in files.items():
        between = [f for f in path.parents if homes.intersection(f.parents)]
        nested = any((f / "setup.py").exists() for f in between)
        named = path.name.split(".")[0] in stems
        at_home = bool(homes.intersection(path.parents))
        if named:  # a recipe may move what it has built
            ours = at_home or install["kind"] not in ("pip", "setup")
        else:  # scripts that share a folder are told apart by what they name
            ours = at_home and not nested and not (stems and install["kind"] == "setup")
        scratch = any(
            f.name == "CMakeFiles" or f.name.startswith(("lib.", "temp.")) for f in between
        )
        if ours and not scratch and root in path.parents and _is_loadable(file):
            packages = [f for f in between if (f / "__init__.py").exists()]
            found[path.relative_to(packages[-1].parent if packages else path.parent)] = file
    return found


def place(install: Install, root: Path = REPO) -> None:
    """Copy libraries to where the repo's code imports them from.

    A package's sources hide the installed package from any program that is run in their folder.
    """
    folder = _folder(install, root)
    found = _installed_libraries(install, root)
    for module in install["modules"] if install["inplace"] or install["editable"] else ():
        path = Path(module.replace(".", "/") + sysconfig.get_config_var("EXT_SUFFIX"))
        found.update({path: folder / path} if (folder / path).exists() else {})
    for path, library in found.items():
        stem = path.name.split(".")[0]
        targets = {root / f / path.name for name, f in install["placements"] if name == stem}
        if (folder / path.parts[0] / "__init__.py").exists() or (folder / path).exists():
            targets.add(folder / path)
        for target in targets - {library}:
            write_atomic(target, library.read_bytes())
