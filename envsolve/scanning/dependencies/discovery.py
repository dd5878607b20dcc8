"""Which files to read, in which order, and how far to trust each."""

import re

from msgspec.structs import replace

from envsolve.errors import InputError
from envsolve.scanning.dependencies import docker, docs, metadata, pip, shell, specs
from envsolve.scanning.dependencies.findings import Findings, Form, Place, Trust
from envsolve.scanning.dependencies.layout import PROJECT_FILES, folder_of
from envsolve.scanning.dependencies.requirement import Kind

MAX_FILES_OF_A_KIND = 40

_REQUIREMENTS = re.compile(
    r"(.*/)?([^/]*(requ?ire?ment|\breqs?\b|dependenc|\bdeps\b|freeze|pip[_-]|conda|spec-?file"
    r"|\benv(ironment)?s?\b|packages)[^/]*|(requirements?|reqs)/[^/]*)\.(txt|in|pip)"
    r"|requirements?",
    re.I,
)
_FOR_DEVELOPERS = re.compile(
    r"(?<![a-z])(dev(elop\w*)?|tests?|testing|docs?|readthedocs|lint|ci|optional|extras?|demo"
    r"|examples?|cpu|mac(os)?|osx|rocm|colab|vis|app|web)(?![a-z])"
)
_FROZEN = re.compile(r"frozen|freeze|lock|pinned")
_USUAL = re.compile(r"(requirements?|environment|env|base|runtime|main|common|build)\.\w+")
_DOCUMENT = re.compile(r".*\.(md|markdown|rst|html?)|(.*/)?(readme|install)(\.txt)?", re.I)
_GUIDE = re.compile(r"install|setup|set_up|environment|requirements|build")
_NOT_INSTRUCTIONS = re.compile(r"licen[cs]e|change|history|news|contribut|conduct|release|faq|log")
_SCRIPT = re.compile(
    r".*(install|setup|env|prepare|build|make|compile)[^/]*\.(sh|bash|bat|cmd|ps1)"
)


def read_all(found: Findings, named: str) -> None:
    """Fill `found`. With a `named` file, other dependency files are left out."""
    _find_own_names(found)
    if named:
        _read_named(found, named)
    before = len(found.packages)
    _read_instructions(found)
    if named:
        # The instructions may describe another way to install, so they only fill gaps.
        found.packages[before:] = [
            replace(w, requirement=replace(w.requirement, optional=True))
            for w in found.packages[before:]
        ]
    else:
        metadata.read_folder(found, ".", Place("", Trust.FILE))
        _read_dependency_files(found)
        _read_hints(found)
    _read_local_packages(found, every=not named)


def _name(path: str) -> str:
    return path.rpartition("/")[2].lower()


def _nearest(paths: list[str]) -> list[str]:
    return sorted(paths, key=lambda p: (p.count("/"), len(p), p))[:MAX_FILES_OF_A_KIND]


def _projects(found: Findings) -> list[str]:
    files = [p for p in found.tree.files if p.rpartition("/")[2] in PROJECT_FILES[:2]]
    return list(dict.fromkeys(map(folder_of, _nearest(files))))


def _find_own_names(found: Findings) -> None:
    layout = found.layout
    for folder in _projects(found):
        name = metadata.distribution_name(found, folder)
        # A vendored copy of a published package may not be the one that is asked for.
        if name and not (layout.is_side(f"{folder}/") and found.names.knows(name)):
            found.own.setdefault(name, folder)


def _read_named(found: Findings, file: str) -> None:
    place = Place(file, Trust.NAMED)
    if not found.tree.text(file).strip() and not found.tree.warnings:
        return
    if _name(file).endswith((".py", ".toml", ".cfg")) or _name(file) in ("pipfile", "pkg-info"):
        metadata.read_file(found, place)
    elif _DOCUMENT.fullmatch(file):
        docs.Reader(found, replace(place, found="docs"), guide=False, main=True).read()
    elif "dockerfile" in _name(file):
        docker.read_file(found, place)
    elif _name(file).endswith((".sh", ".bat", ".ps1")):
        shell.read_script(found, place, ".")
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
    if _name(place.file).endswith((".yml", ".yaml")) or _is_environment(found, place.file):
        from envsolve.scanning.dependencies import environment  # PyYAML is slow to import

        environment.read_file(found, place)
    else:
        pip.read_file(found, place, kind)


