"""Having the kernel refuse writes, without namespaces."""

import contextlib
import os
import struct
from typing import List

from . import devices
from .kernel import O_PATH, call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE = 1 << 1
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
_REFER, _TRUNCATE = 1 << 13, 1 << 14
_SCOPE_SOCKETS_AND_SIGNALS = 0b11
TRUNCATES_FROM, SIGNALS_FROM = 3, 6  # the versions that govern these


def version() -> int:
    """0 where the kernel has no Landlock."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(writable: List[str]) -> None:
    have = version()
    writes = _WRITE_FILE | (_TRUNCATE if have >= TRUNCATES_FROM else 0)
    changes = writes | _REMOVE_AND_MAKE | (_REFER if have >= 2 else 0)
    scope = _SCOPE_SOCKETS_AND_SIGNALS if have >= SIGNALS_FROM else 0
    attributes = struct.pack("3Q", changes, 0, scope)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    # CUDA does not start unless it can name its threads in /proc.
    rules = dict.fromkeys([*devices.allowed(), "/proc"], writes)
    rules.update(dict.fromkeys(writable, changes))
    for path, access in rules.items():
        with contextlib.suppress(OSError):
            rule = struct.pack("=Qi", access, os.open(path, O_PATH))
            call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
