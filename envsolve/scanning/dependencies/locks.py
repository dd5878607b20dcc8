"""The authors' lock: the versions that they ran, as far as it still fits their manifest."""

import re
from collections.abc import Iterator
from functools import lru_cache

import msgspec
from msgspec.structs import replace
from packaging.version import InvalidVersion, Version

from envsolve.kb import Knowledge
from envsolve.model.project import Evidence, Locked, Requirement
from envsolve.model.versions import admits_minor, minor, rules_out, sort_key
from envsolve.scanning.dependencies import requirement, specs
from envsolve.scanning.dependencies.findings import Findings, Form, Place, Subject, Trust
from envsolve.scanning.dependencies.layout import folder_of, name_of
from envsolve.scanning.dependencies.lock_formats import READERS, Entry, Git
from envsolve.scanning.dependencies.names import normal

_FRAMEWORKS: tuple[Subject, ...] = ("torch", "jax", "tensorflow")
_MANIFESTS = {"pixi.lock": ("pixi.toml", "pyproject.toml"), "pipfile.lock": ("pipfile",)}
# A lock holds the packages of every extra and group, any of which may be wanted.
_OF_AN_EXTRA = (
    r"""extra ?[=!]= ?["'][^"']*["']|["'][^"']*["'] (not )?in (extras|dependency_groups)"""
)
_SHOWN = 3


def format_of(path: str) -> str | None:
    """Return the usual name of that kind of lock; None for any other file."""
    name = re.sub(r"^pylock\.[^.]+\.toml$", "pylock.toml", name_of(path))
    return name if name in READERS else None


def read_folder(found: Findings, folder: str, trust: Trust) -> None:
    """Read the first lock in a project's folder that can be read. Its manifest was read before."""
    paths = [p for p in found.tree.files if folder_of(p) == folder and format_of(p)]
    if (found.tree.root / folder / "envsolve.json").exists():  # `--out` named this very folder
        paths = [path for path in paths if name_of(path) != "pylock.toml"]
    order = list(READERS)
    paths.sort(key=lambda p: (found.tree.is_untracked(p), order.index(format_of(p) or ""), len(p)))
    for at, path in enumerate(paths):
        if read_file(found, Place(path, trust)):
            for other in paths[at + 1 :]:
                found.warn(Place(other, trust), f"not read: {path} is followed instead")
            return


def read_file(found: Findings, place: Place) -> bool:
    """Record the locked versions and commits. False, with a warning, if it cannot be read."""
    kind, text = format_of(place.file) or "", found.tree.text(place.file)
    try:
        lock = READERS[kind](text)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        found.warn(place, f"not read, so its versions are not followed: {error}")
        return False
    lines = _lines(text)
    by_name: dict[str, list[tuple[Entry, Place]]] = {}
    for entry in lock.entries:
        name = normal(entry.name)
        here = place.at(lines.get(name, 1))
        name = found.names.from_conda.get(name, name) if entry.conda else name
        by_name.setdefault(name, []).append((entry, here))
    stale = _stale(found, place, by_name, _MANIFESTS.get(kind, ("pyproject.toml",)))
    python = specs.loose(lock.python)
    pinned = specs.pinned(python)
    if pinned:
        here = place.at(lines.get("python", 1))
        found.state("python", specs.series(minor(pinned)), here, Form.LOCKED)
    elif kind == "pylock.toml":  # the others repeat their manifest
        found.state("python", python, place)
    locked: list[Locked] = []
    for name in sorted(by_name.keys() - stale):
        locked += _releases(found, name, by_name[name], python)
        for entry, _ in by_name[name]:
            if entry.git:
                _pin_commit(found, name, entry.git)
    found.locked += locked
    _state_frameworks(found, place, locked, by_name)
    if kind == "pylock.toml" and not any(m.place.trust <= Trust.FILE for m in found.packages):
        _require(found, by_name)
    return True


