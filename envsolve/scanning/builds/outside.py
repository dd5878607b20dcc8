"""What a build needs from outside the repo: headers, and the packages that its scripts import."""

import re
from collections.abc import Iterator

import msgspec
from packaging.requirements import InvalidRequirement
from packaging.requirements import Requirement as Parsed
from packaging.utils import canonicalize_name

from envsolve.kb import Knowledge
from envsolve.model.project import Evidence, Requirement, Statement
from envsolve.scanning.builds.sources import Repo


def header_packages(repo: Repo, headers: dict[str, Evidence]) -> set[str]:
    outside = [name for name in headers if not repo.ending(name)]
    entries = [entry for entry in Knowledge().headers if entry.package]
    return {e.package for e in entries if any(re.match(e.pattern, name) for name in outside)}


def torch_bounds(headers: dict[str, Evidence]) -> Iterator[Statement]:
    for entry in Knowledge().headers:
        evidence = next((at for name, at in headers.items() if re.match(entry.pattern, name)), None)
        if entry.torch and evidence:
            yield Statement(name="torch", spec=entry.torch, strength="enforced", evidence=evidence)


def build_requirements(
    repo: Repo, package: str, imports: dict[str, tuple[str, int]]
) -> Iterator[Requirement]:
    """Yield the known packages among `imports` and `setup_requires`, and pyproject.toml's."""
    known = {entry.module: entry.package for entry in Knowledge().build_imports}
    lines = {}
    for name, (file, line) in imports.items():
        module = re.split(r"[^\w-]", name)[0]
        if module in known or module in known.values():
            lines[known.get(module, module) + name[len(module) :]] = Evidence(file, line)
    pyproject = f"{package}/pyproject.toml".removeprefix("./")
    if pyproject in repo:
        evidence = Evidence(pyproject, repo[pyproject].line(repo[pyproject].raw.find("[build-sys")))
        lines |= dict.fromkeys(_build_system(repo[pyproject].text), evidence)
    for text, evidence in lines.items():
        try:
            parsed = Parsed(text)
        except InvalidRequirement:
            continue
        name = canonicalize_name(parsed.name)
        # The plan chooses these itself, and an exact pin here is meant for an isolated build.
        if name not in ("torch", "setuptools", "wheel", "pip") or text in known.values():
            spec = ",".join(sorted(str(s) for s in parsed.specifier if s.operator != "=="))
            marker = str(parsed.marker or "")
            yield Requirement(
                name=known.get(name, name), spec=spec, marker=marker, evidence=evidence
            )


class _BuildSystem(msgspec.Struct):
    requires: list[str] = []


class _Pyproject(msgspec.Struct, rename="kebab"):
    build_system: _BuildSystem = msgspec.field(default_factory=_BuildSystem)


def _build_system(text: str) -> list[str]:
    try:
        return msgspec.toml.decode(text, type=_Pyproject).build_system.requires
    except (msgspec.MsgspecError, RecursionError):
        return []
