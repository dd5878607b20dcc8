"""The builder of each way of building."""

import contextlib
import itertools
import os
import re
import shlex
from pathlib import Path

from envsolve.model import events
from envsolve.model.plan.builds import CMake, CompilerLines, Install, Make, Pip, Protoc, SetupScript
from envsolve.model.programs import Output
from envsolve.model.project.needs import Variables
from envsolve.model.values import assert_never
from envsolve.probe import gpu_code, products
from envsolve.probe.files import read_lines, write_atomic
from envsolve.probe.shim import flags
from envsolve.probe.shim.settings import TORCH_ABI
from envsolve.setup import built, commands, compilers, ownership
from envsolve.setup.artefacts import Artefacts
from envsolve.setup.build_run import BuildRun, CommandFailed
from envsolve.setup.context import Setup

# Like `python SCRIPT`, but setuptools comes first, so that a distutils script has its commands.
_LAUNCH = (
    "import os, runpy, sys; del sys.path[0], sys.argv[0]; import setuptools; "
    "setuptools._install_setup_requires = lambda attrs: None; "  # as under pip: no downloads
    "sys.path.insert(0, os.path.dirname(sys.argv[0])); "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)
_DISCOVER = "import setuptools; setuptools.Distribution().set_defaults()"


def build(
    setup: Setup, install: Install, root: Path, notes: Path, output: Output, env: Variables = ()
) -> bool:
    """Run one build of the sources under `root`, whose guard is held, with `env` added.

    What it reads goes into `notes`. Threads may call it at once.
    """
    run = BuildRun(setup, install, root, notes, output, dict(env))
    with contextlib.ExitStack() as afterwards:
        try:
            _make_c_sources(run, afterwards)
            _build(run)
        except CommandFailed:
            return False
        except OSError as error:  # a program or a folder is not there
            events.detail(f"error: {install.path} cannot be built: {error}")
            return False
        built.place(setup, install, root)
    written = (Path(path) for kind, path, _ in read_lines(notes) if kind == "prefix")
    ownership.claim(setup.prefix, written)
    return True


def _build(run: BuildRun) -> None:
    match run.install:
        case Pip():
            _pip(run)
        case SetupScript():
            _setup_script(run)
        case Make():
            _make(run)
        case CMake():
            _cmake(run)
        case CompilerLines():
            _compiler_lines(run)
        case Protoc() as protoc:
            _protoc(run, protoc)
        case unknown:
            assert_never(unknown)


def _pip(run: BuildRun) -> None:
    _prepare_setuptools(run)
    # Before 64, setuptools is editable only as `setup.py develop` is, and takes no setting.
    pep_660 = int(run.setup.installed().get("setuptools", "64").split(".")[0]) >= 64
    words = commands.pip_build(run.install, pep_660)
    run.module(*words, run.root / run.install.path, folder=run.work)


def _setup_script(run: BuildRun) -> None:
    """Run the script, but never with `install` or `develop`.

    Old setuptools would download the requirements, and new setuptools hands `develop` to pip, which
    knows no script but setup.py.
    """
    _prepare_setuptools(run)
    install, script = run.install, run.root / run.install.file
    wheels, copies = run.work / "wheels", run.work / "packages"
    words: list[object] = []
    if install.editable:
        words.append("egg_info")
        files = (script, run.folder / "setup.cfg", run.folder / "pyproject.toml")
        if any(re.search(rb"package.dir", f.read_bytes()) for f in files if f.is_file()):
            words += ["build_py", "--build-lib", copies]  # it may rename a folder
    if install.is_copied:
        words += ["bdist_wheel", "--dist-dir", wheels]
    else:
        words += ["build_ext", "--inplace"]
    words += run.expand(install.options)
    run.command(run.setup.python, "-X", "utf8", "-c", _LAUNCH, script, *words)
    for wheel in wheels.glob("*.whl"):
        run.module(*commands.PIP_INSTALL, "--force-reinstall", wheel)
    if install.editable:
        homes = {run.folder, *(info.parent for info in run.folder.glob("src/*.egg-info"))}
        text = "".join(f"{home}\n" for home in (*sorted(homes), copies))
        write_atomic(built.link_of(run.setup, install), os.fsencode(text))


def _make(run: BuildRun) -> None:
    _prepare_own_commands(run)
    command = ["make", "-f", str(run.root / run.install.file)]
    for word in run.expand(run.install.options):
        command.append(f"-j{run.jobs}" if word == "-j" else word)
    # make takes a target with no prerequisites for up to date, however old it is.
    if old := {path for path in products.files(run.root) if products.is_compiled(path)}:
        recipes = run.output_of(*command, "--always-make", "--dry-run")
        names = re.findall(r"\s-o\s*([^\s;]+)", recipes)
        for path in old.intersection((run.folder / name).resolve() for name in names):
            run.remove(path)
    run.command(*command)


def _cmake(run: BuildRun) -> None:
    """Build in the authors' folder, where their programs look for the result."""
    setup, options = run.setup, run.expand(run.install.options)
    run.folder.mkdir(parents=True, exist_ok=True)
    cache, toolchain = run.folder / "CMakeCache.txt", built.toolchain_of(setup, run.root)
    own = Artefacts(run.root).intact(lambda entry: entry["toolchain"] == toolchain)
    if cache.exists() and cache not in own and built.is_inside(run.folder, run.root):
        run.remove(cache)  # it names another machine's tools, or another copy's sources
    words = [str(run.root / run.install.path), "-DCMAKE_BUILD_TYPE=Release"]
    words += [option for option in options if option != "install"]
    words += [f"-D{name}_EXECUTABLE={setup.python}" for name in ("PYTHON", "Python", "Python3")]
    words += [f"-DCMAKE_INSTALL_PREFIX={setup.prefix}", "--no-warn-unused-cli"]
    if setup.windows:
        words += ["-G", "Ninja"]
    run.command("cmake", *words)
    run.env["CMAKE_BUILD_PARALLEL_LEVEL"] = run.jobs
    target = ["--target", "install"] if "install" in options else []
    run.command("cmake", "--build", ".", *target)