def _lines(text: str) -> dict[str, int]:
    """Return the line on which each package is first named."""
    lines: dict[str, int] = {}
    names = re.compile(r'name = "([\w.-]+)"| *name: ([\w.-]+)| {8}"([\w.-]+)": \{')
    for number, line in enumerate(text.split("\n"), 1):
        conda = "- conda: " in line and line.rpartition("/")[2].rsplit("-", 2)[0]
        if name := conda or ((match := names.match(line)) and "".join(match.groups(""))):
            lines.setdefault(normal(name), number)
    return lines


@lru_cache(maxsize=500)
def _pythons(marker: str) -> tuple[str, ...]:
    """Return the Pythons for which a marker holds on Linux."""
    marker = re.sub(_OF_AN_EXTRA, "os_name == 'posix'", marker)
    pythons = sorted(Knowledge().pythons, key=sort_key)
    return tuple(python for python in pythons if specs.holds_on_linux(marker, python))


def _for_nvidia(entries: list[tuple[Entry, Place]]) -> list[tuple[Entry, Place]]:
    """Drop those for other platforms, and the builds for other devices if any other is left."""
    entries = [pair for pair in entries if _pythons(pair[0].marker)]
    other = re.compile(r"[+/](cpu|rocm|xpu)")
    return [p for p in entries if not other.search(p[0].version + p[0].variant)] or entries


def _releases(
    found: Findings, name: str, entries: list[tuple[Entry, Place]], python: str
) -> Iterator[Locked]:
    """Yield a package's versions, the newest first, so that each Python has at most one."""
    names = found.names
    if name in found.own or names.has_role(name, "windows") or names.has_role(name, "macos"):
        return
    allowed = [version for version in _pythons("") if admits_minor(python, version)]
    held: dict[str, tuple[Evidence, list[str]]] = {}
    left = list(allowed)
    for entry, place in sorted(_for_nvidia(entries), key=lambda p: sort_key(p[0].version))[::-1]:
        if entry.conda and not (re.search(r"py(\d|h)", entry.variant) and name != "python"):
            continue  # a C library or a program
        try:
            version = Version(entry.version).public
        except InvalidVersion:
            continue
        if own := [each for each in left if each in _pythons(entry.marker)]:
            held.setdefault(version, (place.evidence, []))[1].extend(own)
            left = [each for each in left if each not in own]
    for version, (evidence, pythons) in held.items():
        marker = _marker(sorted(pythons, key=sort_key), allowed) if len(held) > 1 else ""
        if re.fullmatch(r"[a-z0-9-]+", name):
            yield Locked(name=name, version=version, marker=marker, evidence=evidence)


def _marker(pythons: list[str], allowed: list[str]) -> str:
    first, last = allowed.index(pythons[0]), allowed.index(pythons[-1])
    if first == last or allowed[first : last + 1] != pythons:
        return " or ".join(f'python_version == "{python}"' for python in pythons)
    bounds = []
    if first:
        bounds.append(f'python_version >= "{pythons[0]}"')
    if allowed[last + 1 :]:
        bounds.append(f'python_version <= "{pythons[-1]}"')
    return " and ".join(bounds)


def _state_frameworks(
    found: Findings,
    place: Place,
    locked: list[Locked],
    by_name: dict[str, list[tuple[Entry, Place]]],
) -> None:
    for package in locked:
        for name in _FRAMEWORKS:
            if package.name == name:
                here, spec = place.at(package.evidence.line), f"=={package.version}"
                found.state(name, spec, here, Form.LOCKED, marker=package.marker)
    torch = next((package for package in locked if package.name == "torch"), None)
    if torch is None:
        return
    before = len(found.claims)
    for entry, here in _for_nvidia(by_name["torch"])[::-1]:
        if sort_key(entry.version) == sort_key(torch.version) and len(found.claims) == before:
            found.imply_cuda(f"{entry.version} {entry.variant}", here, Form.LOCKED)
    for package in locked:  # PyPI's build has no label, and names its CUDA by these
        if package.name.startswith("nvidia-cuda-runtime") and len(found.claims) == before:
            found.state(
                "cuda", f"=={package.version}", place.at(package.evidence.line), Form.LOCKED
            )


