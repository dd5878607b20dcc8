"""Finding the variables and options that make a setup.py build its CUDA code, by trying them."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Literal

from envsolve.kb.tables import Entry, table
from envsolve.scanning.builds.found import source_paths
from envsolve.scanning.builds.python.model import MODEL_SM, Call, Object, Trace, World, leaves
from envsolve.scanning.builds.survey import Run

MAX_SWITCHES = 60
_ON = re.compile(r"""["'](1|true|on|yes|y)["']""", re.IGNORECASE)
_ARCH_VALUES = {"{}{}".format(*MODEL_SM): "{sms}", "{}.{}".format(*MODEL_SM): "{arch_list}"}


class SwitchName(Entry, frozen=True, kw_only=True):
    """How authors name the switches that have one role. See knowledge/switches.toml."""

    role: Literal["always", "opt-in", "architecture", "never"]
    pattern: str

    @property
    def key(self) -> str:
        return self.role


def _is(role: str, name: str) -> bool:
    word = name.upper().replace("-", "_").strip("_")
    names = table("switches", SwitchName)
    return any(re.search(entry.pattern, word) for entry in names if entry.role == role)


def modules_of(trace: Trace) -> list[Call]:
    """The extensions given to setup(), or all that were made if that list cannot be read."""
    if trace.stopped:
        return []
    made = [call for call in trace.calls if call.function not in ("setup", "load", "load_inline")]
    given = _given(trace)
    if given is None or not all(isinstance(module, Call | Object) for module in given):
        return made
    return [call for call in made if call in given]


def _given(trace: Trace) -> list[object] | None:
    setups = [call.arguments for call in trace.calls if call.function == "setup"]
    if not setups or any("**" in arguments for arguments in setups):
        return None
    return [module for arguments in setups for module in leaves(arguments.get("ext_modules", []))]


def outcome(trace: Trace) -> frozenset[tuple[str, ...]]:
    """What gets built, in a form in which more is a superset."""
    if trace.stopped:
        return frozenset()
    parts: set[tuple[str, ...]] = {("finished",)}
    for call in modules_of(trace):
        parts |= {("source", path) for path in source_paths(trace, call)}
        if call.function == "CUDAExtension":
            parts.add(("cuda", str(call.arguments.get("name"))))
    for module in _given(trace) or ():
        if isinstance(module, Object):  # such as CMakeExtension(name, folder, with_cuda)
            parts |= {("on", str(i)) for i, on in enumerate(module.arguments or ()) if on is True}
    return frozenset(parts)


def _has_cuda(trace: Trace) -> bool:
    return any(p[0] in ("cuda", "on") or p[-1].endswith(".cu") for p in outcome(trace))


def _set(world: World, name: str, value: str) -> World:
    if name.startswith("-"):
        return dataclasses.replace(world, argv=(*world.argv, name))
    return dataclasses.replace(world, environ=(*world.environ, (name, value)))


def _on_value(trace: Trace, name: str) -> str:
    """The word that the script compares the variable with."""
    place = trace.variables[name]
    end = place.span[1]
    word = _ON.search(place.source.raw[end : end + 200].partition("\n")[0])
    return word[1] if word else "1"


def _choices(trace: Trace) -> Iterator[tuple[str, str]]:
    """Each switch that the script looked at and is not yet set: variables before options."""
    taken = {*dict(trace.world.environ), *trace.world.argv, *trace.exported}
    for name in list(trace.variables)[:MAX_SWITCHES]:
        if name not in taken and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            if _is("architecture", name):
                yield from ((name, value) for value in _ARCH_VALUES)
            elif not _is("never", name):
                yield name, _on_value(trace, name)
    for option in list(dict.fromkeys(trace.options))[:MAX_SWITCHES]:
        if option not in taken and re.fullmatch(r"--[\w-]+", option) and not _is("never", option):
            yield option, ""


def switch_on(run: Run, world: World) -> World:
    """The world in which the script compiles its CUDA code rather than skip or download it."""
    opting = not _has_cuda(run(world))
    for _ in range(2):  # one switch may uncover another
        for name, value in _choices(run(world)):
            tried = _set(world, name, value)
            if _is("always", name):
                world = tried if outcome(run(tried)) >= outcome(run(world)) else world
            elif opting and _is("opt-in", name) and outcome(run(tried)) > outcome(run(world)):
                world = tried
    if _has_cuda(run(world)):
        return world
    tries = [_set(world, name, value) for name, value in _choices(run(world))]
    useful = [tried for tried in tries if _has_cuda(run(tried))]
    return max(useful, key=lambda tried: len(outcome(run(tried))), default=world)


def everything_on(run: Run, world: World) -> World:
    """The world in which the optional parts are built too."""
    for name, value in _choices(run(world)):
        if outcome(run(tried := _set(world, name, value))) > outcome(run(world)):
            world = tried
    return world


def without_gpu(run: Run, world: World) -> World | None:
    """The same world with what it takes to build as much where no GPU is visible, if anything."""
    wanted, blind = outcome(run(world)), dataclasses.replace(world, gpu=False)
    tries = [blind, *(_set(blind, name, value) for name, value in _choices(run(blind)))]
    cure = next((tried for tried in tries if outcome(run(tried)) >= wanted), None)
    return cure and dataclasses.replace(cure, gpu=True)


def follow_architecture(run: Run, world: World) -> World:
    """Set the script's own architecture variable, where that replaces a hard-coded default."""

    def hard_coded(trace: Trace) -> bool:
        flags = leaves([call.arguments.get("extra_compile_args") for call in modules_of(trace)])
        named = re.findall(r"compute_([\d.]+)", " ".join(f for f in flags if isinstance(f, str)))
        return any(arch != next(iter(_ARCH_VALUES)) for arch in named)

    if hard_coded(run(world)):
        for name, value in _choices(run(world)):
            trace = run(_set(world, name, value)) if value in _ARCH_VALUES else None
            if trace and not hard_coded(trace) and outcome(trace) >= outcome(run(world)):
                return trace.world
    return world


def exported(world: World) -> tuple[tuple[str, str], ...]:
    return tuple((name, _ARCH_VALUES.get(value, value)) for name, value in world.environ)
