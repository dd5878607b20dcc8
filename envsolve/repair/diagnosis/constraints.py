"""From a signature's constraints, which may name values of the log, to limits on the toolchain."""

import re
from collections.abc import Iterator, Mapping

from envsolve.kb import Knowledge
from envsolve.kb.schema.diagnosis import Signature
from envsolve.model.versions import minor, parse
from envsolve.probe.gpu_code import arch_name
from envsolve.repair.diagnosis.situation import Parts

_FIELD = re.compile(r"(?<!\$)\{(\w+)\}")


def values(seen: Mapping[str, str], knowledge: Knowledge) -> dict[str, str]:
    """Return what was read, and what the knowledge base adds to it."""
    found = dict(seen)
    if "gcc" in seen:
        found["compiler"] = str(parse(seen["gcc"]).major)
    if "msvc" in seen:
        found["compiler"] = minor(seen["msvc"])
    if "gcc_max" in seen:
        found["gcc_stop"] = str(parse(seen["gcc_max"]).major + 1)
    if "torch" in seen:
        found["torch_minor"] = minor(seen["torch"])
    if "driver_api" in seen:
        major, rest = divmod(int(seen["driver_api"]), 1000)
        found["driver_cuda"] = f"{major}.{rest // 10}"
    for name, versions in _releases(seen, knowledge):
        if versions:
            found[name] = minor((max if name.startswith("last") else min)(versions, key=parse))
    return found


def _releases(seen: Mapping[str, str], kb: Knowledge) -> Iterator[tuple[str, list[str]]]:
    """Yield each value that is the first or the last of some releases, with those releases."""
    torches, msvcs = kb.torches.values(), [c for c in kb.compilers if c.name == "msvc"]
    if "arch" in seen:
        sm = int(seen["arch"].replace(".", ""))
        cudas = [c.version for c in kb.cudas.values() if sm in c.sms]
        yield from (("first_cuda", cudas), ("last_cuda", cudas))
        yield "first_torch", [t.version for t in torches if arch_name(sm) in t.archs]
    if "standard" in seen:
        yield "standard_torch", [t.version for t in torches if t.cxx_min >= int(seen["standard"])]
    if "cuda_min" in seen:
        least = parse(seen["cuda_min"])
        yield "stl_stop", [c.version for c in msvcs if parse(c.cuda_min) >= least]


def filled(template: str, known: Mapping[str, str]) -> str | None:
    """Fill in a template. Returns None if it names a value that is not known."""
    if all(name in known for name in _FIELD.findall(template)):
        return _FIELD.sub(lambda field: known[field[1]], template)
    return None


def lines(template: str, known: Mapping[str, str]) -> list[str]:
    """Fill in those lines of a text whose values are all known."""
    return list(filter(None, (filled(line, known) for line in template.splitlines())))


def of(signature: Signature, known: Mapping[str, str]) -> Iterator[Parts]:
    for constraint in signature.constraints:
        specs = {part: filled(spec, known) for part, spec in constraint.items()}
        if None not in specs.values():
            yield {part: spec or "" for part, spec in specs.items()}
