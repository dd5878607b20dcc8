"""Which files to read, in which order, and how far to trust each."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.errors import InputError
from envsolve.scanning.dependencies import (
    cues,
    docs,
    instructions,
    locks,
    manifests,
    metadata,
    pip,
    specs,
)
from envsolve.scanning.dependencies.findings import Findings, Form, Kind, Place, Trust
from envsolve.scanning.dependencies.layout import PROJECT_FILES, folder_of, name_of, nearest
from envsolve.scanning.dependencies.shell.interpreter import Shell
from envsolve.scanning.tree import Tree

_REQUIREMENTS = lazy.compile(
    r"(.*/)?([^/]*(requ?ire?ment|\breqs?\b|dependenc|\bdeps\b|freeze|pip[_-]|conda|spec-?file"
    r"|\benv(ironment)?s?\b|packages)[^/]*|(requirements?|reqs)/[^/]*)\.(txt|in|pip)"
    r"|requirements?",
    re.I,
)
_FOR_DEVELOPERS = lazy.compile(
    r"(?<![a-z])(dev(elop\w*)?|tests?|testing|docs?|readthedocs|lint|ci|optional|extras?|demo"
    r"|examples?|cpu|mac(os)?|osx|rocm|colab|vis|app|web)(?![a-z])"
)
_FROZEN = lazy.compile(r"frozen|freeze|lock|pinned")
_USUAL = lazy.compile(r"(requirements?|environment|env|base|runtime|main|common|build)\.\w+")
# Folders that hold their parent's dependency files.
_HOLDER = lazy.compile(r"(^|/)(requirements?|reqs|envs?|environments?|conda)$", re.I)


def read(tree: Tree, named: str, entries: Sequence[str], notebooks: Sequence[str]) -> Findings:
    """Read the repo's files. With a `named` one, other dependency files are left out.

    A subproject that holds one of `entries` is read as the repo's own.
    """
    found = _read_projects(tree, named, entries)
    if not named and (main := _main_subproject(found)):
        found = _read_projects(tree, named, [*entries, f"{main}/"])
    _read_lock(found, named)
    for path in notebooks:
        instructions.read_notebook(found, path)
    return found


def _read_lock(found: Findings, named: str) -> None:
    """Read one lock, as only one is a consistent set: the root's, else an installed package's."""
    if locks.format_of(named):
        locks.read_file(found, Place(named, Trust.NAMED))
    elif name_of(named) in ("pyproject.toml", "pixi.toml", "pipfile"):
        locks.read_folder(found, folder_of(named), Trust.NAMED)
    elif not named:
        folders = list(found.projects)
        if not found.layout.is_project("."):
            installed = (p.path for p, trust in found.locals if trust <= Trust.DOCS)
            folders += [path for path in installed if not found.layout.is_side(f"{path}/")]
        for folder in dict.fromkeys(folders):
            if not found.locked:
                locks.read_folder(found, folder, Trust.FILE)


def _read_projects(tree: Tree, named: str, entries: Sequence[str]) -> Findings:
    found = Findings(tree)
    _find_own_names(found)
    if named:
        _read_named(found, named)
    lists = _dependency_files(found)
    packages = {p: home for p, home in _packages_apart(found).items() if home not in lists.values()}
    homes = [*lists.values(), *instructions.documented_folders(found), *packages.values()]
    homes = list(dict.fromkeys(homes))
    entered = (home for home in homes if any(entry.startswith(f"{home}/") for entry in entries))
    projects = found.projects = [".", *entered]
    found.subprojects = [h for h in homes if not any(f"{p}/".startswith(f"{h}/") for p in projects)]
    before = len(found.packages)
    instructions.read_all(found, projects)
    if named:
        # The instructions may describe another way to install, so they only fill gaps.
        found.packages[before:] = [
            replace(m, requirement=replace(m.requirement, optional=True))
            for m in found.packages[before:]
        ]
    else:
        before = len(found.packages)
        for folder in projects:
            metadata.read_folder(found, folder, Place("", Trust.FILE))
        manifests.outrank(found, found.packages[before:])
        _read_dependency_files(found, lists, projects)
        _read_hints(found)
    _read_local_packages(found, every=not named)
    used = {(lists | packages).get(path) for path, optional in found.read if not optional}
    found.subprojects = [folder for folder in found.subprojects if folder not in used]
    return found


def _packages_apart(found: Findings) -> dict[str, str]:
    """Map each pyproject.toml that lists needs to its folder, unless the root is a package."""
    if found.layout.is_project("."):
        return {}
    paths = (f"{folder}/pyproject.toml" for folder in _projects(found))
    own = [path for path in paths if path in found.tree and not found.layout.is_side(path)]
    return {p: folder_of(p) for p in own if re.search(r"(?m)^dependencies\b", found.tree.text(p))}


def _main_subproject(found: Findings) -> str | None:
    """Return the subproject that stands for a repo which as a whole installs nothing."""
    packages = (m.requirement for m in found.packages if not m.requirement.name.startswith("torch"))
    if any(local.path == "." for local, _ in found.locals) or not all(p.optional for p in packages):
        return None
    code = found.tree.python_files
    mains = [f for f in found.subprojects if not found.layout.is_side(f"{f}/")]
    mains = [f for f in mains if not _FOR_DEVELOPERS.search(f)]
    if any("/" not in path for path in code):  # beside the root's own code, it must be the most
        mains = [f for f in mains if 2 * sum(p.startswith(f"{f}/") for p in code) > len(code)]
    return min(mains, key=lambda f: (found.tree.readme + f"{f}/").index(f"{f}/"), default=None)


def _projects(found: Findings) -> list[str]:
    files = [p for p in found.tree.files if p.rpartition("/")[2] in PROJECT_FILES[:2]]
    return list(dict.fromkeys(map(folder_of, nearest(files))))


def _find_own_names(found: Findings) -> None:
    layout = found.layout
    for folder in _projects(found):
        name = metadata.distribution_name(found, folder)
        # A vendored copy of a published package may not be the one that is asked for.
        vendored = name and layout.is_side(f"{folder}/") and found.names.knows(name)
        # Docs that ask for a Rust crate by its name mean its wheel.
        if name and not vendored and f"{folder}/Cargo.toml" not in found.tree:
            found.own.setdefault(name, folder)
    found.console_scripts = metadata.console_scripts(found)
    hosted = re.findall(r"github\.com[/:][\w.-]+/([\w-]+)", found.tree.readme)
    found.knows_its_url = any(map(found.is_named, hosted))


def _read_named(found: Findings, file: str) -> None:
    place = Place(file, Trust.NAMED)
    if not found.tree.text(file).strip() and not found.tree.warnings:
        return
    if locks.format_of(file):  # it is read last, to be held against its manifest
        metadata.read_folder(found, folder_of(file), place)
    elif name_of(file).endswith((".py", ".toml", ".cfg")) or name_of(file) in (
        "pipfile",
        "pkg-info",
    ):
        metadata.read_file(found, place)
    elif instructions.DOCUMENT.fullmatch(file):
        docs.DocumentReader(found, replace(place, found="docs"), guide=False, main=True).read()
    elif "dockerfile" in name_of(file):
        instructions.read_dockerfile(found, place)
    elif name_of(file).endswith((".sh", ".bat", ".ps1")):
        Shell(found).run_file(replace(place, installing=True))
    else:
        _read_list(found, place)
    for path, _ in tuple(found.mentioned):
        _read_list(found, replace(place, file=path))
    problems = [w for w in (*found.warnings, *found.tree.warnings) if w.startswith(file)]
    if problems and not (found.packages or found.claims or found.locals or found.uses_torch):
        raise InputError(
            problems[0], "Correct that file, or name the repo's folder or another dependency file."
        )


def _is_environment(found: Findings, path: str) -> bool:
    return bool(re.search(r"(?im)^ {0,4}[\"']?dependencies[\"']? *:", found.tree.text(path)))


def _read_list(found: Findings, place: Place, kind: Kind = "install") -> None:
    if _is_yaml(place.file) or _is_environment(found, place.file):
        from envsolve.scanning.dependencies import environment  # PyYAML is slow to import

        environment.read_file(found, place)
    else:
        pip.read_file(found, place, kind)


def _dependency_files(found: Findings) -> dict[str, str]:
    """Map each dependency file to its project's folder: the nearest one that holds code.

    The usual names are first, so that `environment.yml` comes before `environment_novis.yml`.
    """
    own = [p for p in found.tree.files if p.count("/") <= 3 and not found.layout.is_vendored(p)]
    own = [p for p in own if not re.search(r"(^|/)(docs?|tests?)/|\.egg-info/", p.lower())]
    yaml = [p for p in own if _is_yaml(p)]
    likely = [p for p in yaml if "/" not in p or re.search(r"env|conda|requ|install", p.lower())]
    files = [p for p in own if _REQUIREMENTS.fullmatch(p)]
    # An untracked env.txt may hold anything. A list that is not committed yet has a plainer name.
    files = [p for p in files if "requirement" in p.lower() or not found.tree.is_untracked(p)]
    files += [p for p in nearest(likely) if _is_environment(found, p)]
    files = sorted(nearest(files), key=lambda p: (p.count("/"), not _USUAL.fullmatch(name_of(p))))
    return {path: _home(found, folder_of(path)) for path in files}


def _home(found: Findings, folder: str) -> str:
    while folder != "." and (_HOLDER.search(folder) or not found.layout.has_code(folder)):
        folder = folder_of(folder)
    return folder


def _is_yaml(path: str) -> bool:
    return name_of(path).endswith((".yml", ".yaml"))


def _is_for_windows(path: str) -> bool:
    return cues.platform_of_file(path) == "windows"


def _chosen_lists(found: Findings, files: dict[str, str], projects: list[str]) -> list[str]:
    """Return the dependency files that the instructions name, and each project's usual ones."""
    named = [(path, at) for path, at in found.mentioned if not found.is_only_for_windows(at)]
    told = [path for path, place in named if not place.optional]
    told = told or [path for path, _ in named if _USUAL.fullmatch(path.lower())]
    if any(package.path == "." for package, _ in found.locals):
        told += [path for path in files if (path, False) in found.read]  # setup.py reads them
    told = [path for path in told if not _FOR_DEVELOPERS.search(name_of(path))]
    chosen = list(told)
    for folder in projects:
        top = [path for path, home in files.items() if home == folder and _is_usable(path, home)]
        # One in a folder such as docker/ only stands in for one of the project's own.
        own = [p for p in top if folder_of(p) == folder or _HOLDER.search(folder_of(p))]
        if own or told or found.installs or found.layout.is_project(folder):
            top = own
        lists = [path for path in top if not _is_yaml(path)]
        usual = [path for path in lists if _USUAL.fullmatch(name_of(path))]
        covered = told and (folder == "." or folder in map(files.get, told))
        guessed = [] if found.has_manifest else lists[:1]
        chosen += usual if covered else [*(usual or guessed), *filter(_is_yaml, top)]
    chosen = [
        p for p in chosen if p in told or _is_yaml(p) or not manifests.is_superseded(found, p)
    ]
    # Of several conda files, each is a whole environment: they are alternatives.
    environments = [path for path in chosen if _is_yaml(path)]
    return [path for path in chosen if path not in environments[1:] or path == environments[0]]


