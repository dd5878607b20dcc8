"""One thing to install, as pip would be given it. What is recorded here is safe in a script."""

import re
from urllib.parse import parse_qs, quote, unquote, urlsplit

from msgspec.structs import replace
from packaging.markers import Marker
from packaging.requirements import Requirement as Parsed

from envsolve.model import lazy
from envsolve.model.project import Index, Requirement
from envsolve.model.project.needs import IndexOption
from envsolve.scanning.dependencies import cues, placeholders, secrecy, specs
from envsolve.scanning.dependencies.findings import WINDOWS, Findings, Form, Kind, Place, Trust
from envsolve.scanning.dependencies.layout import inside
from envsolve.scanning.dependencies.names import letters, normal

_NAME = lazy.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_URL = lazy.compile(r"(git\+)?(https?|ssh|git)://|git\+git@", re.I)
_SAFE_URL = lazy.compile(r"(git\+)?(https?|ssh)://\w[\w.:@%/+=&#~,-]*", re.A)
_NAMED = lazy.compile(r"(\w[\w.-]*)(\[[^\]]*\])?\s*@\s*(\S+)")
_ARCHIVE = lazy.compile(r"\.(whl|zip|tar(\.(gz|bz2|xz))?|t[gbx]z)$", re.I)
_BINDINGS = ("bindings/torch", "python", "pythonapi")  # folders that hold their repo's package
_BUILT_BY_CONDA = lazy.compile(r"/work(/.*)?$|conda-bld|feedstock_root|/croot/")
_GENERIC = ("wheel", "path", "extras")  # real packages with the name of a placeholder
_MAX_CHARS = 600


def add(
    found: Findings,
    text: str,
    place: Place,
    base: str = ".",
    *,
    editable: bool = False,
    kind: Kind = "install",
) -> None:
    """Record a name with its versions, a URL, or a folder relative to `base`."""
    target, _, marker = (part.strip() for part in text.partition(";"))
    named = _NAMED.fullmatch(target) if len(text) <= _MAX_CHARS else None
    location = named[3] if named else target
    try:
        if len(text) > _MAX_CHARS or not text.replace("\t", " ").isprintable():
            raise ValueError
        if _URL.match(location):
            name = named[1] + (named[2] or "") if named else ""
            _add_url(found, name, location, marker, place, editable)
        elif named:  # a folder of the repo, or one that `pip freeze` saw on another machine
            if _add_folder(found, location + (named[2] or ""), place, base, editable):
                return
            if _BUILT_BY_CONDA.search(location) or _is_known(found, normal(named[1])):
                record(found, _parse(named[1], marker, place), place, kind)
            else:  # an index's package of that name may be anyone's
                found.skip(place, named[1], "it is a folder on the authors' machine")
        elif _ARCHIVE.search(target):
            found.skip(place, text, "it is a file on the authors' machine")
        elif editable or re.match(r"\.|file:|[^=<>]*[/\\]", target):
            if not _add_folder(found, target, place, base, editable):
                found.skip(place, text, "the repo has no such package folder")
        else:
            requirement = _parse(target, marker, place)
            if placeholders.is_placeholder(requirement.name) and requirement.name not in _GENERIC:
                found.skip(place, text, "it is a placeholder")
                return
            if "+" in target and requirement.name.startswith("torch"):
                found.imply_cuda(target.partition("+")[2], place)
            record(found, requirement, place, kind)
    except (ValueError, RecursionError):
        found.skip(place, text)


def _is_known(found: Findings, name: str) -> bool:
    names = found.names
    return names.knows(name) or name in ("torch", *names.renamed) or name in found.own


