"""Finding each build in a repo, and deciding which of them setup runs."""

import ast
import posixpath
import re
from collections.abc import Iterator

from msgspec.structs import replace

from envsolve.patching.rules import Rules
from envsolve.project import Extension, Needs
from envsolve.scanning.builds.cmake import read_cmake
from envsolve.scanning.builds.found import Found
from envsolve.scanning.builds.jit import read_jit
from envsolve.scanning.builds.setups import read_setup
from envsolve.scanning.builds.sources import Repo, Source, folder_of, inside

_ASIDE = re.compile(
    r"(?:^|/)(third[_-]?party|3rd[_-]?party|extern(al)?s?|submodules?|vendor|deps|dependencies"
    r"|examples?|samples?|tests?|docs?|benchmarks?|tutorials?)(?=/)",
    re.IGNORECASE,
)
_RUNTIME = re.compile(
    r"\b(RawKernel|RawModule|ElementwiseKernel|ReductionKernel|compile_with_cache|SourceModule)\("
    r"|\bcuda\.jit\b|\bpynvrtc\b|\bnvrtcCompileProgram\b"
)
_DRIVES_CMAKE = re.compile(r"""["']cmake["' ]|skbuild|scikit.build|cmake_build_extension""")


def find_builds(repo: Repo, needs: Needs, submodules: list[str], rules: Rules) -> list[Found]:
    scripts = [repo[path] for path in repo.ending("setup.py")]
    others = repo.python_with("CUDAExtension", "torch.utils.ffi")
    scripts += [s for s in others if s not in scripts and re.search(r"setup\(|\.build\(", s.raw)]
    setups = [read_setup(repo, script, rules) for script in scripts]
    found = [
        setup for setup in setups if setup.code or setup.extension.needs_toolkit or _uses_ffi(setup)
    ]
    found += _cmake_builds(repo, setups, rules)
    for source in repo.python_with("cpp_extension"):
        if source not in scripts:  # what a setup.py loads, it loads by itself
            found += read_jit(repo, source, rules)
    for source in repo.python_with("cupy", "numba", "nvrtc", "pycuda"):
        found += _runtime(source)
    asked = {package.path for package in needs.local_packages}
    found.sort(
        key=lambda one: (not one.extension.package, one.extension.package not in {".", *asked})
    )
    built: list[Found] = []
    for one in found:
        if one.extension.built and _wanted(repo, one, asked, submodules, built):
            built.append(one)
        else:
            one.extension = replace(one.extension, built=False)
    return sorted(found, key=lambda one: one.extension.file)


def _uses_ffi(one: Found) -> bool:
    return any(hazard.rule == "torch-ffi" for hazard in one.hazards)


def _cmake_builds(repo: Repo, setups: list[Found], rules: Rules) -> Iterator[Found]:
    tops: list[str] = []
    for path in repo.ending("CMakeLists.txt"):
        if any(inside(path, top) for top in tops):
            continue
        if found := read_cmake(repo, repo[path], rules):
            tops.append(folder_of(path))
            _attach_driver(repo, found, setups)
            yield found


def _attach_driver(repo: Repo, found: Found, setups: list[Found]) -> None:
    """CMake is run only where the nearest pip package runs it."""
    file = found.extension.file
    around = [setup for setup in setups if inside(file, setup.extension.package)]
    setup = max(around, key=lambda one: len(one.extension.package), default=None)
    pyproject = posixpath.join(posixpath.dirname(file), "pyproject.toml")
    if setup and not setup.extension.cuda and _DRIVES_CMAKE.search(repo[setup.extension.file].raw):
        driver = setup.extension
        found.extension = replace(
            found.extension,
            built=True,
            package=driver.package,
            switches=driver.switches,
            options=driver.options,
        )
        found.hazards += setup.hazards
        found.imports, found.provides = setup.imports, setup.provides
    elif pyproject in repo and "scikit_build_core" in repo[pyproject].raw:
        found.extension = replace(found.extension, built=True, package=folder_of(file))


def _runtime(source: Source) -> Iterator[Found]:
    """Kernels that CuPy, Numba or NVRTC compile while the program runs."""
    if _RUNTIME.search(source.raw):
        for node in source.nodes:
            used = node.func if isinstance(node, ast.Call) else node
            if isinstance(used, ast.Name | ast.Attribute):
                written = source.raw[slice(*source.span(used))][-60:]
                if _RUNTIME.search(f"{written}(" if used is not node else written):
                    yield Found(Extension(kind="runtime", file=source.path, line=used.lineno))
                    return


def _wanted(
    repo: Repo, one: Found, asked: set[str], submodules: list[str], built: list[Found]
) -> bool:
    extension = one.extension
    if _uses_ffi(one):
        return not built and not _ASIDE.search(extension.file)  # so that the plan is refused
    if extension.kind == "setup" and posixpath.basename(extension.file) != "setup.py":
        one.extension = replace(extension, package="")
        one.warnings.append(
            f"{extension.file} is not a setup.py, so pip cannot build it: run it yourself"
        )
        return False
    if extension.package in asked:
        return True
    for other in (earlier.extension for earlier in built if earlier.extension.package):
        if extension.package and extension.modules and set(extension.modules) <= set(other.modules):
            return False  # a second copy
        shared = not extension.package and set(extension.sources) & set(other.sources)
        if shared and _imported(repo, {name.rpartition(".")[2] for name in other.modules}, ""):
            return False  # the fallback for a package that is not installed
    aside = _ASIDE.search(extension.file)
    folders = [path for path in submodules if inside(extension.file, path)]
    if not aside and not folders:
        # Beside a root package that compiles, another is an optional extra unless it is used.
        main = any(b.extension.package == "." and b.extension.cuda for b in built)
        extra = main and extension.package not in ("", ".")
        return not extra or _imported(repo, one.provides, extension.package)
    if not extension.package and any(inside(extension.file, path) for path in asked - {"."}):
        return True
    home = folders[0] if folders else extension.file[: aside.end()] if aside else ""
    names = one.provides if extension.package else set(extension.file[:-3].split("/")[-2:])
    return _imported(repo, names, home)


def _imported(repo: Repo, names: set[str], home: str) -> bool:
    """Whether code outside the folder `home` imports any of `names`."""
    words = "|".join(map(re.escape, sorted(names)))
    statement = re.compile(rf"^[ \t]*(?:from|import) [^\n#]{{0,200}}?\b(?:{words})\b", re.MULTILINE)
    sources = repo.python_with(*names)
    users = [s for s in sources if not inside(s.path, home) and not _ASIDE.search(s.path)]
    return any(statement.search(source.raw) for source in users)
