"""Reading text, writing atomically, locking, and finding the data that ships with envsolve."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings

from envsolve.errors import EnvsolveError

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl


def decode(data: bytes) -> str:
    """Text as people save it: UTF-8, or whatever its byte order mark names."""
    text: str = webencodings.decode(data, "utf-8")[0]
    return text


def write_atomic(
    path: Path, data: bytes, *, executable: bool = False, secret: bool = False
) -> None:
    """Replace `path` whole or not at all, making its folder first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.touch(0o600 if secret else 0o777 if executable else 0o666, exist_ok=False)
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def data_dir(name: str) -> Path:
    """`knowledge` or `templates`: inside an installed wheel, else beside the checkout's package."""
    package = Path(__file__).parent
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parent / name


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock file that setup takes too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        try:
            if sys.platform == "win32":
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise EnvsolveError(
                f"another envsolve or setup is at work on {path.parent}",
                "Let it finish, then run this again.",
            ) from None
        except OSError:  # some cluster file systems have no locks
            pass
        yield
