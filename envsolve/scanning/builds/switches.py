"""Finding the variables and options that make a setup.py build its CUDA code, by trying them."""

import dataclasses
import re
from collections.abc import Iterable, Iterator

from envsolve.kb import Knowledge
from envsolve.model import lazy
from envsolve.scanning.builds.found import source_paths
from envsolve.scanning.builds.python.model import Assumptions, BuildCall, Object, Trace, leaves
from envsolve.scanning.builds.toolchains import Run, with_other_gpu

MAX_SWITCHES = 60
_ON = lazy.compile(r"""["'](1|true|on|yes|y)["']""", re.IGNORECASE)
_ARCH_VALUES = ("{sms}", "{arch_list}")


def _roles(names: Iterable[str]) -> dict[str, set[str]]:
    entries = Knowledge().switches
    words = {name: name.upper().replace("-", "_").strip("_") for name in names}
    return {
        name: {entry.role for entry in entries if re.search(entry.pattern, word)}
        for name, word in words.items()
    }


def modules_of(trace: Trace) -> list[BuildCall]:
    """Return the extensions given to setup(), or all that were made if that list cannot be read."""
    if trace.stopped:
        return []
    made = [call for call in trace.calls if call.function not in ("setup", "load", "load_inline")]
    given = _given(trace)
    if given is None or not all(isinstance(module, BuildCall | Object) for module in given):
        return made
    return [call for call in made if call in given]


def _given(trace: Trace) -> list[object] | None:
    setups = [call.arguments for call in trace.calls if call.function == "setup"]
    if not setups or any("**" in arguments for arguments in setups):
        return None
    return [module for arguments in setups for module in leaves(arguments.get("ext_modules", []))]


def outcome(trace: Trace) -> frozenset[tuple[str, ...]]:
    """Return what gets built, in a form in which more is a superset."""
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


def has_cuda(trace: Trace) -> bool:
    return any(p[0] in ("cuda", "on") or p[-1].endswith(".cu") for p in outcome(trace))


def _set(assumed: Assumptions, name: str, value: str) -> Assumptions:
    if name in dict(assumed.environ):
        return assumed
    if name.startswith("-"):
        return dataclasses.replace(assumed, argv=(*assumed.argv, name))
    return dataclasses.replace(assumed, environ=(*assumed.environ, (name, value)))


def _on_values(trace: Trace, name: str) -> list[str]:
    """Return the words that the script may compare the variable with, the nearest first."""
    place = trace.variables[name]
    line, _, rest = place.source.raw[place.span[1] :][:2000].partition("\n")
    return _ON.findall(line)[:1] or list(dict.fromkeys(["1", *_ON.findall(rest)[:2]]))


def _choices(trace: Trace, role: str = "") -> Iterator[tuple[str, str]]:
    """Yield each switch that the script read and that is not set: variables before options."""
    taken = {*dict(trace.assumed.environ), *trace.assumed.argv, *trace.exported}
    names = [*trace.variables][:MAX_SWITCHES] + trace.options[:MAX_SWITCHES]
    for name, roles in _roles(names).items():
        if name in taken or (role and role not in roles):
            continue
        if name not in trace.variables:
            if re.fullmatch(r"--[\w-]+", name, re.ASCII) and "never" not in roles:
                yield name, ""
        elif re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            if "architecture" in roles:
                yield from ((name, value) for value in _ARCH_VALUES)
            elif "never" not in roles:
                yield from ((name, value) for value in _on_values(trace, name))


def switch_on(run: Run, assumed: Assumptions) -> Assumptions:
    """Set the switches that make the script compile its CUDA code, not skip or download it."""
    opting = not has_cuda(run(assumed))
    for _ in range(2):  # one switch may uncover another
        for name, value in _choices(run(assumed), "always"):
            if outcome(run(tried := _set(assumed, name, value))) >= outcome(run(assumed)):
                assumed = tried
        for name, value in _choices(run(assumed), "opt-in"):
            if opting and outcome(run(tried := _set(assumed, name, value))) > outcome(run(assumed)):
                assumed = tried
    if has_cuda(run(assumed)):
        return assumed
    tries = [_set(assumed, name, value) for name, value in _choices(run(assumed))]
    useful = [tried for tried in tries if has_cuda(run(tried))]
    return max(useful, key=lambda tried: len(outcome(run(tried))), default=assumed)


def everything_on(run: Run, assumed: Assumptions) -> Assumptions:
    """Set the switches of the optional parts too, if they can all be had at once."""
    tried = assumed
    for name, value in _choices(run(assumed)):
        tried = tried if name.startswith("-") or value in _ARCH_VALUES else _set(tried, name, value)
    return tried if outcome(run(tried)) > outcome(run(assumed)) else assumed


def without_gpu(run: Run, assumed: Assumptions) -> Assumptions | None:
    """Set what it takes to build as much where no GPU is visible. None if nothing does."""
    wanted, blind = outcome(run(assumed)), dataclasses.replace(assumed, gpu=False)
    tries = [blind, *(_set(blind, name, value) for name, value in _choices(run(blind)))]
    working = next((tried for tried in tries if outcome(run(tried)) >= wanted), None)
    return working and dataclasses.replace(working, gpu=True)


def follow_architecture(run: Run, assumed: Assumptions) -> Assumptions:
    """Set the script's own architecture variable, where that replaces a hard-coded default."""

    def named(trace: Trace) -> set[str]:
        flags = leaves([call.arguments.get("extra_compile_args") for call in modules_of(trace)])
        return set(re.findall(r"compute_[\d.]+", " ".join(f for f in flags if isinstance(f, str))))

    def hard_coded(trace: Trace) -> bool:
        misspelt = any("." in arch for arch in named(trace))
        return bool(named(trace) & named(with_other_gpu(run, trace))) or misspelt

    if hard_coded(run(assumed)):
        for name, value in _choices(run(assumed), "architecture"):
            trace = run(_set(assumed, name, value))
            if not hard_coded(trace) and outcome(trace) >= outcome(run(assumed)):
                return trace.assumed
    return assumed
