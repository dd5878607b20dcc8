"""Finding the entry of removals.toml for a name, for an error, or for what a repo uses."""

import datetime
import re

from envsolve.kb import Knowledge
from envsolve.kb.schema.sources import Behaviour, Removal
from envsolve.kb.tables import regex
from envsolve.model.project import Evidence, Project
from envsolve.model.requirements import FAMILY
from envsolve.model.values import Value
from envsolve.model.versions import admits, parse


class Removed(Value, frozen=True, kw_only=True):
    """One name, module or way of calling that a release took away."""

    name: str
    package: str  # a distribution, or "python"
    version: str  # the first release without it
    date: datetime.date
    restored: bool  # whether the compatibility module can put it back faithfully
    advice: str  # what to write in its place
    changed: bool  # the name is still there, but an old way to call it fails
    fatal: bool  # unless it is restored, no plan may take a release without it
    unsafe: bool  # restored only under --trust-checkpoints


def find(name: str, kb: Knowledge) -> Removed | None:
    """Return the removal that a dotted name is or lies under, as `torch._six.inf` does."""
    below = ""
    while name and name not in kb.removals_by_name:
        name, _, below = name.rpartition(".")
    removal, key = kb.removals_by_name.get(name, (None, ""))
    return _removed(removal, key or below) if removal else None


def explain(error: str, kb: Knowledge) -> Removed | None:
    """Return the removal that the last line of a traceback points to, without a dotted name."""
    lacking = re.search(r"'(\w+)' object has no attribute '(\w+)'", error)
    keyword = re.search(r"(\w+)(?:\.__init__)?\(\) got an unexpected keyword \w+ '(\w+)'", error)
    for removal in kb.removals:
        if removal.error and regex(removal.error).search(error):
            named = (name for name in removal.names if re.search(rf"\b{re.escape(name)}\b", error))
            return _removed(removal, next(named, next(iter(removal.names))))
        for name in removal.names:
            refused = keyword and keyword[1] in name.split(".") and keyword[2] in removal.keywords
            if refused or (lacking and ".".join(lacking.groups()) == name):
                return _removed(removal, name)
    return None


def removed_uses(project: Project, kb: Knowledge) -> tuple[tuple[Removed, Evidence], ...]:
    """Return the removed names that the entries reach, each with its first use."""
    first: dict[Removed, Evidence] = {}
    for use in project.reach.uses:
        if use.certainty != "guarded" and (removed := find(use.name, kb)):
            first.setdefault(removed, use.evidence)
    reached, by_key = set(project.reach.files), {removal.key: removal for removal in kb.removals}
    for call in project.old_calls:
        if call.evidence.file in reached and (removal := by_key.get(call.removal)):
            first.setdefault(_removed(removal, call.name), call.evidence)
    return tuple(first.items())


def first_torch(removed: Removed | Behaviour, kb: Knowledge) -> str | None:
    """Return the first torch with that release, or one past the last; None for other packages."""
    since = parse(removed.version)
    if removed.package == "triton":
        releases = next(c.releases for c in kb.companions if c.name == "triton")
        specs = [r.when.torch for r in releases if parse(r.since or r.version) >= since]
        later = [v for v in kb.torches if any(admits(spec, v) for spec in specs)]
    elif removed.package in FAMILY[1:]:
        paired = {t.version: getattr(t, removed.package) for t in kb.torches.values()}
        later = [torch for torch, its in paired.items() if its and parse(its) >= since]
    else:
        return removed.version if removed.package == "torch" else None
    beyond = str(max(map(parse, kb.torches)).major + 1)
    return min(later, key=parse, default=beyond).removesuffix(".0")


def _removed(removal: Removal, name: str) -> Removed:
    target = removal.names.get(name, removal.names.get("*", ""))
    moved = f"use {target.removeprefix('builtins.')}" if target[:1] not in ("", ".") else ""
    renamed = (f"write {new}=" if new else f"drop {old}=" for old, new in removal.keywords.items())
    dotted = f"{removal.module}.{name}".rstrip(".").removesuffix(".__init__")
    keywords = ", ".join(f"{old}=" for old in removal.keywords)
    return Removed(
        name=removal.what or (f"{dotted}({keywords})" if keywords else dotted),
        package=removal.package,
        version=removal.version,
        date=removal.date,
        restored=bool(target if name else any(removal.names.values())),
        advice=moved or removal.advice or " and ".join(renamed),
        changed=removal.kind == "call",
        fatal=removal.fatal,
        unsafe=removal.unsafe,
    )
