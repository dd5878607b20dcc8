"""`envsolve scan`: what a repo needs, with evidence."""

import re
import sys
from collections.abc import Iterator

import msgspec

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json, print_result, say
from envsolve.model import events
from envsolve.model.project import Project, Requirement
from envsolve.setup.terminal import width_of, wrapped

_STATED = ("python", "torch", "cuda")
_SHOWN_HAZARDS = 12


@command
def scan(repo: o.Repo = ".", as_json: Json = False) -> None:
    """Show what a repo needs, and where it says so.

    Examples:
      envsolve scan
      envsolve scan requirements.txt --json
    """
    from envsolve import scanning

    events.quiet_step("Reading the repo")
    project = scanning.scan(repo)
    if as_json:
        print_json(report(project))
    else:
        print_result(_lines(project))
    for warning in (*project.needs.warnings, *project.builds.warnings):
        say(f"warning: {warning}")


def report(project: Project) -> dict[str, object]:
    """Return the object that `scan --json` prints."""
    needs, builds = project.needs, project.builds
    stated = {name: s.spec if (s := needs.stated(name)) else None for name in _STATED}
    if cuda := re.fullmatch(r"==([\d.]+?)(\.\*)?", stated["cuda"] or ""):
        stated["cuda"] = cuda[1]
    return {
        "builds_cuda": project.builds_cuda,
        "extensions": [_without_empty(e) for e in builds.extensions],
        "stated": stated,
        "requirements": list(dict.fromkeys(r.name for r in needs.requirements)),
        "hazards": [_without_empty(h) for h in builds.hazards],
        "entries": project.reach.entries,
        "left_out": project.reach.left_out,
        "root": project.root,
        "date": project.date,
        "date_basis": project.date_basis,
        "statements": needs.statements,
        "packages": needs.requirements,
        "constraints": needs.constraints,
        "overrides": needs.overrides,
        "locked": project.locked,
        "conda_packages": needs.conda_packages,
        "local_packages": needs.local_packages,
        "commands": [_without_empty(c) for c in needs.commands],
        "python_path": needs.python_path,
        "subprojects": needs.subprojects,
        "submodules": builds.submodules,
        "clones": needs.clones,
        "indexes": needs.indexes,
        "unknown_imports": needs.unknown_imports,
        "warnings": [*needs.warnings, *builds.warnings],
    }


def _without_empty(value: msgspec.Struct) -> dict[str, object]:
    return {k: v for k, v in msgspec.structs.asdict(value).items() if v not in ("", ())}


def _lines(project: Project) -> Iterator[str]:
    needs, builds = project.needs, project.builds
    for name in _STATED:
        s = needs.stated(name)
        yield _row(name, f"{s.spec}  ({s.strength}, {s.evidence})" if s else "not stated")
    if project.locked:
        count = len({package.name for package in project.locked})
        yield _row("locked", f"{count} packages  ({project.locked[0].evidence.file})")
    if project.date:
        yield _row("date", f"{project.date}  ({project.date_basis or 'its history'})")
    yield _row("entries", ", ".join(project.reach.entries) or "none found")
    for e in builds.extensions:
        note = "" if e.built else "  (not built)"
        yield _row("extension", f"{e.kind}  {e.file}:{e.line}{note}")
    if not builds.extensions:
        yield _row("extension", "in an absent submodule" if project.builds_cuda else "none")
    for h in builds.hazards[:_SHOWN_HAZARDS]:
        yield _row("hazard", f"{h.kind}  {h.file}:{h.line}  {h.symbol}")
    if (more := len(builds.hazards) - _SHOWN_HAZARDS) > 0:
        yield _row("", f"and {more} more, which --json lists")
    for local in needs.local_packages:
        yield _row("installs", f"{local.path}  ({local.evidence})")
    groups: dict[tuple[str, str], list[Requirement]] = {}
    for r in needs.requirements:
        origin = "imported" if r.found == "imported" else r.evidence.file
        groups.setdefault(("optional" if r.optional else "requires", origin), []).append(r)
    for (label, origin), group in sorted(groups.items(), key=lambda g: g[0][0] == "optional"):
        yield _row(label, ", ".join(r.name + r.spec for r in group) + f"  ({origin})")
    if needs.conda_packages:
        yield _row("conda", ", ".join(r.name + r.spec for r in needs.conda_packages))
    for index in needs.indexes:
        yield _row("index", f"{index.url}  ({index.evidence})")
    if needs.unknown_imports:
        yield _row("unknown", ", ".join(needs.unknown_imports) + "  (imported, not installed)")


def _row(label: str, text: str) -> str:
    return wrapped(f"{label:11}{text}", width_of(sys.stdout) or 100, " " * 11)
