"""Reading a setup.py: its extensions, its switches, and what it demands of the machine."""

import dataclasses
import posixpath
import re
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath

from msgspec.structs import replace

from envsolve.kb.schema.sources import Rules
from envsolve.model import lazy
from envsolve.model.project import Edit, Extension, Hazard
from envsolve.model.project.builds import own_options, own_variables
from envsolve.model.project.needs import Command
from envsolve.scanning.builds import switches
from envsolve.scanning.builds.flags import flag_hazards, merge_archs
from envsolve.scanning.builds.found import (
    Found,
    nearby_sources,
    note_arguments,
    source_paths,
    sources_known,
)
from envsolve.scanning.builds.moved import moved_hazards, moved_sources
from envsolve.scanning.builds.placements import placements
from envsolve.scanning.builds.python.model import (
    ROOT,
    Assumptions,
    BuildCall,
    ScriptPlace,
    Trace,
    leaves,
)
from envsolve.scanning.builds.python.runs import first_assumptions, follow
from envsolve.scanning.builds.sources import COMPILED, Repo, SourceFile, folder_of
from envsolve.scanning.builds.switches import modules_of, outcome
from envsolve.scanning.builds.toolchains import Run, describe, hazards_by_toolchain, with_other_gpu

_ANSWERS = {
    "is_available": "True",
    "device_count": "1",
    "current_device": "0",
    "get_device_capability": "@CAPABILITY@",
    "get_device_name": '"GPU"',
    "get_device_properties": '__import__("types").SimpleNamespace(major=@MAJOR@, minor=@MINOR@)',
}
_BACKEND = lazy.compile(r"""(?m)^build-backend *= *["']((?:poetry|flit|hatchling)[\w.]*)""")
_COMPILES = lazy.compile(
    r"(cd \S+ *(&&|;) *)?(\S*/)?(nvcc|gcc|g\+\+|make)(?!\S| +-(-version|dump))"
)
_WRAPPER = lazy.compile(r"(.*)_wrap\.(?:c|cpp|cxx)")
_DECLARES = lazy.compile(r"^[^#\n]*?(\bCUDAExtension *\(|= *CUDAExtension\b)", re.MULTILINE)


def read_setup(
    repo: Repo, source: SourceFile, rules: Rules, command: Command | None = None
) -> Found:
    """Read a script. Its extension has no sources where it compiles nothing by itself."""
    folder = folder_of(source.path)
    run: Run = partial(follow, repo, source)
    start = first_assumptions(repo, source, _as_run(run, folder, command))
    assumed = switches.follow_architecture(run, switches.switch_on(run, start))
    package = folder if posixpath.basename(source.path) == "setup.py" else ""
    found = Found(Extension(kind="setup", file=source.path, package=package))
    assumed = _need_of_gpu(found, run, start, assumed, rules)
    trace = run(assumed)
    _describe(found, trace, with_other_gpu(run, trace), source)
    found.opt_in = not modules_of(run(start)) and assumed != start and bool(modules_of(trace))
    found.extension = replace(
        found.extension,
        switches=assumed.environ[len(start.environ) :],
        folder=assumed.cwd if assumed.cwd != folder else "",
        python_path=_python_path(trace, folder),
        placements=placements(repo, found.extension),
    )
    found.hazards += _demands(run, assumed, rules)
    found.hazards += (h for call in modules_of(trace) for h in moved_hazards(trace, call, rules))
    found.hazards += _backend(repo, folder, rules)
    if ffi := re.search(r"(?m)^(from|import) torch\.utils\.ffi", source.raw):
        found.extension = replace(found.extension, cuda=True, needs_toolkit=True, ffi=True)
        found.hazards.append(source.hazard(rules["torch-ffi"], ffi.start(), "torch.utils.ffi"))
    if (
        not switches.has_cuda(run(start))
        and (full := switches.everything_on(run, assumed)) != assumed
    ):
        extra = run(full)
        found.unused_code = [p for call in modules_of(extra) for p in source_paths(extra, call)]
        lines = {hazard.line for hazard in found.hazards}
        unused = [h for h in _demands(run, full, rules) if h.archs and h.line not in lines]
        found.hazards += [replace(hazard, active=False) for hazard in unused]
    return found


