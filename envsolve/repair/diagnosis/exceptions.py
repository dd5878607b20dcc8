"""A Python exception as a signature, made from the facts that plans are made from."""

import re

from msgspec.structs import replace

from envsolve.kb import Knowledge, removals
from envsolve.kb.schema.diagnosis import Part, Signature
from envsolve.kb.schema.packages import KnownLimit
from envsolve.kb.schema.sources import Behaviour
from envsolve.model.requirements import FAMILY
from envsolve.model.versions import minor
from envsolve.repair.diagnosis.packages import frames, module_at
from envsolve.repair.diagnosis.signatures import load_signatures
from envsolve.repair.diagnosis.stream import Hit
from envsolve.scanning.dependencies.names import Names
from envsolve.solver.packages.requirements import companion_named

_DOTTED = r"[A-Za-z_][\w.]{0,200}"
_NO_MODULE = re.compile(rf"No module named '?(?P<module>{_DOTTED})")
_NO_NAME = (
    re.compile(rf"cannot import name '?(?P<name>\w+)'? from '?(?P<module>{_DOTTED})'? ?(\(|$)"),
    re.compile(rf": module '(?P<module>{_DOTTED})' has no attribute '(?P<name>\w+)'"),
    re.compile(r"`(?P<module>np)\.(?P<name>\w+)` was removed in the NumPy"),
)
_KEYWORD = re.compile(r"(?P<name>[\w.]+)\(\) got an unexpected keyword argument '(?P<keyword>\w+)'")
_MISFIT = re.compile(
    r"AttributeError: (?!'(NoneType|Namespace|Tensor|list|tuple|dict)')"
    r"|\(\) (missing \d+ required|takes .* positional argument|got multiple values)"
)
_GONE = re.compile(
    r"(?:(?:was|been|is now) (?:deprecated and )?removed|no longer (?:supported|available))"
    r"(?: (?:in|since|from) (?:[A-Za-z][\w-]* )?(?:version )?v?(?P<version>\d+(?:\.\d+)+))?"
)
_COMPILED = re.compile(r"(?:^|\.)(?:_C|_ext|_backend|csrc)$|(?i:_cuda|_cpp|_ext|_kernels?)$")
_BUILDING = re.compile(r"build_meta\.py|_in_process\.py|pip-setuptools-caller|\bsetup\.py")
_BLANK = Signature(id="", weight="symptom", compiles=False, source="-")
_SEARCH = "envsolve install {repo}"
_DATED = f"# Use the release that the authors did. envsolve takes those of their date:\n{_SEARCH}"


def signature(hit: Hit) -> Signature | None:
    kb, error = Knowledge(), hit.text
    forms = (form.search(error) for form in (_NO_MODULE, *_NO_NAME))
    missing = next((form.groupdict() for form in forms if form), {})
    module, name = re.sub(r"^np$", "numpy", missing.get("module", "")), missing.get("name", "")
    if limits := [limit for limit in kb.limits if limit.error and re.search(limit.error, error)]:
        return _limit(limits, hit)
    if removed := removals.find(f"{module}.{name}".rstrip("."), kb) or removals.explain(error, kb):
        return _removed(removed, hit, kb)
    if behaviour := _behaviour_of(error, kb):
        return _changed(behaviour, kb)
    if module:
        return _missing_part(module, name, hit) if name else _missing_module(module, hit, kb)
    return _said_to_be_gone(hit) or _disagreement(hit)


def _said_to_be_gone(hit: Hit) -> Signature | None:
    """Many libraries say in the error what they removed, and what takes its place."""
    if not (found := _GONE.search(hit.text)):
        return None
    known = Names().by_module.get(_user(hit))
    limit = f"# Or take {known.name}<{found['version']}." if known and found["version"] else ""
    return _made(
        "changed-api",
        f"{known.name if known else 'A library'} is newer than the code that calls it.",
        advice=f"# Do as it says: {_braceless(hit.text.partition(': ')[2])}\n{limit}\n{_DATED}",
    )


def _braceless(text: str) -> str:
    """A signature's words are a template."""
    return text.replace("{", "(").replace("}", ")")


def _disagreement(hit: Hit) -> Signature | None:
    """Explain a call or an attribute that does not fit, where a library is one of the two sides."""
    names = Names().by_module
    modules = dict.fromkeys(module for module in map(module_at, frames(hit)) if module != "torch")
    libraries = " or ".join([names[module].name for module in modules if module in names][:2])
    summary = f"The installed {libraries} may be another release than the code was written for."
    if found := _KEYWORD.search(hit.text):
        fact = f"The installed release of {found['name']} takes no `{found['keyword']}`."
        summary = f"{found['name']} takes no `{found['keyword']}`. {summary}" if libraries else fact
    elif not (libraries and _MISFIT.search(hit.text)):
        return None
    return _made("changed-api", summary, advice=_DATED, weight="outcome")


def _made(cause: str, summary: str, **fields: object) -> Signature:
    return replace(_BLANK, cause=cause, summary=summary, **fields)


def _user(hit: Hit) -> str:
    """Return the installed module whose code raised it; nothing for the repo's own."""
    return next(map(module_at, frames(hit)), "")


def _limit(limits: list[KnownLimit], hit: Hit) -> Signature:
    names, seen = Names(), map(module_at, frames(hit))
    involved = [names.by_module[module].name for module in seen if module in names.by_module]
    limit = next((x for x in limits if x.beside.keys() & involved), limits[0])
    user = next((name for name in involved if name in limit.beside), "")
    later = limit.beside[user][1] if user else ""
    return _made(
        "package-mismatch",
        f"{user or 'The code'} needs {limit.package}{limit.spec}: {limit.why}.",
        weight="error",
        requires=(limit.package + limit.spec,),
        advice=f"# Or take {user}>={later}, which does not." if later else "",
    )


