"""Signatures whose fix depends on a table of the knowledge, or on more lines of the log."""

import re
import shlex
from collections.abc import Callable, Mapping
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envsolve.kb import Knowledge
from envsolve.kb.schema.diagnosis import Part, Signature
from envsolve.model.requirements import FAMILY, name_of, spec_of
from envsolve.model.values import Platform
from envsolve.model.versions import admits, both, exact, overlap, parse
from envsolve.repair.diagnosis.commands import new_environment
from envsolve.repair.diagnosis.packages import NAME, SPEC, Installs
from envsolve.repair.diagnosis.stream import Hit
from envsolve.scanning.dependencies.names import Names
from envsolve.solver.packages.requirements import companion_named, matches

_DEMAND = re.compile(
    rf"(?:(?:user requested|you require)|(?P<who>{NAME})(?: |==)(?P<version>\d[\w.+]*) depends on)"
    rf" (?P<name>{NAME})(?:\[[\w,-]*\])?(?P<spec>{SPEC}(?:(?: and|,) (?=[<>=!~]){SPEC})*)"
)
_CONDA_SPEC = re.compile(
    rf"^[\s│├└─]*(?:- (?:nothing provides (?:requested )?)?|(?=.*does not exist))(?:\w+::)?"
    rf"(?P<name>{NAME})[ =]*(?P<version>\d[\w.]*)?\*?(?P<build>[= ]\w*[a-z]\w*_\w+)?",
    re.MULTILINE,
)


class Context(NamedTuple):
    hit: Hit
    known: Mapping[str, str]
    installs: Installs
    kb: Knowledge

    @property
    def platform(self) -> Platform:
        return "win-64" if "platform" in self.known else "linux-64"


def refined(signature: Signature, context: Context) -> Signature | None:
    """Complete a signature by its lookup. If that finds nothing, it needs its own advice."""
    found = _LOOKUPS[signature.lookup](signature, context) if signature.lookup else signature
    return found or (signature if signature.advice else None)


def _header(signature: Signature, context: Context) -> Signature | None:
    symbol, headers = context.known["symbol"], context.kb.headers
    packages = tuple(h.package for h in headers if h.package and re.match(h.pattern, symbol))
    if not packages:
        return None
    more = ":$CONDA_PREFIX/include/eigen3" if "eigen" in packages[0] else ""
    advice = f'export CPATH="$CONDA_PREFIX/include{more}"'
    is_dependency = context.installs.origin in ("index", "git")
    is_fetched = re.search("site-packages|pip-(req|install)", context.hit.text)
    if not (is_dependency or is_fetched):
        advice += "\n" + signature.advice
    return replace(signature, conda=packages, advice=advice)


def _library(signature: Signature, context: Context) -> Signature | None:
    for library in context.kb.sonames:
        if re.fullmatch(library.pattern, context.known["symbol"]):
            advice = 'export LD_LIBRARY_PATH="$CONDA_PREFIX/lib"\n'
            advice += f"# Or, as root: apt-get install {library.apt}"
            if "cv2" in context.hit.before:
                advice += "\n# Or, for no windows, take opencv-python-headless for opencv-python."
            return replace(signature, conda=(library.conda,), advice=advice, weight="error")
    return None


def _build_tools(signature: Signature, context: Context) -> Signature | None:
    """Name the tools with which setup builds an sdist that fails so."""
    sets = [tools for tools in context.kb.build_tools if tools.error]
    tools = next((tools for tools in sets if re.search(tools.error, context.hit.text)), sets[0])
    advice = signature.advice.replace("{tools}", shlex.join(tools.constraints))
    return replace(signature, summary=f"{signature.summary}\n{tools.why}.", advice=advice)


def _conflict(signature: Signature, context: Context) -> Signature | None:
    """Find two demands on one package that no release meets. The user's own pin gives way."""
    text = " ".join((context.hit.before[-1000:] + context.hit.after).split())
    demands = []
    for found in _DEMAND.finditer(text):
        if requirement := _requirement(found["name"] + re.sub(" and |, ", ",", found["spec"])):
            demands.append((found, requirement))
    demands.sort(key=lambda demand: not demand[0]["who"])
    pairs = sorted(combinations(demands[-60:], 2), key=lambda pair: bool(pair[1][0]["who"]))
    for (first, kept), (second, other) in pairs:
        if kept.name == other.name and not overlap(str(kept.specifier), str(other.specifier)):
            who = [f"{d['who']} {d['version']}" if d["who"] else "you" for d in (first, second)]
            summary = f"{kept} (from {who[0]}) and {other} (from {who[1]}) cannot both hold."
            if first["who"] and not second["who"]:
                spec = both(*sorted(map(str, kept.specifier)))
                advice = f"# In the requirements, write {kept.name}{spec} for {other}.\n"
                advice += f"# Or leave {first['who']} unpinned.\n{signature.advice}"
                return replace(signature, summary=summary, advice=advice)
            return replace(signature, summary=summary)
    return None


def _requirement(line: str) -> Requirement | None:
    try:
        found = Requirement(line.rstrip(".,"))
    except InvalidRequirement:
        return None
    found.name = canonicalize_name(found.name)
    return found


