"""The lock files of uv, Poetry, PDM, Pipenv and pixi, and pylock.toml, as one list of packages.

Each reader raises ValueError for a text that is not of its format, or of an unknown version of it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import msgspec

from envsolve.scanning.dependencies.declarations import strings, table_at, tables

# Most of a lock is its lists of files, which take ten times longer to parse than the rest.
_FILES = r"(?m)^(?: +\{.*\bhash(?:es)? = .*\},?|(?:sdist = |wheels = \[)\{.*\}\]?)$"
_CONDA_FILE = r".*/([^/]+)-([^/-]+)-([^/-]+)\.(?:conda|tar\.bz2)"


class Git(NamedTuple):
    url: str
    commit: str
    asked: str = ""  # the branch, tag or commit that the manifest gave
    folder: str = ""


class Entry(NamedTuple):
    name: str
    version: str  # empty for one that no registry gives: a folder, an archive or a commit
    marker: str = ""
    variant: str = ""  # its index or its conda build, which may name a CUDA
    git: Git | None = None
    conda: bool = False


class Lock(NamedTuple):
    entries: list[Entry]
    python: str = ""


def _text(table: object, key: str) -> str:
    return "".join(strings(table_at(table).get(key))[:1])


def _toml(text: str) -> object:
    return msgspec.toml.decode(re.sub(_FILES, "", text))


def _check(version: object, *known: int) -> None:
    if version is None:
        raise ValueError("it does not give the version of its format")
    if str(version).partition(".")[0] not in map(str, known):
        raise ValueError(f"version {str(version)[:20]} of its format is not known")


def _git(written: str) -> Git:
    """Read `URL?tag=TAG#COMMIT`, as uv and pixi write it, or the older `URL@COMMIT`."""
    parts = urlsplit(written.removeprefix("git+"))
    query = dict(parse_qsl(parts.query))
    path, _, ref = parts.path.partition("@")
    asked = query.get("rev") or query.get("tag") or query.get("branch") or ""
    url = f"{parts.scheme}://{parts.netloc}{path}"
    return Git(url, parts.fragment or ref, asked, query.get("subdirectory", ""))


def _uv(text: str) -> Lock:
    data = table_at(_toml(text))
    _check(data.get("version"), 1)
    entries = []
    for package in tables(data.get("package", data.get("distribution"))):
        index, git = (_text(package.get("source"), key) for key in ("registry", "git"))
        forks = " or ".join(f"({fork})" for fork in strings(package.get("resolution-markers")))
        version = _text(package, "version") if index else ""
        entries.append(
            Entry(_text(package, "name"), version, forks, index, _git(git) if git else None)
        )
    return Lock(entries, _text(data, "requires-python"))


def _poetry(text: str) -> Lock:
    data = table_at(_toml(text))
    metadata = table_at(data, "metadata")
    _check(metadata.get("lock-version", 1) if metadata else None, 1, 2)
    entries = []
    for package in tables(data.get("package")):
        source = package.get("source")
        kind, url, asked = (_text(source, key) for key in ("type", "url", "reference"))
        commit = _text(source, "resolved_reference") or asked
        git = Git(url, commit, asked, _text(source, "subdirectory")) if kind == "git" else None
        version = _text(package, "version") if kind in ("", "legacy") else ""
        marker = _text(package, "markers") or _text(package.get("markers"), "main")
        entries.append(Entry(_text(package, "name"), version, marker, url, git))
    return Lock(entries)


def _pdm(text: str) -> Lock:
    data = table_at(_toml(text))
    _check(table_at(data, "metadata").get("lock_version"), 2, 3, 4)
    entries = []
    for package in tables(data.get("package")):
        git = Git(*(_text(package, key) for key in ("git", "revision", "ref", "subdirectory")))
        version = "" if {"git", "path", "url"} & set(package) else _text(package, "version")
        name, marker = _text(package, "name"), _text(package, "marker")
        entries.append(Entry(name, version, marker, git=git if git.url else None))
    return Lock(entries)


def _pylock(text: str) -> Lock:
    data = table_at(_toml(text))
    _check(data.get("lock-version"), 1)
    entries = []
    for package in tables(data.get("packages")):
        keys = ("url", "commit-id", "requested-revision", "subdirectory")
        git = Git(*(_text(package.get("vcs"), key) for key in keys))
        direct = {"vcs", "directory", "archive"} & set(package)
        version = "" if direct else _text(package, "version")
        name, marker, index = (_text(package, key) for key in ("name", "marker", "index"))
        is_git = _text(package.get("vcs"), "type") == "git"
        entries.append(Entry(name, version, marker, index, git if is_git else None))
    return Lock(entries, _text(data, "requires-python"))


def _pipenv(text: str) -> Lock:
    data = msgspec.json.decode(text)
    _check(table_at(data, "_meta").get("pipfile-spec"), 6)
    entries = []
    for name, package in (table_at(data, "develop") | table_at(data, "default")).items():
        git = Git(_text(package, "git"), _text(package, "ref"), "", _text(package, "subdirectory"))
        version, marker = _text(package, "version").lstrip("="), _text(package, "markers")
        entries.append(Entry(name, version, marker, git=git if git.url else None))
    return Lock(entries)


def _pixi(text: str) -> Lock:
    """Read it by lines: a YAML parser takes seconds over a lock of many environments."""
    text = "\n".join(map(str.rstrip, text.split("\n")))
    version = re.search(r"(?m)^version: *(\d+)", text)
    _check(version and version[1], 4, 5, 6, 7)
    head, _, body = text.partition("\npackages:")
    environments: dict[str, list[tuple[str, str]]] = {}
    for name, kind, url in _for_linux(head):
        environments.setdefault(name, []).append((kind, url))
    if not environments:
        raise ValueError("it has no environment for linux-64")
    records = {}
    for block in re.split(r"(?m)^ *- (?=pypi:|kind: pypi)", body)[1:]:
        fields = dict(re.findall(r"(?m)^ *(pypi|url|name|version): [\"']?([^\s\"']+)", block)[::-1])
        records[fields.get("pypi") or fields.get("url")] = fields
    entries = []
    for kind, url in environments[for_gpu(environments)]:
        if kind == "conda" and (file := re.fullmatch(_CONDA_FILE, url)):
            entries.append(Entry(file[1], file[2], variant=file[3], conda=True))
        elif record := records.get(url):
            release = record.get("version", "") if url.startswith("http") else ""
            git = _git(url) if url.startswith("git+") else None
            entries.append(Entry(record.get("name", ""), release, git=git))
    return Lock(entries, next((f"=={e.version}" for e in entries if e.name == "python"), ""))


def for_gpu(environments: Iterable[str]) -> str:
    """Choose among pixi's environments: one that is named for the GPU, else the default."""
    return min(
        environments, key=lambda n: (not re.search("cuda|gpu", n), n != "default", len(n), n)
    )


def _for_linux(head: str) -> Iterator[tuple[str, str, str]]:
    """Yield the environment, kind and URL of each package for linux-64."""
    named = re.findall(r"- name: (\S+)\n +subdir: linux-64\n", head)
    environment = platform = ""
    for line in head.partition("\nenvironments:")[2].split("\n"):
        if key := re.fullmatch(r"(  | {6})[\"']?([\w.-]+)[\"']?:", line):
            environment, platform = (key[2], "") if key[1] == "  " else (environment, key[2])
        item = re.match(r" +- (conda|pypi): [\"']?([^\s\"']+)", line)
        if item and platform in ("linux-64", *named):
            yield environment, item[1], item[2]


# Of several locks in a folder, the first counts.
READERS: dict[str, Callable[[str], Lock]] = {
    "uv.lock": _uv,
    "pixi.lock": _pixi,
    "poetry.lock": _poetry,
    "pdm.lock": _pdm,
    "pylock.toml": _pylock,
    "pipfile.lock": _pipenv,
}
