"""Runs a compiler again with torch's pybind11 where the repo's own copy fails.

    python pybind11_for.py FOLDER COMPILER... -- ARGUMENTS...

FOLDER holds a link to torch's. An old copy reads fields that a newer Python has hidden.
"""

import os
import re
import subprocess
import sys
from typing import List

_FAILS_IN_IT = re.compile(rb"pybind11/[\w/]+\.h[:(][\d:)]+ (fatal )?error")


def has_own_copy(arguments: List[str]) -> bool:
    pairs = zip(arguments, [*arguments[1:], ""])
    folders = (word[2:] or following for word, following in pairs if word.startswith("-I"))
    holds = (f for f in folders if os.path.isfile(os.path.join(f, "pybind11", "pybind11.h")))
    return "site-packages" not in next(holds, "site-packages")


def main(folder: str, compiler: List[str], arguments: List[str]) -> None:
    if os.path.isdir(os.path.join(folder, "pybind11")) and has_own_copy(arguments):
        first = subprocess.run([*compiler, *arguments], stderr=subprocess.PIPE)
        if not (first.returncode and _FAILS_IN_IT.search(first.stderr)):
            sys.stderr.buffer.write(first.stderr)
            sys.exit(first.returncode)
        print("warning: the repo's pybind11 does not compile; trying torch's", file=sys.stderr)
        arguments = ["-I" + folder, *arguments]
    os.execv(compiler[0], [*compiler, *arguments])


if __name__ == "__main__":
    cut = sys.argv.index("--")
    main(sys.argv[1], sys.argv[2:cut], sys.argv[cut + 1 :])
