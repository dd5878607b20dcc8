"""From every mention of a package, in a list, the docs or an import, to one requirement for it."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.project import Evidence, Needs, Requirement
from envsolve.model.versions import both, overlap
from envsolve.scanning.dependencies import cues, procedure, specs
from envsolve.scanning.dependencies.findings import (
    ALL_EXTRAS,
    ELSEWHERE,
    WINDOWS,
    Extra,
    Findings,
    Mention,
    Trust,
)
from envsolve.scanning.dependencies.layout import name_of
from envsolve.scanning.dependencies.names import ModuleProviders, letters, normal
from envsolve.scanning.imports import top_of

_MAX_MENTIONS = 20  # of one package
_BUILT_NAME = lazy.compile(r"""(?:name ?= ?|Extension\(\s{0,80}|_module\()["']?([A-Za-z_][\w-]*)""")


def merge(found: Findings, imports: dict[str, Evidence], extras: Sequence[str] = ()) -> Needs:
    """Return the packages alone, each once. `extras` are those that the user asks for."""
    selected, imported = _selected_extras(found, extras), set(map(normal, imports))
    by_kind: dict[str, list[Mention]] = defaultdict(list)
    for_windows = []
    for mention in found.packages:
        requirement, kind = mention.requirement, mention.kind
        if requirement.name in found.own:
            continue
        if extra := mention.place.extra:
            requirement = replace(requirement, optional=extra not in selected, in_extras=extra[1:])
            mention = replace(mention, requirement=requirement)
        if found.is_only_for_windows(mention.place):
            if kind == "install" and not requirement.optional:
                for_windows.append(mention)
        elif kind in ("conda", "exported") and _is_python(found, requirement.name, imported):
            by_kind["install"].append(mention)
        else:
            by_kind[kind].append(mention)
    for mentions in by_kind.values():
        mentions.sort(key=lambda mention: (mention.requirement.optional, mention.place.trust))
    declared = _merged(found, _without_other_stacks(by_kind["install"]))
    providers = ModuleProviders(found.names, declared)
    requirements, unknown = _with_imports(found, declared, imports, providers)
    frozen = {m.requirement.name: m.requirement.spec for m in by_kind["frozen"]}
    requirements = [_completed(found, r, frozen.get(r.name, "")) for r in requirements]
    overrides = _merged(found, by_kind["override"])
    replaced = {r.name: r.spec for r in overrides if not (r.marker or r.url)}
    requirements = [
        r if r.url else replace(r, spec=replaced.get(r.name, r.spec)) for r in requirements
    ]
    for_linux = _only_for_linux(by_kind["install"], for_windows) - set(map(providers.of, imports))
    requirements = _by_platform(requirements, _merged(found, for_windows), for_linux)
    conda = [
        # A name that is in no table may come from a channel that the plan does not use.
        r if found.names.has_role(r.name, "tool") else replace(r, optional=True)
        for r in _merged(found, by_kind["conda"])
    ]
    return Needs(
        requirements=tuple(requirements),
        constraints=tuple(_merged(found, by_kind["constraint"])),
        overrides=tuple(overrides),
        conda_packages=tuple(conda),
        unknown_imports=unknown,
    )


def _without_other_stacks(mentions: list[Mention]) -> list[Mention]:
    """Drop the versions of an optional list that contradicts the required: they go with its own."""
    required = {r.name: r.spec for m in reversed(mentions) if not (r := m.requirement).optional}
    spare = [m for m in mentions if m.requirement.optional and not m.place.extra]
    files = {
        m.place.file
        for m in spare
        if m.place.file.endswith(".txt")
        and not overlap(m.requirement.spec, required.get(m.requirement.name, ""))
    }
    apart = {id(m) for m in spare if m.place.file in files}
    return [
        replace(m, requirement=replace(m.requirement, spec="")) if id(m) in apart else m
        for m in mentions
    ]


def _is_python(found: Findings, name: str, imported: Container[str]) -> bool:
    """The code imports it. A program's bindings may bear its name, as `import ffmpeg` shows."""
    return name in imported and not found.names.has_role(name, "tool")


def _only_for_linux(general: list[Mention], for_windows: list[Mention]) -> set[str]:
    """Return the packages of a section for Linux that the one for Windows does without."""
    files = {mention.place.file for mention in for_windows}
    for_linux = [m for m in general if m.place.names_linux and m.place.file in files]
    others = {m.requirement.name for m in (*general, *for_windows) if m not in for_linux}
    return {m.requirement.name for m in for_linux if not m.requirement.optional} - others


def _by_platform(
    general: list[Requirement], for_windows: list[Requirement], for_linux: set[str]
) -> list[Requirement]:
    """Give each platform its own requirements, where the instructions for Windows differ."""
    said = {(r.name, spec, r.url) for r in general if not r.optional for spec in (r.spec, "")}
    differing = [r for r in for_windows if (r.name, r.spec, r.url) not in said]
    names = for_linux | {r.name for r in differing}
    return [
        *(_marked(r, ELSEWHERE) if r.name in names else r for r in general),
        *(_marked(r, WINDOWS) for r in differing),
    ]


def _marked(requirement: Requirement, marker: str) -> Requirement:
    if requirement.marker not in ("", marker):
        marker = f"({requirement.marker}) and {marker}"
    return replace(requirement, marker=marker)


def _selected_extras(found: Findings, chosen: Sequence[str]) -> set[Extra]:
    """The extras that the instructions install, with those that these name in turn.

    Docs that also install the package without any extra offer them as a choice, but for the GPU's.
    """
    plain = {folder for (folder, name), place in found.extras if not (name or place.optional)}
    gpus: dict[str, str] = {}  # the first of a folder's extras for the GPU, which are alternatives
    within: dict[Extra | None, list[Extra]] = {}
    for (folder, name), place in found.extras:
        for_gpu = re.fullmatch(r"gpu|cuda|cu(da)?-?\d+", name) and not place.extra
        choice = place.optional or (place.found == "docs" and folder in plain and not for_gpu)
        if (choice and not place.extra) or (for_gpu and gpus.setdefault(folder, name) != name):
            continue
        meant = [e for e in sorted(found.offered) if e[0] == folder and name == ALL_EXTRAS]
        for extra in meant or [(folder, name)]:
            if cues.is_for_users(extra[1]):
                within.setdefault(place.extra, []).append(extra)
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
        # pip takes a URL for a pin beside it, which often names a release that no index has.
        gives_way = not specs.pinned(result.spec) or mention.place.trust == group[0].place.trust
        if counts and other.url and not result.url and gives_way:
            result = replace(result, spec="", url=other.url, name_from_url=other.name_from_url)
            result = replace(result, editable=other.editable, evidence=other.evidence)
        result = replace(result, in_extras=tuple(sorted({*result.in_extras, *other.in_extras})))
        if counts and other.url in ("", result.url):
            # The docs often tell how to install a package that a list only names.
            result = replace(result, env=result.env or other.env)
            result = replace(result, options=result.options or other.options)
            result = replace(result, find_links=result.find_links or other.find_links)
        if other.optional or result.url:
            continue
        result = replace(result, extras=tuple(sorted({*result.extras, *other.extras})))
        if not overlap(result.spec, other.spec):
            choice = other.found == "docs" and other.evidence.file == result.evidence.file
            if mention.place.trust < Trust.ASIDE and not choice:
                found.contradictions.append(
                    f"the repo contradicts itself on {result.name}: following {result.spec} "
                    f"({result.evidence}), though {other.evidence} says {other.spec}"
                )
        elif other.spec and not specs.pinned(result.spec):
            spec = other.spec if specs.pinned(other.spec) else both(result.spec, other.spec)
            result = replace(result, spec=spec, evidence=other.evidence)
    return result


def _with_imports(
    found: Findings,
    declared: list[Requirement],
    imports: dict[str, Evidence],
    providers: ModuleProviders,
) -> tuple[list[Requirement], tuple[str, ...]]:
    """Add what is only imported, as optional. Also return the modules of no known package."""
    # What only a second way to install names, though the code imports it, the first way forgot.
    alternatives = {m.requirement.name for m in found.packages if m.place.alternative}
    forgotten = alternatives.intersection(map(providers.of, imports))
    requirements = [replace(r, optional=False) if r.name in forgotten else r for r in declared]
    listed = {*found.own, *(r.name for r in declared)}
    unknown, locked = [], {package.name for package in found.locked}
    for module, evidence in sorted(imports.items()):
        name = providers.of(module) or (normal(module) if normal(module) in locked else "")
        if module == "torch":
            found.uses_torch = True
        elif name and name not in listed:
            listed.add(name)
            requirements.append(
                Requirement(name=name, found="imported", optional=True, evidence=evidence)
            )
        elif not (name or found.names.has_role(normal(module), "toolchain")):
            unknown.append(module)
    return requirements, tuple(unknown)


def _completed(found: Findings, requirement: Requirement, frozen: str) -> Requirement:
    """Return it with its pin from a lock file, or with its repo where PyPI does not have it."""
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


def third_party(found: Findings, notebooks: Sequence[str] = ()) -> dict[str, Evidence]:
    """Return the first import of each top-level module that is neither Python's nor the repo's."""
    first: dict[str, Evidence] = {}
    for path in sorted((*found.tree.python_files, *notebooks), key=found.layout.is_side):
        for item in found.tree.imports(path):
            top = top_of(item.module)
            builds = top in ("setuptools", "wheel") and path.endswith("setup.py")
            if not (item.level or builds or top == "google.colab"):
                first.setdefault(top, Evidence(path, item.line))
    own = _own_modules(found, set(first) - {"torch"})
    return {
        top: evidence
        for top, evidence in first.items()
        if top.replace(".", "").isidentifier() and not (top in own or found.names.is_standard(top))
    }


def _own_modules(found: Findings, modules: set[str]) -> set[str]:
    """Return those that the repo may hold, fetch or build, whatever `sys.path` is."""
    tree = found.tree
    held: set[str] = set()
    built: set[str] = set()
    for path in tree.files:
        if path.endswith((".py", ".pyx")):
            held.update(part.partition(".")[0] for part in path.split("/"))
        is_builder = path.endswith(("setup.py", "CMakeLists.txt"))
        if is_builder or (path.endswith(".py") and "ext_modules" in tree.text(path)):
            built.update(map(letters, _BUILT_NAME.findall(tree.text(path))))
    folders = [*found.layout.submodules, *(package.path for package, _ in found.locals)]
    folders += [clone.path for clone in procedure.cloned_folders(found)]
    fetched = {letters(name_of(folder)) for folder in folders}
    packages = fetched | set(map(letters, found.own))
    own = set()
    for module in modules:
        plain = letters(module)
        alike = plain in built or (len(plain) > 5 and any(name.endswith(plain) for name in fetched))
        if module in held or plain in packages or (alike and module not in found.names.by_module):
            own.add(module)
    return own
