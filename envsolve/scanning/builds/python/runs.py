"""The two ways to follow a file: as a setup script, and as far as one call in it."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from envsolve.kb import Knowledge
from envsolve.model.versions import minor
from envsolve.scanning.builds.python.expressions import Exhausted
from envsolve.scanning.builds.python.interpreter import Interpreter
from envsolve.scanning.builds.python.model import (
    UNKNOWN,
    Function,
    Object,
    Place,
    Raised,
    Scope,
    Trace,
    World,
    items,
)
from envsolve.scanning.builds.sources import Repo, Source, folder_of


def follow(repo: Repo, source: Source, world: World) -> Trace:
    """What `python FILE` would do."""
    trace: Trace = repo.traces.setdefault((source.path, world), Trace(repo, world))
    if not trace.read:
        interpreter = Interpreter(trace)
        try:
            interpreter.load(source, "__main__")
            _build_command(interpreter)
        except Raised as error:
            trace.stopped = error.where
        except (Exhausted, RecursionError):
            trace.give_up()
    return trace


def first_world(repo: Repo, source: Source, usual: World | None = None) -> World:
    """A machine on which the script runs to its end. Failing that, one that ignores its checks."""
    usual = usual or World(cwd=folder_of(source.path))
    if not follow(repo, source, usual).stopped:
        return usual
    pairs = {minor(build.version): build.cuda for build in Knowledge().torch_builds}
    others = (replace(usual, torch=torch, cuda=cuda) for torch, cuda in [*pairs.items()][::-3])
    lenient = replace(usual, strict=False)
    return next((world for world in others if not follow(repo, source, world).stopped), lenient)


def reach(repo: Repo, source: Source, world: World, path: Sequence[Place]) -> Trace:
    """What happens if a module is imported and the call at `path[0]` is made.

    Each branch that leads to a place of `path` is taken, whatever its test says.
    """
    interpreter = Interpreter(Trace(repo, world))
    interpreter.wanted = {node for place in path for node in place.source.ancestors(place.node)}
    try:
        scope = interpreter.imported(source)
        if not any(call.place == path[-1] for call in interpreter.trace.calls):
            _call_owner(interpreter, scope, path[0])
    except (Exhausted, RecursionError):
        interpreter.trace.give_up()
    return interpreter.trace


def _call_owner(interpreter: Interpreter, scope: Scope, place: Place) -> None:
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


def _build_command(interpreter: Interpreter) -> None:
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