def _distribution(signature: Signature, context: Context) -> Signature | None:
    """Explain why the index has nothing for a requirement."""
    needed = _requirement(context.known.get("requirement", ""))
    if needed is None:
        return None
    name, spec, names = needed.name, str(needed.specifier), Names()
    if name in FAMILY and exact(spec):
        return _torch(signature, name, exact(spec), context)
    for substitute in context.kb.substitutes:
        if matches(name, substitute.names) and context.platform in substitute.platforms:
            return replace(
                signature,
                summary=f"{name} cannot be installed: {substitute.why}.",
                requires=(substitute.by,) if substitute.by else (),
                advice=f"# Take {name} out of the requirements.",
            )
    companion = companion_named(name, context.kb)
    if companion and companion.route == "git":
        url = "git+" + companion.git.replace("@{ref}", "")
        advice = f"python -m pip install --no-build-isolation '{url}'"
        return replace(signature, summary=f"{name} is published as source, in git.", advice=advice)
    listed = names.by_module.get(name.replace("-", "_"))
    real = names.renamed.get(name) or names.from_conda.get(name) or (listed and listed.name)
    if real and real != name:
        summary = f"On PyPI, {name} is called {real}."
        return replace(signature, summary=summary, requires=(real,), advice="")
    if names.is_standard(name) or names.has_role(name, "system"):
        summary = f"{name} is a part of Python or of conda, and no package for pip."
        return replace(signature, summary=summary, advice="# Take it out of the requirements.")
    if "(from versions: none)" in context.hit.before[-1000:] and not names.knows(name):
        summary = f"The index has no release of {name} at all, or none for this Python."
        advice = "# Install it from its git repo, or take it out of the requirements."
        return replace(signature, summary=summary, advice=advice)
    return _wheel_for(signature, name, spec, context)


def _torch(signature: Signature, name: str, pinned: str, context: Context) -> Signature | None:
    """Explain a missing torch: it is on PyTorch's own index, or is not for this Python."""
    version, _, label = pinned.partition("+")
    releases = (t for t in context.kb.torches.values() if getattr(t, name, t.version) == version)
    torch = next((release.version for release in releases), None)
    if torch is None:
        return None
    limits: dict[Part, str] = {"torch": f"=={torch}"}
    if cuda := re.fullmatch(r"cu(\d+)(\d)", label):
        limits["torch_cuda"] = f"=={cuda[1]}.{cuda[2]}"
    offered = re.search(r"from versions: (.*)", context.hit.before)
    has_python = label and (not offered or version in re.findall(r"[\d.]+", offered[1]))
    why = "is only on PyTorch's own index" if has_python else "has no wheel for this Python"
    return replace(
        signature,
        summary=f"{name} {pinned} {why}.",
        advice="",
        compiles=False,
        constraints=(limits if has_python else limits | {"python": ""},),
    )


def _wheel(signature: Signature, context: Context) -> Signature | None:
    """Explain why pip had no wheel for the package that it failed to compile."""
    line = context.installs.requirement
    return _wheel_for(signature, name_of(line), spec_of(line), context) if line else None


def _wheel_for(signature: Signature, name: str, spec: str, context: Context) -> Signature | None:
    wheels, python = context.kb.wheels.get((name, context.platform)), context.known.get("python")
    if wheels is None or not _requirement(name + spec):
        return None
    served = [p for p, span in wheels.pythons.items() if span and overlap(span.spec, spec)]
    if not served or python in served or (not python and len(served) == len(wheels.pythons)):
        return None
    best = max(served, key=parse)
    advice = "\n".join(new_environment(best))
    parent = context.installs.parents.get(name, ("", ""))[0]
    limits = (x for x in context.kb.limits if x.package == parent and x.when.python and python)
    floors = [parent + x.spec for x in limits if admits(x.when.python, python or "")]
    span = wheels.lookup(python) if python else None
    for line in floors[:1] or ([f"{name}>={span.first}"] if span and not parent else []):
        advice += f"\n# Or keep Python {python}, and take {line}."
    this = f"Python {python}" if python else f"a Python newer than {best}"
    summary = f"{name}{spec} has no wheel for {this}."
    return replace(signature, cause="no-wheel", summary=summary, advice=advice)


def _conda(signature: Signature, context: Context) -> Signature | None:
    """Name the packages that conda lists after its error."""
    listed = context.hit.after.partition("Current channels")[0]
    missing, names = list(_CONDA_SPEC.finditer(listed)), Names()
    if any(found["build"] for found in missing):
        return replace(
            signature,
            summary="The file was exported with the build strings of another system or day.",
            advice="# Take `=BUILD` off each line, as `conda env export --no-builds` does.\n"
            + signature.advice,
        )
    pythons = [f for f in missing if names.knows(names.from_conda.get(f["name"], f["name"]))]
    said = ", ".join(found["name"] for found in missing[:6])
    moved = ", ".join(found["name"] for found in pythons[:6])
    advice = f"# Move {moved} to the file's pip section.\n" if moved else ""
    advice += "# Drop the versions of the rest, and what belongs to another system.\n"
    advice += signature.advice
    return replace(signature, summary=f"The channels lack {said}.", advice=advice) if said else None


_LOOKUPS: dict[str, Callable[[Signature, Context], Signature | None]] = {
    "build-tools": _build_tools,
    "conda": _conda,
    "conflict": _conflict,
    "distribution": _distribution,
    "header": _header,
    "library": _library,
    "wheel": _wheel,
}
