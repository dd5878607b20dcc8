"""Finding each build in a repo, and how the builds depend on each other."""

import ast
import itertools
import posixpath
import re
from collections.abc import Iterator

from envsolve.model import lazy
from envsolve.model.project import Extension, Needs
from envsolve.model.project.needs import Command
from envsolve.scanning import generators
from envsolve.scanning.builds import make
from envsolve.scanning.builds.cmake import read_cmake
from envsolve.scanning.builds.found import Found, stem_of
from envsolve.scanning.builds.jit import read_jit
from envsolve.scanning.builds.setups import read_setup
from envsolve.scanning.builds.sources import Repo, SourceFile, folder_of, inside

_RUNTIME = lazy.compile(
    r"\b(RawKernel|RawModule|ElementwiseKernel|ReductionKernel|compile_with_cache|SourceModule)\("
    r"|\bcuda\.jit\b|\bpynvrtc\b|\bnvrtcCompileProgram\b"
)
_DRIVES_CMAKE = lazy.compile(r"""["']cmake["' ]|skbuild|scikit.build|cmake_build_extension""")
_BUILDS = lazy.compile(r"^[^#\n]*?(\bsetup\(|\.(build|set_source)\()", re.MULTILINE)


def find_builds(repo: Repo, needs: Needs) -> list[Found]:
    """Return every build. Which of them the paper needs is decided later."""
    commands = [c for c in needs.commands if c.kind not in ("run", "other")]
    # The docs' variant for Windows is taken only where it is all that they give.
    commands = [c for c in commands if c.applies("linux-64")] or commands
    commands.sort(key=lambda command: command.optional)
    scripts = _scripts(repo)
    setups = [read_setup(repo, script, commands) for script in scripts]
    found = [s for s in setups if s.code or s.extension.needs_toolkit or s.extension.modules]
    found += _cmake_builds(repo, setups, commands)
    found += _make_builds(repo, commands)
    found += filter(None, (_generated(repo, c) for c in commands if c.kind == "generate"))
    for source in repo.python_with("cpp_extension"):
        if source not in scripts:  # what a setup.py loads, it loads by itself
            found += read_jit(repo, source, {})
    for source in repo.python_with("cupy", "numba", "nvrtc", "pycuda"):
        found += _runtime(source)
    for one in found:
        _note_asked(one, needs, commands)
    natives = [one for one in found if _is_native(one.extension)]
    natives.sort(key=lambda one: one.extension.asked != "yes")
    for native, setup in itertools.product(natives, setups):
        _connect(native, setup, found)
    for one in found:
        one.update(spare=one.extension.spare or _spare(repo, one, found))
    return sorted(found, key=lambda one: one.extension.file)


def _scripts(repo: Repo) -> list[SourceFile]:
    scripts = [repo[path] for path in repo.ending("setup.py")]
    others = repo.python_with("ext_modules", "CUDAExtension", "torch.utils.ffi", ".set_source(")
    return scripts + [s for s in others if s not in scripts and _BUILDS.search(s.raw)]


def _is_native(extension: Extension) -> bool:
    return extension.way in ("make", "cmake", "compile")


def _note_asked(one: Found, needs: Needs, commands: list[Command]) -> None:
    given = next(filter(one.extension.is_built_by, commands), None)
    listed = any(package.path == one.extension.package for package in needs.local_packages)
    if (given or listed) and not (given and one.opt_in):
        one.update(asked="yes")
        if given and given.optional and not listed:
            one.update(
                asked="optional", called_optional=given.called_optional, other_way=given.other_way
            )


def _cmake_builds(repo: Repo, setups: list[Found], commands: list[Command]) -> Iterator[Found]:
    asked = {command.path for command in commands if command.kind == "cmake"}
    tops: list[Found] = []
    for path in repo.ending("CMakeLists.txt"):
        folder = folder_of(path)
        if folder in asked or not any(
            path in top.paths or (top.extension.cuda and inside(path, top.extension.path))
            for top in tops
        ):
            found = read_cmake(repo, repo[path])
            if folder not in asked:
                _attach_driver(repo, found, setups)
            if folder in asked or found.extension.cuda or found.python_module:
                tops.append(found)
                yield found


def _attach_driver(repo: Repo, found: Found, setups: list[Found]) -> None:
    """Make a CMake project part of the nearest pip package, if that runs CMake itself."""
    file = found.extension.file
    around = [s for s in setups if s.extension.package and inside(file, s.extension.package)]
    setup = max(around, key=lambda one: len(one.extension.package), default=None)
    pyproject = posixpath.join(posixpath.dirname(file), "pyproject.toml")
    if setup and not setup.extension.cuda and _DRIVES_CMAKE.search(repo[setup.extension.file].raw):
        driver = setup.extension
        found.update(
            package=driver.package,
            switches=driver.switches,
            options=driver.options,
            provides=driver.provides,
        )
        found.hazards += setup.hazards
        found.imports = setup.imports
    elif pyproject in repo and "scikit_build_core" in repo[pyproject].raw:
        found.update(package=folder_of(file), options=())


def _make_builds(repo: Repo, commands: list[Command]) -> Iterator[Found]:
    given: dict[str | None, list[Command]] = {
        make.makefile_in(repo, folder_of(path)): [] for n in make.NAMES for path in repo.ending(n)
    }
    for command in (command for command in commands if command.kind == "make"):
        makefile = make.makefile_in(repo, command.path, command.arguments)
        given.setdefault(makefile, []).append(command)
    for source in (repo[path] for path in given if path):
        own = given.get(source.path, [])
        one = None if "CMAKE generated" in source.raw[:100] else make.read_make(repo, source, own)
        if one and (own or one.extension.cuda or one.extension.modules):
            yield one
    lines = [command for command in commands if command.kind == "compile"]
    for path in dict.fromkeys(command.path for command in lines):
        yield make.read_compiler_lines(repo, [c for c in lines if c.path == path])