def _is_usable(path: str, home: str) -> bool:
    elsewhere = cues.platform_of_file(path) in ("windows", "other")
    return not (elsewhere or _FOR_DEVELOPERS.search(path.removeprefix(home).lower()))


def _read_dependency_files(found: Findings, files: dict[str, str], projects: list[str]) -> None:
    chosen = _chosen_lists(found, files, projects)
    for path in chosen:
        _read_list(found, Place(path, Trust.FILE))
    for_windows = [path for path, place in found.mentioned if place.platform and not place.optional]
    for_windows += [path for path in files if _is_for_windows(path) and files[path] in projects]
    for path in for_windows[:2]:
        alone = not (chosen or found.installs)  # then it is the only word on Linux too
        _read_list(found, Place(path, Trust.FILE, platform="" if alone else "windows"))
    homes = {*projects, *map(files.get, chosen)}
    for path in [*(path for path, _ in found.mentioned), *files]:
        home = files.get(path, ".")
        if found.tree.is_untracked(path) and path not in dict(found.mentioned):
            continue  # as a spare, it would only make the plan differ from that of another clone
        if home in homes and _is_usable(path, home):
            frozen = _FROZEN.search(name_of(path))
            place = Place(path, Trust.FILE) if frozen else Place(path, Trust.SPARE, optional=True)
            _read_list(found, place, "frozen" if frozen else "install")
        elif home in homes:
            _read_list(found, Place(path, Trust.ASIDE, optional=True))