def _parse(text: str, marker: str, place: Place) -> Requirement:
    text = re.sub(r"(?<=[\w\]])\s*=\s*(?=\d)", "==", text)  # conda's spelling, a common slip
    text = re.sub(r"([<>]=?\s*[\d.]*\d)\.\*", r"\1", text)  # old pip took `>=1.7.*` for `>=1.7`
    parsed = Parsed(re.sub(r"\+[\w.${}]*|(?<=\d)\.\*(?=\.\*)", "", text))
    clauses = sorted(map(str, parsed.specifier), key=lambda c: ("><!".find(c[0]), c))
    spec = specs.valid(",".join(clauses))
    if spec is None or parsed.url or not re.fullmatch(r"[\w .,'\"()<>=!~*-]*", marker, re.A):
        raise ValueError
    return Requirement(
        name=normal(parsed.name),
        spec=spec,
        extras=tuple(sorted(map(normal, parsed.extras))),
        marker=str(Marker(marker)) if marker else "",
        found=place.found,
        optional=place.optional,
        evidence=place.evidence,
    )


def record(found: Findings, requirement: Requirement, place: Place, kind: Kind = "install") -> None:
    """File it as a statement about the toolchain, as a package of the repo, or as it is."""
    names, marker = found.names, requirement.marker
    name = names.renamed.get(requirement.name, requirement.name)
    if name.removesuffix("-nightly") in found.own:
        name = name.removesuffix("-nightly")
    if not _NAME.fullmatch(name):
        raise ValueError
    if name != requirement.name and name != "torch":
        requirement = replace(requirement, name=name, spec="")  # the old name's own versions
    if re.match("nvidia-cuda-(runtime|nvcc)", name) and specs.pinned(requirement.spec):
        found.state("cuda", requirement.spec, place, Form.IMPLIED)
    if name == "torch":
        found.uses_torch = True
        found.state("torch", requirement.spec, place, marker=marker)
    elif name == "python":
        found.state("python", requirement.spec, place, marker=marker)
    elif names.has_role(name, "toolchain"):
        return
    elif name in found.own:
        elsewhere = found.own[name] != "." and cues.platform_of_file(name) == "other"
        if kind == "install" and found.layout.is_project(found.own[name]) and not elsewhere:
            found.install_folder(found.own[name], place)
            found.select_extras(found.own[name], f"[{','.join(requirement.extras)}]", place)
    elif kind == "install" and not requirement.url and (folder := _submodule_named(found, name)):
        found.install_folder(folder, place)
    elif not names.has_role(name, "stdlib"):
        if names.has_role(name, "windows"):
            requirement = replace(requirement, marker=WINDOWS)
        if not names.has_role(name, "macos"):
            found.mention(requirement, place, kind)


def _submodule_named(found: Findings, name: str) -> str | None:
    """The empty submodule that an unknown name stands for. An index's package may be anyone's."""
    layout = found.layout
    alike = (p for p in layout.submodules if letters(p.rpartition("/")[2]) == letters(name))
    folder = next((path for path in alike if layout.is_absent(f"{path}/")), None)
    return None if folder is None or found.names.knows(name) else folder


def _add_folder(found: Findings, written: str, place: Place, base: str, editable: bool) -> bool:
    folder = re.sub(r"^file:(//)?|\$\{PROJECT_ROOT\}/|[\[#].*", "", written)
    layout = found.layout
    for path in (layout.guess(base, folder), layout.guess(".", folder)):
        if path and layout.is_project(path):
            found.install_folder(path, place, editable=editable)
            found.select_extras(path, written, place)
            return True
    # A download of the repo may keep neither a submodule's files nor .gitmodules.
    path = inside(base, folder)
    if not path or path in layout.folders or not layout.is_vendored(path):
        return False
    found.install_folder(path, place, editable=editable)
    return True