def _as_run(run: Run, folder: str, command: Command | None) -> Assumptions:
    """Return how the authors run it; if they do not say, from the folder with its sources."""
    if command:
        environ = tuple((n, v.replace("{repo}", ROOT)) for n, v in own_variables(command))
        cwd = command.folder if command.kind == "script" else folder
        return Assumptions(cwd=cwd, environ=environ, argv=own_options(command))
    for cwd in (folder, *map(str, PurePosixPath(folder).parents)):
        trace = run(Assumptions(cwd=cwd))
        paths = [path for call in modules_of(trace) for path in source_paths(trace, call)]
        if any(path in trace.repo for path in paths):
            return trace.assumed
        if not paths:
            break
    return Assumptions(cwd=folder)


def _python_path(trace: Trace, folder: str) -> tuple[str, ...]:
    """Return the folders to put on the path. Only a named backend leaves out the script's own."""
    backend = posixpath.normpath(f"{folder}/pyproject.toml") in trace.repo
    return tuple(sorted(trace.roots - (set() if backend else {folder})))


def _cython(found: Found, repo: Repo, sources: list[str]) -> list[str]:
    """Return the sources with each .pyx in place of the C that was made from it."""
    generated = {}
    for path in sources:
        pyx = f"{posixpath.splitext(path)[0]}.pyx"
        beside = path != pyx and pyx in repo and pyx not in sources
        if beside and (path not in repo or "Generated by Cython" in repo[path].raw[:100]):
            generated[path] = pyx
    found.extension = replace(found.extension, generated=tuple(generated))
    sources = [generated.get(path, path) for path in sources]
    for source in (repo[path] for path in sources if path in repo):
        if source.path.endswith(".pyx"):
            found.imports.setdefault("Cython", (source.path, 1))
        if re.search(r"cimport numpy|numpy cimport|include *.numpy/", source.raw):
            found.imports.setdefault("numpy", (source.path, 1))
    return sources


def _swig(found: Found, repo: Repo, sources: list[str]) -> None:
    """Note each absent `op_wrap.cxx` that SWIG makes from `op.i`, and the need of SWIG."""
    absent = (_WRAPPER.fullmatch(path) for path in sources if path not in repo)
    wrappers = [match[0] for match in absent if match and f"{match[1]}.i" in repo]
    found.extension = replace(found.extension, generated=(*found.extension.generated, *wrappers))
    if wrappers or any(path.endswith(".i") for path in sources):
        found.conda_packages.add("swig")


def _backend(repo: Repo, folder: str, rules: Rules) -> Iterator[Hazard]:
    """Yield a hazard for a backend such as Poetry's, which would ignore the setup.py."""
    path = posixpath.normpath(f"{folder}/pyproject.toml")
    if path in repo and (named := _BACKEND.search(repo[path].raw)):
        edits = [Edit(*named.span(1), "setuptools.build_meta:__legacy__")]
        yield repo[path].hazard(rules["build-backend"], named.start(), named[1], edits)


def _plain_c(trace: Trace, calls: list[BuildCall]) -> tuple[str, ...]:
    """Return the sources of each module that is all C and does not use torch."""
    lists = (source_paths(trace, call) for call in calls if call.function == "Extension")
    return tuple(p for paths in lists if all(p.endswith(".c") for p in paths) for p in paths)


def _builds_by_itself(trace: Trace, compiles: bool) -> bool:
    """Tell whether it builds whatever it is told: cffi's scripts do, and `script_args`."""
    setups = [call for call in trace.calls if call.function == "setup"]
    if setups:
        return any("script_args" in call.arguments for call in setups)
    return compiles or any(call.function == "set_source" for call in trace.calls)


