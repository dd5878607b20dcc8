"""Reading the calls of torch's `load` and `load_inline`, through wrappers and their callers."""

import ast
import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from envsolve.model.project import Extension, Hazard, JitCall, JitFile, Project
from envsolve.scanning.builds.flags import flag_hazards, merge_archs
from envsolve.scanning.builds.found import Found
from envsolve.scanning.builds.python.model import (
    ROOT,
    BuildCall,
    ScriptPlace,
    Text,
    Trace,
    leaves,
    size,
)
from envsolve.scanning.builds.python.runs import reach
from envsolve.scanning.builds.sources import COMPILED, Repo, SourceFile, folder_of
from envsolve.scanning.builds.toolchains import hazards_by_toolchain, releases
from envsolve.scanning.tree import Tree

MAX_WRAPPERS = 2
MAX_CALLERS = 20
_LOADERS = ("load", "load_inline")
_INLINED = (".py", ".h", ".cuh", *COMPILED)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
Planned = Mapping[str, Any]  # the fields of `Assumptions` that a plan has settled
_Path = tuple[ScriptPlace, ...]  # from the outermost call to the call of the loader


def read_jit(repo: Repo, source: SourceFile, planned: Planned) -> list[Found]:
    """Return an extension for each loader that the file uses, however many modules it builds."""
    places: dict[str, list[ScriptPlace]] = {}
    for function, node in _loader_calls(source):
        places.setdefault(function, []).append(ScriptPlace(source, node))
    return [
        _read(repo, function, found[:MAX_CALLERS], planned) for function, found in places.items()
    ]


def _loader_calls(source: SourceFile) -> list[tuple[str, ast.Call]]:
    loaders: dict[str, str] = {}
    modules = {"cpp_extension"}
    for module, _, alias in source.imports:
        if alias.name.endswith("cpp_extension") and alias.asname:
            modules.add(alias.asname)
        elif module == "torch.utils.cpp_extension":
            loaders |= {alias.asname or n: n for n in _LOADERS if alias.name in (n, "*")}
    calls = []
    for node in source.nodes:
        match node:
            case ast.Call(func=ast.Name(id=name)) if name in loaders:
                calls.append((loaders[name], node))
            case ast.Call(func=ast.Attribute(attr="load" | "load_inline" as name, value=owner)):
                if _last_name(owner) in modules:
                    calls.append((name, node))
    return sorted(calls, key=lambda call: call[1].lineno)


def _runnable(source: SourceFile) -> JitFile | None:
    """Return how to make the file's calls by running it, unless they need a caller."""
    calls, functions = [node for _, node in _loader_calls(source)], []
    for call in calls:
        scopes = [node for node in source.ancestors(call) if isinstance(node, _SCOPES)]
        match scopes:
            case [ast.FunctionDef(name=name, args=given)] if not _required(given):
                functions.append(name)
            case [_, *_]:
                return None
    return JitFile(file=source.path, line=calls[-1].lineno, functions=(*dict.fromkeys(functions),))


def _required(given: ast.arguments) -> bool:
    lacking = len(given.posonlyargs) + len(given.args) > len(given.defaults)
    return lacking or None in given.kw_defaults or bool(given.vararg or given.kwarg)


def _last_name(node: ast.expr) -> str:
    return str(getattr(node, "attr", getattr(node, "id", "")))


def _read(repo: Repo, function: str, places: list[ScriptPlace], planned: Planned) -> Found:
    source, inline = places[0].source, function == "load_inline"
    found = Found(Extension(kind="jit", file=source.path))
    names: list[str] = []
    ahead: dict[str, JitCall] = {}
    cuda, complete = False, True
    for place in places:
        for trace in _routes(repo, (place,)):
            found.hazards += hazards_by_toolchain(trace, partial(_flag_hazards, place))
            if inline:
                found.code += sorted(path for path in trace.read if path.endswith(_INLINED))
            complete &= bool(trace.calls_at(place))
            for number, call in enumerate(trace.calls_at(place)):
                found.note_arguments(trace, call)
                found.code += trace.paths(call, "sources")
                complete &= call.sources_known
                cuda |= bool(call.arguments.get("cuda_sources") or call.arguments.get("with_cuda"))
                if isinstance(name := call.arguments.get("name"), str):
                    names.append(str(name))
                    if compiled := _ahead(trace.under(**planned), place, number, planned):
                        ahead.setdefault(name, compiled)
    if not inline and not complete and not found.code:
        found.code = repo.sources_near(source.path)
    found.code = list(dict.fromkeys(found.code))
    unread = not found.code or (inline and not names)
    cuda |= any(path.endswith(".cu") for path in found.code) or (unread and "cuda" in source.raw)
    found.hazards = merge_archs(found.hazards)
    found.extension = Extension(
        kind="inline" if inline else "jit",
        file=source.path,
        line=places[0].node.lineno,
        modules=tuple(dict.fromkeys(names)),
        sources=tuple(path for path in found.code if not path.endswith(".py")),
        cuda=cuda,
        needs_toolkit=cuda,
        jit=tuple(ahead.values()),
    )
    return found


def _flag_hazards(place: ScriptPlace, trace: Trace) -> list[Hazard]:
    return flag_hazards(trace, trace.calls_at(place))


