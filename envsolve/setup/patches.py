"""Applying a plan's patches and the user's own, and undoing them."""

import contextlib
import re
from pathlib import Path

from envsolve.model import diffs, events
from envsolve.model.errors import EnvsolveError
from envsolve.model.originals import APPLIED, content, inside, patched_files, unpatched
from envsolve.probe.files import ORIGINALS, fingerprint, write_atomic

_Patch = tuple[Path, list[diffs.Hunk]]


def _undo(repo: Path, name: str) -> str:
    """Returns why the file cannot be put back, if it cannot. Its original is then kept for good."""
    path, saved = inside(repo, name), inside(repo / ORIGINALS, name)
    data, problem = content(path), ""
    original = unpatched(repo, name, data) if path.is_file() else None
    if original is None:
        what = "was edited where it is patched" if path.is_file() else "was moved or deleted"
        kept = saved.with_name(f"{saved.name}.{fingerprint(content(saved).hex())[:8]}.orig")
        write_atomic(kept, content(saved))
        problem = f"{name} {what}, so its patch cannot be taken back. Its original is {kept}"
    elif not original and not saved.exists():  # a patch made the file
        path.unlink()
    elif original != data:
        write_atomic(path, original)
    inside(repo / ORIGINALS, name + APPLIED).unlink()
    saved.unlink(missing_ok=True)
    return problem


def _with_all(data: bytes, patches: list[_Patch]) -> bytes:
    """The plan's patches go first. But the user may have made theirs before those, or over them."""
    for order in (patches, patches[::-1]):
        result = data
        for file, hunks in order:
            step = diffs.patched(result, hunks)
            if step is None:
                unfit = file
                break
            result = step
        else:
            return result
    raise EnvsolveError(
        f"{unfit} no longer fits the sources. Run `envsolve install`, which makes the plan's "
        "patches anew. If you wrote or edited this one, update it or delete it."
    )


def _by_name(repo: Path, folder: Path) -> dict[str, list[_Patch]]:
    """The patches in `folder` for each file. One that is patched now may have none."""
    by_name: dict[str, list[_Patch]] = {name: [] for name in patched_files(repo)}
    files = [file for file in folder.glob("*") if file.suffix.lower() in (".patch", ".diff")]
    for file in sorted(files, key=lambda f: (not re.match(r"\d\d\d?-", f.name), f.name)):
        changes = diffs.changes(file.read_bytes())
        if not changes or "/dev/null" in changes:
            raise EnvsolveError(
                f"{file} is no UTF-8 diff that edits or adds files. Use `git apply`."
            )
        for name, hunks in changes.items():
            by_name.setdefault(name, []).append((file, hunks))
    return by_name


def outdated(repo: Path, folder: Path) -> list[str]:
    """The files that lack a patch in `folder`, or hold another one."""
    found = []
    for name, patches in _by_name(repo, folder).items():
        data = content(inside(repo, name))
        original = unpatched(repo, name, data)
        with contextlib.suppress(EnvsolveError):  # it no longer fits, so the plan will change
            if _with_all(data if original is None else original, patches) != data:
                found.append(name)
    return found


def apply_all(repo: Path, folder: Path) -> None:
    """Leave the repo with the patches in `folder`, and with no others."""
    for name, patches in _by_name(repo, folder).items():
        path = inside(repo, name)
        data = content(path)
        original = unpatched(repo, name, data) if path.is_file() else None
        result = _with_all(data if original is None else original, patches)
        if original is not None and result == data:
            events.detail(f"{name} is patched already" if patches else f"{name} needs no patch")
            if patches:
                continue
        problem = name in patched_files(repo) and _undo(repo, name)
        if problem:
            events.warn(problem)
        if result != content(path):
            write_atomic(inside(repo / ORIGINALS, ".gitignore"), b"*\n")
            if path.exists():
                write_atomic(inside(repo / ORIGINALS, name), content(path))
            change = diffs.between(content(path), result)
            write_atomic(inside(repo / ORIGINALS, name + APPLIED), change)
            write_atomic(path, result)
            events.note(f"patched {name}")
    tidy(repo)


def undo_all(repo: Path) -> list[str]:
    """Returns the files that were put back."""
    outcomes = {name: _undo(repo, name) for name in patched_files(repo)}
    tidy(repo)
    if any(outcomes.values()):
        raise EnvsolveError("\n".join(filter(None, outcomes.values())))
    return list(outcomes)


def tidy(repo: Path) -> None:
    """Remove the folder of originals, and any folder in it, that holds nothing."""
    folder = repo / ORIGINALS
    if folder.is_symlink():
        return
    for path in sorted(folder.rglob("*"), reverse=True):
        with contextlib.suppress(OSError):
            path.rmdir()
    if [path.name for path in folder.glob("*")] == [".gitignore"]:
        (folder / ".gitignore").unlink()
        folder.rmdir()