def _read_instructions(found: Findings) -> None:
    layout = found.layout
    own = [p for p in found.tree.files if not layout.is_vendored(p)]
    documents = [
        p for p in own if _DOCUMENT.fullmatch(p) and not _NOT_INSTRUCTIONS.search(_name(p))
    ]
    has_readme = any(re.fullmatch(r"readme(\.\w+)?", p.lower()) for p in documents)
    for path in sorted(_nearest(documents), key=lambda p: not p.lower().startswith("readme.")):
        name, folder = _name(path), folder_of(path)
        readme, guide = name.startswith("readme"), bool(_GUIDE.search(name))
        of_a_project = layout.is_project(folder) or (path.count("/") == 1 and not has_readme)
        if folder == "." or re.match(r"docs?(/|$)", folder.lower()):
            if re.match(r"readme[._-].*\.", name) and has_readme:
                continue  # a translation
            place = Place(path, Trust.DOCS, found="docs")
            docs.Reader(found, place, guide=guide, main=readme and folder == ".").read()
        elif (readme or guide) and of_a_project and not layout.is_side(path):
            place = Place(path, Trust.ASIDE, optional=has_readme, found="docs")
            docs.Reader(found, place, guide=guide, main=True).read()
    for path in _nearest([p for p in own if _SCRIPT.fullmatch(p.lower())]):
        if re.fullmatch(r"((scripts?|tools)/)?[^/]+", path) and (path, True) not in found.read:
            main = (
                bool(re.match(r"(install|setup|create_env|env)", _name(path))) and "/" not in path
            )
            place = Place(path, Trust.DOCS if main else Trust.SPARE, not main, found="docs")
            shell.read_script(found, place, ".")


def _dependency_files(found: Findings) -> list[str]:
    """The usual names first, so that `environment.yml` comes before `environment_novis.yml`."""
    shallow = [p for p in found.tree.files if p.count("/") <= 2 and not found.layout.is_side(p)]
    yaml = [p for p in shallow if _name(p).endswith((".yml", ".yaml"))]
    likely = [p for p in yaml if "/" not in p or re.search(r"env|conda|requ|install", p.lower())]
    files = [p for p in shallow if _REQUIREMENTS.fullmatch(p) and ".egg-info/" not in p]
    files += [p for p in _nearest(likely) if _is_environment(found, p)]
    return sorted(_nearest(files), key=lambda p: (p.count("/"), not _USUAL.fullmatch(_name(p))))


def _read_dependency_files(found: Findings) -> None:
    files = _dependency_files(found)
    told = [path for path, place in found.mentioned if not place.optional]
    told = told or [path for path, _ in found.mentioned if _USUAL.fullmatch(path.lower())]
    if any(package.path == "." for package, _ in found.locals):
        told += [path for path in files if (path, False) in found.read]  # setup.py reads them
    told = [path for path in told if not _FOR_DEVELOPERS.search(_name(path))]
    usable = [path for path in files if not _FOR_DEVELOPERS.search(path.lower())]
    top = [
        p for p in usable if re.fullmatch(r"((requirements?|reqs|envs?|conda)/)?[^/]+", p.lower())
    ]
    if not (top or told or found.layout.is_project(".")):
        top = usable[:1]  # the whole project lives in a subfolder
    lists = [p for p in top if not _name(p).endswith((".yml", ".yaml"))]
    usual = [p for p in lists if _USUAL.fullmatch(_name(p))]
    chosen = (
        [*told, *usual] if told else [*(usual or lists[:1]), *(p for p in top if p not in lists)]
    )
    # Of several conda files, each is a whole environment: they are alternatives.
    environments = [p for p in chosen if _name(p).endswith((".yml", ".yaml"))]
    chosen = [p for p in chosen if p not in environments or p == environments[0]]
    for path in chosen:
        _read_list(found, Place(path, Trust.FILE))
    for path in [*(path for path, _ in found.mentioned), *files]:
        if _FROZEN.search(_name(path)) and path in top:
            _read_list(found, Place(path, Trust.FILE), "frozen")
        else:
            _read_list(found, Place(path, Trust.SPARE if path in top else Trust.ASIDE, True))


def _read_hints(found: Findings) -> None:
    tree = found.tree
    dockerfiles = [p for p in tree.files if re.search("dockerfile|containerfile", _name(p))]
    for path in _nearest([p for p in dockerfiles if not found.layout.is_side(p)]):
        docker.read_file(found, Place(path, Trust.SPARE, optional=True, found="docs"))
    if ".python-version" in tree:
        version = re.match(r"\s*(3\.\d{1,2})\b", tree.text(".python-version"))
        if version:
            found.state("python", specs.series(version[1]), Place(".python-version", Trust.FILE))
    cmake = tree.text("CMakeLists.txt") if "CMakeLists.txt" in tree else ""
    if cuda := re.search(r"(?im)^[ \t]*find_package ?\( ?CUDA\w* (\d\d?(\.\d)?)\b", cmake):
        place = Place("CMakeLists.txt", Trust.SPARE, line=cmake.count("\n", 0, cuda.start()) + 1)
        found.state("cuda", f">={cuda[1]}", place, Form.IMPLIED)


def _read_local_packages(found: Findings, *, every: bool) -> None:
    """Installing a folder needs what it declares, and that may name more folders."""
    seen = set() if every else {"."}
    for package, trust in found.locals:  # it grows meanwhile
        if package.path not in seen and trust <= Trust.DOCS:
            seen.add(package.path)
            vendored = found.layout.is_vendored(f"{package.path}/")
            place = Place("", Trust.ASIDE if vendored or not every else Trust.FILE)
            metadata.read_folder(found, package.path, place)
            if name := metadata.distribution_name(found, package.path):
                found.own.setdefault(name, package.path)
    for folder in _projects(found) if every else ():
        if not found.layout.is_side(f"{folder}/"):
            metadata.read_folder(found, folder, Place("", Trust.ASIDE, optional=True))