def _routes(repo: Repo, path: _Path) -> list[Trace]:
    """Return the ways to the loader that tell its name and sources, or else the direct one."""
    trace = reach(repo, path)
    calls = trace.calls_at(path[-1])
    own = [trace] if len(path) == 1 else []
    if calls and all(_sources_named(call) for call in calls):
        own = [trace.under(cwd=_working_folder(trace, calls, path[0].source))]
        if all(isinstance(call.arguments.get("name"), str) for call in calls):
            return own
    routes = []
    if len(path) <= MAX_WRAPPERS:
        for caller in list(_callers(repo, path[0]))[:MAX_CALLERS]:
            routes += _routes(repo, (caller, *path))
    return routes or own


def _sources_named(call: BuildCall) -> bool:
    if call.function == "load":
        return call.sources_known
    given = [call.arguments.get(key) for key in ("cpp_sources", "cuda_sources")]
    return size(given) is not None


def _working_folder(trace: Trace, calls: list[BuildCall], source: SourceFile) -> str:
    """Return the folder to assume: the one from which its relative sources are found."""
    paths = [path for call in calls for path in trace.paths(call, "sources")]
    for folder in (".", *map(str, PurePosixPath(source.path).parents)):
        if paths and all(posixpath.normpath(f"{folder}/{path}") in trace.repo for path in paths):
            return folder
    return "." if paths or calls[0].function != "load" else folder_of(source.path)


def _callers(repo: Repo, place: ScriptPlace) -> Iterator[ScriptPlace]:
    around = place.source.ancestors(place.node)
    names = [node.name for node in around if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    name = next((name for name in names if name != "__init__"), None)
    if not name:
        return
    module = PurePosixPath(place.source.path)
    for source in repo.python_with(f"{name}("):
        if module.stem in source.raw or module.parent.name in source.raw or source is place.source:
            for node in source.nodes:
                if isinstance(node, ast.Call) and _last_name(node.func) == name:
                    yield ScriptPlace(source, node)


def _ahead(trace: Trace, place: ScriptPlace, number: int, planned: Planned) -> JitCall | None:
    """Return the call as setup can repeat it, if its arguments rest on nothing unsettled."""

    def arguments(**changes: Any) -> str | None:
        changed = trace.under(**changes)
        calls = changed.calls_at(place)
        return _as_json(changed, calls[number]) if number < len(calls) else None

    usual = arguments()
    unsettled = trace.asked.difference(planned)
    if usual is None or "sm" in unsettled:
        return None
    if unsettled & {"torch", "cuda"}:
        ends = (arguments(torch=releases("torch")[i], cuda=releases("cuda")[i]) for i in (0, -1))
        if any(other != usual for other in ends):
            return None
    windows = arguments(windows=True) if "windows" in trace.asked else None
    return JitCall(
        function="load" if trace.calls_at(place)[number].function == "load" else "load_inline",
        arguments=usual,
        windows_arguments=windows if windows and windows != usual else "",
    )


def _as_json(trace: Trace, call: BuildCall) -> str | None:
    arguments = {key: value for key, value in call.arguments.items() if key != "verbose"}
    texts = [value for value in leaves(arguments) if isinstance(value, Text)]
    if size(arguments) is None or any(t.doubts != call.doubts[: len(t.doubts)] for t in texts):
        return None
    if not all(path in trace.repo for path in trace.paths(call, "sources")):
        return None
    for key in ("sources", "extra_include_paths"):
        if arguments.get(key):
            arguments[key] = [trace.absolute(path) for path in leaves(arguments[key])]
    try:
        text = json.dumps(arguments, default=str)
    except (TypeError, ValueError):
        return None
    return None if re.search(r"/\{toolkit\}", text) else text.replace(ROOT, "{repo}")


def reread_jit(
    project: Project, patched: Mapping[str, bytes], planned: Planned
) -> tuple[tuple[JitCall, ...], tuple[JitFile, ...], list[str]]:
    """Return a toolchain's JIT calls, the files to run for others, and warnings for the rest."""
    repo = Repo(Tree(Path(project.root)), patched)
    built = {(e.file, e.kind) for e in project.builds.extensions if e.built and e.is_jit}
    files = sorted({file for file, _ in built})
    found = [one.extension for file in files for one in read_jit(repo, repo[file], planned)]
    found = [e for e in found if (e.file, e.kind) in built]
    calls = one_for_each_folder(call for e in found for call in e.jit)
    runs = {e.file: run for e in found if not e.jit and (run := _runnable(repo[e.file]))}
    late = [e for e in found if set(e.jit).isdisjoint(calls) and e.file not in runs]
    return calls, tuple(runs.values()), list(map(_built_late, late))


def _built_late(e: Extension) -> str:
    why = "reuses the name of another build" if e.jit else "leaves it to a caller what to compile"
    place = f"{e.file}:{e.line}"
    return f"{place} {why}, so that extension is built when it is first used, not by setup"


def one_for_each_folder(calls: Iterable[JitCall]) -> tuple[JitCall, ...]:
    """Return the first call of each name. Later ones would replace its result."""
    first: dict[tuple[object, object], JitCall] = {}
    for call in calls:
        arguments = json.loads(call.arguments)
        first.setdefault((arguments.get("name"), arguments.get("build_directory")), call)
    return tuple(first.values())