def _describe(found: Found, trace: Trace, other: Trace, source: SourceFile) -> None:
    repo, calls = trace.repo, modules_of(trace)
    sources = [
        path
        for call in calls
        for path in moved_sources(trace, call).values() or source_paths(trace, call)
    ]
    compiling = [words.split() for words in trace.commands if _COMPILES.match(words)]
    named = [trace.relative(word) for words in compiling for word in words]
    sources += [path for path in named if path in repo and path.endswith(COMPILED)]
    toolkit = any(call.function == "CUDAExtension" for call in calls)
    line = next((c.place.node.lineno for c in calls if c.place.source is source), 1)
    if trace.exhausted:
        found.warnings.append(f"{source.path} computes too much to be followed to its end")
    unread = None if toolkit else _DECLARES.search(source.raw)
    if unread and any(path.endswith(".cu") for path in nearby_sources(repo, source.path)):
        toolkit, line = True, source.line(unread.end())
        found.warnings.append(
            f"{source.path}:{line}: could not tell what turns this CUDA extension on, "
            "so the CUDA files beside it are taken as its sources"
        )
    if toolkit and (unread or not all(map(sources_known, calls))):
        sources += nearby_sources(repo, source.path)
    found.imports = dict(trace.imports)
    found.code = list(dict.fromkeys(_cython(found, repo, sources)))
    _swig(found, repo, sources)
    fixed = [call.arguments.get("name") for call in modules_of(other)]
    names = [name for call in calls if (name := call.arguments.get("name")) in fixed]
    cuda = any(path.endswith(".cu") for path in sources)
    found.extension = replace(
        found.extension,
        line=line,
        modules=tuple(dict.fromkeys(str(n).replace("/", ".") for n in names if isinstance(n, str))),
        sources=tuple(found.code),
        cuda=cuda,
        needs_toolkit=toolkit or cuda,
        options=trace.assumed.argv,
        several=sum(call.function == "setup" for call in trace.calls) > 1,
        shells_out=bool(compiling),
        plain_c=_plain_c(trace, calls) if "BuildExtension" in source.raw else (),
        inplace=_builds_by_itself(trace, bool(compiling)),
    )
    provides = {module.partition(".")[0] for module in found.extension.modules}
    for call in calls:
        note_arguments(found, trace, call)
    for call in trace.calls:
        if call.function == "setup":
            given = leaves([call.arguments.get("name"), call.arguments.get("packages")])
            provides |= {n.replace("-", "_") for n in given if isinstance(n, str)}
            for name in leaves(call.arguments.get("setup_requires")):
                if isinstance(name, str):
                    found.imports[str(name)] = (source.path, call.place.node.lineno)
    folder = folder_of(source.path)
    inits = (path for path in repo.under(folder) if path.endswith("/__init__.py"))
    provides |= {posixpath.relpath(path, folder).partition("/")[0] for path in inits}
    found.extension = replace(found.extension, provides=tuple(sorted(map(str, provides))))


def _need_of_gpu(
    found: Found, run: Run, start: Assumptions, assumed: Assumptions, rules: Rules
) -> Assumptions:
    """Note a hazard if less is built with no GPU in sight, and add the switch against that."""
    if switched := switches.without_gpu(run, assumed):
        blind = run(dataclasses.replace(start, gpu=False))
        needed = switched != assumed or not outcome(blind) >= outcome(run(start))
        if needed and (
            place := next(iter({**run(start).gpu_questions, **run(assumed).gpu_questions}), None)
        ):
            symbol = " ".join([*(name for name, _ in switched.environ), *switched.argv])
            hazard = place.source.hazard(rules["gpu-switch"], place.span[0], symbol)
            found.hazards.append(replace(hazard, remedy="setup"))
        return switched
    questions = run(assumed).gpu_questions
    for place in _questions_to_answer(run, assumed):
        edit = Edit(*place.span, _ANSWERS[questions[place]])
        symbol = f"torch.cuda.{questions[place]}()"
        found.hazards.append(place.source.hazard(rules["gpu-query"], edit.start, symbol, [edit]))
    return assumed


def _questions_to_answer(run: Run, assumed: Assumptions) -> list[ScriptPlace]:
    """Return the fewest calls of torch.cuda that a patch must answer for the build to be whole."""
    wanted = outcome(run(assumed))
    places = list(run(assumed).gpu_questions)
    for place in places[::-1][:20]:
        others = frozenset(other.node for other in places if other != place)
        if outcome(run(dataclasses.replace(assumed, gpu=False, patched=others))) >= wanted:
            places.remove(place)
    return places


def _demands(run: Run, assumed: Assumptions, rules: Rules) -> list[Hazard]:
    works = not run(assumed).stopped

    def stop(trace: Trace, rule: str) -> Iterator[Hazard]:
        if trace.stopped and works:
            source, node = trace.stopped
            yield source.hazard(rules[rule], source.span(node)[0], "")

    def find(trace: Trace) -> list[Hazard]:
        if trace.stopped:
            return [] if trace.assumed.windows else list(stop(trace, "version-check"))
        return flag_hazards(trace, modules_of(trace), rules)

    hazards = [
        replace(h, symbol=describe(h.spans[0]), platform="") if h.rule == "version-check" else h
        for h in hazards_by_toolchain(run, assumed, find)
    ]
    if "cuda" in run(assumed).asked:
        major, minor = assumed.cuda.split(".")
        apart = dataclasses.replace(assumed, torch_cuda=f"{major}.{int(minor) + 1}")
        together = dataclasses.replace(assumed, cuda=apart.torch_cuda)
        if not run(together).stopped:
            hazards += stop(run(apart), "exact-cuda-match")
    return merge_archs(hazards)