def _removed(removed: removals.Removed, hit: Hit, kb: Knowledge) -> Signature:
    package, version = removed.package, removed.version
    limits: dict[Part, str] = {}
    if package == "python":
        limits = {"python": f"<{version}"}
    elif torch := removals.first_torch(removed, kb):
        limits = {"torch": f"<{minor(torch)}"}
    user = _user(hit)
    where = f"In {user}" if user and user != package else "In the code"
    advice = [f"# It is in {package}<{version}."] if limits and not removed.changed else []
    if removed.advice:
        advice += [f"# {where}: {removed.advice}."]
    if removed.unsafe:
        advice += ["# `envsolve install --trust-checkpoints` restores the old default."]
    elif removed.restored:
        advice += ["# An environment from `envsolve install` restores it, with no edit."]
    return _made(
        "removed-torch-api" if "torch" in limits else "removed-python-api",
        f"{package} {version} {'changed' if removed.changed else 'removed'} {removed.name}.",
        weight="error",
        requires=() if limits else (f"{package}<{version}",),
        advice="\n".join(advice),
        constraints=(limits,) if limits and not removed.unsafe else (),
    )


def _behaviour_of(error: str, kb: Knowledge) -> Behaviour | None:
    """Of several that match, the one that accounts for most of the message."""
    found = [(match, b) for b in kb.behaviours if b.error and (match := re.search(b.error, error))]
    return max(found, key=lambda pair: len(pair[0][0]))[1] if found else None


def _changed(behaviour: Behaviour, kb: Knowledge) -> Signature:
    package, version = behaviour.package, behaviour.version
    torch = removals.first_torch(behaviour, kb)
    advice = [
        f"# In the code: {behaviour.advice}.",
        f"# If it was written for {package}<{version}, an environment from `envsolve install` "
        "runs it as then, with no edit.",
    ]
    return _made(
        "changed-behaviour",
        _braceless(f"{package} {version} ended an old behaviour: {behaviour.what}."),
        weight="error",
        advice=_braceless("\n".join(advice)),
        constraints=({"torch": f"<{minor(torch)}"},) if torch else (),
    )


def _missing_part(module: str, name: str, hit: Hit) -> Signature | None:
    """Explain a missing name or submodule, where the top-level package is there."""
    top, user, dotted = module.partition(".")[0], _user(hit), f"{module}.{name}".rstrip(".")
    known = Names().by_module.get(top)
    if top == "torch":
        summary = f"This torch has no {dotted}, and none is known to have dropped it."
        advice = f"# Take a newer torch. envsolve finds the authors':\n{_SEARCH}"
        return _made("torch-too-old", summary, advice=advice)
    if _COMPILED.search(dotted) and not name.startswith("is_"):
        summary = f"{dotted} is a compiled extension, which was not built for this environment."
        return _made("extension-not-built", summary, advice="{reinstall}")
    if name == "__version__" or "(unknown location)" in hit.text:
        return _made(
            "module-shadowed",
            f"`{top}` is only a bare folder here: one of the repo's, or what an uninstall left.",
            advice=f"# Install the package, and run from outside its source. The folder is:\n"
            f"python -c 'import {top}; print({top}.__path__)'",
        )
    if known or top in (user, module_at(hit.text)):
        owner = known.name if known else top
        return _made(
            "package-mismatch",
            f"The installed {owner} has no {dotted}, which {user or 'the code'} uses.",
            advice=f"# This finds the nearest release of {owner} that has it:\n{_SEARCH}",
        )
    return None if name else _unknown_module(module)


def _unknown_module(module: str) -> Signature:
    top = module.partition(".")[0]
    return _made(
        "missing-module",
        f"{module} is neither installed nor on the path, and no package is known to hold it.",
        advice='# If the repo has it, in the folder that holds it:\nexport PYTHONPATH="$PWD"\n'
        "# If it must be built, or comes from a package, let envsolve look for evidence of which:\n"
        f"#   {_SEARCH}\n"
        "# A package of the same name may be a stranger's. Only if you know that it is not:\n"
        f"#   envsolve add {top}",
    )


def _missing_module(module: str, hit: Hit, kb: Knowledge) -> Signature | None:
    names = Names()
    known = names.by_module.get(module)
    if names.is_standard(module):
        return None
    if not known:
        # Old pip shows the traceback of the backend's import, where new pip names the backend.
        callers = (file for file in frames(hit) if "importlib" not in file)
        if next(callers, "").endswith("_in_process.py"):
            return load_signatures()["build-backend-missing"]
        is_part = "." in module or _COMPILED.search(module)
        return _missing_part(module, "", hit) if is_part else _unknown_module(module)
    line = f"{known.name} @ {known.url}" if known.url else known.name
    if any(map(_BUILDING.search, frames(hit))):
        return _made(
            "build-isolation",
            f"The build script imports {module}, which it does not declare.",
            requires=(line, "setuptools", "wheel"),
            advice="{unisolated}",
        )
    summary = f"{_user(hit) or 'The code'} imports {module}, and {known.name} is not installed."
    if companion_named(known.name, kb) or known.name in FAMILY[1:]:
        advice = f"{{obtain}}\n# It must suit the installed torch. `{_SEARCH}` sees to that."
        return _made("missing-module", summary, advice=advice)
    return _made("missing-module", summary, requires=(line,))
