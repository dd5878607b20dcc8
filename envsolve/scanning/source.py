"""From what the user names (a folder, a file, an sdist or a git URL) to a folder."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qs

from envsolve.index import git
from envsolve.model import events, lazy
from envsolve.model.errors import InputError
from envsolve.probe.files import checksum, user_cache

_ARCHIVE = lazy.compile(r"\.(tar(\.gz|\.bz2|\.xz)?|tgz|tbz2|txz|zip)$", re.I)
_URL = lazy.compile(r"(?:git\+)?((?:https?|ssh|git|file)://[^/]*|\w[\w.-]*@\w[\w.-]*:)(.*)", re.I)
_CREDENTIALS = lazy.compile(r"(?<=://)[^/\s]*@")
_MARK = ".envsolve-source"  # says what a fetched folder was made from
_KINDS = "Name a folder, a requirements or environment file, an sdist or a git URL."


def is_remote_or_archive(source: str | os.PathLike[str]) -> bool:
    """Whether scanning `source` first clones or unpacks it."""
    text = os.fspath(source)
    return not os.path.isdir(text) and bool(_URL.fullmatch(text) or _ARCHIVE.search(text))


def locate(source: str | os.PathLike[str], workdir: Path | None) -> tuple[Path, str]:
    """The repo's absolute folder, and the name of the file in it that `source` names, if any."""
    text = os.fspath(source)
    if not os.path.exists(text) and (url := _URL.fullmatch(text)):
        return _cloned(url[1], url[2], workdir), ""
    path = Path(os.path.expanduser(text))
    if os.path.isdir(path):
        return path.resolve(), ""
    if not os.path.isfile(path):
        problem = "is not a folder or a plain file" if os.path.exists(path) else "does not exist"
        raise InputError(f"{_CREDENTIALS.sub('', text)} {problem}", _KINDS)
    if _ARCHIVE.search(path.name):
        return _unpacked(path, workdir), ""
    if not path.name.isprintable():
        shown = os.fsencode(path.name).decode(errors="backslashreplace")
        raise InputError(f"the name of {shown} is not printable UTF-8", "Rename that file.")
    return path.parent.resolve(), path.name


def _unpacked(archive: Path, workdir: Path | None) -> Path:
    from envsolve.scanning.archives import unpack

    name, digest = _ARCHIVE.sub("", archive.name), checksum(archive.resolve())
    return _fetched(name, digest, workdir, lambda folder: unpack(archive, folder))


def _cloned(host: str, rest: str, workdir: Path | None) -> Path:
    rest, _, fragment = rest.partition("#")
    path, ref = rest, ""
    if host.lower().endswith("//github.com") and "/tree/" in rest:
        path, _, ref = rest.rstrip("/").partition("/tree/")
    elif "@" in rest:
        path, _, ref = rest.rpartition("@")
    shown = _CREDENTIALS.sub("", host) + path
    if _ARCHIVE.search(path):
        raise InputError(f"{shown} is an archive, not a git repo", "Download it and name the file.")
    if ref.startswith("-") or "://-" in host or not (host + rest).isprintable():
        raise InputError(f"{shown!r} is not a git URL with a branch, tag or commit", _KINDS)
    name = path.rstrip("/").removesuffix(".git").rstrip("/").rpartition("/")[2]
    digest = hashlib.sha256(f"{shown}@{ref}".encode()).hexdigest()
    root = _fetched(name, digest, workdir, lambda folder: _clone(host + path, ref, folder))
    inner = parse_qs(fragment).get("subdirectory", ["."])[0]
    folder = Path(os.path.realpath(root / inner))
    if not folder.is_relative_to(root) or not folder.is_dir():
        raise InputError(f"{shown} has no folder {inner}", "Correct the #subdirectory= part.")
    return folder


def _clone(url: str, ref: str, folder: Path) -> Path:
    if not shutil.which("git"):
        raise InputError("git is not installed", "Install git, or name a downloaded copy.")
    # Only a repo on this machine may name submodules on this machine.
    protocols = "https:http:ssh:git" + (":file" if url.lower().startswith("file:") else "")
    events.step(f"Cloning {_CREDENTIALS.sub('', url).partition('?')[0]}")
    steps: list[tuple[str, ...]] = [("clone", "--quiet", "--", url, ".")]
    if ref:
        steps.append(("checkout", "--quiet", ref, "--"))
    for step in steps:
        done = git.capture(folder, *step, protocols=protocols)
        if done.code:
            said = done.stderr.strip().partition("\n")[0]
            raise InputError(
                _CREDENTIALS.sub("", f"git could not {step[0]} {url}: {said}"),
                "Check the URL, the name after `@` and your access, or clone it yourself.",
            )
    # A submodule that cannot be had stays empty, which the scan reports.
    git.capture(folder, "submodule", "update", "--init", "--recursive", protocols=protocols)
    events.end_step()
    return folder


def _fetched(name: str, digest: str, workdir: Path | None, make: Callable[[Path], Path]) -> Path:
    """Make `workdir/name` whole or not at all. A folder from another source is left alone."""
    name = re.sub(r"[^\w.+-]", "_", name).strip(".") or "repo"
    parent = (workdir or user_cache() / "sources").resolve()
    for target in (parent / name, parent / f"{name}-{digest[:8]}"):
        if not os.path.lexists(target):
            parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".fetch-", dir=parent) as scratch:
                draft = Path(scratch, name)
                draft.mkdir()
                made = make(draft)
                _mark(made).write_bytes(digest.encode())
                if not target.exists():  # another run may have finished first
                    made.rename(target)
        if _mark(target).is_file() and _mark(target).read_bytes() == digest.encode():
            return target
    raise InputError(f"{target} exists and holds something else", "Move or remove that folder.")


def _mark(root: Path) -> Path:
    return root / ".git" / _MARK if (root / ".git").is_dir() else root / _MARK
