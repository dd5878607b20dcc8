"""Reading a setup.py: its extensions, its switches, and what it demands of the machine."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.project import Edit, Extension, Hazard
from envsolve.model.project.builds import own_options, own_variables
from envsolve.model.project.needs import Command
from envsolve.scanning.builds import switches
from envsolve.scanning.builds.flags import flag_hazards, merge_archs
from envsolve.scanning.builds.found import Found
from envsolve.scanning.builds.placements import placements
from envsolve.scanning.builds.python.model import (
    ROOT,
    Assumptions,
    BuildCall,
    ScriptPlace,
    Text,
    Trace,
    leaves,
)
from envsolve.scanning.builds.python.runs import follow, to_its_end
from envsolve.scanning.builds.sources import (
    COMPILED,
    Repo,
    SourceFile,
    declared_submodules,
    folder_of,
)
from envsolve.scanning.builds.switches import outcome
from envsolve.scanning.builds.toolchains import describe, hazards_by_toolchain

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


def read_setup(repo: Repo, source: SourceFile, commands: list[Command]) -> Found:
    """Read a script. Its extension has no sources where it compiles nothing by itself."""
    folder = folder_of(source.path)
    package = folder if posixpath.basename(source.path) == "setup.py" else ""
    found = Found(Extension(kind="setup", file=source.path, package=package))
    command = next(filter(found.extension.is_built_by, commands), None)
    start = to_its_end(_as_run(repo, source, command))
    trace = _need_of_gpu(found, start, switches.follow_architecture(switches.switch_on(start)))
    _describe(found, trace, source)
    found.opt_in = not start.modules and bool(trace.modules)
    found.update(
        switches=trace.assumed.environ[len(start.assumed.environ) :],
        folder=trace.assumed.cwd if trace.assumed.cwd != folder else "",
        python_path=_python_path(trace, folder),
        placements=placements(repo, found.extension),
    )
    found.hazards += _demands(trace)
    found.hazards += (h for call in trace.modules for h in _moved_hazards(trace, call))
    found.hazards += _backend(repo, folder)
    if ffi := re.search(r"(?m)^(from|import) torch\.utils\.ffi", source.raw):
        found.update(cuda=True, needs_toolkit=True, ffi=True)
        found.hazards.append(source.hazard("torch-ffi", ffi.start(), "torch.utils.ffi"))
    if not switches.has_cuda(start) and (extra := switches.everything_on(trace)) is not trace:
        found.unused_code = [p for call in extra.modules for p in extra.paths(call, "sources")]
        lines = {hazard.line for hazard in found.hazards}
        unused = [h for h in _demands(extra) if h.archs and h.line not in lines]
        found.hazards += [replace(hazard, active=False) for hazard in unused]
    return found


def _as_run(repo: Repo, source: SourceFile, command: Command | None) -> Trace:
    """Follow it as the authors run it; if they do not say, from the folder with its sources."""
    folder = folder_of(source.path)
    if command:
        environ = tuple((n, v.replace("{repo}", ROOT)) for n, v in own_variables(command))
        cwd = command.folder if command.kind == "script" else folder
        options = own_options(command)
        trace = follow(repo, source, Assumptions(cwd, environ=environ, argv=options))
        if options and not switches.has_cuda(trace):  # the docs may give the way without CUDA first
            plain = trace.under(argv=())
            return plain if switches.has_cuda(plain) else trace
        return trace
    for cwd in (folder, *map(str, PurePosixPath(folder).parents)):
        trace = follow(repo, source, Assumptions(cwd))
        paths = [path for call in trace.modules for path in trace.paths(call, "sources")]
        if any(path in repo for path in paths):
            return trace
        if not paths:
            break
    return trace.under(cwd=folder)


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
    found.update(generated=tuple(generated))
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
    found.update(generated=(*found.extension.generated, *wrappers))
    if wrappers or any(path.endswith(".i") for path in sources):
        found.conda_packages.add("swig")


def _backend(repo: Repo, folder: str) -> Iterator[Hazard]:
    """Yield a hazard for a backend such as Poetry's, which would ignore the setup.py."""
    path = posixpath.normpath(f"{folder}/pyproject.toml")
    if path in repo and (named := _BACKEND.search(repo[path].raw)):
        edits = [Edit(*named.span(1), "setuptools.build_meta:__legacy__")]
        yield repo[path].hazard("build-backend", named.start(), named[1], edits)


def _plain_c(trace: Trace) -> tuple[str, ...]:
    """Return the sources of each module that is all C and does not use torch."""
    lists = (trace.paths(call, "sources") for call in trace.modules if call.function == "Extension")
    return tuple(p for paths in lists if all(p.endswith(".c") for p in paths) for p in paths)


def _builds_by_itself(trace: Trace, compiles: bool) -> bool:
    """Tell whether it builds whatever it is told: cffi's scripts do, and `script_args`."""
    if trace.setups:
        return any("script_args" in call.arguments for call in trace.setups)
    return compiles or any(call.function == "set_source" for call in trace.calls)


