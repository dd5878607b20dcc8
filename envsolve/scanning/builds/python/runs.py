"""The two ways to follow a file: as a setup script, and as far as one call in it."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from envsolve.kb import Knowledge
from envsolve.model.versions import minor
from envsolve.scanning.builds.python.expressions import Exhausted
from envsolve.scanning.builds.python.interpreter import ScriptInterpreter
from envsolve.scanning.builds.python.model import (
    UNKNOWN,
    Assumptions,
    Function,
    Object,
    Raised,
    Scope,
    ScriptPlace,
    Trace,
    items,
)
from envsolve.scanning.builds.sources import Repo, SourceFile


def follow(repo: Repo, source: SourceFile, assumed: Assumptions) -> Trace:
    """Return what `python FILE` would do."""
    fresh = Trace(repo, assumed, partial(follow, repo, source))
    trace: Trace = repo.traces.setdefault((source.path, assumed), fresh)
    if not trace.read:
        interpreter = ScriptInterpreter(trace, wanted=set())
        try:
            interpreter.load(source, "__main__")
            _build_command(interpreter)
        except Raised as error:
            trace.stopped = error.where
        except (Exhausted, RecursionError):
            trace.give_up()
    return trace


def to_its_end(usual: Trace) -> Trace:
    """Return a run with a torch that the script accepts, or else one that skips its checks."""
    if not usual.stopped:
        return usual
    pairs = {minor(build.version): build.cuda for build in Knowledge().torch_builds}
    others = (usual.under(torch=torch, cuda=cuda) for torch, cuda in [*pairs.items()][::-3])
    return next((trace for trace in others if not trace.stopped), None) or usual.under(strict=False)


def reach(repo: Repo, path: Sequence[ScriptPlace]) -> Trace:
    """Return what happens if a module is imported and the call at `path[0]` is made.

    Each branch that leads to a place of `path` is taken, whatever its test says.
    """
    wanted = {node for place in path for node in place.source.ancestors(place.node)}

    @cache
    def run(assumed: Assumptions) -> Trace:
        trace = Trace(repo, assumed, run)
        interpreter = ScriptInterpreter(trace, wanted)
        try:
            scope = interpreter.imported(path[0].source)
            if not trace.calls_at(path[-1]):
                _call_owner(interpreter, scope, path[0])
        except (Exhausted, RecursionError):
            trace.give_up()
        return trace

    return run(Assumptions())


def _call_owner(interpreter: ScriptInterpreter, scope: Scope, place: ScriptPlace) -> None:
    """Call the functions around `place`, outermost first, with arguments that are not known."""
    owner: tuple[Any, ...] = ()
    for node in reversed(place.source.ancestors(place.node)):
        if isinstance(node, ast.ClassDef):
            owner = (scope.names.get(node.name, UNKNOWN),)
        elif isinstance(node, ast.FunctionDef):
            with suppress(Raised):
                interpreter.invoke(Function(node, scope, owner), [], {})
            if interpreter.trace.calls_at(place):
                return


def _build_command(interpreter: ScriptInterpreter) -> None:
    """Follow a script's own `build_ext`, which may add flags to its extensions."""
    for setup in interpreter.trace.setups:
        commands, modules = setup.arguments.get("cmdclass"), setup.arguments.get("ext_modules")
        command = commands.get("build_ext") if isinstance(commands, dict) else None
        if isinstance(command, Object):
            instance = Object(command.attributes | {"extensions": modules}, ())
            steps = [("build_extensions", []), *(("build_extension", [m]) for m in items(modules))]
            for name, args in steps:
                with suppress(Raised):
                    interpreter.apply(interpreter.attribute(instance, name), args, {}, setup.place)
