"""The two ways to follow a file: as a setup script, and as far as one call in it."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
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
from envsolve.scanning.builds.sources import Repo, SourceFile, folder_of


def follow(repo: Repo, source: SourceFile, assumed: Assumptions) -> Trace:
    """Return what `python FILE` would do."""
    trace: Trace = repo.traces.setdefault((source.path, assumed), Trace(repo, assumed))
    if not trace.read:
        interpreter = ScriptInterpreter(trace)
        try:
            interpreter.load(source, "__main__")
            _build_command(interpreter)
        except Raised as error:
            trace.stopped = error.where
        except (Exhausted, RecursionError):
            trace.give_up()
    return trace


def first_assumptions(
    repo: Repo, source: SourceFile, usual: Assumptions | None = None
) -> Assumptions:
    """Return a machine on which the script runs to its end, or else one that skips its checks."""
    usual = usual or Assumptions(cwd=folder_of(source.path))
    if not follow(repo, source, usual).stopped:
        return usual
    pairs = {minor(build.version): build.cuda for build in Knowledge().torch_builds}
    others = (replace(usual, torch=torch, cuda=cuda) for torch, cuda in [*pairs.items()][::-3])
    lenient = replace(usual, strict=False)
    return next(
        (assumed for assumed in others if not follow(repo, source, assumed).stopped), lenient
    )


def reach(
    repo: Repo, source: SourceFile, assumed: Assumptions, path: Sequence[ScriptPlace]
) -> Trace:
    """Return what happens if a module is imported and the call at `path[0]` is made.

    Each branch that leads to a place of `path` is taken, whatever its test says.
    """
    interpreter = ScriptInterpreter(Trace(repo, assumed))
    interpreter.wanted = {node for place in path for node in place.source.ancestors(place.node)}
    try:
        scope = interpreter.imported(source)
        if not any(call.place == path[-1] for call in interpreter.trace.calls):
            _call_owner(interpreter, scope, path[0])
    except (Exhausted, RecursionError):
        interpreter.trace.give_up()
    return interpreter.trace


def _call_owner(interpreter: ScriptInterpreter, scope: Scope, place: ScriptPlace) -> None:
    """Call the functions around `place`, outermost first, with arguments that are not known."""
    owner: tuple[Any, ...] = ()
    for node in reversed(place.source.ancestors(place.node)):
        if isinstance(node, ast.ClassDef):
            owner = (scope.names.get(node.name, UNKNOWN),)
        elif isinstance(node, ast.FunctionDef):
            with suppress(Raised):
                interpreter.invoke(Function(node, scope, owner), [], {})
            if any(call.place == place for call in interpreter.trace.calls):
                return


def _build_command(interpreter: ScriptInterpreter) -> None:
    """Follow a script's own `build_ext`, which may add flags to its extensions."""
    for setup in [call for call in interpreter.trace.calls if call.function == "setup"]:
        commands, modules = setup.arguments.get("cmdclass"), setup.arguments.get("ext_modules")
        command = commands.get("build_ext") if isinstance(commands, dict) else None
        if isinstance(command, Object):
            instance = Object(command.attributes | {"extensions": modules}, ())
            steps = [("build_extensions", []), *(("build_extension", [m]) for m in items(modules))]
            for name, args in steps:
                with suppress(Raised):
                    interpreter.apply(interpreter.attribute(instance, name), args, {}, setup.place)
