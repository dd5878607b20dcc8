"""Becoming a command inside an environment, on Linux.

Reading and checking a plan takes ten times as long as starting Python. So `run` notes that a folder
has passed, and a later `run` skips the checks while all that they read is the same. This file
imports nothing that Python has not loaded already.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would load `enum`, for a tenth more
import os
import sys

from envsolve.model.runner import CHECKED

_READ = ("envsolve.json", "env.sh", ".prefix", "private.json")


def become(folder: str, lock: str, command: list[str], variables: dict[str, str]) -> int:
    """Replace this process with the command, which holds `lock` along with all that it starts."""
    import fcntl

    try:
        held = os.open(lock, os.O_RDONLY)
        os.set_inheritable(held, True)
        fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        pass
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these
        _signal.signal(number, _signal.SIG_DFL)
    words = ["bash", "-c", 'source "$0" && exec -- "$@"', f"{folder}/env.sh", *command]
    return os.execvpe("bash", words, variables)


def note(folder: str, lock: str) -> bytes:
    """Return the content of CHECKED: the environment's lock file, and what the checks rest on."""
    files = [__file__, f"{folder}/env", *(f"{folder}/{name}" for name in _READ)]
    return os.fsencode(f"{lock}\0{folder}\0{os.uname().machine}\0{list(map(_stamp, files))}")


def _stamp(path: str) -> tuple[int, ...]:
    try:
        found = os.lstat(path)
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_ctime_ns


def again(words: list[str]) -> None:
    """Do `envsolve run WORDS` if it has no option and its folder's note holds. Else return."""
    command = words[1:] if words[:1] == ["--"] else words
    is_plain = command and not command[0].startswith("-") and not os.getenv("ENVSOLVE_PREFIX")
    if sys.platform == "win32" or not is_plain:
        return
    try:
        folder = _written_folder(os.getcwd())
        with open(f"{folder}/{CHECKED}", "rb") as file:
            noted = file.read()
        lock = os.fsdecode(noted.partition(b"\0")[0])
        if noted == note(folder, lock):
            become(folder, lock, command, dict(os.environ))
    except OSError:  # the long way words it
        return


def _written_folder(place: str) -> str:
    """Go up from `place` until there is any sign of a plan or of a checkout's top."""
    signs = (".envsolve", "envsolve.json", ".git")
    while place and not any(os.path.lexists(f"{place}/{sign}") for sign in signs):
        place = place.rpartition("/")[0]
    return f"{place}/.envsolve"