def _compiler_lines(run: BuildRun) -> None:
    _prepare_own_commands(run)
    for folder, line in run.install.lines:
        program, *words = run.expand(line)
        for before, word in itertools.pairwise(words):
            if before == "-o":
                (run.root / folder / word).parent.mkdir(parents=True, exist_ok=True)
        if run.setup.windows:  # there the compilers have no shim before them
            words = flags.fitted(program, words, compilers.settings(run.setup))
        run.command(program, *words, folder=run.root / folder)


def _protoc(run: BuildRun, protoc: Protoc) -> None:
    run.will_write(protoc.outputs)
    for _, (_, *arguments) in protoc.lines:
        run.module("grpc_tools.protoc", *arguments)


def _make_c_sources(run: BuildRun, afterwards: contextlib.ExitStack) -> None:
    """Make the C that is absent, or that an old Cython wrote and a newer Python cannot use."""
    for file in (run.root / path for path in run.install.generated):
        source, is_cxx = file.with_suffix(".pyx"), file.suffix != ".c"
        if source.exists():
            if not file.exists() or file.stat().st_mtime < source.stat().st_mtime:
                options = ["--cplus"] if is_cxx else []
                if file.exists() and b"Generated by Cython 0." in file.read_bytes()[:100]:
                    options.append("-2")
                run.module("cython", *options, "-o", file, source)
        elif not file.exists():
            interface = file.with_name(file.stem.rpartition("_")[0] + ".i")
            options = ["-c++"] if is_cxx else []
            run.command("swig", "-python", *options, "-o", file, interface)
            afterwards.callback(file.unlink)  # the next scan would take it for the authors'


def _prepare_setuptools(run: BuildRun) -> None:
    install, root = run.install, run.root
    text = f"[build]\nbuild_base = {run.work}\n"
    # An editable build would compile in a temporary folder, and it looks options up by the
    # name of the command's class. Without `force`, a changed header would go unseen.
    for command in ("build_ext", "BuildExtension", "cls_with_options"):
        text += f"[{command}]\nbuild_temp = {run.work}/objects\nforce = 1\n"
    if _discovery_fails(run):
        text += "[options]\npy_modules =\n"
    write_atomic(run.work / "setup.cfg", text.replace("%", "%%").encode())
    run.env["DIST_EXTRA_CONFIG"] = str(run.work / "setup.cfg")
    if not run.setup.windows and install.library_folders:
        folders = (shlex.quote(str(root / folder)) for folder in install.library_folders)
        run.add_flags("LDFLAGS", (f"-Wl,-rpath,{folder}" for folder in folders))
    if install.shells_out:
        _prepare_own_commands(run)
    for _, folder in install.placements:  # building in place makes no folder
        if built.is_inside(root / folder, root):
            (root / folder).mkdir(parents=True, exist_ok=True)
    # setuptools-scm fails where neither git nor an sdist can tell it a version.
    above = [folder for folder in (run.folder, *run.folder.parents) if folder.is_relative_to(root)]
    if not any((folder / name).exists() for folder in above for name in (".git", "PKG-INFO")):
        run.env.setdefault("SETUPTOOLS_SCM_PRETEND_VERSION", "0.0.0")


def _discovery_fails(run: BuildRun) -> bool:
    """Tell whether setuptools, which from 61 seeks unlisted packages, refuses for finding several.

    An empty `py_modules` ends that search, and overrides only the one in a setup.cfg.
    """
    settings = run.folder / "setup.cfg"
    if settings.is_file() and b"py_modules" in settings.read_bytes():
        return False
    words = [*run.setup.isolated_python, "-c", _DISCOVER]
    return bool(run.setup.capture(*words, cwd=run.folder).code)


def _prepare_own_commands(run: BuildRun) -> None:
    """Serve commands that the authors wrote, whose paths to Python and torch lead nowhere."""
    setup = run.setup
    torch = ("torch/include", "torch/include/torch/csrc/api/include", "pybind11/include")
    run.add_includes([setup.interpreter.include, *setup.in_sites(*torch)])
    run.prepend("LIB" if setup.windows else "LIBRARY_PATH", setup.in_sites("torch/lib"))
    # Linking a program needs what cuBLAS itself links, which lies beside it in torch's wheels.
    run.prepend("LD_RUN_PATH", setup.in_sites("nvidia/*/lib"))
    # pip reads the first as the value of build_isolation.
    run.env.update(PIP_NO_BUILD_ISOLATION="0", PIP_NO_DEPS="1", PIP_NO_INDEX="1")
    if not setup.windows:
        run.env.update({"MAKEFLAGS": f"SHELL={compilers.make_shell(setup)}", TORCH_ABI: "1"})
    elif not run.install.lines:  # with no shim, the plan's targets can only be added
        run.add_flags("NVCC_APPEND_FLAGS", gpu_code.gencode_flags(setup.plan.arch_list))
