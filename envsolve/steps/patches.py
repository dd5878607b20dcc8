"""Applying a plan's patches and the user's own, and undoing them. Written by envsolve.

While a file is patched, REPO/.envsolve-originals holds its original and the change that was made.
They only tell which lines are the patch's: the file in the working tree is the truth.
"""

import contextlib
import re
from pathlib import Path
from typing import Dict, List, Optional, Tuple

from . import diffs
from .diffs import parse as parse
from .diffs import patched as patched
from .tools import Failure, fingerprint, say, write_atomic

FOLDER = ".envsolve-originals"
_APPLIED = ".envsolve-applied"
_Patch = Tuple[Path, List[diffs.Hunk]]


def _inside(folder: Path, name: str) -> Path:
    path = folder / name
    if folder not in path.resolve().parents:
        raise Failure(f"{path} leads out of {folder}, so it is not written. Remove that link.")
    return path.resolve()


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def recorded(repo: Path) -> List[str]:
    records = sorted((repo / FOLDER).rglob("*" + _APPLIED))
    return [record.relative_to(repo / FOLDER).as_posix()[: -len(_APPLIED)] for record in records]


def applied(repo: Path) -> Dict[str, bytes]:
    """The change that is in each patched file, as a diff."""
    return {name: _read(repo / FOLDER / (name + _APPLIED)) for name in recorded(repo)}


def unpatched(repo: Path, name: str, data: bytes) -> Optional[bytes]:
    """A file's `data` without what setup changed in it; None if those lines were edited."""
    record = repo / FOLDER / (name + _APPLIED)
    if not record.is_file():
        return data
    original = _read(_inside(repo / FOLDER, name))
    result = patched(original, parse(record.read_bytes())[1])
    return None if result is None else diffs.taken_back(data, original, result)


def _undo(repo: Path, name: str) -> str:
    """Returns why the file cannot be put back, if it cannot. Its original is then kept for good."""
    path, saved = _inside(repo, name), _inside(repo / FOLDER, name)
    data, problem = _read(path), ""
    original = unpatched(repo, name, data) if path.is_file() else None
    if original is None:
        what = "was edited where it is patched" if path.is_file() else "was moved or deleted"
        kept = saved.with_name(f"{saved.name}.{fingerprint(_read(saved).hex())[:8]}.orig")
        write_atomic(kept, _read(saved))
        problem = f"{name} {what}, so its patch cannot be taken back. Its original is {kept}"
    elif not original and not saved.exists():  # a patch made the file
        path.unlink()
    elif original != data:
        write_atomic(path, original)
    _inside(repo / FOLDER, name + _APPLIED).unlink()
    if saved.exists():
        saved.unlink()
    return problem


def _with_all(data: bytes, patches: List[_Patch]) -> bytes:
    """The plan's patches go first. But the user may have made theirs before those, or over them."""
    for order in (patches, patches[::-1]):
        result = data
        for file, hunks in order:
            step = patched(result, hunks)
            if step is None:
                unfit = file
                break
            result = step
        else:
            return result
    raise Failure(
        f"{unfit} no longer fits the sources. Run `envsolve install`, which makes the plan's "
        "patches anew. If you wrote or edited this one, update it or delete it."
    )


def _by_name(repo: Path, folder: Path) -> Dict[str, List[_Patch]]:
    """The patches in `folder` for each file. One that is patched now may have none."""
    by_name: Dict[str, List[_Patch]] = {name: [] for name in recorded(repo)}
    files = [file for file in folder.glob("*") if file.suffix.lower() in (".patch", ".diff")]
    for file in sorted(files, key=lambda f: (not re.match(r"\d\d\d?-", f.name), f.name)):
        changes = diffs.changes(file.read_bytes())
        if not changes or "/dev/null" in changes:
            raise Failure(f"{file} is no UTF-8 diff that edits or adds files. Use `git apply`.")
        for name, hunks in changes.items():
            by_name.setdefault(name, []).append((file, hunks))
    return by_name


def outdated(repo: Path, folder: Path) -> List[str]:
    """The files that lack a patch in `folder`, or hold another one."""
    found = []
    for name, patches in _by_name(repo, folder).items():
        data = _read(_inside(repo, name))
        original = unpatched(repo, name, data)
        with contextlib.suppress(Failure):  # it no longer fits, so the plan itself will change
            if _with_all(data if original is None else original, patches) != data:
                found.append(name)
    return found


def apply_all(repo: Path, folder: Path) -> None:
    """Leave the repo with the patches in `folder`, and with no others."""
    for name, patches in _by_name(repo, folder).items():
        path = _inside(repo, name)
        data = _read(path)
        original = unpatched(repo, name, data) if path.is_file() else None
        result = _with_all(data if original is None else original, patches)
        if original is not None and result == data:
            say(f"{name} is patched already" if patches else f"{name} needs no patch")
            if patches:
                continue
        problem = name in recorded(repo) and _undo(repo, name)
        if problem:
            say(f"warning: {problem}")
        if result != _read(path):
            write_atomic(_inside(repo / FOLDER, ".gitignore"), b"*\n")
            if path.exists():
                write_atomic(_inside(repo / FOLDER, name), _read(path))
            write_atomic(
                _inside(repo / FOLDER, name + _APPLIED), diffs.between(_read(path), result)
            )
            write_atomic(path, result)
            say(f"patched {name}")
    tidy(repo)


def undo_all(repo: Path) -> List[str]:
    """Returns the files that were put back."""
    outcomes = {name: _undo(repo, name) for name in recorded(repo)}
    tidy(repo)
    if any(outcomes.values()):
        raise Failure("\n".join(filter(None, outcomes.values())))
    return list(outcomes)


def tidy(repo: Path) -> None:
    """Remove the folder of originals, and any folder in it, that holds nothing."""
    folder = repo / FOLDER
    if folder.is_symlink():
        return
    for path in sorted(folder.rglob("*"), reverse=True):
        with contextlib.suppress(OSError):
            path.rmdir()
    if [path.name for path in folder.glob("*")] == [".gitignore"]:
        (folder / ".gitignore").unlink()
        folder.rmdir()
