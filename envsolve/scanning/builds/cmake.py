"""Reading CMake files for CUDA targets, hard-coded architectures and standards."""

import posixpath
import re
from collections.abc import Iterator

from msgspec.structs import replace

from envsolve.kb.schema.sources import Rules
from envsolve.project import Edit, Extension, Hazard
from envsolve.scanning.builds.flags import ARCH, GENCODE, STANDARD, arch_of, merge_archs
from envsolve.scanning.builds.found import Found, nearby_sources
from envsolve.scanning.builds.native import blank
from envsolve.scanning.builds.sources import Repo, Source, folder_of

_COMMENT = re.compile(r'("(?:\\.|[^"\\])*"?)|#\[\[.*?(?:\]\]|\Z)|#[^\n]*', re.DOTALL)
_USES_CUDA = re.compile(
    r"(?i:project|enable_language)\s*\([^()]*\bCUDA\b|(?i:find_package)\s*\(\s*CUDA(Toolkit)?\b"
    r"|(?i:cuda_add_(library|executable))"
)
_ARCH_PROPERTY = re.compile(r'CUDA_ARCHITECTURES\s+("[\d; a-z-]+"|\d[\w;-]*(?:[ \t]+\d[\w-]*)*)')
_STANDARD_PROPERTY = re.compile(r"(?:CXX|CUDA)_STANDARD\s+\"?(98|11|14|17)\b")


def read_cmake(repo: Repo, source: Source, rules: Rules) -> Found | None:
    """The CUDA build of a top CMakeLists.txt and the files under it, if it has one."""
    folder = folder_of(source.path)
    codes = {script: _uncommented(script) for script in _scripts(repo, source)}
    uses = {script: m for script, code in codes.items() if (m := _USES_CUDA.search(code))}
    if not uses:
        return None
    line = source.line(uses[source].start()) if source in uses else 1
    found = Found(Extension(kind="cmake", file=source.path, line=line, built=False))
    with_torch = any(re.search(r"(?i)find_package\s*\(\s*Torch", code) for code in codes.values())
    for script, code in codes.items():
        found.hazards += _architectures(script, code, rules)
        found.hazards += _standards(script, code, rules, with_torch)
        for word in re.findall(r"[\w./-]+", re.sub(r"\$\{\w+\}/?", "", code)):
            found.paths.add(posixpath.normpath(f"{folder_of(script.path)}/{word}"))
    nearby = nearby_sources(repo, source.path)
    globbed = any(re.search(r"\bGLOB", code) for code in codes.values())
    found.code = [path for path in nearby if globbed or path in found.paths]
    found.paths.discard(folder)
    found.hazards = merge_archs(found.hazards)
    found.extension = replace(found.extension, sources=tuple(found.code))
    found.conda_packages = {"cmake", "make"}
    return found


def _scripts(repo: Repo, source: Source) -> list[Source]:
    scripts = [source]
    for script in scripts:
        for name in re.findall(r"(?i)add_subdirectory\s*\(\s*\"?([\w./-]+)", _uncommented(script)):
            path = posixpath.normpath(f"{folder_of(script.path)}/{name}/CMakeLists.txt")
            if path in repo and repo[path] not in scripts:
                scripts.append(repo[path])
    return scripts


def _uncommented(script: Source) -> str:
    return _COMMENT.sub(lambda match: match[1] or blank(match[0]), script.raw)


def _architectures(script: Source, code: str, rules: Rules) -> Iterator[Hazard]:
    places = [(m.span(), [m[1]], "@GENCODE@") for m in GENCODE.finditer(code)]
    places += [(m.span(), [m[2]], "-gencode=@GENCODE@") for m in ARCH.finditer(code)]
    for match in _ARCH_PROPERTY.finditer(code):
        places.append((match.span(1), re.findall(r"\d{2,3}a?", match[1]), '"@SMS@"'))
    for (start, end), numbers, text in places:
        for arch in map(arch_of, numbers):
            edits = [Edit(start, end, text, arch)]
            yield replace(script.hazard(rules["arch-flags"], start, "", edits), archs=(arch,))


def _standards(script: Source, code: str, rules: Rules, with_torch: bool) -> Iterator[Hazard]:
    for match in (*STANDARD.finditer(code), *_STANDARD_PROPERTY.finditer(code)):
        if with_torch:
            rule, standard = rules["cxx-standard"], "@STD@"
        elif match[1] in ("98", "03", "0x", "11"):
            rule, standard = rules["cxx-standard-cuda"], "17"
        else:
            continue
        edits = [Edit(*match.span(1), standard)]
        yield script.hazard(rule, match.start(), " ".join(match[0].split()), edits)