def _describe(found: Found, trace: Trace, source: SourceFile) -> None:
    repo, calls = trace.repo, trace.modules
    sources: list[str] = []
    for call in calls:
        sources += _moved_sources(trace, call).values() or trace.paths(call, "sources")
        found.note_arguments(trace, call)
    compiling = [words.split() for words in trace.commands if _COMPILES.match(words)]
    named = [trace.relative(word) for words in compiling for word in words]
    sources += [path for path in named if path in repo and path.endswith(COMPILED)]
    toolkit = any(call.function == "CUDAExtension" for call in calls)
    line = next((c.place.node.lineno for c in calls if c.place.source is source), 1)
    if trace.exhausted:
        found.warnings.append(f"{source.path} computes too much to be followed to its end")
    unread = None if toolkit else _DECLARES.search(source.raw)
    if unread and any(path.endswith(".cu") for path in repo.sources_near(source.path)):
        toolkit, line = True, source.line(unread.end())
        found.warnings.append(
            f"{source.path}:{line}: could not tell what turns this CUDA extension on, "
            "so the CUDA files beside it are taken as its sources"
        )
    if toolkit and (unread or not all(call.sources_known for call in calls)):
        sources += repo.sources_near(source.path)
    found.imports = dict(trace.imports)
    found.code = list(dict.fromkeys(_cython(found, repo, sources)))
    _swig(found, repo, sources)
    fixed = [call.arguments.get("name") for call in trace.with_other_gpu().modules]
    names = [name for call in calls if (name := call.arguments.get("name")) in fixed]
    cuda = any(path.endswith(".cu") for path in sources)
    found.update(
        line=line,
        modules=tuple(dict.fromkeys(str(n).replace("/", ".") for n in names if isinstance(n, str))),
        sources=tuple(found.code),
        cuda=cuda,
        needs_toolkit=toolkit or cuda,
        options=trace.assumed.argv,
        several=len(trace.setups) > 1,
        shells_out=bool(compiling),
        plain_c=_plain_c(trace) if "BuildExtension" in source.raw else (),
        inplace=_builds_by_itself(trace, bool(compiling)),
    )
    provides = {module.partition(".")[0] for module in found.extension.modules}
    for call in trace.setups:
        given = leaves([call.arguments.get("name"), call.arguments.get("packages")])
        provides |= {n.replace("-", "_") for n in given if isinstance(n, str)}
        for name in leaves(call.arguments.get("setup_requires")):
            if isinstance(name, str):
                found.imports[str(name)] = (source.path, call.place.node.lineno)
    folder = folder_of(source.path)
    inits = (path for path in repo.under(folder) if path.endswith("/__init__.py"))
    provides |= {posixpath.relpath(path, folder).partition("/")[0] for path in inits}
    found.update(provides=tuple(sorted(map(str, provides))))


def _need_of_gpu(found: Found, start: Trace, trace: Trace) -> Trace:
    """Note a hazard if less is built with no GPU in sight, and add the switch against that."""
    if switched := switches.without_gpu(trace):
        needed = switched is not trace or not outcome(start.under(gpu=False)) >= outcome(start)
        places = [*start.gpu_questions, *trace.gpu_questions]
        if needed and places:
            assumed = switched.assumed
            symbol = " ".join([*(name for name, _ in assumed.environ), *assumed.argv])
            found.hazards.append(replace(places[0].hazard("gpu-switch", symbol), remedy="setup"))
        return switched
    for place in _questions_to_answer(trace):
        question = trace.gpu_questions[place]
        edit = Edit(*place.span, _ANSWERS[question])
        found.hazards.append(place.hazard("gpu-query", f"torch.cuda.{question}()", [edit]))
    return trace


def _questions_to_answer(trace: Trace) -> list[ScriptPlace]:
    """Return the fewest calls of torch.cuda that a patch must answer for the build to be whole."""
    places = list(trace.gpu_questions)
    for place in places[::-1][:20]:
        others = frozenset(other.node for other in places if other != place)
        if outcome(trace.under(gpu=False, patched=others)) >= outcome(trace):
            places.remove(place)
    return places


def _demands(usual: Trace) -> list[Hazard]:
    def stop(trace: Trace, rule: str) -> Iterator[Hazard]:
        if trace.stopped and not usual.stopped:
            source, node = trace.stopped
            yield source.hazard(rule, source.span(node)[0], "")

    def find(trace: Trace) -> list[Hazard]:
        if trace.stopped:
            return [] if trace.assumed.windows else list(stop(trace, "version-check"))
        return flag_hazards(trace, trace.modules)

    hazards = [
        replace(h, symbol=describe(h.spans[0]), platform="") if h.rule == "version-check" else h
        for h in hazards_by_toolchain(usual, find)
    ]
    if "cuda" in usual.asked:
        major, minor = usual.assumed.cuda.split(".")
        following = f"{major}.{int(minor) + 1}"
        if not usual.under(cuda=following).stopped:
            hazards += stop(usual.under(torch_cuda=following), "exact-cuda-match")
    return merge_archs(hazards)


def _moved_sources(trace: Trace, call: BuildCall) -> dict[Text, str]:
    """Return where the authors moved each source, if all are gone and each has one namesake."""
    repo, script = trace.repo, call.place.source
    written = leaves(call.arguments.get("sources"))
    if not all(isinstance(path, Text) and trace.relative(path) not in repo for path in written):
        return {}
    if any(word in script.raw for word in ("shutil.copy", "symlink")):
        return {}  # it may put them there
    submodules = tuple(f"{submodule.path}/" for submodule, _ in declared_submodules(repo))
    below = set(repo.under(folder_of(script.path)))
    found = {}
    for path in written:
        namesakes = below.intersection(repo.ending(posixpath.basename(path)))
        named = trace.relative(path)
        generated = f"{posixpath.splitext(named)[0]}.pyx" in repo
        if len(namesakes) != 1 or generated or named.startswith(submodules):
            return {}
        found[path] = namesakes.pop()
    # One expression that gives several, as in a comprehension, cannot be rewritten for each.
    return found if len({path.place for path in found}) == len(found) else {}


def _moved_hazards(trace: Trace, call: BuildCall) -> Iterator[Hazard]:
    for written, path in _moved_sources(trace, call).items():
        edit = Edit(*written.place.span, ascii(posixpath.relpath(path, trace.relative("."))))
        yield written.place.hazard("moved-source", str(written), [edit])
