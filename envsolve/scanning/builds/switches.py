"""Finding the variables and options that make a setup.py build its CUDA code, by trying them."""

import re
from collections.abc import Iterator
from itertools import chain

from envsolve.kb import Knowledge
from envsolve.model import lazy
from envsolve.scanning.builds.python.model import Assumptions, Object, Trace, leaves

MAX_SWITCHES = 60
_ON = lazy.compile(r"""["'](1|true|on|yes|y)["']""", re.IGNORECASE)
_ARCH_VALUES = ("{sms}", "{arch_list}")


def outcome(trace: Trace) -> frozenset[tuple[str, ...]]:
    """Return what gets built, in a form in which more is a superset."""
    if trace.stopped:
        return frozenset()
    parts: set[tuple[str, ...]] = {("finished",)}
    for call in trace.modules:
        parts |= {("source", path) for path in trace.paths(call, "sources")}
        if call.function == "CUDAExtension":
            parts.add(("cuda", str(call.arguments.get("name"))))
    for module in trace.ext_modules:
        if isinstance(module, Object):  # such as CMakeExtension(name, folder, with_cuda)
            parts |= {("on", str(i)) for i, on in enumerate(module.arguments or ()) if on is True}
    return frozenset(parts)


def has_cuda(trace: Trace) -> bool:
    return any(p[0] in ("cuda", "on") or p[-1].endswith(".cu") for p in outcome(trace))


def _set(assumed: Assumptions, name: str, value: str) -> Assumptions:
    if name in dict(assumed.environ):
        return assumed
    if name.startswith("-"):
        return assumed._replace(argv=(*assumed.argv, name))
    return assumed._replace(environ=(*assumed.environ, (name, value)))


def _with(trace: Trace, name: str, value: str) -> Trace:
    return trace.run(_set(trace.assumed, name, value))


def _on_values(trace: Trace, name: str) -> list[str]:
    """Return the words that the script may compare the variable with, the nearest first."""
    place = trace.variables[name]
    line, _, rest = place.source.raw[place.span[1] :][:2000].partition("\n")
    return _ON.findall(line)[:1] or list(dict.fromkeys(["1", *_ON.findall(rest)[:2]]))


def _choices(trace: Trace, role: str = "") -> Iterator[tuple[str, str]]:
    """Yield each switch that the script read and that is not set: variables before options."""
    taken = {*dict(trace.assumed.environ), *trace.assumed.argv, *trace.exported}
    names = [*trace.variables][:MAX_SWITCHES] + trace.options[:MAX_SWITCHES]
    entries = Knowledge().switches
    for name in dict.fromkeys(names):
        word = name.upper().replace("-", "_").strip("_")
        roles = {entry.role for entry in entries if re.search(entry.pattern, word)}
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


def switch_on(trace: Trace) -> Trace:
    """Set the switches that make the script compile its CUDA code, not skip or download it."""
    opting = not has_cuda(trace)
    for _ in range(2):  # one switch may uncover another
        for name, value in _choices(trace, "always"):
            if outcome(tried := _with(trace, name, value)) >= outcome(trace):
                trace = tried
        for name, value in _choices(trace, "opt-in"):
            if opting and outcome(tried := _with(trace, name, value)) > outcome(trace):
                trace = tried
    if has_cuda(trace):
        return trace
    tries = (_with(trace, name, value) for name, value in _choices(trace))
    return max(filter(has_cuda, tries), key=lambda tried: len(outcome(tried)), default=trace)


def everything_on(trace: Trace) -> Trace:
    """Set the switches of the optional parts too, if they can all be had at once."""
    assumed = trace.assumed
    for name, value in _choices(trace):
        if not name.startswith("-") and value not in _ARCH_VALUES:
            assumed = _set(assumed, name, value)
    tried = trace.run(assumed)
    return tried if outcome(tried) > outcome(trace) else trace


def without_gpu(trace: Trace) -> Trace | None:
    """Set what it takes to build as much where no GPU is visible. None if nothing does."""
    blind = trace.under(gpu=False)
    tries = chain([blind], (_with(blind, name, value) for name, value in _choices(blind)))
    working = next((tried for tried in tries if outcome(tried) >= outcome(trace)), None)
    return working and working.under(gpu=True)


def follow_architecture(trace: Trace) -> Trace:
    """Set the script's own architecture variable, where that replaces a hard-coded default."""
    if _hard_codes_architecture(trace):
        for name, value in _choices(trace, "architecture"):
            tried = _with(trace, name, value)
            if not _hard_codes_architecture(tried) and outcome(tried) >= outcome(trace):
                return tried
    return trace


def _hard_codes_architecture(trace: Trace) -> bool:
    named = _architectures(trace)
    misspelt = any("." in arch for arch in named)
    return misspelt or bool(named & _architectures(trace.with_other_gpu()))


def _architectures(trace: Trace) -> set[str]:
    flags = leaves([call.arguments.get("extra_compile_args") for call in trace.modules])
    return set(re.findall(r"compute_[\d.]+", " ".join(f for f in flags if isinstance(f, str))))
