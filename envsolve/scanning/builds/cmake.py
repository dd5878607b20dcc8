"""Reading CMake files for their libraries, hard-coded architectures and standards."""

import posixpath
import re
from collections.abc import Iterator

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.project import Edit, Extension, Hazard
from envsolve.probe.shim.flags import TOOLKIT
from envsolve.scanning.builds.flags import ARCH, GENCODE, STANDARD, arch_of, merge_archs
from envsolve.scanning.builds.found import Found
from envsolve.scanning.builds.native import blank
from envsolve.scanning.builds.sources import Repo, SourceFile, folder_of

_COMMENT = lazy.compile(r'("(?:\\.|[^"\\])*"?)|#\[\[.*?(?:\]\]|\Z)|#[^\n]*', re.DOTALL)
_USES_CUDA = lazy.compile(
    r"(?i:project|enable_language)\s*\([^()]*\bCUDA\b|(?i:find_package)\s*\(\s*CUDA(Toolkit)?\b"
    r"|(?i:cuda_add_(library|executable))"
)
_ARCH_PROPERTY = lazy.compile(r'CUDA_ARCHITECTURES\s+("[\d; a-z-]+"|\d[\w;-]*(?:[ \t]+\d[\w-]*)*)')
_LIBRARY = lazy.compile(
    r"(?i:(?P<python>(?:pybind11|nanobind)_add_module|python3?_add_library)|add_library)"
    r"\s*\(\s*(?P<name>[\w${}-]+)(?P<shared>\s+(?:SHARED|MODULE))?"
)
_STANDARD_PROPERTY = lazy.compile(r"(?:CXX|CUDA)_STANDARD\s+\"?(98|11|14|17)\b")


def read_cmake(repo: Repo, source: SourceFile) -> Found:
    """Return the build of a top CMakeLists.txt and the files under it."""
    folder = folder_of(source.path)
    codes = _scripts(repo, source)
    uses = {script: m for script, code in codes.items() if (m := _USES_CUDA.search(code))}
    line = source.line(uses[source].start()) if source in uses else 1
    found = Found(Extension(kind="cmake", file=source.path, line=line))
    text = "\n".join(codes.values())
    with_torch = bool(re.search(r"(?i)find_package\s*\(\s*Torch", text))
    for script, code in codes.items():
        found.hazards += _architectures(script, code)
        if uses or with_torch:
            found.hazards += _standards(script, code, with_torch)
        for match in TOOLKIT.finditer(code):
            edits = [Edit(*match.span(), "$ENV{CUDA_HOME}")]
            found.hazards.append(script.hazard("toolkit-path", match.start(), match[0], edits))
        found.paths.add(script.path)
        for word in re.findall(r"[\w./-]+", re.sub(r"\$\{\w+\}/?", "", code)):
            found.paths.add(posixpath.normpath(f"{folder_of(script.path)}/{word}"))
    nearby = repo.sources_near(source.path)
    globbed = re.search(r"\bGLOB|(?i:aux_source_directory)", text)
    found.code = [path for path in nearby if globbed or path in found.paths]
    found.paths.discard(folder)
    found.hazards = merge_archs(found.hazards)
    modules = [name for code in codes.values() for name in _libraries(code)]
    # The old FindCUDA reads none of the variables that choose a toolkit and architectures.
    old = re.search(r"(?i)cuda_add_(library|executable)", text) and not with_torch
    found.update(
        sources=tuple(found.code),
        modules=tuple(dict.fromkeys(modules)),
        cuda=bool(uses),
        needs_toolkit=bool(uses) or with_torch,
        options=("-DCUDA_TOOLKIT_ROOT_DIR={cuda}",) if old else (),
    )
    found.products = set(modules)
    found.python_module = bool(re.search(r"(?i)_add_module|find_package\s*\(\s*Python", text))
    if re.search(r"(?i)find_package\s*\(\s*pybind11", text):
        found.imports["pybind11"] = (source.path, 1)
    found.conda_packages = {"cmake", "make"}
    return found


def _libraries(code: str) -> Iterator[str]:
    """Yield the stems of the shared libraries and Python modules that a script adds."""
    values = dict(re.findall(r"(?i:set)\s*\(\s*(\w+)\s+\"?([\w-]+)\"?\s*\)", code))
    if project := re.search(r"(?i:project)\s*\(\s*\"?([\w-]+)", code):
        values["PROJECT_NAME"] = project[1]
    for match in _LIBRARY.finditer(code):
        name = re.sub(r"\$\{(\w+)\}", lambda m: values.get(m[1], m[0]), match["name"])
        if "$" not in name and (match["python"] or match["shared"]):
            plain = match["python"] or re.search(r'PREFIX\s+""', code)
            yield name if plain else f"lib{name}"


def _scripts(repo: Repo, source: SourceFile) -> dict[SourceFile, str]:
    """Return the file and those that it adds, each with its code, in which comments are blank."""
    scripts, codes = [source], {}
    for script in scripts:
        codes[script] = _COMMENT.sub(lambda match: match[1] or blank(match[0]), script.raw)
        for name in re.findall(r"(?i)add_subdirectory\s*\(\s*\"?([\w./-]+)", codes[script]):
            path = posixpath.normpath(f"{folder_of(script.path)}/{name}/CMakeLists.txt")
            if path in repo and repo[path] not in scripts:
                scripts.append(repo[path])
    return codes


def _architectures(script: SourceFile, code: str) -> Iterator[Hazard]:
    places = [(m.span(), [m[1]], "@GENCODE@") for m in GENCODE.finditer(code)]
    places += [(m.span(), [m[2]], "-gencode=@GENCODE@") for m in ARCH.finditer(code)]
    for match in _ARCH_PROPERTY.finditer(code):
        places.append((match.span(1), re.findall(r"\d{2,3}a?", match[1]), '"@SMS@"'))
    for (start, end), numbers, text in places:
        for arch in map(arch_of, numbers):
            edits = [Edit(start, end, text, arch)]
            yield replace(script.hazard("arch-flags", start, "", edits), archs=(arch,))


def _standards(script: SourceFile, code: str, with_torch: bool) -> Iterator[Hazard]:
    for match in (*STANDARD.finditer(code), *_STANDARD_PROPERTY.finditer(code)):
        if with_torch:
            rule, standard = "cxx-standard", "@STD@"
        elif match[1] in ("98", "03", "0x", "11"):
            rule, standard = "cxx-standard-cuda", "17"
        else:
            continue
        edits = [Edit(*match.span(1), standard)]
        yield script.hazard(rule, match.start(), " ".join(match[0].split()), edits)