def _connect(native: Found, setup: Found, found: list[Found]) -> None:
    """Merge or order a native build and a script, where one runs or links the other."""
    maker, script = native.extension, setup.extension
    name = re.escape(posixpath.basename(script.file))
    run = re.search(rf"python[^\n;&]*\b{name}([^\n;&]*)", native.recipes)
    below = inside(script.file, maker.path) and (
        folder_of(script.file) == maker.path
        or posixpath.basename(folder_of(script.file)) in native.recipes
    )
    if run and below and setup in found and not script.asked and "install" not in run[1]:
        found.remove(setup)
        native.code += setup.code
        native.hazards += setup.hazards
        native.imports |= setup.imports
        native.update(
            modules=(*maker.modules, *script.modules),
            provides=(*maker.provides, *script.provides),
            sources=tuple(dict.fromkeys(native.code)),
            cuda=maker.cuda or script.cuda,
            needs_toolkit=maker.needs_toolkit or script.needs_toolkit,
            relative_includes=(*maker.relative_includes, *script.relative_includes),
            generated=(*maker.generated, *script.generated),
        )
    elif setup.links & native.products or (run and below):
        setup.update(needs=(*script.needs, maker.file))
        setup.links -= native.products
    elif inside(maker.file, folder_of(script.file)) and script.shells_out:
        # Made beforehand with the plan's tools, it is up to date when the script gets to it.
        setup.update(needs=(*script.needs, maker.file))
        if setup not in found:
            found.append(setup)


def _runtime(source: SourceFile) -> Iterator[Found]:
    """Yield the file if CuPy, Numba or NVRTC compile its kernels while the program runs."""
    if _RUNTIME.search(source.raw):
        for node in source.nodes:
            used = node.func if isinstance(node, ast.Call) else node
            if isinstance(used, ast.Name | ast.Attribute):
                written = source.raw[slice(*source.span(used))][-60:]
                if _RUNTIME.search(f"{written}(" if used is not node else written):
                    yield Found(Extension(kind="runtime", file=source.path, line=used.lineno))
                    return


def _spare(repo: Repo, one: Found, found: list[Found]) -> str:
    extension = one.extension
    others = [other.extension for other in found if other is not one and not other.extension.ffi]
    if extension.ffi:
        others = [e for e in others if not _is_native(e)]
        stems = set(map(stem_of, (*extension.sources, *one.links))) - {""}
        newer = next((e for e in others if e.cuda and stems & set(map(stem_of, e.sources))), None)
        return f"torch.utils.ffi code, replaced by {newer.path}" if newer else ""
    same = [e for e in others if e.kind == "setup" and set(e.sources) & set(extension.sources)]
    if _is_native(extension) and not extension.asked:
        if not repo.python_with(*extension.modules):
            return "neither the docs nor any Python file name what it builds"
        return f"{same[0].file} builds the same sources" if same else ""
    if extension.way == "cmake" and extension.modules:  # a library, for programs in C++
        package = next((e for e in same if e.package == extension.path), None)
        if package and not repo.python_with(*extension.modules):
            return f"{package.file} builds the same sources, and no Python file names its library"
    twins = [e for e in (extension, *others) if e.is_variant_of(extension)]
    best = min(twins, key=lambda e: (e.asked != "yes", e.for_windows, e.file), default=extension)
    if best != extension:
        return f"a variant of {best.file}"
    for other in others:
        shared = extension.is_jit and other.package and set(other.sources) & set(extension.sources)
        if shared and _imported(repo, {name.rpartition(".")[2] for name in other.modules}):
            return f"a fallback for {other.path}"
    return ""


def _imported(repo: Repo, names: set[str]) -> bool:
    imports = (i for source in repo.python_with(*names) for i in repo.tree.imports(source.path))
    return any(names.intersection((*i.module.split("."), *i.names)) for i in imports)


def _generated(repo: Repo, command: Command) -> Found | None:
    """Return the build that runs one of the generators in scanning/generators.py."""
    folder = generators.WorkingFolder(repo.tree.root, command.folder)
    run = generators.read(command.arguments, folder)
    if run is None:
        return None
    modules = [path.removesuffix(".py") for path in run.outputs if path.endswith(".py")]
    # A folder that holds no code yet can be imported once the modules are in it.
    packages = {folder_of(module) for module in modules if not repo.under(folder_of(module))}
    shipped = not command.installing and all(f"{module}.py" in repo for module in modules)
    extension = Extension(
        kind="generate",
        file=command.path,
        modules=tuple(map(posixpath.basename, modules)),
        sources=run.sources,
        cuda=False,
        needs_toolkit=False,
        provides=tuple(sorted({name for path in packages for name in path.split("/")})),
        spare="the repo holds what it generates" if shipped else "",
        generated=run.outputs,
        placements=tuple((posixpath.basename(module), folder_of(module)) for module in modules),
        lines=((".", (run.way, *run.arguments)),),
    )
    requirements = dict.fromkeys(run.requirements, command.evidence)
    return Found(extension, conda_packages=set(run.conda_packages), requirements=requirements)
