"""Runs a compiler again with torch's pybind11 where the repo's own copy fails. Written by envsolve.

    python pybind11_for.py FOLDER COMMAND...

FOLDER holds a link to torch's. An old copy reads fields that a newer Python has hidden.
"""

import os
import re
import subprocess
import sys
from typing import List

_FAILS_IN_IT = re.compile(rb"pybind11/[\w/]+\.h[:(][\d:)]+ (fatal )?error")


def own_copy(command: List[str]) -> int:
    """The position of the first -I, if one of them leads to the repo's pybind11."""
    flags = [number for number, word in enumerate(command) if word.startswith("-I")]
    folders = (command[n][2:] or "".join(command[n + 1 : n + 2]) for n in flags)
    holds = (f for f in folders if os.path.isfile(os.path.join(f, "pybind11", "pybind11.h")))
    return flags[0] if "site-packages" not in next(holds, "site-packages") else 0


def main(folder: str, command: List[str]) -> None:
    at = own_copy(command) if os.path.isdir(os.path.join(folder, "pybind11")) else 0
    if at:
        first = subprocess.run(command, stderr=subprocess.PIPE)
        if not (first.returncode and _FAILS_IN_IT.search(first.stderr)):
            sys.stderr.buffer.write(first.stderr)
            sys.exit(first.returncode)
        print("warning: the repo's pybind11 does not compile; trying torch's", file=sys.stderr)
        command = [*command[:at], "-I" + folder, *command[at:]]
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