def _read_hints(found: Findings) -> None:
    """Read the versions in Dockerfiles, .python-version and CMakeLists.txt."""
    tree = found.tree
    dockerfiles = [p for p in tree.files if re.search("dockerfile|containerfile", name_of(p))]
    for path in nearest([p for p in dockerfiles if not found.layout.is_side(p)]):
        if not found.in_other_subproject(path) and cues.platform_named(path.lower()) != "other":
            place = Place(path, Trust.SPARE, optional=True, found="docs")
            alone = (
                not found.installs
                and "docker run" in tree.readme
                and path == nearest(dockerfiles)[0]
            )
            instructions.read_dockerfile(found, replace(place, installing=alone))
    if ".python-version" in tree:
        version = re.match(r"\s*(3\.\d{1,2})\b", tree.text(".python-version"))
        if version:
            found.state("python", specs.series(version[1]), Place(".python-version", Trust.FILE))
    cmake = tree.text("CMakeLists.txt") if "CMakeLists.txt" in tree else ""
    if cuda := re.search(r"(?im)^[ \t]*find_package ?\( ?CUDA\w* (\d\d?(\.\d)?)\b", cmake):
        place = Place("CMakeLists.txt", Trust.SPARE, line=cmake.count("\n", 0, cuda.start()) + 1)
        found.state("cuda", f">={cuda[1]}", place, Form.IMPLIED)


def _read_local_packages(found: Findings, *, every: bool) -> None:
    """Read what each installed folder declares, which may name more folders."""
    seen = set() if every else {"."}
    for folder in found.synced if every else ():
        metadata.read_folder(found, folder, Place("", Trust.FILE))
    for package, trust in found.locals:  # it grows meanwhile
        if package.path not in seen and trust <= Trust.DOCS:
            seen.add(package.path)
            vendored = found.layout.is_vendored(f"{package.path}/")
            place = Place("", Trust.ASIDE if vendored or not every else Trust.FILE)
            before = len(found.packages)
            metadata.read_folder(found, package.path, place)
            if f"{package.path}/pyproject.toml" in found.tree and place.trust == Trust.FILE:
                manifests.outrank(found, found.packages[before:])
            if name := metadata.distribution_name(found, package.path):
                found.own.setdefault(name, package.path)
    for folder in _projects(found) if every else ():
        if not (found.layout.is_side(f"{folder}/") or found.in_other_subproject(f"{folder}/")):
            with found.forgetting(claims=False):  # only its versions of the toolchain count
                metadata.read_folder(found, folder, Place("", Trust.ASIDE, optional=True))
