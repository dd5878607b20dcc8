"""From every mention of a package to one requirement for it."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.project import Requirement
from envsolve.model.specs import overlap
from envsolve.scanning.dependencies import specs
from envsolve.scanning.dependencies.findings import (
    ELSEWHERE,
    WINDOWS,
    Extra,
    Findings,
    Mention,
    Trust,
)
from envsolve.scanning.dependencies.imports import Import
from envsolve.scanning.dependencies.names import letters, normal

_MAX_MENTIONS = 20  # of one package
_HOW = ("env", "options", "find_links")  # often told in the docs, for a package in a list
_FOR_DEVELOPERS = lazy.compile(r"dev(elop\w*)?|test(s|ing)?|docs?|lint\w*|style|quality|ci")


class Packages(NamedTuple):
    requirements: tuple[Requirement, ...]
    constraints: tuple[Requirement, ...]
    conda: tuple[Requirement, ...]
    unknown_imports: tuple[str, ...]


def merge(found: Findings, imports: dict[str, Import], extras: Sequence[str] = ()) -> Packages:
    """`extras` are those that the user asks for."""
    selected = _selected_extras(found, extras)
    mentions: list[Mention] = []
    for_windows: list[Mention] = []
    for mention in (m for m in found.packages if m.requirement.name not in found.own):
        if mention.extra:
            optional = mention.extra not in selected
            listed = replace(mention.requirement, optional=optional, in_extras=mention.extra[1:])
            mention = replace(mention, requirement=listed)
        general = not mention.windows or found.is_for_any_platform(
            mention.requirement.evidence.file
        )
        (mentions if general else for_windows).append(mention)
    mentions.sort(key=lambda mention: (mention.requirement.optional, mention.trust))
    imported = {normal(module) for module in imports}
    # What conda installs and the code imports by the same name is a Python package.
    mentions = [
        replace(w, kind="install")
        if w.kind in ("conda", "exported") and w.requirement.name in imported
        else w
        for w in mentions
    ]
    requirements = _merged(found, [mention for mention in mentions if mention.kind == "install"])
    requirements, unknown = _with_imports(found, requirements, imports)
    frozen = {w.requirement.name: w.requirement.spec for w in mentions if w.kind == "frozen"}
    requirements = [_completed(found, r, frozen.get(r.name, "")) for r in requirements]
    on_windows = [m for m in for_windows if m.kind == "install" and not m.requirement.optional]
    requirements = _with_windows(requirements, _merged(found, on_windows))
    conda = [
        # A name that is in no table may come from a channel that the plan does not use.
        r if found.names.has_role(r.name, "tool") else replace(r, optional=True)
        for r in _merged(found, [mention for mention in mentions if mention.kind == "conda"])
    ]
    constraints = _merged(found, [mention for mention in mentions if mention.kind == "constraint"])
    return Packages(tuple(requirements), tuple(constraints), tuple(conda), unknown)


def _with_windows(general: list[Requirement], for_windows: list[Requirement]) -> list[Requirement]:
    """Where the instructions for Windows differ, each platform gets its own."""
    said = {(r.name, spec, r.url) for r in general if not r.optional for spec in (r.spec, "")}
    differing = [r for r in for_windows if (r.name, r.spec, r.url) not in said]
    names = {r.name for r in differing}
    return [
        *(_marked(r, ELSEWHERE) if r.name in names else r for r in general),
        *(_marked(r, WINDOWS) for r in differing),
    ]


def _marked(requirement: Requirement, marker: str) -> Requirement:
    both = f"({requirement.marker}) and {marker}"
    return replace(requirement, marker=both if requirement.marker not in ("", marker) else marker)


def _selected_extras(found: Findings, chosen: Sequence[str]) -> set[Extra]:
    """The extras that the instructions install, with those that these name in turn.

    Docs that also install the package without any extra offer them as a choice.
    """
    plain = {folder for (folder, name), place in found.extras if not (name or place.optional)}
    within: dict[Extra | None, list[Extra]] = {}
    for (folder, name), place in found.extras:
        choice = place.optional or (place.found == "docs" and folder in plain)
        if (place.extra or not choice) and not _FOR_DEVELOPERS.fullmatch(name):
            within.setdefault(place.extra, []).append((folder, name))
    selected = within.pop(None, []) + [e for e in found.offered if e[1] in map(normal, chosen)]
    for extra in selected:  # it grows meanwhile
        selected += within.pop(extra, [])
    return set(selected)


def _merged(found: Findings, mentions: list[Mention]) -> list[Requirement]:
    groups: dict[tuple[str, str], list[Mention]] = {}
    builds: dict[str, str] = {}
    needed = {mention.requirement.name for mention in mentions if not mention.requirement.optional}
    for mention in mentions:
        name, marker = mention.requirement.name, mention.requirement.marker
        family = found.names.family(name)
        # spconv-cu113 and spconv-cu118 are two builds of one package: the first will do.
        if name.startswith(f"{family}-cu") and builds.setdefault(family, name) != name:
            continue
        if (name, marker) in groups or not (mention.requirement.optional and name in needed):
            groups.setdefault((name, marker), []).append(mention)
    return [_combined(found, group[:_MAX_MENTIONS]) for group in groups.values()]


def _combined(found: Findings, group: list[Mention]) -> Requirement:
    result = group[0].requirement
    for mention in group[1:]:
        other = mention.requirement
        counts = result.optional or not other.optional
        if counts and other.url and not result.url and not specs.pinned(result.spec):
            result = replace(result, spec="", url=other.url, name_from_url=other.name_from_url)
            result = replace(result, editable=other.editable, evidence=other.evidence)
        result = replace(result, in_extras=tuple(sorted({*result.in_extras, *other.in_extras})))
        if counts and other.url in ("", result.url):
            result = replace(result, **{f: getattr(result, f) or getattr(other, f) for f in _HOW})
        if other.optional or result.url:
            continue
        result = replace(result, extras=tuple(sorted({*result.extras, *other.extras})))
        if not overlap(result.spec, other.spec):
            choice = other.found == "docs" and other.evidence.file == result.evidence.file
            if mention.trust < Trust.ASIDE and not choice:
                found.contradictions.append(
                    f"the repo contradicts itself on {result.name}: following {result.spec} "
                    f"({result.evidence}), though {other.evidence} says {other.spec}"
                )
        elif other.spec and not specs.pinned(result.spec):
            clauses = dict.fromkeys(filter(None, f"{result.spec},{other.spec}".split(",")))
            spec = other.spec if specs.pinned(other.spec) else ",".join(clauses)
            result = replace(result, spec=spec, evidence=other.evidence)
    return result


def _with_imports(
    found: Findings, declared: list[Requirement], imports: dict[str, Import]
) -> tuple[list[Requirement], tuple[str, ...]]:
    names = found.names
    requirements = list(declared)
    providers: dict[str, int] = {}  # the first requirement of each family; optional ones are last
    prefixes = {r.name.partition("-")[0] for r in declared}  # `taming` of taming-transformers
    for index, r in enumerate(declared):
        plain = letters(r.name)
        for key in (names.family(r.name), plain, plain.removeprefix("python").removeprefix("py")):
            providers.setdefault(key, index)
    unknown = []
    for module, use in sorted(imports.items()):
        known = names.by_module.get(module)
        at = providers.get(known.name if known else letters(module))
        if module == "torch":
            found.uses_torch = True
        elif at is not None:
            if requirements[at].name in found.alternatives:  # the first way forgot it
                requirements[at] = replace(requirements[at], optional=False)
        elif known is None:
            unknown += [] if module in prefixes else [module]
        elif known.name not in found.own:
            providers[known.name] = len(requirements)
            requirements.append(
                Requirement(name=known.name, found="imported", optional=True, evidence=use.evidence)
            )
    return requirements, tuple(m for m in unknown if not names.has_role(normal(m), "toolchain"))


def _completed(found: Findings, requirement: Requirement, frozen: str) -> Requirement:
    """With its pin from a lock file, or its repo where PyPI does not have it."""
    known = found.names.distributions.get(requirement.name)
    if requirement.url:
        return requirement
    if known and known.url:
        return replace(requirement, spec="", url=known.url)
    if requirement.spec == "==0.0.0":
        found.warnings.append(
            f"{requirement.evidence}: {requirement.name}==0.0.0 was built on the authors' "
            "machine, so it is not asked of PyPI"
        )
        return replace(requirement, optional=True)
    if frozen and not specs.pinned(requirement.spec) and overlap(requirement.spec, frozen):
        return replace(requirement, spec=frozen)
    return requirement
