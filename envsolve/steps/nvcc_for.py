"""Runs nvcc without the targets that none of the given GPUs can run. Written by envsolve.

    python nvcc_for.py 86,120 NVCC ARGUMENTS...

A build script that lists nine architectures compiles each kernel nine times.
"""

import os
import re
import sys
from typing import List

_OPTIONS = ("-gencode", "--generate-code")
_NATIVE = re.compile(r"arch=compute_\w+,code=sm_(\d+)[af]?")


def narrowed(words: List[str], sms: List[int]) -> List[str]:
    """Only plain native targets are left out, and only if one of them serves a GPU."""
    targets = {}
    for place, word in enumerate(words):
        option, _, value = word.partition("=")
        span = (place,) if value else (place, place + 1)
        found = option in _OPTIONS and _NATIVE.fullmatch(value or "".join(words[place + 1 :][:1]))
        if found:
            code = int(found[1])
            targets[span] = any(code // 10 == sm // 10 and code <= sm for sm in sms)
    if not any(targets.values()):
        return words
    useless = {place for span, useful in targets.items() if not useful for place in span}
    return [word for place, word in enumerate(words) if place not in useless]


if __name__ == "__main__":
    command = narrowed(sys.argv[2:], [int(sm) for sm in sys.argv[1].split(",")])
    os.execv(command[0], command)