def _stale(
    found: Findings,
    place: Place,
    by_name: dict[str, list[tuple[Entry, Place]]],
    manifests: tuple[str, ...],
) -> set[str]:
    """Return the packages on which the manifest has moved on, and warn of them."""

    def is_declared(where: Place) -> bool:
        beside = folder_of(where.file) == folder_of(place.file) and name_of(where.file) in manifests
        return beside and not (where.optional or where.building)

    asked = [m.requirement for m in found.packages if m.kind == "install" and is_declared(m.place)]
    asked += [
        Requirement(name="torch", spec=s.spec, marker=s.marker, evidence=s.evidence)
        for claim in found.claims
        if (s := claim.statement).name == "torch" and claim.form == Form.DECLARED
        if is_declared(claim.place)
    ]
    overridden = {m.requirement.name for m in found.packages if m.kind == "override"}
    stale: dict[str, str] = {}
    for r in asked:
        entries = [entry for entry, _ in by_name.get(r.name, ())]
        if r.name in overridden or r.name_from_url or any(_fits(e, r) for e in entries):
            continue
        if entries:
            locked = entries[0].version or "another source"
            stale[r.name] = f"has {r.name} at {locked}, not {r.spec or r.url}"
        elif not r.marker:
            stale[r.name] = f"lacks {r.name}"
    if stale:
        more = f", and {len(stale) - _SHOWN} more" if len(stale) > _SHOWN else ""
        found.contradictions.append(
            f"{place.file} is out of date: it {'; '.join(list(stale.values())[:_SHOWN])}{more}. "
            f"There {asked[0].evidence.file} is followed, and elsewhere the lock"
        )
    return set(stale)


def _fits(entry: Entry, r: Requirement) -> bool:
    if not r.url.startswith("git+"):
        return not (entry.version and rules_out(r.spec, entry.version))
    if entry.git is None:
        return False
    repo, ref = _repo_and_ref(r.url)
    same_ref = not (ref and entry.git.asked) or ref == entry.git.asked
    return repo == _repo_and_ref(entry.git.url)[0] and (
        same_ref or entry.git.commit.startswith(ref)
    )


def _repo_and_ref(url: str) -> tuple[str, str]:
    """Return a git URL's last two folders, which are the same over any protocol, and its ref."""
    path, _, ref = re.sub(r"^(\S*?//)?([^/]*@)?|#.*", "", url).partition("@")
    return "/".join(re.split("[/:]", path.lower().rstrip("/").removesuffix(".git"))[-2:]), ref


def _pin_commit(found: Findings, name: str, git: Git) -> None:
    if not re.fullmatch(r"[0-9a-f]{7,64}", git.commit):
        return
    repo = _repo_and_ref(git.url)[0]
    for at, mention in enumerate(found.packages):
        r = mention.requirement
        is_same = r.url.startswith("git+") and _repo_and_ref(r.url)[0] == repo
        if is_same and (r.name == name or r.name_from_url):
            address, sign, fragment = r.url.partition("#")
            ref = _repo_and_ref(address)[1]
            url = f"{address.removesuffix(f'@{ref}')}@{git.commit}{sign}{fragment}"
            found.packages[at] = replace(mention, requirement=replace(r, url=url))


def _require(found: Findings, by_name: dict[str, list[tuple[Entry, Place]]]) -> None:
    """Take a lock that has no manifest for the list of what to install."""
    for name, entries in by_name.items():
        for entry, place in _for_nvidia(entries)[:1]:
            here = place.as_optional() if re.search(_OF_AN_EXTRA, entry.marker) else place
            if git := entry.git:
                folder = f"#subdirectory={git.folder}" if git.folder else ""
                requirement.add(found, f"{name} @ git+{git.url}@{git.commit}{folder}", here)
            elif not entry.version and name not in found.own:
                found.skip(place, name, "it is locked to a file or a folder")
            elif not re.match("nvidia-|triton$", name):  # these come with the framework's build
                requirement.add(found, name, here)
