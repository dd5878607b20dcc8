"""Finding each build in a repo, and deciding which of them setup runs."""

import ast
import itertools
import posixpath
import re
from collections.abc import Iterator

from msgspec.structs import replace

from envsolve.kb.schema.sources import Rules
from envsolve.project import Extension, Needs
from envsolve.scanning.builds.cmake import read_cmake
from envsolve.scanning.builds.found import Found
from envsolve.scanning.builds.jit import read_jit
from envsolve.scanning.builds.setups import read_setup
from envsolve.scanning.builds.sources import Repo, Source, folder_of, inside

_TRIAL = re.compile(r"(?i:(?:^|/)(examples?|samples?|tests?|docs?|benchmarks?|tutorials?)(?=/))")
_ASIDE = re.compile(
    r"(?i:(?:^|/)(third[_-]?party|3rd[_-]?party|extern(al)?s?|submodules?|vendor|deps|dependencies)"
    rf"(?=/))|{_TRIAL.pattern}"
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
    found = [setup for setup in setups if setup.code or setup.extension.needs_toolkit]
    found += _cmake_builds(repo, setups, rules)
    for source in repo.python_with("cpp_extension"):
        if source not in scripts:  # what a setup.py loads, it loads by itself
            found += read_jit(repo, source, rules)
    for source in repo.python_with("cupy", "numba", "nvrtc", "pycuda"):
        found += _runtime(source)
    asked = {package.path for package in needs.local_packages}
    # Packages are judged before what may be their fallbacks, and the root before its extras.
    first = {".", *asked}
    found.sort(
        key=lambda f: (_uses_ffi(f), not f.extension.package, f.extension.package not in first)
    )
    built: list[Extension] = []
    for one in found:
        if one.extension.built and _wanted(repo, one, asked, submodules, built):
            built.append(one.extension)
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
    around = [s for s in setups if s.extension.package and inside(file, s.extension.package)]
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
    repo: Repo, one: Found, asked: set[str], submodules: list[str], built: list[Extension]
) -> bool:
    extension = one.extension
    if _uses_ffi(one):  # wanted, so that the plan is refused, unless newer code has replaced it
        return not _ASIDE.search(extension.file) and not any(other.cuda for other in built)
    if extension.kind == "setup" and not extension.package:
        one.warnings.append(f"pip cannot build {extension.file}: run it in the environment")
        return False
    if extension.package in asked:
        return True
    if any(_replaces(repo, other, extension) for other in built if other.package):
        return False
    folder = folder_of(extension.file)
    homes = [path for path in submodules if inside(extension.file, path)]
    if aside := _ASIDE.search(extension.file):
        homes.append(extension.file[: aside.end()])
    if extension.package not in ("", ".") and any(b.package == "." and b.cuda for b in built):
        homes.append(folder)  # an optional extra beside the main package
    if not homes:
        return True
    if not extension.package and any(inside(extension.file, path) for path in asked - {"."}):
        return True
    # Vendored code is used under a name that it installs or has on sys.path, or by its path.
    parts = (folder if extension.package else posixpath.splitext(extension.file)[0]).split("/")
    paths = {f"{a}.{b}" for a, b in itertools.pairwise(parts[homes[0].count("/") :])}
    names = one.provides if extension.package else set(parts[homes[0].count("/") + 1 :])
    if extension.package:
        paths &= {".".join(parts[-2:])}
    return _imported(repo, names, homes[0]) or _imported(repo, paths, homes[0], anywhere=True)


def _replaces(repo: Repo, package: Extension, other: Extension) -> bool:
    """Whether `other` is a second copy of `package`, or its fallback if it is not installed."""
    if other.package:
        return bool(other.modules) and set(other.modules) <= set(package.modules)
    names = {name.rpartition(".")[2] for name in package.modules}
    shared = not set(other.sources).isdisjoint(package.sources)
    return shared and _imported(repo, names, "", anywhere=True)


def _imported(repo: Repo, names: set[str], home: str, *, anywhere: bool = False) -> bool:
    """Whether code outside `home` imports any of `names`: first in the statement, or anywhere."""
    words = "|".join(map(re.escape, sorted(names)))
    lead = r"[^\n#]{0,200}?\b" if anywhere else ""
    statement = re.compile(rf"^[ \t]*(?:from|import) {lead}(?:{words})\b", re.MULTILINE)
    users = (s for s in repo.python_with(*names) if not inside(s.path, home))
    return any(statement.search(s.raw) and not _TRIAL.search(s.path) for s in users)
