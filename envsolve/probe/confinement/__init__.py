"""Running the repo's code so that it changes nothing and reaches no network.

`confined` wraps a command. The launcher then takes the first way that the machine allows:

namespaces  writes seem to succeed and are thrown away; the loopback is private
landlock    the kernel refuses writes, connections and signals
python      Python's own functions refuse them, and start no other program
"""

import errno
import json
import os
import sys
from typing import Iterable, List, Sequence

WAY = "ENVSOLVE_CONFINED"  # holds the way's name, inside
_ERRORS = (
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ENETUNREACH, errno.ECONNREFUSED),
    # What an overlay cannot do: rename a folder, copy another owner's file, hold a large one.
    *(errno.EXDEV, errno.EOVERFLOW, errno.ENOSPC, errno.EOPNOTSUPP, errno.EIO),
)
_WORDS = [words for words in map(os.strerror, _ERRORS) if not words.startswith("Unknown")]


def confined(
    command: Sequence[object],
    writable: Iterable[object],
    scratched: Iterable[object],
    probe: object,
) -> List[str]:
    """The command that runs `command` confined, exits as it does, and leaves no process.

    `command` starts with a Python, and `probe` is the folder of this package for it.
    Changes in the `writable` folders are real. `scratched` names folders, such as the repo, where
    writes should seem to succeed even on a network disk. SIGTERM ends it all. The command must
    not give Python -I, -E or -S, which would keep the last way out of it.
    """
    folders = {"writable": list(map(str, writable)), "scratched": list(map(str, scratched))}
    launcher = os.path.join(str(probe), "confinement", "launcher.py")
    return [str(command[0]), "-I", "-S", "-B", launcher, json.dumps(folders), *map(str, command)]


def is_refusal(error: BaseException) -> bool:
    """Whether the confinement may have caused the error. Native code tells only in words."""
    if isinstance(error, OSError) and error.errno in _ERRORS:
        return True
    return any(words in repr(error.args) for words in _WORDS)


def refuses_writes() -> bool:
    """Inside: whether a program that is started from here finds the files read-only."""
    return os.environ.get(WAY) != "namespaces"


def withheld() -> List[str]:
    """The paths and programs of what this process was led to believe that it changed or ran."""
    return list(getattr(sys.modules.get("_envsolve_guard"), "WITHHELD", ()))
