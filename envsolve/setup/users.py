"""Who uses an environment: the written folders that set it up, and running jobs."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from envsolve.model.errors import EnvsolveError
from envsolve.probe.files import fingerprint, write_atomic
from envsolve.setup.environment import WINDOWS, place_for

IN_USE = "in-use"  # each Python of the environment holds this file open, with a shared lock


def _entry(prefix: Path, out: Path) -> Path:
    return prefix / "envsolve" / "users" / fingerprint(os.path.realpath(out))


def register(prefix: Path, out: Path, *, linked: bool) -> None:
    """`linked`: the environment holds the repo's code, or leads to it."""
    write_atomic(_entry(prefix, out), os.fsencode(f"{out}\n{'linked' if linked else ''}"))
    (prefix / "envsolve" / IN_USE).open("ab").close()


def unregister(prefix: Path, out: Path) -> None:
    _entry(prefix, out).unlink(missing_ok=True)


def is_stranger(prefix: Path, out: Path) -> bool:
    """Whether the environment has been set up, but only for other folders than `out`."""
    return any(prefix.glob("envsolve/users/*")) and not _entry(prefix, out).exists()


def _first_line(path: Path) -> str:
    lines = os.fsdecode(path.read_bytes()).splitlines() if path.is_file() else []
    return "".join(lines[:1])


def _is_same(first: str | Path, second: Path) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:
        return False


def _points_to(out: Path, prefix: Path) -> bool:
    """On Windows, no link need lead from the folder that was asked for to the environment."""
    asked = _first_line(out / ".prefix")
    return _is_same(asked, prefix) or (WINDOWS and _is_same(place_for(Path(asked)), prefix))


def other_users(prefix: Path, out: Path) -> str:
    """Says who else has set the environment up and still points to it, if anyone has."""
    state = prefix / "envsolve"
    named = [Path(_first_line(entry)) for entry in state.glob("users/*")]
    found = [folder for folder in named if _points_to(folder, prefix)]
    found = [prefix.parent, *found] if prefix.name == "env" else found
    others = [f for f in found if (f / "envsolve.json").is_file() and not _is_same(f, out)]
    if others:
        return f"belongs to {others[0]}"
    own = _points_to(out, prefix) or _is_same(prefix.parent, out)
    if not own and not named and any(state.glob("plans/*")):  # by an earlier release
        return "was set up for another folder"
    return ""


def running_jobs(prefix: Path) -> str:
    """Says which programs run in the environment, if any do. The lock also tells of other nodes."""
    jobs = list(_processes(prefix))
    if jobs:
        return f"is in use by {', '.join(jobs[:3])}"
    return "is in use by a running job" if _is_locked(prefix / "envsolve" / IN_USE) else ""


def _is_locked(path: Path) -> bool:
    try:
        if sys.platform == "win32":  # an open file cannot be renamed
            os.rename(path, path)
        else:
            import fcntl

            with path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError as error:  # some cluster file systems have no locks
        return sys.platform == "win32" and isinstance(error, PermissionError)
    return False


def _processes(prefix: Path) -> Iterator[str]:
    """Those that have a file of it loaded or locked, or were started by a path in it."""
    start = os.fsencode(os.path.join(os.path.realpath(prefix), ""))
    lock = os.fsdecode(start) + f"envsolve/{IN_USE}"
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words: list[bytes] = (process / "cmdline").read_bytes().split(b"\0")
            uses = words[0].startswith(start) or b" " + start in (process / "maps").read_bytes()
            uses = uses or lock in map(os.path.realpath, process.glob("fd/*"))
            if uses and int(process.name) != os.getpid():
                command = os.fsdecode(b" ".join(words)).strip()[:60]
                yield f"process {process.name} ({command})"


def check_unused(prefix: Path, out: Path) -> None:
    """Raise if the environment may be neither removed nor replaced now."""
    if shared := other_users(prefix, out):
        raise EnvsolveError(
            f"the environment at {prefix} {shared}. Name another folder with --prefix."
        )
    if running := running_jobs(prefix):
        raise EnvsolveError(
            f"the environment at {prefix} {running}. Let that end, then run this again."
        )
