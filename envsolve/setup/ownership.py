"""Which files in an environment's folder are the user's.

A file is the environment's if conda, pip or uv lists it and it is unedited, or setup claimed it.
"""

import base64
import csv
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from envsolve.model import migrations
from envsolve.probe import products
from envsolve.probe.files import append_line, read_lines, read_state
from envsolve.setup.environment import SITES

_CLAIMS = "envsolve/claimed"
_FETCHED = ".envsolve-fetched"
# What a venv is made of, and what conda, uv and setup add without a record.
_PLAIN = re.compile(
    r"pyvenv\.cfg|lib64|\.lock|conda-meta/(.*\.json|history)|python\w*\.exe"
    r"|(bin|Scripts)/((de)?[Aa]ctivate(\.\w+)?|(pip|python)[\d.w]*(\.exe)?|\U0001d70bthon)"
    r"|.*/site-packages/(00-|_)?envsolve[-_][^/]*|.*\.dist-info|(.*/)?__pycache__"
)
_FRAME = re.compile(r"conda-meta|bin|Scripts|[Ll]ib(/python[\d.]+)?(/site-packages)?")
# What conda or an installer may have been filling when it was stopped, with no record yet.
_HALF_MADE = re.compile(
    r"s?bin|lib(exec)?|include|share|etc|ssl|man|pkgs|targets|nvvm|compiler_compat|\w+-conda.*"
    r"|conda-meta|DLLs|Lib(rary)?|libs|Scripts|Tools|.*\.(dll|pdb)"
)
_Listed = dict[str, tuple[int, str]]  # when a file was installed, and its SHA-256 in hex


def claim(prefix: Path, files: Iterable[Path]) -> None:
    """Record files that setup itself put into the environment, or changed there."""
    sizes = {
        path.relative_to(prefix).as_posix(): path.lstat().st_size
        for path in files
        if prefix in path.parents and (path.is_file() or path.is_symlink())
    }
    append_line(prefix / _CLAIMS, sizes)


def claim_new(prefix: Path) -> None:
    """In an environment that was just made, whatever its maker's own scripts wrote."""
    state = prefix / "envsolve"
    if (state / "unfinished").exists() and not (prefix / _CLAIMS).exists():
        made = (state / "home").stat().st_mtime_ns if (state / "home").exists() else 0
        older = [path for path in users_files(prefix) if path.lstat().st_ctime_ns <= made]
        older += prefix.glob("*/[Aa]ctivate*")  # people add their own variables to these
        claim(prefix, (file for path in older for file in _files(path)))


def claim_source(root: Path) -> None:
    """Mark when a dependency's source was fetched. A file that is newer has been edited."""
    (root / _FETCHED).touch()


def _files(path: Path) -> Iterator[Path]:
    """Links to folders count as files, and are never followed."""
    if path.is_symlink() or not path.is_dir():
        yield path
    elif path.name != "__pycache__":
        for inner in path.iterdir():
            yield from _files(inner)


def _listed(prefix: Path) -> _Listed:
    found: _Listed = {}
    for record in prefix.glob("conda-meta/*.json"):
        package, when = read_state(record, files=[], paths_data={}), record.stat().st_mtime_ns
        found.update((name.replace("\\", "/"), (when, "")) for name in package["files"])
        for path in package["paths_data"].get("paths", ()):
            found[path["_path"]] = when, path.get("sha256_in_prefix") or path.get("sha256") or ""
    for site in (site for pattern in SITES for site in prefix.glob(pattern)):
        start = site.relative_to(prefix).as_posix()
        for record in site.glob("*.dist-info/RECORD"):
            when = record.stat().st_mtime_ns
            rows = csv.reader(record.read_text(encoding="utf-8", errors="replace").splitlines())
            for name, digest, *_ in (row for row in rows if len(row) > 1):
                name = os.path.normpath(f"{start}/{name}").replace(os.sep, "/")
                if when > found.get(name, (0, ""))[0]:
                    found[name] = when, _as_hex(digest)
    return found


def _as_hex(digest: str) -> str:
    kind, _, value = digest.partition("=")
    if kind != "sha256" or not re.fullmatch(r"[\w-]{43}", value):
        return ""
    return base64.urlsafe_b64decode(value + "=").hex()


def _is_edited(entry: "os.DirEntry[str]", when: int, digest: str) -> bool:
    if not entry.is_file(follow_symlinks=False) or entry.stat().st_mtime_ns <= when:
        return False
    return hashlib.sha256(Path(entry.path).read_bytes()).hexdigest() != digest


def users_files(prefix: Path) -> list[Path]:
    """The files that are not the environment's. A folder stands for all that it holds."""
    listed, claimed = _listed(prefix), {}
    for (sizes,) in read_lines(prefix / _CLAIMS):
        claimed.update(sizes)
    folders: set[str] = set()
    for name in (*listed, *claimed):
        while name and name not in folders:
            folders.add(name)
            name = name.rpartition("/")[0]

    unfinished = (prefix / "envsolve" / "unfinished").exists()
    made = (prefix / "envsolve" / "toolchain").exists()

    def search(folder: str) -> Iterator[Path]:
        for entry in os.scandir(prefix / folder):
            name = f"{folder}/{entry.name}".lstrip("/")
            if name == "envsolve" or (name not in claimed and _PLAIN.fullmatch(name)):
                continue
            if unfinished and (
                entry.name == "site-packages" if made else _HALF_MADE.fullmatch(name)
            ):
                continue
            if entry.is_dir(follow_symlinks=False):
                if name in folders or _FRAME.fullmatch(name):
                    yield from search(name)
                elif any(_files(Path(entry.path))):
                    yield Path(entry.path)
            elif name in claimed and claimed[name] == entry.stat(follow_symlinks=False).st_size:
                continue
            elif name not in listed or _is_edited(entry, *listed[name]):
                yield Path(entry.path)

    def is_claimed(path: Path) -> bool:
        return bool(path.lstat().st_size == claimed.get(path.relative_to(prefix).as_posix()))

    kept = (path for path in _in_state(prefix / "envsolve") if not is_claimed(path))
    return sorted([*search(""), *kept]) if prefix.is_dir() else []


def _in_state(state: Path) -> Iterator[Path]:
    """Edits of a dependency's source, and the files that an earlier release displaced to here."""
    for mark in state.glob(f"src/*/{_FETCHED}"):
        for path in products.sources(mark.parent):
            if path.lstat().st_mtime_ns > mark.stat().st_mtime_ns:
                yield path
    yield from migrations.displaced_files(state)
