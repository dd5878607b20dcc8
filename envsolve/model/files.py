"""Reading text, writing atomically, locking, and finding the data that ships with envsolve."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import webencodings

from envsolve.model.errors import EnvsolveError, InputError
from envsolve.probe.files import replacing

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl


def decode(data: bytes) -> str:
    """Text as people save it: UTF-8, or whatever its byte order mark names."""
    text: str = webencodings.decode(data, "utf-8")[0]
    return text


def text_of(path: Path) -> str:
    """Return a file's decoded text; empty if there is no such file."""
    return decode(path.read_bytes()) if os.path.isfile(path) else ""


def write_atomic(
    path: Path, data: bytes, *, executable: bool = False, secret: bool = False
) -> None:
    """Replace `path` whole or not at all, making its folder first."""
    with replacing(path) as draft:
        draft.touch(0o600 if secret else 0o777 if executable else 0o666, exist_ok=False)
        draft.write_bytes(data)


@cache
def data_dir(name: str) -> Path:
    """`knowledge` or `templates`: inside an installed wheel, else beside the checkout's package."""
    package = Path(__file__).parents[1]
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parent / name


def unlinked(folder: Path, name: str) -> Path:
    """A path to write to. A cloned repo may hold links to anywhere, so one on the way raises."""
    part = name
    while part:
        if os.path.islink(f"{folder}/{part}"):
            raise InputError(
                f"{folder / part} is a link, and envsolve writes nothing through one",
                "Remove it, or pass a folder to --out.",
            )
        part = part.rpartition("/")[0]
    return folder / name


@contextmanager
def locked(path: Path, guarded: Path | None = None) -> Iterator[None]:
    """Hold a lock file, which keeps others from its folder or from `guarded`."""
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(unlinked(path.parent, path.name).open("ab"))
        except OSError:  # in a folder that cannot be written, nobody else is at work either
            file = None
        try:
            if file and sys.platform == "win32":
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            elif file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise EnvsolveError(
                f"another envsolve or setup is at work on {guarded or path.parent}",
                "Let it finish, then run this again.",
            ) from None
        except OSError:  # some cluster file systems have no locks
            pass
        yield
