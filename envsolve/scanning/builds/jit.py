"""Reading the calls of torch's `load` and `load_inline`, through wrappers and their callers."""

import ast
import dataclasses
import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from envsolve.kb.schema.sources import Rules
from envsolve.model.project import Extension, Hazard, JitCall, JitFile
from envsolve.scanning.builds.flags import flag_hazards, merge_archs
from envsolve.scanning.builds.found import (
    Found,
    nearby_sources,
    note_arguments,
    source_paths,
    sources_known,
)
from envsolve.scanning.builds.python.model import (
    ROOT,
    Assumptions,
    BuildCall,
    ScriptPlace,
    Text,
    Trace,
    leaves,
    size,
)
from envsolve.scanning.builds.python.runs import reach
from envsolve.scanning.builds.sources import COMPILED, Repo, SourceFile, folder_of
from envsolve.scanning.builds.toolchains import Run, hazards_by_toolchain, releases

MAX_WRAPPERS = 2
MAX_CALLERS = 20
_LOADERS = ("load", "load_inline")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
Planned = Mapping[str, Any]  # the fields of `Assumptions` that a plan has settled
_Path = tuple[ScriptPlace, ...]  # from the outermost call to the call of the loader


def read_jit(
    repo: Repo, source: SourceFile, rules: Rules, planned: Planned | None = None
) -> list[Found]:
    """Return an extension for each loader that the file uses, however many modules it builds."""
    places: dict[str, list[ScriptPlace]] = {}
    for function, node in _loader_calls(source):
        places.setdefault(function, []).append(ScriptPlace(source, node))
    return [
        _read(repo, function, found[:MAX_CALLERS], rules, planned or {})
        for function, found in places.items()
    ]


def _loader_calls(source: SourceFile) -> list[tuple[str, ast.Call]]:
    loaders: dict[str, str] = {}
    modules = {"cpp_extension"}
    for module, _, alias in source.imports:
        if alias.name.endswith("cpp_extension") and alias.asname:
            modules.add(alias.asname)
        elif module == "torch.utils.cpp_extension":
            loaders |= {
                alias.asname or name: name for name in _LOADERS if alias.name in (name, "*")
            }
    calls = []
    for node in source.nodes:
        match node:
            case ast.Call(func=ast.Name(id=name)) if name in loaders:
                calls.append((loaders[name], node))
            case ast.Call(func=ast.Attribute(attr="load" | "load_inline" as name, value=owner)):
                if _last_name(owner) in modules:
                    calls.append((name, node))
    return sorted(calls, key=lambda call: call[1].lineno)


def runnable(source: SourceFile) -> JitFile | None:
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


def _read(
    repo: Repo, function: str, places: list[ScriptPlace], rules: Rules, planned: Planned
) -> Found:
    source, inline = places[0].source, function == "load_inline"
    found = Found(Extension(kind="jit", file=source.path))
    names: list[str] = []
    ahead: dict[str, JitCall] = {}
    cuda, complete = False, True
    for place in places:
        for run, assumed in _routes(repo, (place,)):
            trace = run(assumed)

            def find(trace: Trace, place: ScriptPlace = place) -> list[Hazard]:
                return flag_hazards(trace, _calls(trace, place), rules)

            found.hazards += hazards_by_toolchain(run, assumed, find)
            if inline:
                found.code += sorted(
                    p for p in trace.read if p.endswith((".py", ".h", ".cuh", *COMPILED))
                )
            complete &= bool(_calls(trace, place))
            for number, call in enumerate(_calls(trace, place)):
                note_arguments(found, trace, call)
                found.code += source_paths(trace, call)
                complete &= sources_known(call)
                cuda |= bool(call.arguments.get("cuda_sources") or call.arguments.get("with_cuda"))
                if isinstance(name := call.arguments.get("name"), str):
                    names.append(str(name))
                    if compiled := _ahead(run, assumed, place, number, planned):
                        ahead.setdefault(name, compiled)
    if not inline and not complete and not found.code:
        found.code = nearby_sources(repo, source.path)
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


def _calls(trace: Trace, place: ScriptPlace) -> list[BuildCall]:
    return [call for call in trace.calls if call.place == place]


def _routes(repo: Repo, path: _Path) -> list[tuple[Run, Assumptions]]:
    """Return the ways to the loader that tell its name and sources, or else the direct one."""
    source = path[0].source
    run: Run = cache(lambda assumed: reach(repo, source, assumed, path))
    calls = _calls(run(Assumptions()), path[-1])
    own = [(run, Assumptions())] if len(path) == 1 else []
    if calls and all(_sources_named(call) for call in calls):
        own = [(run, _working_folder(run(Assumptions()), calls, source))]
        if all(isinstance(call.arguments.get("name"), str) for call in calls):
            return own
    routes = []
    if len(path) <= MAX_WRAPPERS:
        for caller in list(_callers(repo, path[0]))[:MAX_CALLERS]:
            routes += _routes(repo, (caller, *path))
    return routes or own


def _sources_named(call: BuildCall) -> bool:
    if call.function == "load":
        return sources_known(call)
    given = [call.arguments.get(key) for key in ("cpp_sources", "cuda_sources")]
    return size(given) is not None


def _working_folder(trace: Trace, calls: list[BuildCall], source: SourceFile) -> Assumptions:
    """Return the folder to assume: the one from which its relative sources are found."""
    paths = [path for call in calls for path in source_paths(trace, call)]
    for folder in (".", *map(str, PurePosixPath(source.path).parents)):
        if paths and all(posixpath.normpath(f"{folder}/{path}") in trace.repo for path in paths):
            return Assumptions(cwd=folder)
    return Assumptions(cwd="." if paths or calls[0].function != "load" else folder_of(source.path))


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


def _ahead(
    run: Run, assumed: Assumptions, place: ScriptPlace, number: int, planned: Planned
) -> JitCall | None:
    """Return the call as setup can repeat it, if its arguments rest on nothing unsettled."""
    assumed = dataclasses.replace(assumed, **planned)

    def arguments(**changes: Any) -> str | None:
        trace = run(dataclasses.replace(assumed, **changes))
        calls = _calls(trace, place)
        return _as_json(trace, calls[number]) if number < len(calls) else None

    trace, usual = run(assumed), arguments()
    unsettled = trace.asked.difference(planned)
    if usual is None or "sm" in unsettled:
        return None
    if unsettled & {"torch", "cuda"}:
        ends = (arguments(torch=releases("torch")[i], cuda=releases("cuda")[i]) for i in (0, -1))
        if any(other != usual for other in ends):
            return None
    windows = arguments(windows=True) if "windows" in trace.asked else None
    return JitCall(
        function="load" if _calls(trace, place)[number].function == "load" else "load_inline",
        arguments=usual,
        windows_arguments=windows if windows and windows != usual else "",
    )


def _as_json(trace: Trace, call: BuildCall) -> str | None:
    arguments = {key: value for key, value in call.arguments.items() if key != "verbose"}
    texts = [value for value in leaves(arguments) if isinstance(value, Text)]
    if size(arguments) is None or any(t.doubts != call.doubts[: len(t.doubts)] for t in texts):
        return None
    if not all(path in trace.repo for path in source_paths(trace, call)):
        return None
    for key in ("sources", "extra_include_paths"):
        if arguments.get(key):
            arguments[key] = [trace.absolute(path) for path in leaves(arguments[key])]
    try:
        text = json.dumps(arguments, default=str)
    except (TypeError, ValueError):
        return None
    return None if re.search(r"/\{toolkit\}", text) else text.replace(ROOT, "{repo}")