def clean_url(url: str) -> str:
    """Return `url` without login or query, over a protocol that works. Raises ValueError."""
    url = re.sub(r"^git\+git@([^:/]+)[:/]", r"git+ssh://git@\1/", url)
    parts = urlsplit(url)
    scheme, host = parts.scheme, parts.netloc.rpartition("@")[2]
    if scheme in ("git", "git+git") or (scheme == "git+ssh" and host == "github.com"):
        scheme = "git+https"  # GitHub no longer serves git://, and ssh needs an account
    elif scheme == "git+ssh":
        host = f"git@{host}"
    fields = parse_qs(parts.fragment)
    kept = [f"{key}={quote(fields[key][0])}" for key in ("subdirectory", "sha256") if key in fields]
    path = parts.path.rstrip("/") if scheme.startswith("git") else parts.path
    path = re.sub(r"^/t/[^/]+", "", path)  # conda's place for a token
    url = f"{scheme}://{host}{path}" + ("#" + "&".join(kept) if kept else "")
    if not _SAFE_URL.fullmatch(url):
        raise ValueError
    return url


def _add_url(
    found: Findings, name: str, written: str, marker: str, place: Place, editable: bool
) -> None:
    url = clean_url(written)
    _note_login(found, written, place)
    name = name or parse_qs(urlsplit(written).fragment).get("egg", [""])[0]
    file = unquote(urlsplit(url).path).rpartition("/")[2]
    if release := re.match(r"([\w.-]+?)-(\d[\w.]*?)(\+[\w.]+)?(-.*\.whl|\.tar\.gz)$", file):
        name = name or release[1]
        if normal(name) in ("torch", "torchvision", "torchaudio"):  # the plan picks their builds
            found.imply_cuda(unquote(url), place)
            record(found, _parse(f"{name}=={release[2]}", marker, place), place)
            return
    guessed = False
    if cues.is_for_one_gpu(_repo_name(url)) and place.found == "docs":
        place = place.as_optional()
    if not name:
        name = _repo_name(url)
        guessed = name not in found.names.from_git and not found.names.knows(name)
        name = found.names.from_git.get(name, name)
    requirement = replace(_parse(name, marker, place), spec="", url=url, name_from_url=guessed)
    record(found, replace(requirement, editable=editable), place)


def _note_login(found: Findings, written: str, place: Place) -> None:
    if re.search(r"https?://[^/]*@", written) and not place.optional:
        found.warn(place, "the login in its URL is not stored; pip and git read one from ~/.netrc")


def _repo_name(url: str) -> str:
    parts = urlsplit(url)
    folder = parse_qs(parts.fragment).get("subdirectory", [""])[0].strip("/")
    if folder and folder.lower() not in _BINDINGS:
        return normal(folder.rpartition("/")[2])
    path = re.split(r"@|/archive/|/zipball/|/tarball/", parts.path)[0]
    return normal(_ARCHIVE.sub("", path.rstrip("/").rpartition("/")[2]).removesuffix(".git"))


def add_index(found: Findings, option: IndexOption, written: str, place: Place) -> str | None:
    """Record an index, and return its URL. Those of torch, PyG and mmcv name their versions."""
    try:
        url = clean_url(written)
    except ValueError:
        found.skip(place, written, "it is not the URL of an index")
        return None
    _note_login(found, written, place)
    if not (secrecy.has_plain_path(url) or found.tree.is_in_git(place.file)):
        found.warn(
            place,
            "an index is not used: git does not hold this line, and its path may hold a token. "
            "`git add` the file, or name the index in PIP_EXTRA_INDEX_URL",
        )
        return None
    for_other_device = re.search(r"/(cpu|xpu|rocm[\d.]*)/?$", url)
    if not (for_other_device or (place.optional and place.trust == Trust.ASIDE)):
        found.indexes.append((Index(option=option, url=url, evidence=place.evidence), place))
    if "torch" in url:
        found.imply_cuda(unquote(urlsplit(url).path), place)
        # These pages serve a whole minor series under the name of its first release.
        if torch := re.search(r"torch-?(\d\.\d{1,2})\b", url):
            found.state("torch", specs.series(torch[1]), place, Form.IMPLIED)
    return url
